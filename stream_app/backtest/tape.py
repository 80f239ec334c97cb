"""Recorded answers as integer codes, ready to be played to the engine any number of times."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from stream_app.backtest.marking import Choice, Marks, Mask, mark
from stream_app.engine.record import Table
from stream_app.engine.replay import Replay, replay
from stream_app.engine.state.layout import NO_LABEL
from stream_app.engine.state.rulebook import Rulebook
from stream_app.formats.coded import Codes
from stream_app.majority import Floats
from stream_app.policy import Policy

SAMPLE_TASKS = 20_000
"""Enough to measure accuracy to a third of a point, and few enough for dozens of replays."""
SAMPLE_TRUTHS = 5_000
"""Where truth is rare, a sample is topped up to this many tasks that have one."""


class Prices(NamedTuple):
    answer: float
    expert: float
    own: dict[str, float]
    """Of some workers' answers, and of some models' predictions."""


@dataclass(frozen=True, eq=False)
class Tape:
    """The first four arrays go by answer, in recorded order, and the others by task. A missing code is negative.

    `labels`, `swapped`, `truth` and `predictions` have a column for each of the `parts`.
    """

    tasks: Codes
    workers: Codes
    labels: Codes
    swapped: Mask
    """Where a label has been turned back."""
    truth: Codes
    types: Codes
    hashes: Codes
    arrivals: Codes | None
    """How many answers came before each truth, where that was recorded."""
    predictions: Table
    worker_names: list[str]
    """And those of the models."""
    rulebook: Rulebook
    """Of the policy that says what counts as right."""
    gold_share: float | None
    """The share of tasks whose truth the engine gets unasked. If None, it gets only those that were sent as events."""
    prices: Prices
    seed: int = 0

    @property
    def parts(self) -> list[Rulebook]:
        return self.rulebook.parts or [self.rulebook]

    @cached_property
    def has_truth(self) -> Mask:
        """The tasks that have one, for any part."""
        return np.asarray((self.truth != NO_LABEL).any(axis=1))

    @cached_property
    def complete(self) -> Mask:
        """Those that have one for every part."""
        return np.asarray((self.truth != NO_LABEL).all(axis=1))

    @cached_property
    def truths(self) -> int:
        """How many tasks can be scored on their truth."""
        return int(self._scorable(self._of_answered(self.truth)).sum())

    @cached_property
    def fewest_truths(self) -> int:
        """Of any part that always applies."""
        return min(self.truths, int((self._of_answered(self.truth) != NO_LABEL).sum(axis=0)[self._always].min()))

    @property
    def guesses(self) -> Floats:
        """The accuracy of labels that are drawn by lot, in each part that always applies."""
        return np.array([(2 * own.policy.tolerance + 1) / len(own.choices) for own in self.parts])[self._always]

    @cached_property
    def recorded(self) -> Codes:
        """How many answers each task has."""
        return np.bincount(self.tasks, minlength=len(self.truth))

    @cached_property
    def overlap(self) -> int:
        """The most answers that tasks commonly have."""
        return int(np.quantile(self.recorded, 0.9))

    @cached_property
    def turns(self) -> Codes:
        """For each answer, how many of its task came before it."""
        turns = np.empty(len(self.tasks), np.int64)
        turns[self.tasks.argsort(kind="stable")] = np.arange(len(turns)) - np.repeat(
            self.recorded.cumsum() - self.recorded, self.recorded
        )
        return turns

    @cached_property
    def gold(self) -> Codes:
        share = float(self.arrivals is not None) if self.gold_share is None else self.gold_share
        known = np.flatnonzero(self.has_truth)
        shown = np.random.default_rng(self.seed).permutation(known)[: round(share * len(self.truth))]
        gold = np.full_like(self.truth, NO_LABEL)
        gold[shown] = self.truth[shown]
        return gold

    @cached_property
    def leaders(self) -> list[tuple[Choice, Codes]]:
        """For each part, what a plain vote chooses, and with how many votes."""
        counted = self.labels >= 0
        if self.has_truth.any() and self.recorded[self.has_truth].mean() > 2 * self.overlap:
            counted &= (self.turns < self.overlap)[:, None]  # gold that every worker gets would flatter the usual vote
        columns = zip(self.parts, self.labels.T, counted.T, strict=True)
        return [_vote(part, self.tasks[given], labels[given]) for part, labels, given in columns]

    @cached_property
    def vote(self) -> Marks:
        return mark(self.parts, [choice for choice, _ in self.leaders], self.reference)

    @cached_property
    def reference(self) -> Codes:
        """What labels are scored against: the truth or, with none, the clear majority of two or more answers."""
        if self.truths:
            return self._of_answered(self.truth)
        consensus = np.full_like(self.truth, NO_LABEL)
        for place, ((tasks, labels), _) in enumerate(self.leaders):
            consensus[tasks, place] = labels
            consensus[np.bincount(tasks, minlength=len(consensus)) > 1, place] = NO_LABEL
        consensus[self._replies < 2] = NO_LABEL
        return consensus

    @cached_property
    def scored(self) -> Mask:
        """The tasks that count towards the accuracy over all parts."""
        return self._scorable(self.reference)

    def by_task(self, marks: Marks) -> Floats:
        """How right each scored task is."""
        return marks.by_task(self.scored, self.rulebook.policy.all_right)

    @cached_property
    def _replies(self) -> Codes:
        counts = [np.bincount(self.tasks[labels >= 0], minlength=len(self.truth)) for labels in self.labels.T]
        return np.stack(counts, axis=1)

    @property
    def _always(self) -> list[int]:
        return [place for place, part in enumerate(self.parts) if not part.first_label]

    def _of_answered(self, truth: Codes) -> Codes:
        """A part that no worker answered says nothing about a policy."""
        return np.where(self._replies > 0, truth, NO_LABEL)

    def _scorable(self, reference: Codes) -> Mask:
        known = reference[:, self._always] != NO_LABEL
        if self.rulebook.policy.all_right:
            return np.asarray(known.all(axis=1) & (self.complete | ~self.has_truth.any()))
        return np.asarray(known.any(axis=1))

    def cost(self, workers: Codes, times: Codes | None = None, usual: float | None = None) -> float:
        """Of one answer by each of these workers, or of so many."""
        usual = self.prices.answer if usual is None else usual
        prices = np.full(len(self.worker_names) + 1, usual, float)
        if self.prices.own:
            prices[:-1] = [self.prices.own.get(name, usual) for name in self.worker_names]
        prices = prices[workers]
        return round(float(prices.sum() if times is None else prices @ times), 9)

    def play(self, policy: Policy, on_progress: Callable[[int], object] = lambda played: None) -> Replay:
        offers: list[Any] = [self.tasks, self.workers, self.labels, self.swapped]
        marks = np.zeros(0, int)
        if self.arrivals is not None:
            late = np.flatnonzero(self.has_truth)
            late = late[np.argsort(self.arrivals[late], kind="stable")]
            at = self.arrivals[late]
            news: list[Any] = [late, -1, NO_LABEL, False]
            offers = [np.insert(own, at, new, axis=0) for own, new in zip(offers, news, strict=True)]
            marks = at + np.arange(len(at))
        tasks, workers, labels, swapped = offers
        known = self.gold, self.worker_names, self.types, on_progress, self.hashes, self.truth, self.predictions
        played = replay(policy, tasks, workers, labels, *known, swapped)
        alerts = [(max(at - int(marks.searchsorted(at, "right")), 0), alert) for at, alert in played.alerts]
        return played._replace(alerts=alerts)

    def sample(self) -> Tape:
        """At most SAMPLE_TASKS tasks, and fewer of those with several parts."""
        most = max(SAMPLE_TASKS // len(self.parts), SAMPLE_TRUTHS)
        if len(self.truth) <= most:
            return self
        order = np.random.default_rng(self.seed).permutation(len(self.truth))
        chosen = np.zeros(len(order), bool)
        known = self.has_truth[order]
        chosen[order[known][:SAMPLE_TRUTHS]] = True
        if known[:most].sum() >= chosen.sum():
            chosen[order[:most]] = True
        else:
            chosen[order[~known][: most - chosen.sum()]] = True
        return self.only(chosen)

    def only(self, chosen: Mask) -> Tape:
        """Some of the tasks, in their recorded order."""
        positions = np.flatnonzero(chosen[self.tasks])
        codes, predictions = np.cumsum(chosen) - 1, self.predictions[chosen[self.predictions["task"][:, 0]]]
        used = np.unique(np.concatenate([[-1], self.workers[positions], predictions["worker"][:, 0]]))[1:]
        predictions["task"], predictions["worker"] = (
            codes[predictions["task"]],
            used.searchsorted(predictions["worker"]),
        )
        return replace(
            self,
            tasks=codes[self.tasks[positions]],
            workers=used.searchsorted(self.workers[positions], "right") - 1,
            predictions=predictions,
            labels=self.labels[positions],
            swapped=self.swapped[positions],
            truth=self.truth[chosen],
            types=self.types[chosen],
            hashes=self.hashes[chosen],
            arrivals=None if self.arrivals is None else positions.searchsorted(self.arrivals[chosen]),
            worker_names=[self.worker_names[code] for code in used],
        )

    def shuffled(self, seed: int) -> Tape:
        """One task after another in a new order, with other random draws. Who answers first is part of a crowd."""
        rng = np.random.default_rng(seed)
        order = np.argsort(rng.permutation(len(self.truth))[self.tasks], kind="stable")
        answers = {name: getattr(self, name)[order] for name in ("tasks", "workers", "labels", "swapped")}
        return replace(self, **answers, hashes=rng.permutation(self.hashes), arrivals=None, seed=seed)


def _vote(part: Rulebook, tasks: Codes, labels: Codes) -> tuple[Choice, Codes]:
    """The most common label or, where a near miss is right, the median: the other would make today look worse."""
    pairs, votes = np.unique(tasks * np.int64(len(part.choices)) + labels, return_counts=True)
    tasks, labels = np.divmod(pairs, len(part.choices))
    starts = np.flatnonzero(firsts := np.diff(tasks, prepend=-1) > 0)
    own = firsts.cumsum() - 1
    if part.policy.tolerance:
        below = votes.cumsum() - votes
        below, half = below - below[starts][own], np.add.reduceat(votes, starts)[own] / 2
        leading = (below <= half) & (half <= below + votes)
    else:
        leading = votes == np.maximum.reduceat(votes, starts)[own]
    return Choice(tasks[leading], labels[leading]), votes[leading]
