"""The accuracy that a pool of workers reaches with each number of answers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from stream_app.majority import (
    FOOLED_DIFFICULTY,
    Floats,
    accuracy_of,
    effective_skill,
    losing_chances,
    reaches,
    right_counts,
)
from stream_app.planner.recorded_votes import Plateau
from stream_app.simulation import Crowd, simulate

SAMPLED_TASKS = 20_000
"""Gives a standard error of 0.15 points at an accuracy of 95%."""
_LARGE_POOL = 100_000  # copies of the listed workers that stand in for drawing with replacement


def majority_accuracy(
    skill: float | Sequence[float],
    max_answers: int,
    *,
    classes: int = 2,
    difficulty: float = 0.0,
    offset: float = 0.0,
    bias: float = 0.0,
    small_pool: bool = False,
) -> Floats:
    """The exact chance that a plain vote of n answers is right, at index n - 1. A tie counts as wrong.

    Several skills are a sample of a large pool or, with `small_pool`, all the workers there are.

    >>> majority_accuracy(0.8, 5, difficulty=0.2, bias=0.1).round(3).tolist()
    [0.721, 0.523, 0.806, 0.688, 0.856]
    """
    skills = np.atleast_1d(np.asarray(skill, np.float64))
    return Pool(skills, classes, difficulty, offset, bias, small=small_pool).accuracies(max_answers)


def least_answers(accuracies: Floats, target: float) -> int | None:
    enough = reaches(accuracies, target)
    first = int(enough.argmax())
    return first + 1 if enough[first] else None


def without_bias(accuracy: Floats, bias: float | Floats, classes: int) -> Floats:
    """The skill on ordinary tasks that gives this accuracy over all tasks."""
    return 1 / classes + (accuracy - 1 / classes) / (1 - FOOLED_DIFFICULTY * bias)


@dataclass(frozen=True, eq=False)
class Pool:
    """Workers, the tasks that they face, and how their votes are counted."""

    skills: Floats
    classes: int = 2
    difficulty: float = 0.0
    offset: float = 0.0
    bias: float = 0.0
    small: bool = False
    """There are only these workers, and each answers a task once."""
    measured: bool = False
    """The skills were seen on real tasks, so the bias is already in them."""
    weighted: bool = False
    seed: int = 0
    plateau: Plateau | None = None

    @cached_property
    def skill(self) -> float:
        return _mean(self.skills)

    @property
    def effective_skills(self) -> Floats:
        """On a task that does not fool everyone."""
        skills = self.skills
        if self.measured:
            skills = np.clip(without_bias(skills, self.bias, self.classes), 0, 1)
        if self.offset:
            skills = skills / (skills + (1 - skills) * math.exp(self.offset))
        return effective_skill(skills, self.difficulty, self.classes) if self.difficulty else skills

    @property
    def effective_skill(self) -> float:
        return _mean(self.effective_skills)

    def with_skill(self, skill: float) -> Pool:
        """The same pool at another mean: everyone moves the same part of the way to 0 or to 1."""
        if skill == self.skill:
            return self
        if skill < self.skill:
            return replace(self, skills=self.skills * (skill / self.skill))
        return replace(self, skills=1 - (1 - self.skills) * ((1 - skill) / (1 - self.skill)))

    def cap(self, max_answers: int) -> int:
        return min(max_answers, len(self.skills)) if self.small else max_answers

    def n_min(self, target: float, max_answers: int) -> int | None:
        """Only a target of 1 needs the care that `accuracies` takes over rounding."""
        curve = self.accuracies(max_answers) if target == 1 else 1 - self._errors(self.cap(max_answers))
        return least_answers(curve, target)

    def accuracies(self, max_answers: int) -> Floats:
        """For each n, as far as there are workers."""
        cap = self.cap(max_answers)
        erring = len(self.skills) if self.bias else np.count_nonzero(self.effective_skills < 1)
        return accuracy_of(self._errors(cap), fallible=np.arange(1, cap + 1) <= 2 * erring * (1 if self.small else cap))

    def counts(self, chances: Floats, cap: int) -> Floats:
        """At [n - 1, r], the chance that r of n workers give a label, from each one's chance on an ordinary task."""
        draw = _draw_without_replacement if self.small else _draw_with_replacement
        if not self.bias:
            return draw(chances, cap)
        fooled = effective_skill(chances, FOOLED_DIFFICULTY, self.classes)
        return (1 - self.bias) * draw(chances, cap) + self.bias * draw(fooled, cap)

    def crowd(self, workers: int) -> Crowd:
        """This pool for the simulator. A large one is filled up to at least so many workers."""
        copies = 1 if self.small else math.ceil(workers / len(self.skills))
        return Crowd(np.tile(self.effective_skills, copies).tolist(), classes=self.classes, bias=self.bias)

    def _errors(self, cap: int) -> Floats:
        if self.weighted:
            return self._sample_weighted_errors(cap)
        errors: Floats = np.vecdot(self.counts(self.effective_skills, cap), losing_chances(self.classes, cap))
        if self.plateau:
            one_answer = 1 - _mean(replace(self, bias=0.0).effective_skills)
            return np.maximum(errors, one_answer * self.plateau.errors_kept(cap))
        return errors

    def _sample_weighted_errors(self, cap: int) -> Floats:
        """A worker who is no better than a guess gets no weight."""
        run = simulate(self.crowd(_LARGE_POOL), SAMPLED_TASKS, cap, seed=self.seed)
        skills = np.clip(run.skills, 1 / self.classes, 1 - 1e-9)
        weights = np.rint(1e6 * np.log((self.classes - 1) * skills / (1 - skills)))  # whole, so that ties are exact
        scores, tasks = np.zeros((SAMPLED_TASKS, self.classes)), np.arange(SAMPLED_TASKS)
        best_wrong, errors = np.zeros(SAMPLED_TASKS), np.empty(cap)
        for turn, (workers, labels) in enumerate(zip(run.workers.T, run.labels.T, strict=True)):
            scores[tasks, labels] += weights[workers]
            best_wrong = np.maximum(best_wrong, scores[tasks, labels] * (labels != run.truth))
            errors[turn] = np.mean(best_wrong >= scores[tasks, run.truth])
        return errors


def _mean(skills: Floats) -> float:
    """A plan takes dozens, mostly of one number, where numpy's own is ten times slower."""
    return math.fsum(skills.tolist()) / len(skills)


def _draw_with_replacement(chances: Floats, cap: int) -> Floats:
    return right_counts(_mean(chances), cap)


def _draw_without_replacement(chances: Floats, cap: int) -> Floats:
    """Let every worker answer, then take answers away at random, one at a time."""
    counts = np.ones(1)
    for chance in chances:
        counts = np.convolve(counts, [1 - chance, chance])
    table = np.zeros((cap, cap + 1))
    for n in range(len(chances), 0, -1):
        if n <= cap:
            table[n - 1, : n + 1] = counts
        taken = counts * (np.arange(n + 1) / n)
        counts = (counts - taken)[:-1] + taken[1:]
    return table
