"""Recorded answers as integer codes, ready to be played to the engine any number of times."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_app.engine.record import Table
from stream_app.engine.replay import Replay, replay
from stream_app.engine.state.layout import NO_LABEL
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
    """The first three arrays go by answer, in recorded order, and the others by task. A missing code is -1."""

    tasks: Codes
    workers: Codes
    labels: Codes
    truth: Codes
    types: Codes
    hashes: Codes
    arrivals: Codes | None
    """How many answers came before each truth, where that was recorded."""
    predictions: Table
    worker_names: list[str]
    """And those of the models."""
    classes: int
    gold_share: float | None
    """The share of tasks whose truth the engine gets unasked. If None, it gets only those that were sent as events."""
    prices: Prices
    seed: int = 0

    @cached_property
    def truths(self) -> int:
        return int((self.truth != NO_LABEL).sum())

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
        known = np.flatnonzero(self.truth != NO_LABEL)
        shown = np.random.default_rng(self.seed).permutation(known)[: round(share * len(self.truth))]
        gold = np.full_like(self.truth, NO_LABEL)
        gold[shown] = self.truth[shown]
        return gold

    @cached_property
    def leaders(self) -> tuple[Codes, Codes, Codes]:
        """The task, the label and the votes of each most common answer. A tie gives its task several."""
        cells = self.tasks * np.int64(self.classes) + self.labels
        if self.truths and self.recorded[self.truth != NO_LABEL].mean() > 2 * self.overlap:
            cells = cells[self.turns < self.overlap]  # gold that every worker gets would flatter the usual vote
        pairs, votes = np.unique(cells, return_counts=True)
        tasks, labels = np.divmod(pairs, self.classes)
        most = np.maximum.reduceat(votes, np.flatnonzero(np.diff(tasks, prepend=-1)))
        leading = votes == most[tasks]
        return tasks[leading], labels[leading], votes[leading]

    @cached_property
    def vote_right(self) -> Floats:
        """For each task with a truth, whether a plain vote of its answers is right. A tie is right in part."""
        tasks, labels, _ = self.leaders
        right: Floats = np.bincount(tasks, labels == self.truth[tasks]) / np.bincount(tasks)
        return right.compress(self.truth != NO_LABEL)

    @cached_property
    def reference(self) -> Codes:
        """What labels are scored against: the truth or, with none, the clear majority of two or more answers."""
        if self.truths:
            return self.truth
        tasks, labels, _ = self.leaders
        consensus = np.empty_like(self.truth)
        consensus[tasks] = labels
        consensus[(np.bincount(tasks) > 1) | (self.recorded < 2)] = NO_LABEL
        return consensus

    def cost(self, workers: Codes, times: Codes | None = None, usual: float | None = None) -> float:
        """Of one answer by each of these workers, or of so many."""
        usual = self.prices.answer if usual is None else usual
        prices = np.full(len(self.worker_names) + 1, usual, float)
        if self.prices.own:
            prices[:-1] = [self.prices.own.get(name, usual) for name in self.worker_names]
        prices = prices[workers]
        return round(float(prices.sum() if times is None else prices @ times), 9)

    def play(self, policy: Policy, on_progress: Callable[[int], object] = lambda played: None) -> Replay:
        tasks, workers, labels = self.tasks, self.workers, self.labels
        marks = np.zeros(0, int)
        if self.arrivals is not None:
            late = np.flatnonzero(self.truth != NO_LABEL)
            late = late[np.argsort(self.arrivals[late], kind="stable")]
            at = self.arrivals[late]
            tasks, workers, labels = np.insert(tasks, at, late), np.insert(workers, at, -1), np.insert(labels, at, -1)
            marks = at + np.arange(len(at))
        known = self.gold, self.worker_names, self.types
        played = replay(policy, tasks, workers, labels, *known, on_progress, self.hashes, self.truth, self.predictions)
        alerts = [(max(at - int(marks.searchsorted(at, "right")), 0), alert) for at, alert in played.alerts]
        return played._replace(alerts=alerts)

    def sample(self) -> Tape:
        """At most SAMPLE_TASKS tasks."""
        if len(self.truth) <= SAMPLE_TASKS:
            return self
        order = np.random.default_rng(self.seed).permutation(len(self.truth))
        chosen = np.zeros(len(order), bool)
        known = self.truth[order] != NO_LABEL
        chosen[order[known][:SAMPLE_TRUTHS]] = True
        if known[:SAMPLE_TASKS].sum() >= chosen.sum():
            chosen[order[:SAMPLE_TASKS]] = True
        else:
            chosen[order[~known][: SAMPLE_TASKS - chosen.sum()]] = True
        return self.only(chosen)

    def only(self, chosen: NDArray[np.bool_]) -> Tape:
        """Some of the tasks, in their recorded order."""
        positions = np.flatnonzero(chosen[self.tasks])
        codes, predictions = np.cumsum(chosen) - 1, self.predictions[chosen[self.predictions["task"]]]
        used = np.unique(np.concatenate([[-1], self.workers[positions], predictions["worker"]]))[1:]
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
        tasks, workers, labels = self.tasks[order], self.workers[order], self.labels[order]
        hashes = rng.permutation(self.hashes)
        return replace(self, tasks=tasks, workers=workers, labels=labels, hashes=hashes, arrivals=None, seed=seed)
