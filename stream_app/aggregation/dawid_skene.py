"""Each task's probable truth from all of its answers: Dawid and Skene's model (1979), fitted in passes.

    P(truth = k) ∝ share[k] · Π confusion[worker, label, k] ^ weight[worker]

The constants were chosen on the recorded crowds of docs/aggregate.md, and checked on simulated ones.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from stream_app.aggregation.blocs import bloc_weights
from stream_app.aggregation.scale import expected_confusion, near_misses, smoothed
from stream_app.errors import InputError
from stream_app.formats.coded import Codes

Chances = NDArray[np.floating[Any]]

SKILL_STRENGTH = 4  # answers that the pool's accuracy is worth to a worker
CONFUSION_STRENGTH = 2  # answers for each truth that the pool's confusion, at their own skill, is worth to a worker
FEW_ANSWERS = 40  # here both strengths double: with few answers, a worker would be judged by their own say
EVEN_SHARE = 0.35  # how much of the pool's confusion is an even spread, so that one label cannot swallow another
VOTE_SHARE = 0.2  # how much of a task's belief is its plain vote, where workers err together
SLIGHT_BLOC = 0.95  # luck alone leaves every worker more than this weight
MOST_PASSES = 50
TOLERANCE = 1e-3  # the mean change of a task's probabilities at which the passes end
MAX_CELLS = 200_000_000  # a table of 800 MB


class Fit(NamedTuple):
    """A task's own truth is in neither its evidence nor its votes."""

    evidence: Chances
    """At [label, task], the logarithm of the model's posterior, but for a constant."""
    votes: Chances
    """At [label, task], the share of the answers."""
    vote_share: float
    confusion: Chances
    """At [label, truth], how the pool answers."""
    weights: Chances
    """By worker: 1, or less for one who errs together with others."""
    sharpness: float = 1

    def probabilities(self) -> Chances:
        """At [label, task]."""
        return (1 - self.vote_share) * _normalized(self.sharpness * self.evidence) + self.vote_share * self.votes


