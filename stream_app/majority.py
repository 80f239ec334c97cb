"""The arithmetic of a plain vote: the most common answer wins, and a tie counts as wrong.

Wrong answers spread evenly over the wrong classes. Everything here is exact. An array over the number of answers
holds n answers at index n - 1.
"""

import math
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

MAX_ANSWERS = 1000
"""The scaled terms in `losing_chances` leave a float's range at about 1,800 answers."""
FOOLED_DIFFICULTY = 0.8
"""A task that fools everyone leaves a fifth of each worker's edge over guessing."""

_ROUNDING = 1e-12  # one answer at skill 0.9 must reach a target of 0.9
_LOG_OF_ZERO = -1e6  # finite, so that zero times it is zero


def effective_skill[Skill: (float, Floats)](skill: Skill, difficulty: float, classes: int = 2) -> Skill:
    """Pull a skill towards guessing.

    >>> round(effective_skill(0.8, difficulty=0.3), 6)
    0.71
    """
    return skill - (skill - 1 / classes) * difficulty


def accuracies(skill: float | Floats, classes: int, bias: float, max_answers: int) -> Floats:
    """The chance that the vote is right, for each n, at one effective skill or at one for each n.

    >>> accuracies(0.8, classes=2, bias=0, max_answers=3).round(3).tolist()
    [0.8, 0.64, 0.896]
    """
    skills = np.asarray(skill, np.float64)
    losing = losing_chances(classes, max_answers)
    errors: Floats = np.vecdot(right_counts(skills, max_answers), losing)
    if bias:
        fooled = right_counts(effective_skill(skills, FOOLED_DIFFICULTY, classes), max_answers)
        errors = (1 - bias) * errors + bias * np.vecdot(fooled, losing)
    return accuracy_of(errors, fallible=(skills < 1) | (bias > 0))


def accuracy_of(errors: Floats, fallible: NDArray[np.bool_]) -> Floats:
    """One minus the errors. What can go wrong at all never rounds up to 1, and so never meets a target of 1."""
    accuracy: Floats = 1 - np.minimum(np.maximum(errors, fallible * 2.0**-53), 1)
    return accuracy


def reaches(accuracy: Floats, target: float) -> NDArray[np.bool_]:
    return accuracy >= (target - _ROUNDING if target < 1 else 1)


def least_skills(classes: int, target: float, bias: float, max_answers: int) -> Floats:
    """For each n, the least skill at which n answers reach the target, or inf where none does.

    The skill is over all tasks, fooling ones too, as it would be measured.
    Ties make an even n need more than the n before it, so N_min is the first entry that a skill meets.

    >>> int(np.argmax(least_skills(classes=2, target=0.95, bias=0, max_answers=20) <= 0.8)) + 1
    7
    """
    low, high = np.zeros(max_answers), np.ones(max_answers)
    possible = reaches(accuracies(high, classes, bias, max_answers), target)
    for _ in range(44):  # to well within _ROUNDING
        middle = (low + high) / 2
        enough = reaches(accuracies(middle, classes, bias, max_answers), target)
        low, high = np.where(enough, low, middle), np.where(enough, middle, high)
    return np.where(possible, effective_skill(high, FOOLED_DIFFICULTY * bias, classes), np.inf)


def right_counts(skill: float | Floats, max_answers: int) -> Floats:
    """At [n - 1, r], the chance that exactly r of n answers are right."""
    log_ways, right, wrong = _binomial_terms(max_answers)
    chances: Floats = np.exp(log_ways + right * _log(skill) + wrong * _log(1 - skill))
    return chances


def _log(chance: float | Floats) -> float | Floats:
    """Of one chance, or as a column of one for each n."""
    if isinstance(chance, float):
        return math.log(chance) if chance > 0 else _LOG_OF_ZERO
    logs: Floats = np.log(chance, out=np.full(np.shape(chance), _LOG_OF_ZERO), where=chance > 0)
    return logs[..., None]


@lru_cache(maxsize=4)
def losing_chances(classes: int, max_answers: int) -> Floats:
    """At [n - 1, r], the chance that some wrong class matches or beats r right answers of n.

    Independent Poisson counts, given their sum, are a multinomial. So the chance that each wrong class stays below r
    is a coefficient in a power of the Poisson series cut off at r.
    """
    _, right, wrong = _binomial_terms(max_answers)
    losing = (wrong >= right).astype(np.float64)
    if classes == 2:
        return losing
    rate = max_answers / math.e  # keeps both ends of the series furthest from underflow
    one_class, all_classes = _poisson(rate / (classes - 1), max_answers), _poisson(rate, max_answers)
    for r in range(2, max_answers // 2 + 1):
        terms = max_answers - r + 1
        all_below = _power(one_class[:r], classes - 1, terms)[r:] / all_classes[r:terms]
        losing[2 * r - 1 :, r] = np.clip(1 - all_below, 0, 1)
        if all_below[-1] > 1 - _ROUNDING:
            losing[:, r + 1 :] = 0
            break
    return losing


@lru_cache(maxsize=4)
def _binomial_terms(max_answers: int) -> tuple[Floats, Floats, Floats]:
    """At [n - 1, r]: the log of n choose r, r, and n - r."""
    n, right = np.arange(1, max_answers + 1)[:, None], np.arange(max_answers + 1)
    wrong = np.maximum(n - right, 0)
    log_factorials = _log_factorials(max_answers)
    log_ways = np.where(right <= n, log_factorials[n] - log_factorials[right] - log_factorials[wrong], -np.inf)
    return log_ways, right.astype(np.float64), wrong.astype(np.float64)


def _log_factorials(highest: int) -> Floats:
    return np.array([math.lgamma(count + 1) for count in range(highest + 1)])


def _poisson(rate: float, highest: int) -> Floats:
    return np.exp(np.arange(highest + 1) * math.log(rate) - rate - _log_factorials(highest))


def _power(series: Floats, exponent: int, terms: int) -> Floats:
    """The first terms of a series' power. An FFT would lose the small ones, which matter here."""
    result = series
    for bit in f"{exponent:b}"[1:]:
        result = np.convolve(result, result)[:terms]
        if bit == "1":
            result = np.convolve(result, series)[:terms]
    return np.concatenate([result, np.zeros(terms - len(result))])
