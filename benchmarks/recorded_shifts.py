"""`pool_shift` on recorded crowds, whose tasks are drawn at random: python -m benchmarks.recorded_shifts FOLDER"""

from itertools import permutations
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from benchmarks.crowds import crowds
from benchmarks.shifts import OFFERS, print_delays, shifts
from stream_app import Alert
from stream_app.simulation import Simulation

AT, AFTER, STEADY, RUNS = 5000, 4000, 15_000, 3
MOST_ANSWERS = 40  # of a task, that are drawn from
LEAST_GAP = 0.05  # between the accuracies of two crowds, for one to replace the other
rng = np.random.default_rng(0)


class Tasks(NamedTuple):
    """A row for each task. Where it has fewer answers, the worker is -1."""

    workers: NDArray[np.int32]
    labels: NDArray[np.int32]
    truth: NDArray[np.int32]
    classes: int

    def draw(self, count: int, weights: NDArray[np.float64] | float = 1.0) -> Tasks:
        chances = weights * (self.workers >= 0).any(axis=1)
        rows = rng.choice(len(chances), (count, 1), p=chances / chances.sum())
        turns = np.argsort(rng.random((count, MOST_ANSWERS)) + (self.workers[rows[:, 0]] < 0))[:, :OFFERS]
        return Tasks(self.workers[rows, turns], self.labels[rows, turns], self.truth[rows[:, 0]], self.classes)

    def accuracy(self) -> float:
        """Of a random answer to a random task."""
        return float(np.ma.masked_array(self.labels == self.truth[:, None], self.workers < 0).mean(axis=1).mean())

    def weaker_half(self) -> Tasks:
        """The workers who gave the less accurate half of the answers."""
        given = self.workers >= 0
        counts = np.bincount(self.workers[given])
        skills = (np.bincount(self.workers[given], (self.labels == self.truth[:, None])[given]) + 1) / (counts + 2)
        order = np.argsort(skills)
        weak = order[counts[order].cumsum() - counts[order] < counts.sum() / 2]
        return self._replace(workers=np.where(np.isin(self.workers, weak), self.workers, -1))

    def with_noise(self, share: float) -> Tasks:
        guesses = rng.integers(self.classes, size=self.labels.shape, dtype=np.int32)
        return self._replace(labels=np.where(rng.random(guesses.shape) < share, guesses, self.labels))


def tabulate(answers: pl.DataFrame, truth: pl.DataFrame) -> Tasks:
    rows = answers.unique(["task", "worker"], keep="first", maintain_order=True)
    rows = rows.join(truth.select("task", truth="label"), on="task", maintain_order="left")
    rows = rows.with_columns(turn=pl.int_range(pl.len()).over("task")).filter(pl.col("turn") < MOST_ANSWERS)
    tasks, workers = (np.unique(rows[name].to_numpy(), return_inverse=True)[1] for name in ("task", "worker"))
    names, codes = np.unique(rows.select("label", "truth").to_numpy(), return_inverse=True)
    table, truths = np.full((2, tasks.max() + 1, MOST_ANSWERS), -1, np.int32), np.zeros(tasks.max() + 1, np.int32)
    table[:, tasks, rows["turn"].to_numpy()], truths[tasks] = (workers, codes[:, 0]), codes[:, 1]
    return Tasks(table[0], table[1], truths, len(names))


def play(before: Tasks, after: Tasks) -> list[tuple[int, Alert]]:
    workers, labels, truth = (np.concatenate(pair) for pair in zip(before[:3], after[:3], strict=True))
    skills = np.zeros(workers.max() + 1)
    return shifts(Simulation(workers, labels, truth, rng.random(len(truth)) < 0.05, skills, skills, before.classes))


def main() -> None:
    sets = {folder.name: tabulate(answers, truth) for folder, answers, truth in crowds()}
    for name, crowd in sets.items():
        alarms = sum(len(play(crowd.draw(AT), crowd.draw(STEADY - AT))) for _ in range(RUNS))
        mixes = [1.0 + 7 * (crowd.truth == run % crowd.classes) for run in range(2 * RUNS)]
        misled = sum(bool(play(crowd.draw(AT), crowd.draw(AFTER, weights))) for weights in mixes)
        print(
            f"{name}: {alarms} false alarms in {RUNS * STEADY:,} tasks; {misled} of {len(mixes)} new mixes raised one"
        )
    for name, crowd in sets.items():
        found = [play(crowd.draw(AT), crowd.draw(AFTER).with_noise(0.3)) for _ in range(RUNS)]
        print_delays(f"{name}: 30% of the answers become random", found, AT)
    for name, crowd in sets.items():
        weaker = crowd.weaker_half()
        found = [play(crowd.draw(AT), weaker.draw(AFTER)) for _ in range(RUNS)]
        print_delays(f"{name} at {crowd.accuracy():.0%}: its weaker half, at {weaker.accuracy():.0%}", found, AT)
    for (name, crowd), (other_name, other) in permutations(sets.items(), 2):
        if crowd.classes == other.classes and abs(crowd.accuracy() - other.accuracy()) > LEAST_GAP:
            strangers = other._replace(workers=other.workers + (other.workers >= 0) * (crowd.workers.max() + 1))
            found = [play(crowd.draw(AT), strangers.draw(AFTER)) for _ in range(RUNS)]
            print_delays(f"{name} at {crowd.accuracy():.0%}, then {other_name} at {other.accuracy():.0%}", found, AT)


if __name__ == "__main__":
    main()
