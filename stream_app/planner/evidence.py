"""Counts of right and wrong answers, and the skill that they support."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np
lazy from scipy.special import betaincinv  # a fifth of a second, which a plan from a given skill is spared

from stream_app.errors import InputError
from stream_app.majority import Floats
from stream_app.planner.recorded_votes import Plateau
from stream_app.simulation.crowd import Simulation


class Tally(NamedTuple):
    right: float
    answers: float
    bias: float | None = None
    """The share of tasks that fool everyone, where it could be measured."""

    def mean(self, prior: float) -> float:
        return (self.right + prior) / (self.answers + 2 * prior)

    def quantile(self, level: float, prior: float) -> float:
        """Of the Beta posterior.

        >>> round(Tally(right=41, answers=50).quantile(0.05, prior=1), 3)
        0.712
        """

        return float(betaincinv(prior + self.right, prior + max(self.answers - self.right, 0), level))


@dataclass(frozen=True, eq=False)
class Evidence:
    """What gold counts, a pilot or a live queue show of a pool."""

    source: Literal["gold", "consensus", "queue"]
    total: Tally
    workers: Sequence[str] = ()
    worker_tallies: Floats = field(default_factory=lambda: np.zeros((0, 2)))
    """For each of `workers`, the right answers and all answers."""
    task_types: dict[str, Tally] = field(default_factory=dict)
    labels: Sequence[str] = ()
    confusion: Floats | None = None
    """At [truth, label], the number of answers."""
    notes: Sequence[str] = ()
    overlap: int = 0
    """A pilot's median number of answers for a task."""
    plateau: Plateau | None = None
    """Where a pilot's vote gains less than independent workers' would."""
    recorded: Simulation | None = None
    """With a plateau, the pilot's own tasks, which say more than any simulated ones."""

    @classmethod
    def from_gold(cls, counts: Sequence[tuple[int, int]] | dict[str, tuple[int, int]]) -> Evidence:
        """(right, answers) for the pool or for each worker or, in a dict, for each task type."""
        pairs = list(counts.values() if isinstance(counts, dict) else counts)
        if not pairs or not all(0 <= right <= answers and answers > 0 for right, answers in pairs):
            raise InputError("gold: give the right answers out of all answers, such as 41/50")
        tallies = np.array(pairs, np.float64)
        total = Tally(*tallies.sum(axis=0).tolist())
        if isinstance(counts, dict):
            return cls("gold", total, task_types={name: Tally(*pair) for name, pair in counts.items()})
        if len(pairs) == 1:
            return cls("gold", total)
        return cls("gold", total, [f"#{place + 1}" for place in range(len(pairs))], tallies)

    def worker_skills(self) -> Floats:
        """Shrunk to the pool's mean by as much as luck explains, so that dropping the unlucky promises no gain."""
        right, answers = self.worker_tallies.T
        mean, total = right.sum() / answers.sum(), answers.sum()
        luck = mean * (1 - mean)
        excess = ((right - mean * answers) ** 2 / answers).sum() - (len(answers) - 1) * luck
        if excess <= 0:
            return np.full(len(answers), mean)
        variance = excess / (total - (answers**2).sum() / total)
        strength = max(luck / variance - 1, 0)
        skills: Floats = (right + strength * mean) / (answers + strength)
        return skills
