"""The events that the benchmarks send."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from stream_app import Policy
from stream_app.simulation import Crowd, simulate

ANSWERS_PER_TASK = 4
INTERLEAVED = 50_000  # tasks in the workers' hands, so that a chunk seldom holds two answers to one task


@dataclass(frozen=True)
class Load:
    workers: int = 10_000
    labels: int = 5
    queues: int = 1
    partitions: int = 8
    instances: int = 1
    models: int = 0  # each takes the place of one of a task's answers
    questions: int = 0  # with none, a task has just its label

    @property
    def policy(self) -> Policy:
        labels = [f"c{label}" for label in range(self.labels)]
        if self.questions:
            return Policy(questions={f"q{number}": {"labels": labels} for number in range(self.questions)})
        return Policy(labels=labels)

    def _said(self, label: int) -> str:
        replies = ", ".join(f'"q{number}": "c{(label + number) % self.labels}"' for number in range(self.questions))
        return f'"label": {{{replies}}}' if replies else f'"label": "c{label}"'

    def records(self, count: int, prefix: str) -> Iterator[tuple[str, str]]:
        """Keys and values: answers to tasks that no other prefix has, and a truth for every twentieth task."""
        tasks = count // ANSWERS_PER_TASK + 1
        run = simulate(Crowd(skill=0.8, workers=self.workers, classes=self.labels), tasks, ANSWERS_PER_TASK)
        task, turn = np.divmod(np.arange(tasks * ANSWERS_PER_TASK), ANSWERS_PER_TASK)
        order = np.lexsort((task, turn, task // INTERLEAVED))[:count]
        said = list(map(self._said, range(self.labels)))
        for t, n in zip(task[order].tolist(), turn[order].tolist(), strict=True):
            start = f'{{"queue": "q{t % self.queues}", "task": "{prefix}{t}", '
            if n == ANSWERS_PER_TASK - 1 and run.gold[t]:
                yield f"{prefix}{t}", f'{start}"type": "truth", {said[run.truth[t]]}}}'
            elif n < self.models:
                chances = [0.8 if c == run.labels[t, n] else 0.2 / (self.labels - 1) for c in range(self.labels)]
                stated = ", ".join(f'"c{label}": {chance:.4f}' for label, chance in enumerate(chances))
                yield f"{prefix}{t}", f'{start}"type": "prediction", "model": "m{n}", "probabilities": {{{stated}}}}}'
            else:
                yield f"{prefix}{t}", f'{start}"worker": "w{run.workers[t, n]}", {said[run.labels[t, n]]}}}'
