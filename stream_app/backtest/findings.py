"""What a backtest found."""

from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from stream_app.backtest import scoring
from stream_app.backtest.forecast import Forecast, Today
from stream_app.backtest.planner_check import PlannerCheck
from stream_app.backtest.scoring import PartScore, Score
from stream_app.backtest.source import Source
from stream_app.backtest.sweep import Sweep
from stream_app.engine.record import Table
from stream_app.engine.replay import Replay
from stream_app.engine.state.layout import NO_LABEL, REASONS, TARGET_MET
from stream_app.engine.state.memory import Memory
from stream_app.engine.views.table import label_table
from stream_app.formats.coded import Codes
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
    def wanted(self) -> Codes:
        """The tasks whose truth would help most, spread evenly from the most disputed to the clearest.

        The disputed ones alone would make the crowd look worse than it is.
        """
        tape, count = self.source.tape, len(self.source.task_names)
        votes = sum(
            np.bincount(tasks, votes, count) / np.maximum(np.bincount(tasks, minlength=count), 1)
            for (tasks, _), votes in tape.leaders
        )
        unknown = np.random.default_rng(tape.seed).permutation(np.flatnonzero(~self.source.checked))
        ranked, count = (
            unknown[(votes / tape.recorded)[unknown].argsort(kind="stable")],
            min(REVIEW_TASKS, len(unknown)),
        )
        return unknown[np.isin(unknown, ranked[(2 * np.arange(count) + 1) * len(ranked) // max(2 * count, 1)])]

    @cached_property
    def review(self) -> pl.DataFrame:
        """The wanted tasks with an empty `truth`, or `truth_NAME` for each question, and then those that have one."""
        source = self.source
        known = source.task_names.filter(source.task_names.is_in(source.given_truth["task"].implode()))
        tasks = pl.concat([source.task_names[self.wanted], known]).unique(maintain_order=True).to_frame("task")
        truth = tasks.join(source.given_truth, "task", "left", maintain_order="left")["label"]
        if truth.dtype != pl.Struct:
            return tasks.with_columns(truth=truth)
        return tasks.with_columns(own.alias(f"truth_{own.name}") for own in truth.struct.unnest())

    @cached_property
    def labels(self) -> pl.DataFrame:
        """As `export` gives them, but an audit or gold does not take the place of the crowd's label."""
        memory = self.played.memory
        heads: list[Table] = [member.state.tasks.copy() for member in memory.members]
        for tasks in heads:
            tasks["truth"][~scoring.by_expert(self.played)] = NO_LABEL
        table = label_table(Memory(memory.queue, memory.rulebook), self.source.task_names.to_list(), heads)
        labels = pl.exclude("answers", "action", "reason", "gold", "policy_version")
        return table.select(labels, (pl.col("reason") == REASONS[TARGET_MET]).alias("certified"), "answers", "reason")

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
            "gold": int((tape.gold != NO_LABEL).any(axis=1).sum()),
            **self._figures(self.score),
            "reasons": scoring.reasons(played),
            "classes": scoring.classes(tape, played, self.score.marks),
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
            **self._rates(score, score.tasks),
            "ran_out": score.ran_out,
            "live_answers_per_task": score.live_answers,
        } | ({"by_question": self._by_question(score)} if score.policy.is_rubric else {})

    def _by_question(self, score: Score) -> dict[str, Any]:
        return {
            part.name: {
                "target": part.target,
                "accuracy_recorded": vote.value if (vote := self.today.parts.get(part.name)) else None,
                **self._rates(part, score.tasks),
            }
            for part in score.parts
        }

    def _rates(self, score: Score | PartScore, tasks: int) -> dict[str, Any]:
        return {
            "scored": score.right.scored,
            "accuracy": None,
            self.measure: score.right.value,
            f"{self.measure}_interval": score.right.interval,
            "certified": score.certified / tasks,
            "certified_accuracy": None,
            f"certified_{self.measure}": score.certified_right.value,
            f"certified_{self.measure}_interval": score.certified_right.interval,
            "promise": score.promise,
        }


def _sweep_figures(sweep: Sweep) -> dict[str, Any]:
    def figures(point: Forecast) -> dict[str, Any]:
        return point.figures() | {"policy": point.policy.model_dump(exclude_unset=True, exclude_none=True)}

    return {
        "tasks": sweep.tasks,
        "shuffles": sweep.shuffles,
        "evidence": sweep.evidence,
        "crowd_alone": sweep.crowd_alone and sweep.crowd_alone.accuracy.value,
        "questions": [answer and figures(answer) for answer in sweep.answers],
        "points": list(map(figures, sweep.points)),
    }


def _fields(policy: Policy) -> dict[str, Any]:
    return policy.model_dump(exclude_none=True)
