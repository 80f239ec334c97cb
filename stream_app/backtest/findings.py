"""What a backtest found."""

from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from stream_app.backtest import scoring
from stream_app.backtest.forecast import Forecast, Today
from stream_app.backtest.planner_check import PlannerCheck
from stream_app.backtest.scoring import Score
from stream_app.backtest.source import Source
from stream_app.backtest.sweep import Sweep
from stream_app.engine.replay import Replay
from stream_app.engine.state.layout import NO_LABEL, REASONS, TARGET_MET
from stream_app.policy import Policy

QUESTIONS = ("Today's accuracy for less money", "The best accuracy for today's money", "The target over all tasks")
REVIEW_TASKS = 300
"""Truths that measure an accuracy to about four points, and a difference between two policies to about two."""


@dataclass(frozen=True, repr=False)
class Findings:
    name: str
    source: Source
    played: Replay
    score: Score
    compared: Score | None
    question: int
    """Which of QUESTIONS, counted from 1, the recommendation answers."""
    sweep: Sweep | None = None
    planner_check: PlannerCheck | None = None

    @property
    def measure(self) -> str:
        """Without truth, labels can only be compared with the consensus of all recorded answers."""
        return "accuracy" if self.source.tape.truths else "agreement"

    @cached_property
    def today(self) -> Today:
        return Today.of(self.source.tape)

    @property
    def forecast(self) -> Forecast | None:
        return self.sweep.answers[self.question - 1] if self.sweep else None

    @property
    def recommended(self) -> Policy | None:
        """The sweep's answer to the question, if the evidence gives one."""
        return self.forecast.policy if self.forecast else None

    @cached_property
    def review(self) -> pl.DataFrame:
        """The tasks whose truth would help most, with an empty column `truth`, and then those that have one.

        They are spread evenly from the most disputed task to the clearest. The disputed ones alone would make the
        crowd look worse than it is.
        """
        tape, given = self.source.tape, self.source.given_truth
        tasks, _, votes = tape.leaders
        agreement = np.bincount(tasks, votes) / np.bincount(tasks) / tape.recorded
        unknown = np.random.default_rng(tape.seed).permutation(np.flatnonzero(given == NO_LABEL))
        ranked, count = unknown[agreement[unknown].argsort(kind="stable")], min(REVIEW_TASKS, len(unknown))
        wanted = ranked[(2 * np.arange(count) + 1) * len(ranked) // max(2 * count, 1)]
        rows = np.append(unknown[np.isin(unknown, wanted)], np.flatnonzero(given != NO_LABEL))
        truth = pl.Series(self.played.memory.rulebook.labels)[given[rows]]
        return pl.DataFrame({"task": self.source.task_names[rows], "truth": truth})

    @cached_property
    def labels(self) -> pl.DataFrame:
        """The crowd's label for each task, whatever its truth."""
        tasks = self.played.tasks
        return pl.DataFrame(
            {
                "task": self.source.task_names,
                "label": pl.Series(self.played.memory.rulebook.labels)[
                    scoring.final_labels(self.source.tape, self.played)
                ],
                "confidence": np.where(
                    scoring.by_expert(self.source.tape, self.played), 1, tasks["confidence"].astype(float).round(6)
                ),
                "certified": tasks["reason"] == TARGET_MET,
                "answers": tasks["answers"].copy(),
                "reason": pl.Series(REASONS)[tasks["reason"].copy()],
            }
        )

    @cached_property
    def workers(self) -> pl.DataFrame:
        return scoring.workers(self.source.tape, self.played).filter(pl.col("recorded") > 0)

    @cached_property
    def summary(self) -> dict[str, Any]:
        """What `--json` prints, but for the workers."""
        source, tape, played = self.source, self.source.tape, self.played
        return {
            "format": source.format,
            "tasks": len(tape.truth),
            "answers_recorded": len(tape.tasks),
            "cost_recorded": round(self.today.cost * len(tape.truth), 6),
            "accuracy_recorded": self.today.accuracy and self.today.accuracy.value,
            "price": tape.prices.answer,
            "expert_price": tape.prices.expert,
            "gold": int((tape.gold != NO_LABEL).sum()),
            **self._figures(self.score),
            "reasons": scoring.reasons(played),
            "classes": scoring.classes(tape, played),
            "calibration": scoring.calibration(tape, played),
            "answers_per_task": scoring.overlaps(tape, played),
            "alerts": [
                {"answer": at + 1, "time": None if source.times is None else source.times[at]}
                | {field: getattr(alert, field) for field in ("kind", "status", "severity", "message", "evidence")}
                for at, alert in played.alerts
            ],
            "left_out": source.left_out,
            "notes": source.notes,
            "compared": self.compared and self._figures(self.compared),
            "sweep": self.sweep and _sweep_figures(self.sweep),
            "planner_check": self.planner_check and asdict(self.planner_check),
            "recommended": self.recommended and _fields(self.recommended),
            "forecast": self.forecast and self.forecast.figures(),
        }

    def _figures(self, score: Score) -> dict[str, Any]:
        return {
            "policy": _fields(score.policy),
            "answers_bought": score.bought,
            "experts": score.experts,
            "cost": round(score.cost, 6),
            "saved": 1 - score.bought / len(self.source.tape.tasks),
            "scored": score.right.scored,
            "accuracy": None,
            self.measure: score.right.value,
            f"{self.measure}_interval": score.right.interval,
            "certified": score.certified / score.tasks,
            "certified_accuracy": None,
            f"certified_{self.measure}": score.certified_right.value,
            f"certified_{self.measure}_interval": score.certified_right.interval,
            "promise": score.promise,
            "ran_out": score.ran_out,
            "live_answers_per_task": score.live_answers,
        }


def _sweep_figures(sweep: Sweep) -> dict[str, Any]:
    def figures(point: Forecast) -> dict[str, Any]:
        return point.figures() | {"policy": point.policy.model_dump(exclude_unset=True, exclude_none=True)}

    return {
        "tasks": sweep.tasks,
        "shuffles": sweep.shuffles,
        "evidence": sweep.evidence,
        "crowd_alone": sweep.crowd_alone,
        "questions": [answer and figures(answer) for answer in sweep.answers],
        "points": list(map(figures, sweep.points)),
    }


def _fields(policy: Policy) -> dict[str, Any]:
    return policy.model_dump(exclude_none=True)
