"""How workers err on a scale: near misses are likelier than far ones, and some workers rate high, low or loosely."""

from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
lazy from scipy.optimize import isotonic_regression

Array = NDArray[Any]

NEAR_SHARE = 0.85  # how much of the pool's confusion depends only on the distance from the truth
# The kinds of rater, with their shares: a power of the pool's confusion, and a lean that is measured in its spread.
SHARPNESSES = {0: 0.05, 0.3: 0.1, 0.6: 0.2, 1: 0.35, 1.6: 0.2, 2.5: 0.1}
LEANS = {-2: 0.03, -1: 0.1, 0: 0.74, 1: 0.1, 2: 0.03}
SMOOTHING = 0.075  # of a step's share goes to each neighbour, or the passes would empty every other step


def near_misses(counts: Array) -> Array:
    """At [label, truth], a confusion like these counts that depends only on the distance, and never rises with it."""
    steps = np.arange(len(counts))
    distance = np.abs(steps - steps[:, None])
    offered = np.bincount(distance.ravel(), np.broadcast_to(counts.sum(axis=0), counts.shape).ravel()) + 1
    seen = np.bincount(distance.ravel(), counts.ravel()) + 0.5 / (1 + steps) ** 2
    rates: Array = isotonic_regression(seen / offered, weights=offered, increasing=False).x[distance]
    rates /= rates.sum(axis=0)
    return rates


def smoothed(shares: Array) -> Array:
    even: Array = np.convolve(np.pad(shares, 1, "edge"), [SMOOTHING, 1 - 2 * SMOOTHING, SMOOTHING], "valid")
    return even


def expected_confusion(counts: Array, pool: Array, by_worker: csr_array, workers: Array, labels: Array) -> Array:
    """At [pair, truth], what a worker would say, as a blend of the kinds of rater that their `counts` fit.

    `pool` counts all answers at [label, truth], and `workers` and `labels` name each pair.
    """
    near = near_misses(pool)
    usual = pool + len(pool) * near
    usual = (1 - NEAR_SHARE) * usual / usual.sum(axis=0) + NEAR_SHARE * near
    misses = np.arange(len(pool))[:, None] - np.arange(len(pool))
    spread = np.sqrt((usual * misses**2).sum(axis=0).mean())
    kinds = np.array([usual**power * np.exp(lean * misses / spread) for power, lean in product(SHARPNESSES, LEANS)])
    kinds = kinds / kinds.sum(axis=1, keepdims=True) + 1e-9
    fits = np.stack([by_worker @ np.vecdot(counts, np.log(kind)[labels]) for kind in kinds])
    fits += np.log(np.outer(list(SHARPNESSES.values()), list(LEANS.values()))).reshape(-1, 1)
    shares = np.exp(fits - fits.max(axis=0))
    shares /= shares.sum(axis=0)
    return np.asarray(sum(share[workers, None] * kind[labels] for share, kind in zip(shares, kinds, strict=True)))
