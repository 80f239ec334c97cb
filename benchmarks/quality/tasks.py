"""Streams of tasks from a recorded crowd."""

import csv
import random
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from stream_app import Answer, Close, Decision, Engine

MOST_OFFERS = 20


class Task(NamedTuple):
    name: str
    offers: list[tuple[str, str]]  # worker and label, in the order in which they can be bought
    truth: str
    prediction: dict[str, float] | None = None
    gold: bool = False


@dataclass(frozen=True)
class Recorded:
    """The tasks that have a truth, with each worker's first answer."""

    name: str
    labels: list[str]
    answers: dict[str, dict[str, str]]
    truth: dict[str, str]
    predictions: dict[str, dict[str, float]]

    @classmethod
    def read(cls, folder: Path) -> Recorded:
        truth = {row["task"]: row["label"] for row in _rows(folder / "truth.csv")}
        answers: dict[str, dict[str, str]] = {}
        for row in _rows(folder / "answers.csv"):
            if row["task"] in truth:
                answers.setdefault(row["task"], {}).setdefault(row["worker"], row["label"])
        predictions = {row.pop("task"): {k: float(p) for k, p in row.items()} for row in _rows(folder / "model.csv")}
        labels = {*truth.values(), *(label for task in answers.values() for label in task.values())}
        return cls(folder.name, sorted(labels.union(*predictions.values())), answers, truth, predictions)

    def drawn(self, count: int, seed: int) -> list[Task]:
        """With replacement and under new names, so that a small set stands for a long queue."""
        rng, tasks = random.Random(seed), []
        for place, task in enumerate(rng.choices(list(self.answers), k=count)):
            offers = rng.sample(list(self.answers[task].items()), min(len(self.answers[task]), MOST_OFFERS))
            tasks.append(Task(f"s{seed}t{place}", offers, self.truth[task], self.predictions.get(task)))
        return tasks

    def shuffled(self, seed: int, gold: float) -> list[Task]:
        """Each task once."""
        rng = random.Random(seed)
        return [
            Task(
                f"t{place}",
                rng.sample(list(self.answers[task].items()), len(self.answers[task])),
                self.truth[task],
                gold=rng.random() < gold,
            )
            for place, task in enumerate(rng.sample(list(self.answers), len(self.answers)))
        ]


def _rows(file: Path) -> Iterator[dict[str, str]]:
    if file.exists():
        with file.open(encoding="utf-8") as lines:
            yield from csv.DictReader(lines)


def recorded(folders: list[str] | None = None) -> list[Recorded]:
    found = [file.parent for folder in folders or sys.argv[1:] for file in sorted(Path(folder).glob("*/truth.csv"))]
    if not found:
        sys.exit("name a folder that has a subfolder for each crowd, with answers.csv and truth.csv")
    return list(map(Recorded.read, found))


def buy(engine: Engine, task: Task, turn: int) -> Decision:
    """The task's next answer. It is closed when none is left."""
    if turn == len(task.offers):
        return engine.observe(Close(task=task.name))
    worker, label = task.offers[turn]
    return engine.observe(Answer(task=task.name, worker=worker, label=label))
