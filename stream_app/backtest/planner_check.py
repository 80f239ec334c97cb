"""Whether the planner's independent workers predict what a majority of these workers really achieves."""

from dataclasses import dataclass

import numpy as np
lazy from scipy.optimize import least_squares

from stream_app.backtest.tape import Tape
from stream_app.majority import Floats, accuracies, effective_skill
from stream_app.policy import Policy
lazy from stream_app.planner.recorded_votes import recorded_votes  # a plain replay is spared the planner

GAP = 0.01
"""A prediction that is further off than this is flagged."""


@dataclass(frozen=True)
class Assumptions:
    skill: float
    difficulty: float
    bias: float

    def predict(self, classes: int, most: int) -> Floats:
        return accuracies(effective_skill(self.skill, self.difficulty, classes), classes, self.bias, most)


@dataclass(frozen=True)
class CurvePoint:
    n: int
    measured: float
    predicted: float
    fitted: float


@dataclass(frozen=True)
class PlannerCheck:
    tasks: int
    assumed: Assumptions
    gap: float
    """The widest, as predicted less measured."""
    flagged: bool
    fitted: Assumptions
    fitted_gap: float
    curve: list[CurvePoint]


def check_planner(tape: Tape, policy: Policy) -> PlannerCheck | None:
    if policy.is_rubric or policy.tolerance:  # the planner takes neither
        return None
    if not (votes := recorded_votes(tape.tasks, tape.labels[:, 0], tape.truth[:, 0], policy.max_answers)):
        return None
    classes = len(policy.labels)
    measured, most = votes.won, len(votes.won)
    # Answers show only skill and difficulty together. With no skill stated, plan as a pilot would: on the measured.
    stated = "skill" in policy.model_fields_set
    assumed = Assumptions(policy.skill, policy.difficulty, policy.bias)
    if not stated:
        assumed = Assumptions(float(measured[0]), 0.0, policy.bias)
    fitted = _fit(measured, classes, assumed.skill if stated else 0)
    predicted, closest = assumed.predict(classes, most), fitted.predict(classes, most)
    gap, fitted_gap = (float(max(curve - measured, key=abs)) for curve in (predicted, closest))
    curve = [CurvePoint(n, *row) for n, row in enumerate(np.stack([measured, predicted, closest], 1).tolist(), 1)]
    return PlannerCheck(votes.tasks, assumed, gap, abs(gap) > GAP, fitted, fitted_gap, curve)


def _fit(measured: Floats, classes: int, skill: float) -> Assumptions:
    """The closest curve. `skill` stays as stated, unless the crowd is better even with no difficulty at all."""

    guess = 1 / classes
    fit = least_squares(
        lambda values: accuracies(values[0], classes, values[1], len(measured)) - measured,
        x0=[np.clip(measured[0], guess + 0.01, 0.99), 0.05],
        bounds=([guess, 0], [1, 1]),
    )
    effective, bias = map(float, fit.x)
    difficulty = (skill - effective) / (skill - guess) if skill > effective else 0.0
    return Assumptions(round(max(skill, effective), 3), round(difficulty, 3), round(bias, 3))
