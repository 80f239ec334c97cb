"""The workers, as the model sees them."""

from collections.abc import Iterable
from operator import attrgetter, itemgetter
from typing import Any, get_args

import msgspec
import numpy as np
lazy from scipy.special import betaincinv  # a fifth of a second that no other view needs

from stream_app.engine.compiled import entry_point
from stream_app.engine.model.posterior import error_share
from stream_app.engine.model.scale import lean
from stream_app.engine.model.skill import class_ease, class_skill, pool_skill, shifted, worker_posteriors, worker_skill
from stream_app.engine.record import Table
from stream_app.engine.state.layout import State
from stream_app.engine.state.memory import Memory
from stream_app.engine.state.rulebook import unknown
from stream_app.errors import InputError
from stream_app.events import WorkerOrder

SKILL_BINS = 10
MOST_TRUTHS, MOST_ANSWERS = 20, 5  # rows and cells of a confusion: a thousand labels must not make it a million
_LEAST_EVIDENCE = 1e-6  # rounding may take a count below zero


class Worker(msgspec.Struct, frozen=True):
    """Skill has a 95% credible interval. Confusion gives, by true label, the chances of the likeliest answers."""

    worker: str
    skill: float
    interval: tuple[float, float]
    answers: int
    blocked: bool
    confusion: dict[str, dict[str, float]]
    lean: float | None = None
    """On a scale: from -1, if all their errors are too low, to 1, if all are too high."""

    def worst_confusion(self) -> tuple[str, str, float]:
        """The true label, the wrong answer and its chance."""
        cells = ((truth, *cell) for truth, row in self.confusion.items() for cell in row.items() if cell[0] != truth)
        return max(cells, key=itemgetter(2))


def part_named(memory: Memory, name: str | None) -> Memory:
    """A question, or a label of a list, as alerts name it. Without a name, the whole."""
    parts = {part.rulebook.part.name: part for part in memory.parts if part.rulebook.part}
    if name is None:
        return memory
    if not parts:
        raise InputError(f"question: the queue {memory.queue!r} asks only one")
    if name not in parts:
        raise unknown("question", name, list(parts))
    return parts[name]


def posterior_table(memory: Memory, count: int) -> Table:
    """Alpha and beta of the first rows. For a rubric, their means over its parts."""
    if memory.parts:
        return sum((posterior_table(part, count) for part in memory.parts), np.zeros(1)) / len(memory.parts)
    table = np.empty((count, 2))
    worker_posteriors(memory.state, table)
    return table


def posteriors(memory: Memory, count: int) -> tuple[Table, Table]:
    """Alphas and betas of the first rows. The very first, the anonymous worker's, stands for the pool."""
    alphas, betas = posterior_table(memory, count).clip(_LEAST_EVIDENCE).T
    return alphas, betas


def skill_shares(memory: Memory) -> list[float]:
    """The share of the workers in each tenth of skill."""
    alphas, betas = posteriors(memory, len(memory.workers))
    counts = np.histogram((alphas / (alphas + betas))[_answered(memory)], SKILL_BINS, (0, 1))[0]
    shares: list[float] = (counts / (counts.sum() or 1)).round(3).tolist()
    return shares


def list_workers(
    memory: Memory, sort: WorkerOrder, descending: bool, limit: int | None, confusion: bool = True
) -> list[Worker]:
    """The named workers who have answered. Ties are in the order of the names."""
    if sort not in get_args(WorkerOrder):
        raise InputError(f"sort: must be one of {', '.join(get_args(WorkerOrder))}")
    names, state = list(map(str, memory.workers)), memory.state
    alphas, betas = posteriors(memory, len(names))
    skills, answers = (alphas / (alphas + betas)).round(4).tolist(), state.workers["answers"].tolist()
    rows = sorted(_answered(memory).tolist(), key=names.__getitem__)
    if (leans := _leans(memory)) is None and sort == "lean":
        raise InputError("sort: only ordered labels have a lean")
    column: list[Any] = {"skill": skills, "answers": answers, "worker": names, "lean": leans}[sort]
    rows = sorted(rows, key=column.__getitem__, reverse=descending)[:limit]
    intervals = betaincinv(alphas[rows, None], betas[rows, None], [0.025, 0.975]).round(4).tolist()
    return [
        Worker(
            names[row],
            skills[row],
            (low, high),
            answers[row],
            names[row] in memory.rulebook.blocked,
            _confusion(memory, row) if confusion else {},
            leans[row] if leans else None,
        )
        for row, (low, high) in zip(rows, intervals, strict=True)
    ]


def ranked(workers: Iterable[Worker], sort: WorkerOrder, descending: bool) -> list[Worker]:
    """In the order of `list_workers`, to join several of its lists."""
    return sorted(sorted(workers, key=attrgetter("worker")), key=attrgetter(sort), reverse=descending)


def _answered(memory: Memory) -> Table:
    return np.flatnonzero(memory.state.workers["answers"][1 : len(memory.workers)]) + 1


def _confusion(memory: Memory, row: int) -> dict[str, dict[str, float]]:
    if memory.parts:
        rows = [item for part in memory.parts for item in _confusion(part, row).items()]
        return dict(sorted(rows, key=lambda item: item[1][item[0]])[:MOST_TRUTHS])
    labels, first = memory.rulebook.full_labels, memory.rulebook.first_label
    truths = np.arange(first, len(labels))
    if len(truths) > MOST_TRUTHS:
        truths = truths[np.argsort(-memory.state.worker_labels["seen"][row, first:], kind="stable")[:MOST_TRUTHS]]
    chances = np.zeros((len(truths), len(labels)))
    _fill_confusion(memory.state, row, truths, chances)
    likeliest = (np.argsort(-chances[:, first:], kind="stable")[:, :MOST_ANSWERS] + first).tolist()
    return {
        labels[truth]: {labels[answer]: round(cells[answer], 3) for answer in (truth, *answers)}
        for truth, answers, cells in zip(truths.tolist(), likeliest, chances.tolist(), strict=True)
    }


def _leans(memory: Memory) -> list[float] | None:
    """By row, the mean over the ordered questions."""
    if not (scales := [one for one in memory.members if one.rulebook.policy.ordered]):
        return None
    totals = np.zeros(len(memory.workers))
    for scale in scales:
        _add_leans(scale.state, totals)
    leans: list[float] = ((totals / len(scales)).round(2) + 0.0).tolist()  # not -0.0
    return leans


@entry_point
def _add_leans(state: State, totals: Table) -> None:
    for worker in range(len(totals)):
        totals[worker] += lean(state, worker)


@entry_point
def _fill_confusion(state: State, worker: int, truths: Table, chances: Table) -> None:
    pool, overall = pool_skill(state), worker_skill(state, worker)
    for row in range(len(truths)):
        truth, total = truths[row], 0.0
        for answer in range(state.rules[0].first_label, state.rules[0].labels):
            chances[row, answer] = 0.0 if answer == truth else error_share(state, worker, truth, answer)
            total += chances[row, answer]
        skill = class_skill(state, worker, truth, shifted(overall, class_ease(state, truth, pool)))
        for answer in range(state.rules[0].labels):
            chances[row, answer] *= (1 - skill) / total
        chances[row, truth] = skill
