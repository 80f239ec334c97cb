"""How often a label is really right, given odds that assume independent workers. Truths teach it.

Real crowds break that assumption. Workers share their doubts, so the evidence of n answers is divided by about n to
the power of a *discount*. On a share of the tasks, the *floor*, the answers say nothing about the truth. And skills
that were learnt on the hard tasks that experts get are too low, which a *scale* makes up for. The posterior of the
three is kept on a grid, and on a second one for labels that rest on models alone. Only a crowd that guesses gives
itself away without truths.
"""

import math

import numpy as np

from stream_app.engine.compiled import kernel
from stream_app.engine.model.scale import is_right
from stream_app.engine.model.skill import pool_skill
from stream_app.engine.record import Table
from stream_app.engine.state.layout import DISCOUNTS, FLOORS, GRID, ONE, SCALES, State, Task
from stream_app.policy import MAX_CAP

# The prior is what recorded crowds are like, with room for a crowd that is truly independent.
USUAL_FLOOR, INDEPENDENT = 0.03, 0.25
ANY_FLOOR = 0.001  # so that truths can soon show a crowd to be far worse than usual
USUAL_DISCOUNT, DISCOUNT_SPREAD = 0.37, 0.12
WARY_FLOOR, SCALE_CHANCE = 0.067, 0.04  # beside experts, where a hope that fails costs wrong labels
SETTLING_TASKS = 2200  # the scale starts after so many: the first odds are low only since nothing was known yet
HEAD_START = 0.5  # answers; even the first is discounted, as skills learnt from consensus include the shared doubts
FLUKE = 1e-4  # the least chance of any outcome, so that one wrong truth rules nothing out
CERTAIN = 1 - 1e-9  # keeps log-odds finite
SUSPECTED, PROVEN, MOST_GUESSING = 5.0, 7.0, 20.0  # nats of evidence that the crowd guesses
# Of the coherence that the model predicts: a good pool that it merely overrates does not guess, and a poor one may.
LEAST_ASKED, ASKED_AT_GUESSING, ASKED_SLOPE = 0.5, 1.3, 1.5

_SCALES, _DISCOUNTS, _FLOORS = (axis.flatten() for axis in np.meshgrid(SCALES, DISCOUNTS, FLOORS, indexing="ij"))
_PLANE = len(DISCOUNTS) * len(FLOORS)  # the points of one scale


def _prior(floor: float, independent: float, scale_chance: float) -> Table:
    weights = (np.exp(-_FLOORS / floor) + ANY_FLOOR) * np.exp(
        -(((_DISCOUNTS - USUAL_DISCOUNT) / DISCOUNT_SPREAD) ** 2) / 2
    )
    weights *= scale_chance ** (np.arange(GRID) // _PLANE)
    weights[0] += independent * weights.sum()
    with np.errstate(divide="ignore"):
        return np.asarray(np.log(weights))


_LOG_PRIORS = np.array([_prior(USUAL_FLOOR, INDEPENDENT, 0.0), _prior(WARY_FLOOR, 0.0, SCALE_CHANCE)])


@kernel
def log_odds(chance: float) -> float:
    chance = min(max(chance, 1 - CERTAIN), CERTAIN)
    return math.log(chance / (1 - chance))


@kernel
def credence(state: State, answers: float) -> float:
    """The share of the evidence of this many answers that is real."""
    fit = state.controls[0].calibration[int(answers == 0)]
    return _credence(answers, fit.scale, fit.discount)


@kernel
def floor(state: State, answers: float) -> float:
    controls = state.controls[0]
    if not answers:
        return float(controls.calibration[1].floor)
    return float(max(controls.calibration[0].floor, min((controls.guessing - SUSPECTED) / (PROVEN - SUSPECTED), 1.0)))


@kernel
def confidence(state: State, odds: float, answers: float) -> float:
    return chance_right(state.rules[0].choices, odds, credence(state, answers), floor(state, answers))


@kernel
def chance_right(choices: float, odds: float, real: float, floor: float) -> float:
    guess = -math.log(choices - 1)
    return (1 - floor) / (1 + math.exp(-guess - real * (odds - guess))) + floor / choices


@kernel
def _credence(answers: float, scale: float, discount: float) -> float:
    return scale * math.pow(min(max(answers, 1.0), MAX_CAP) + HEAD_START, -discount)


@kernel
def weigh_guessing(state: State, coherence: float) -> None:
    """A CUSUM over the answers as they come: where workers guess, one's answer does not help to predict another's."""
    controls = state.controls[0]
    guess = 1 / state.rules[0].options
    asked = min(max(ASKED_AT_GUESSING - ASKED_SLOPE * (pool_skill(state) - guess) / (1 - guess), LEAST_ASKED), 1.0)
    coherence = 1 + asked * (coherence - 1)
    controls.guessing = min(max(controls.guessing - math.log(coherence), 0.0), MOST_GUESSING)


@kernel
def score(state: State, task: Task, sign: int) -> None:
    """Check a stopped task against its truth. Its odds were set without what the task itself taught."""
    pool, choices, right = state.pool[0], state.rules[0].choices, is_right(state, task.label, task.truth)
    pool.checked += sign
    fits = pool.fits if task.answers else pool.model_fits
    for first in range(0, GRID, len(FLOORS)):
        real = _credence(float(task.answers), _SCALES[first], _DISCOUNTS[first])
        sure = chance_right(choices, task.odds, real, 0.0)
        for point in range(first, first + len(FLOORS)):
            chance = sure + _FLOORS[point] * (1 / choices - sure)
            fit = sign * round(ONE * math.log(FLUKE + (chance if right else 1 - chance)))
            fits[point] += fit
            for other in range(point + _PLANE, GRID if point < _PLANE else 0, _PLANE):
                fits[other] -= fit


@kernel
def refit(state: State, models_alone: bool) -> None:
    fits = state.pool[0].model_fits if models_alone else state.pool[0].fits
    best = -math.inf
    for point in range(GRID):
        best = max(best, _log_posterior(state, fits, point))
    total = floor = discount = scale = 0.0
    for point in range(GRID):
        weight = math.exp(max(_log_posterior(state, fits, point) - best, -30.0))
        total += weight
        floor += weight * _FLOORS[point]
        discount += weight * _DISCOUNTS[point]
        scale += weight * _SCALES[point]
    fit = state.controls[0].calibration[int(models_alone)]
    settled = 1.0
    if models_alone:
        settled = 0.0  # a model's own weight does this job, and the two would overshoot together
    elif state.rules[0].whole_job:
        settled = min(max(state.gauges[0].pace.tasks / SETTLING_TASKS - 1, 0.0) / 2, 1.0)
    fit.floor, fit.discount, fit.scale = floor / total, discount / total, 1 + settled * (scale / total - 1)


@kernel
def _log_posterior(state: State, fits: Table, point: int) -> float:
    """Points of a higher scale hold their fit less that of the first scale, which is all that format 1 stored."""
    prior = _LOG_PRIORS[int(state.rules[0].expert_price > 0), point]
    return float(prior + (fits[point] + fits[point % _PLANE] * (point >= _PLANE)) / ONE)
