"""How good a replay's labels were, and what they cost."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from stream_app.backtest.tape import Tape
from stream_app.engine.model.skill import worker_posteriors
from stream_app.engine.replay import Replay
from stream_app.engine.state.layout import NO_LABEL, REASONS, TARGET_MET
from stream_app.engine.views.proportion import wilson_interval
from stream_app.formats.coded import Codes
from stream_app.policy import Policy

Promise = Literal["kept", "within chance", "broken", "unchecked"]

FEWEST_TRUTHS = 100
"""With fewer, an accuracy is not known to within several points."""
CONFIDENCE_EDGES = (0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98, 0.995)
"""Narrower near 1, where most labels are and targets lie."""


@dataclass(frozen=True)
class Rate:
    """So many right of so many scored."""

    right: int
    scored: int

    @classmethod
    def of(cls, right: NDArray[np.bool_]) -> Rate:
        return cls(int(right.sum()), len(right))

    @property
    def value(self) -> float | None:
        return self.right / self.scored if self.scored else None

    @property
    def interval(self) -> tuple[float, float]:
        return wilson_interval(self.right, self.scored)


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

    @property
    def answers_per_task(self) -> float:
        return self.bought / self.tasks


def score(tape: Tape, played: Replay) -> Score:
    tasks, rulebook = played.tasks, played.memory.rulebook
    scored, certified = tape.reference != NO_LABEL, tasks["reason"] == TARGET_MET
    right = final_labels(tape, played) == tape.reference
    checked = Rate.of(right[scored & certified])
    promise: Promise = "unchecked"
    if tape.truths and rulebook.policy.is_whole_job:
        promise = _verdict(Rate.of(right[scored]), rulebook.policy.target - 1e-9)
    elif tape.truths and checked.scored:
        promise = _verdict(checked, rulebook.label_rules["target"][tasks["label"][scored & certified]].mean() - 1e-9)
    bought, experts = int(played.memory.state.pool["bought"][0]), int(expert_tasks(tape, played).sum())
    workers = np.arange(-1, len(tape.worker_names))
    crowd = tape.cost(workers, played.memory.state.workers["answers"][workers + 1])
    return Score(
        policy=rulebook.policy,
        tasks=len(tasks),
        bought=bought,
        experts=experts,
        cost=crowd + tape.cost(tape.predictions["worker"], usual=0) + experts * tape.prices.expert,
        answer_price=crowd / bought if bought else tape.prices.answer,
        right=Rate.of(right[scored]),
        certified=int(certified.sum()),
        certified_right=checked,
        promise=promise,
        ran_out=int(tasks["closed"].sum()),
        unanswered=int((tasks["audit"] & (tape.truth == NO_LABEL)).sum()),
        live_answers=_live_answers(tasks["answers"], tasks["closed"], rulebook.policy.max_answers),
    )


def expert_tasks(tape: Tape, played: Replay) -> NDArray[np.bool_]:
    wanted: NDArray[np.bool_] = played.tasks["audit"] | (tape.gold != NO_LABEL)
    return wanted


def by_expert(tape: Tape, played: Replay) -> NDArray[np.bool_]:
    """The tasks whose label is an expert's. Without an expert's price, an audit only checks the crowd's label."""
    answered: NDArray[np.bool_] = played.tasks["audit"] & (tape.truth != NO_LABEL)
    return answered & bool(played.memory.rulebook.policy.expert_price)


def final_labels(tape: Tape, played: Replay) -> Codes:
    return np.where(by_expert(tape, played), tape.truth, played.tasks["label"])


def _verdict(checked: Rate, promised: float) -> Promise:
    if checked.interval[1] < promised:
        return "broken"
    if checked.scored < FEWEST_TRUTHS:
        return "unchecked"
    return "within chance" if checked.right < promised * checked.scored else "kept"


def _live_answers(answers: Codes, ran_out: NDArray[np.bool_], cap: int) -> float:
    """By a life table: a task that ran out goes on as others did, and where none had so many answers, to the cap."""
    ended, stopped = (np.bincount(counts, minlength=cap)[:cap] for counts in (answers, answers[~ran_out]))
    reached = len(answers) - np.cumsum(ended) + ended
    return float(np.cumprod(1 - stopped / np.maximum(reached, 1)).sum())


def classes(tape: Tape, played: Replay) -> list[dict[str, Any]]:
    scored = tape.reference != NO_LABEL
    true, given = tape.reference[scored], final_labels(tape, played)[scored]
    totals, chosen, found = (
        np.bincount(codes, minlength=tape.classes).tolist() for codes in (true, given[given >= 0], true[true == given])
    )
    return [
        {"label": label, "tasks": total, "recall": Rate(hits, total).value, "precision": Rate(hits, picks).value}
        for label, total, picks, hits in zip(played.memory.rulebook.policy.labels, totals, chosen, found, strict=True)
    ]


def calibration(tape: Tape, played: Replay) -> list[dict[str, Any]]:
    scored = tape.reference != NO_LABEL
    stated, right = played.tasks["confidence"][scored], (played.tasks["label"] == tape.reference)[scored]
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
    """Each named worker's answers, how many of all those recorded were right, and the skill that the engine learnt."""
    count, state = len(tape.worker_names), played.memory.state
    reference = tape.reference[tape.tasks]
    recorded, scored, right = (
        np.bincount(codes + 1, minlength=count + 1)[1:]
        for codes in (tape.workers, tape.workers[reference != NO_LABEL], tape.workers[reference == tape.labels])
    )
    posteriors = np.empty((count + 1, 2))
    worker_posteriors(state, posteriors)
    return pl.DataFrame(
        {
            "worker": pl.Series(tape.worker_names, dtype=pl.String),
            "recorded": recorded,
            "bought": state.workers["answers"][1 : count + 1].copy(),
            "scored": scored,
            "right": right,
            "skill": posteriors[1:, 0] / posteriors[1:].sum(axis=1),
        }
    )
