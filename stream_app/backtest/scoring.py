"""How good a replay's labels were, and what they cost."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import polars as pl

from stream_app.backtest.marking import Choice, Marks, Mask, Rate, is_right, mark
from stream_app.backtest.tape import Tape
from stream_app.engine.model.skill import worker_posteriors
from stream_app.engine.record import Table
from stream_app.engine.replay import Replay
from stream_app.engine.state.layout import NO_LABEL, REASONS, TARGET_MET
from stream_app.engine.state.memory import Memory
from stream_app.formats.coded import Codes
from stream_app.policy import Policy

Promise = Literal["kept", "within chance", "broken", "unchecked"]
WORST_FIRST: tuple[Promise, ...] = ("broken", "unchecked", "within chance", "kept")

FEWEST_TRUTHS = 100
"""With fewer, an accuracy is not known to within several points."""
CONFIDENCE_EDGES = (0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98, 0.995)
"""Narrower near 1, where most labels are and targets lie."""


@dataclass(frozen=True)
class PartScore:
    name: str
    target: float
    right: Rate
    certified: int
    certified_right: Rate
    promise: Promise


@dataclass(frozen=True)
class Score:
    policy: Policy
    tasks: int
    bought: int
    experts: int
    """Tasks that asked for an expert's truth, or got one as gold."""
    cost: float
    answer_price: float
    """The mean of those bought."""
    right: Rate
    certified: int
    certified_right: Rate
    promise: Promise
    ran_out: int
    """Tasks that wanted more answers than were recorded."""
    unanswered: int
    """Tasks that asked for a truth which the recording lacks."""
    live_answers: float
    """For each task, had none run out."""
    marks: Marks
    parts: list[PartScore]

    @property
    def answers_per_task(self) -> float:
        return self.bought / self.tasks


def score(tape: Tape, played: Replay) -> Score:
    tasks, policy = played.tasks, played.memory.rulebook.policy
    marks, certified = _marks(tape, final_labels(tape, played)), tasks["reason"] == TARGET_MET
    parts = [_part_score(tape, played, marks, place) for place in range(len(tape.parts))]
    if policy.all_right:
        promised = tape.scored & tape.complete & (certified | policy.is_whole_job)
        promise = _verdict(Rate.of(marks.by_task(promised, all_right=True)), policy.target)
    else:
        made = [part.promise for part in parts if part.certified or policy.is_whole_job]
        promise = min(made, key=WORST_FIRST.index, default="unchecked")
    right = tape.by_task(marks)
    bought, experts = int(played.memory.state.pool["bought"][0]), int(expert_tasks(tape, played).sum())
    workers = np.arange(-1, len(tape.worker_names))
    crowd = tape.cost(workers, played.memory.state.workers["answers"][workers + 1])
    return Score(
        policy=policy,
        tasks=len(tasks),
        bought=bought,
        experts=experts,
        cost=crowd + tape.cost(tape.predictions["worker"][:, 0], usual=0) + experts * tape.prices.expert,
        answer_price=crowd / bought if bought else tape.prices.answer,
        right=Rate.of(right),
        certified=int(certified.sum()),
        certified_right=Rate.of(right[certified[tape.scored]]),
        promise=promise,
        ran_out=int(tasks["closed"].sum()),
        unanswered=int((tasks["audit"] & ~tape.complete).sum()),
        live_answers=_live_answers(tasks["answers"], tasks["closed"], policy.max_answers),
        marks=marks,
        parts=parts,
    )


def _part_score(tape: Tape, played: Replay, marks: Marks, place: int) -> PartScore:
    whole, memory = played.memory.rulebook, _parts(played)[place]
    rulebook, tasks = memory.rulebook, memory.state.tasks
    certified = played.tasks["reason"] == TARGET_MET
    if whole.parts:
        delivered = (tasks["revision"] > 0) & (tasks["proposed"] != NO_LABEL)
        certified = delivered & (certified | (tasks["reason"] == TARGET_MET) & (not whole.promises))
    right, checked, target = marks.rate(place), marks.rate(place, certified), rulebook.policy.target
    promise: Promise = "unchecked"
    if tape.truths and whole.policy.is_whole_job:
        promise = _verdict(right, target)
    elif tape.truths and checked.scored:
        labels = tasks["label"][certified & (marks.scored[:, place] > 0)]
        promise = _verdict(checked, rulebook.label_rules["target"][labels].mean())
    name = rulebook.part.name if rulebook.part else ""
    return PartScore(name, target, right, int(certified.sum()), checked, promise)


def _parts(played: Replay) -> list[Memory]:
    return played.memory.parts or [played.memory]


def _by_part(played: Replay, field: str) -> Table:
    return np.stack([part.state.tasks[field] for part in _parts(played)], axis=1)


def _marks(tape: Tape, labels: Codes) -> Marks:
    return mark(tape.parts, [Choice(np.arange(len(labels)), column) for column in labels.T], tape.reference)


