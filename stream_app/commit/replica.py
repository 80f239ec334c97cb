"""One queue as an owner of tasks holds it: its recent tasks, and the published model plus its own lessons since."""

import time
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from stream_app.commit.servers import Servers
from stream_app.engine.record import Table
from stream_app.engine.runs import answer_signals, decide_and_learn
from stream_app.engine.state.layout import ANONYMOUS, Evidence, Outcome
from stream_app.store.commit import Head, pack, unpack
from stream_app.store.keys import NOTES
from stream_app.store.lessons import Baseline, Lesson, add_counts, pauses
from stream_app.store.model import Model, Notes, model_shard
from stream_app.store.shard import READ_HEAD, Shard, unrestored, whole_head
from stream_app.store.tasks import Tasks

LOOK_SECONDS = 0.1  # between looks at the published model, which follow chunks so that no event waits for them
STALE_SECONDS = 0.5  # after which one comes first


class _Sent(NamedTuple):
    shard: int
    commit: int
    lesson: bytes


class Replica:
    """It runs the learn half too, and keeps the alerts to itself. So a lone instance decides as the library does."""

    def __init__(self, servers: Servers, queue: str) -> None:
        """Raises InputError if the queue has no policy."""
        rulebooks = servers.rulebooks
        self.model = Model(model_shard(servers.store, queue), queue, rulebooks.latest(queue), rulebooks)
        self.memory, self.tasks = self.model.memory, Tasks(self.model.memory)
        self.unlearnt: list[_Sent] = []
        self._reload()

    def look(self, seconds: float = LOOK_SECONDS) -> None:
        """The model needs reading only if it holds lessons from elsewhere."""
        if time.monotonic() - self._looked > seconds:
            head, notes = self.model.shard.ask(READ_HEAD, ("HGET", NOTES, self.memory.queue))
            self._expected += self._acknowledge(whole_head(head))
            if Notes.unpack(notes).lessons != self._expected:
                self._reload()

    def _acknowledge(self, head: Head | None) -> int:
        """Returns how many more of its own lessons the published model holds."""
        if head is None:
            raise unrestored(self.model.shard.store)
        self._looked, count = time.monotonic(), len(self.unlearnt)
        self.unlearnt = [sent for sent in self.unlearnt if sent.commit > head.seen.get(sent.shard, 0)]
        return count - len(self.unlearnt)

    def _reload(self) -> None:
        lessons = {sent: unpack(sent.lesson, Lesson) for sent in self.unlearnt}
        head, notes = self.model.read(worker for lesson in lessons.values() for worker in lesson.workers)
        self._acknowledge(head)
        self._expected = notes.lessons
        for sent in self.unlearnt:
            for _ in pauses(self.memory, add_counts(self.model, lessons[sent])[1]):
                answer_signals(self.memory, "")

    def decide(
        self, shard: Shard, events: Table, deliveries: Table, published: Table
    ) -> tuple[Table, list[tuple[slice, Lesson]]]:
        """Puts the tasks into the shard's next commit. Returns the outcomes, and each run's place and lesson."""
        memory, tasks = self.memory, self.tasks
        tasks.load(shard)
        rows = _distinct(len(memory.tasks), events["task"])
        workers = _distinct(len(memory.workers), events["worker"], tasks.workers_of(rows), ANONYMOUS)
        self.model.need(workers)
        memory.reserve_entries(len(events))
        before, outcomes = tasks.heads(rows), np.empty(len(events), Outcome.dtype)
        lessons = list(self._run(workers, events, deliveries, published, outcomes))
        tasks.save(shard, rows, before, time.time())
        return outcomes, lessons

    def _run(self, workers: Table, *tables: Table) -> Iterator[tuple[slice, Lesson]]:
        """A lesson ends at each signal, so that the model's owner fades the counts at the same point."""
        memory, evidence, done = self.memory, np.zeros(len(tables[0]), Evidence.dtype), 0
        while done < len(evidence):
            baseline, (events, deliveries, published, outcomes) = Baseline(memory, workers), tables
            run = slice(
                done, done := decide_and_learn(memory.state, events, deliveries, published, outcomes, evidence, done)
            )
            yield run, baseline.lesson(evidence[run])
            if memory.state.progress["signals"][0]:
                answer_signals(memory, "")

    def send(self, shard: Shard, lesson: Lesson) -> bytes:
        """Call it for a lesson that goes with the shard's next commit."""
        self.unlearnt.append(_Sent(shard.number, shard.head.number + 1, packed := pack(lesson)))
        return packed


def _distinct(limit: int, *rows: Table | int) -> Table:
    marked = np.zeros(limit, bool)
    for some in rows:
        marked[some] = True
    return np.flatnonzero(marked)
