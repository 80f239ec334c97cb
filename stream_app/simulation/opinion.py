"""The opinion-share experiment: a model with no workers in it.

A task splits 100 points over its options. Answers are drawn from those shares, and the top share is right.
The idea is from github.com/alianos-/minimumAnswers.
"""

import math

import msgspec
import numpy as np
from numpy.typing import NDArray

from stream_app.majority import Floats, right_counts

POINTS = 100
Whole = NDArray[np.int64]

_TWO_OPTION_TOP_SHARES = np.arange(POINTS // 2 + 1, POINTS + 1) / POINTS  # all equally likely


class Outcome(msgspec.Struct, frozen=True):
    answers: float
    """Per task."""
    right: float
    draws: float
    exact: bool = True
    answers_error: float = 0.0
    """One standard error, as is `right_error`."""
    right_error: float = 0.0


class Fairness(msgspec.Struct, frozen=True):
    shares: list[float]
    """Each option's mean share of the points."""
    drawn: list[float]
    """Each option's share of the drawn answers."""
    deviation: float
    """How far the tasks' counts lie from their shares: Pearson's chi-square, in standard errors from its mean."""
    fair: bool


def fixed(options: int, answers: int, tasks: int = 100_000, seed: int = 0) -> Outcome:
    """The plurality of a fixed number of answers. A draw is not a win.

    >>> round(fixed(options=2, answers=5).right, 4)
    0.8487
    """
    if options == 2:
        counts = np.mean([right_counts(share, answers)[-1] for share in _TWO_OPTION_TOP_SHARES], axis=0)
        margin = 2 * np.arange(answers + 1) - answers
        return Outcome(answers, float(counts[margin > 0].sum()), float(counts[margin == 0].sum()))
    rng = np.random.default_rng(seed)
    shares = draw_shares(options, tasks, rng)
    return _score(shares, _draw_votes(shares, answers, rng))


def lead(options: int, ahead: int, tasks: int = 100_000, seed: int = 0) -> Outcome:
    """Stop when one option is `ahead` answers in front of every other."""
    if options == 2:  # the gambler's ruin
        top = _TWO_OPTION_TOP_SHARES
        right = 1 / (1 + ((1 - top) / top) ** ahead)
        return Outcome(float(np.mean(ahead * (2 * right - 1) / (2 * top - 1))), float(right.mean()), 0.0)
    rng = np.random.default_rng(seed)
    shares = draw_shares(options, tasks, rng)
    votes, undecided = np.zeros_like(shares), np.arange(tasks)
    while len(undecided):
        missing = ahead - _margins(votes[undecided])
        undecided, missing = undecided[missing > 0], missing[missing > 0]
        votes[undecided] += _draw_votes(shares[undecided], missing, rng)  # no fewer could end the task
    return _score(shares, votes)


def fairness(options: int, answers: int, tasks: int = 100_000, seed: int = 0) -> Fairness:
    """Check that the drawn answers match the shares."""
    rng = np.random.default_rng(seed)
    shares = draw_shares(options, tasks, rng)
    return compare_votes(shares, _draw_votes(shares, answers, rng))


def compare_votes(shares: Whole, votes: Whole) -> Fairness:
    answers, possible = int(votes[0].sum()), shares > 0
    expected = shares[possible] * answers / POINTS
    kinds = possible.sum(axis=1)
    freedom = int((kinds - 1).sum())
    # The exact variance, since the usual 2 * freedom is too small where few answers meet small shares.
    variance = 2 * freedom + (1 / expected).sum() - (kinds**2 + 2 * kinds - 2).sum() / answers
    chi_square = ((votes[possible] - expected) ** 2 / expected).sum()
    deviation = float((chi_square - freedom) / math.sqrt(max(variance, 1)))
    fair = deviation < 4 and not votes[~possible].any()
    return Fairness((shares.mean(axis=0) / POINTS).tolist(), (votes.mean(axis=0) / answers).tolist(), deviation, fair)


def draw_shares(options: int, tasks: int, rng: np.random.Generator) -> Whole:
    """Each option takes a uniform whole number of the points that remain, and the last takes the rest."""
    shares, tied = np.empty((tasks, options), np.int64), np.arange(tasks)
    while len(tied):
        remaining = np.full(len(tied), POINTS)
        for option in range(options - 1):
            shares[tied, option] = rng.integers(remaining, endpoint=True)
            remaining -= shares[tied, option]
        shares[tied, -1] = remaining
        tied = tied[_margins(shares[tied]) == 0]
    return shares


def _draw_votes(shares: Whole, answers: int | Whole, rng: np.random.Generator) -> Whole:
    return rng.multinomial(answers, shares / POINTS)


def _margins(counts: Whole) -> Whole:
    ranked = np.sort(counts, axis=1)
    return ranked[:, -1] - ranked[:, -2]


def _score(shares: Whole, votes: Whole) -> Outcome:
    answers, drawn = votes.sum(axis=1), _margins(votes) == 0
    right = (votes.argmax(axis=1) == shares.argmax(axis=1)) & ~drawn
    return Outcome(
        float(answers.mean()),
        float(right.mean()),
        float(drawn.mean()),
        False,
        _error(answers.astype(float)),
        _error(right),
    )


def _error(sample: Floats) -> float:
    return float(sample.std() / math.sqrt(len(sample)))