def expert_tasks(tape: Tape, played: Replay) -> Mask:
    wanted: Mask = played.tasks["audit"] | (tape.gold != NO_LABEL).any(axis=1)
    return wanted


def by_expert(played: Replay) -> Mask:
    """The tasks that take an expert's labels. Without an expert's price, an audit only checks the crowd's."""
    asked: Mask = played.tasks["audit"] & bool(played.memory.rulebook.policy.expert_price)
    return asked


def final_labels(tape: Tape, played: Replay) -> Codes:
    return np.where(by_expert(played)[:, None] & (tape.truth != NO_LABEL), tape.truth, _by_part(played, "label"))


def _verdict(checked: Rate, promised: float) -> Promise:
    promised -= 1e-9
    if checked.interval[1] < promised:
        return "broken"
    if checked.scored < FEWEST_TRUTHS:
        return "unchecked"
    return "within chance" if checked.right < promised * checked.scored else "kept"


def _live_answers(answers: Codes, ran_out: Mask, cap: int) -> float:
    """By a life table: a task that ran out goes on as others did, and where none had so many answers, to the cap."""
    ended, stopped = (np.bincount(counts, minlength=cap)[:cap] for counts in (answers, answers[~ran_out]))
    reached = len(answers) - np.cumsum(ended) + ended
    return float(np.cumprod(1 - stopped / np.maximum(reached, 1)).sum())


def classes(tape: Tape, played: Replay, marks: Marks) -> list[dict[str, Any]]:
    """Of a list, only that a label is in it."""
    rows, labels = [], final_labels(tape, played)
    for place, part in enumerate(tape.parts):
        true, given, right = tape.reference[:, place], labels[:, place], marks.right[:, place] > 0
        chosen = (marks.scored[:, place] > 0) & (given != NO_LABEL)
        totals, picks, found, sound = (
            np.bincount(codes, minlength=len(part.choices)).tolist()
            for codes in (true[true != NO_LABEL], given[chosen], true[right], given[right])
        )
        names = dict(enumerate(part.full_labels[part.first_label :], part.first_label))
        for code, name in ({len(part.choices) - 1: part.part.name} if part.part and part.part.tick else names).items():
            recall, precision = Rate(found[code], totals[code]), Rate(sound[code], picks[code])
            rows.append({"label": name, "tasks": totals[code], "recall": recall.value, "precision": precision.value})
    return rows


def calibration(tape: Tape, played: Replay) -> list[dict[str, Any]]:
    """Of the crowd's labels, over all parts."""
    marks = _marks(tape, _by_part(played, "label"))
    stated, right = _by_part(played, "confidence")[marks.scored > 0], marks.right[marks.scored > 0]
    bins = np.digitize(stated, CONFIDENCE_EDGES)
    rates = {number: Rate.of(right[bins == number]) for number in np.unique(bins)}
    return [
        {
            "stated": float(stated[bins == number].mean(dtype=float)),
            "measured": rate.value,
            "interval": rate.interval,
            "tasks": rate.scored,
        }
        for number, rate in rates.items()
    ]


def overlaps(tape: Tape, played: Replay) -> list[dict[str, int]]:
    """How many tasks had each number of answers, as recorded and as bought."""
    recorded = np.bincount(tape.recorded)
    bought = np.bincount(played.tasks["answers"], minlength=len(recorded))
    return [
        {"answers": int(count), "recorded": int(recorded[count]), "bought": int(bought[count])}
        for count in np.flatnonzero(recorded + bought)
    ]


def reasons(played: Replay) -> dict[str, int]:
    counts = np.bincount(played.tasks["reason"], minlength=len(REASONS))
    return {reason: int(count) for reason, count in zip(REASONS, counts, strict=True) if count}


def workers(tape: Tape, played: Replay) -> pl.DataFrame:
    """Each named worker's answers, how many of all their replies were right, and the skill that the engine learnt."""
    count, state = len(tape.worker_names), played.memory.state

    def by_worker(chosen: Mask | slice) -> Codes:
        return np.bincount(tape.workers[chosen] + 1, minlength=count + 1)[1:]

    scored, right, skills, posteriors = [], [], [], np.empty((count + 1, 2))
    for part, labels, reference in zip(_parts(played), tape.labels.T, tape.reference.T, strict=True):
        true = reference[tape.tasks]
        scored.append(by_worker((labels >= 0) & (true >= part.rulebook.first_label)))
        right.append(by_worker(is_right(part.rulebook, labels, true)))
        worker_posteriors(part.state, posteriors)
        skills.append(posteriors[1:, 0] / posteriors[1:].sum(axis=1))
    return pl.DataFrame(
        {
            "worker": pl.Series(tape.worker_names, dtype=pl.String),
            "recorded": by_worker(slice(None)),
            "bought": state.workers["answers"][1 : count + 1].copy(),
            "scored": np.sum(scored, axis=0),
            "right": np.sum(right, axis=0),
            "skill": np.mean(skills, axis=0),
        }
    )