class Answers:
    """Answers counted by task and pair, where a pair is a worker with a label that they gave.

    Workers from the code `voters` on are models: they have no part in the plain vote, but of a task that has no other.
    """

    def __init__(
        self, tasks: Codes, workers: Codes, labels: Codes, classes: int, voters: int, ordered: bool = False
    ) -> None:
        self._ordered = ordered
        cells = workers * np.int64(classes) + labels
        if max(tasks.max(), workers.max()) * np.int64(classes) > MAX_CELLS or (
            np.count_nonzero(used := np.bincount(cells)) * classes > MAX_CELLS / 4
        ):
            raise InputError(f"there are too many tasks or workers for {classes:,} labels: split the file")
        self._workers, self._labels = np.divmod(np.flatnonzero(used), classes)
        pairs = np.arange(len(self._workers))
        self._given = _count(tasks, (np.cumsum(used > 0) - 1)[cells])
        self._by_worker, self._by_label = _count(self._workers, pairs), _count(self._labels, pairs, classes)
        self._said = (self._labels[:, None] == np.arange(classes)).astype(np.float32)
        self._caution = 1 + FEW_ANSWERS / (self._by_worker @ used[used > 0])[self._workers, None]
        self._votes = (self._given @ (self._said * np.where(self._workers < voters, 1, 1e-4)[:, None])).T
        self._votes = np.ascontiguousarray(self._votes / self._votes.sum(axis=0), np.float32)

    def fit(self, truth: Codes) -> Fit:
        """`truth` has a label's code for each task, or -1.

        The plain model stands if the workers agree no more than it explains. Otherwise they err together: blocs are
        weighed down, and the plain vote keeps the passes from following them.
        """
        even = np.ones(self._by_worker.shape[0])
        plain = self._passes(truth, even, 0, MOST_PASSES)
        if self._bloc_weights(truth, plain).min() > SLIGHT_BLOC:
            return plain
        # The vote alone is too blunt to show a bloc, and later passes take much of a bloc for the truth.
        return self._passes(truth, self._bloc_weights(truth, self._passes(truth, even, 0, 1)), VOTE_SHARE, MOST_PASSES)

    def _passes(self, truth: Codes, weights: Chances, vote_share: float, most: int) -> Fit:
        posterior = votes = self._votes
        for _ in range(most):
            confusion, pool, shares = self._learn(truth, (1 - vote_share) * posterior + vote_share * votes)
            evidence = (self._given @ (np.log(confusion) * weights[self._workers, None]).astype(np.float32)).T.copy()
            evidence += np.log(shares, dtype=np.float32)[:, None]
            before, posterior = posterior, _normalized(evidence)
            if np.abs(posterior - before).sum() < TOLERANCE * len(truth):
                break
        return Fit(evidence, votes, vote_share, pool, weights)

    def _bloc_weights(self, truth: Codes, fit: Fit) -> Chances:
        confusion, _, shares = self._learn(truth, fit.probabilities())
        return bloc_weights(self._given, self._workers, self._labels, confusion, shares)

    def _learn(self, truth: Codes, belief: Chances) -> tuple[Chances, Chances, Chances]:
        """The workers' confusion, the pool's, and each label's share of the tasks. It overwrites `belief`.

        A task with a truth weighs no more than another: experts are given the hard ones, on which workers do worst.
        """
        known = np.flatnonzero(truth >= 0)
        belief[:, known] = np.arange(len(belief))[:, None] == truth[known]
        shares = (belief.sum(axis=1, dtype=float) + 1) / (len(truth) + len(belief))
        counts = self._given.T @ belief.T
        if self._ordered:
            return *self._on_scale(counts), smoothed(shares)
        pool = self._by_label @ counts + 1 + np.eye(len(shares))
        pool /= pool.sum(axis=0)
        return self._confusion(counts, pool, shares), pool, shares

    def _on_scale(self, counts: Chances) -> tuple[Chances, Chances]:
        pool = self._by_label @ counts
        prior = expected_confusion(counts / self._caution, pool, self._by_worker, self._workers, self._labels)
        strength = len(pool) ** 2 * self._caution  # a longer scale leaves fewer answers for each cell
        confusion = (counts + strength * prior) / ((self._by_worker @ counts)[self._workers] + strength)
        pool += len(pool) * near_misses(pool)
        return confusion, pool / pool.sum(axis=0)

    def _confusion(self, counts: Chances, pool: Chances, shares: Chances) -> Chances:
        """At [pair, truth], the chance that the worker gives the label."""
        mean = np.diag(pool) @ shares
        pool = pool + EVEN_SHARE * (np.where(np.eye(len(pool)), mean, (1 - mean) / (len(pool) - 1)) - pool)
        seen = (self._by_worker @ counts)[self._workers]
        right = (self._by_worker @ np.vecdot(counts, self._said))[self._workers, None]
        usual, strength = seen @ np.diag(pool)[:, None], SKILL_STRENGTH * self._caution
        total = seen.sum(axis=1, keepdims=True) + strength
        own_odds, usual_odds = (hits / (total - hits) for hits in (right + strength * mean, usual + strength * mean))
        gain = own_odds / usual_odds - 1
        prior = pool[self._labels] * (1 + gain * self._said) / (1 + gain * np.diag(pool))
        strength = CONFUSION_STRENGTH * self._caution
        confusion: Chances = (counts + strength * prior) / (seen + strength)
        return confusion


def _normalized(logs: Chances) -> Chances:
    chances: Chances = np.exp(logs - logs.max(axis=0))
    chances /= chances.sum(axis=0)
    return chances


def _count(rows: Codes, columns: Codes, height: int = 0) -> csr_array:
    shape = (max(height, rows.max() + 1), columns.max() + 1)
    return csr_array((np.ones(len(rows), np.float32), (rows, columns)), shape=shape)
