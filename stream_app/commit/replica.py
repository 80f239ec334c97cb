"""One queue as an owner of tasks holds it: its recent tasks, and the published model plus its own lessons since."""

import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import repeat
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from stream_app.commit.servers import Servers
from stream_app.engine import batch
from stream_app.engine.record import Table
from stream_app.engine.rubric.rubric import Rubric
from stream_app.engine.runs import answer_signals, decide_and_learn
from stream_app.engine.state.layout import ANONYMOUS, Event, Evidence, Outcome
from stream_app.events import Decision, EventFields
from stream_app.store.commit import Head, pack, unpack
from stream_app.store.keys import NOTES
from stream_app.store.lessons import Baseline, Lesson, add_counts, pauses
from stream_app.store.model import Model, Notes, model_shard
from stream_app.store.shard import READ_HEAD, FencedError, Shard, unrestored, whole_head
from stream_app.store.tasks import Tasks

LOOK_SECONDS = 0.1  # between looks at the published model, which follow chunks so that no event waits for them
STALE_SECONDS = 0.5  # after which one comes first


class _Sent(NamedTuple):
    shard: int
    commit: int
    lesson: bytes


class Decided(NamedTuple):
    outcomes: Table
    lessons: list[tuple[slice, Lesson]]
    """Each run's place, and what it taught."""
    decisions: Callable[[Iterable[str], Iterable[str]], Iterator[Decision]]
    """Given the events' tasks and ids."""


class Replica:
    """It runs the learn half too, and keeps the alerts to itself. So a lone instance decides as the library does."""

    def __init__(self, servers: Servers, queue: str) -> None:
        """Raises InputError if the queue has no policy."""
        rulebooks = servers.rulebooks
        self.model = Model(model_shard(servers.store, queue), queue, rulebooks.latest(queue), rulebooks)
        self.memory, self.tasks = self.model.memory, Tasks(self.model.memory, self.model.reach)
        self._rubric = Rubric(self.memory) if self.memory.parts else None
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
            for memory, _ in pauses(add_counts(self.model, lessons[sent])[1]):
                answer_signals(memory, "")

    def encode(self, events: Iterable[EventFields]) -> Iterator[Any]:
        """Rows for `decide`. After an InputError it goes on with the next event."""
        return map(self._rubric.encode, events) if self._rubric else map(batch.encode, repeat(self.memory), events)

    def decide(self, shard: Shard, rows: list[Any], deliveries: Table, published: Table) -> Decided:
        """Puts the tasks into the shard's next commit."""
        memory, tasks, rubric, rulebook = self.memory, self.tasks, self._rubric, self.memory.rulebook
        events = np.frombuffer(bytearray().join(map(itemgetter(0), rows) if rubric else rows), Event.dtype)
        tasks.load(shard)
        touched = _distinct(len(memory.tasks), events["task"])
        workers = _distinct(len(memory.workers), events["worker"], tasks.workers_of(touched), ANONYMOUS)
        self.model.need(workers)
        before = tasks.heads(touched)
        if rubric:
            if memory.rulebook is not rulebook:
                raise FencedError  # the replies were laid out for an earlier version's parts
            tables = rubric.tables(events, bytearray().join(map(itemgetter(1), rows)), deliveries, keep_evidence=True)
            lessons = self._run(workers, tables.evidence, lambda start: rubric.run(tables, start)[0])
            decided = Decided(tables.outcomes, lessons, partial(rubric.decisions, tables.outcomes, tables.findings))
        else:
            memory.reserve_entries(len(events))
            outcomes, evidence = np.empty(len(events), Outcome.dtype), Evidence.zeros(len(events))
            run = partial(decide_and_learn, memory.state, events, deliveries, published, outcomes, evidence)
            decided = Decided(outcomes, self._run(workers, evidence, run), partial(batch.decisions, memory, outcomes))
        tasks.save(shard, touched, before, time.time())
        return decided

    def _run(self, workers: Table, evidence: Table, run_from: Callable[[int], int]) -> list[tuple[slice, Lesson]]:
        """A lesson ends at each signal, so that the model's owner fades the counts at the same point."""
        lessons, done = [], 0
        while done < len(evidence):
            baseline = Baseline(self.memory, workers)
            run = slice(done, done := run_from(done))
            lessons.append((run, baseline.lesson(evidence[run])))
            answer_signals(self.memory, "")
        return lessons

    def send(self, shard: Shard, lesson: Lesson) -> bytes:
        """Call it for a lesson that goes with the shard's next commit."""
        self.unlearnt.append(_Sent(shard.number, shard.head.number + 1, packed := pack(lesson)))
        return packed


def _distinct(limit: int, *rows: Table | int) -> Table:
    marked = np.zeros(limit, bool)
    for some in rows:
        marked[some] = True
    return np.flatnonzero(marked)
