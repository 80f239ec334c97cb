"""The owner of models: it learns every instance's lessons in one order, raises the alerts, and publishes the result."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import filterfalse
from typing import Any

import msgspec
import numpy as np
from confluent_kafka import Message

from stream_app.commit.outages import Outages
from stream_app.commit.owner import Owner
from stream_app.commit.sampling import Sampler
from stream_app.commit.servers import Servers
from stream_app.commit.watch import Rota, look_at_traffic
from stream_app.engine.detectors.alerts import resolve_blocked
from stream_app.engine.record import Table
from stream_app.engine.runs import answer_signals
from stream_app.events import Alert
from stream_app.kafka.cluster import Offsets
from stream_app.kafka.feed import Feed
from stream_app.parts import is_part_queue
from stream_app.settings import Topic
from stream_app.store.commit import Output, unpack
from stream_app.store.keys import NOTES, POOLS, shard_keys
from stream_app.store.lessons import Lesson, add_counts, pauses
from stream_app.store.model import Model, Notes
from stream_app.store.shard import Shard
from stream_app.store.trails import NewAnswers

SOONEST, LATEST = 0.05, 1.0  # seconds from one publication to the next
PUBLISHING_SHARE = 0.1  # of the time, between those bounds
MODEL_BYTES = 20 << 20  # what an instance holds at most
POOL_SAMPLE, SAMPLE_BYTES = 10_000, 50 << 20  # the most recent workers, whom an alert describes; fewer with many labels
FINISH_SECONDS = 2


@dataclass
class Held:
    """A queue, and what of it has yet to be published."""

    shard: Shard
    notes: Notes
    model: Model | None = None
    knows_pool: bool = False
    workers: list[Table] = field(default_factory=list)
    alerts: list[Alert] = field(default_factory=list)
    answers: NewAnswers = field(default_factory=NewAnswers)

    def note(self, alerts: Iterable[Alert], publish: bool = True) -> None:
        for alert in alerts:
            self.alerts += [alert] * publish
            if alert.status == "firing":
                self.notes.alerts[alert.incident] = alert
            else:
                self.notes.alerts.pop(alert.incident, None)


class Learner(Owner):
    kind, inbox_topic = "models", "evidence"

    def __init__(self, servers: Servers, outages: Outages, watching: bool = True) -> None:
        super().__init__(servers, outages)
        self._rota = Rota(servers) if watching else None
        self._queues: dict[str, Held] = {}
        self._changed: dict[str, Held] = {}
        self._unshown: set[int] = set()
        self._due, self._sampler = 0.0, Sampler(self.protocol)

    def _begin(self) -> dict[Topic, Offsets]:
        self._queues, self._changed, self._unshown = {}, {}, set(self.shards)
        self._sampler = Sampler(self.protocol)
        return {}

    def _take(self, feed: Feed, seconds: float) -> list[Message]:
        for queue, number in self._rota.due(self.shards) if self._rota else ():
            self._watch(queue, self._held_queue(self.shards[number], queue))
        if self._changed and time.monotonic() >= self._due:
            self._publish()
        if self._rota:
            self._sampler.sample()
        return feed.fetch(1000, max(min(seconds, self._due - time.monotonic()), 0) if self._changed else seconds)

    def _tend(self, shard: Shard, feed: Feed) -> Iterator[None] | None:
        return self._show(shard) if shard.number in self._unshown else None

    def _show(self, shard: Shard) -> Iterator[None]:
        yield from show_posteriors(self.servers, shard)
        self._unshown.discard(shard.number)

    def _finish(self, feed: Feed) -> None:
        ends, deadline = self.servers.cluster.end_offsets("evidence"), time.monotonic() + FINISH_SECONDS
        while any(inbox.cursor < ends[n] for n, inbox in self.inboxes.items()) and time.monotonic() < deadline:
            self._handle(feed.fetch(1000, 0.05))
        self._publish()
        for number in self._unshown & self.shards.keys():  # there may be no next owner to do it
            for _ in self._show(self.shards[number]):
                if time.monotonic() > deadline + FINISH_SECONDS:
                    return

    def _handle(self, records: list[Message]) -> None:
        for record in records:
            shard = self.shards[record.partition() or 0]
            if parcel := self.inboxes[shard.number].take(record):
                lessons = [unpack(packed, Lesson) for packed in msgspec.msgpack.decode(parcel.value)]
                for lesson in lessons:
                    self._learn(self._held_queue(shard, lesson.queue), lesson)
                large = (
                    sum(len(lesson.workers) * (lesson.labels + 2 * len(lesson.parts)) for lesson in lessons) > 1000
                    or record is records[-1]
                )
                if large and sum(held.model.size for held in self._queues.values() if held.model) > MODEL_BYTES:
                    self._publish()
                    self._queues = {}

    def _held_queue(self, shard: Shard, queue: str) -> Held:
        if queue not in self._queues:
            self._queues[queue] = Held(shard, Notes.unpack(*shard.ask(("HGET", NOTES, queue))))
        return self._queues[queue]

    def _model(self, queue: str, held: Held, version: int) -> Model:
        if held.model is None:
            rulebooks = self.servers.rulebooks
            held.model = Model(held.shard, queue, rulebooks.at(queue, version), rulebooks)
            held.model.read()
        held.model.reach(version)
        return held.model

    def _learn(self, held: Held, lesson: Lesson) -> None:
        self._changed[lesson.queue], notes = held, held.notes
        if lesson.letters:
            notes.letters, notes.letter_reason = notes.letters + lesson.letters, lesson.letter_reason
        if not lesson.policy_version:
            return
        notes.lessons += 1
        notes.count(lesson.decisions, time.time())
        model = self._model(lesson.queue, held, lesson.policy_version)
        workers, evidence = add_counts(model, lesson)
        held.workers.append(workers)
        held.answers.add(lesson.tasks, evidence[-1][1])
        for memory, place in pauses(evidence):
            if not held.knows_pool:
                recent = model.recent_workers(min(POOL_SAMPLE, SAMPLE_BYTES // model.worker_size))
                model.need(np.array(model.memory.add_workers(recent), int))
                held.knows_pool = True
            event_id = self.servers.output_id(lesson.partitions[place], lesson.offsets[place])
            stamps = memory.state.workers["faded_at"].copy()
            held.note(answer_signals(memory, event_id), publish=not lesson.replayed)
            held.workers.append(np.flatnonzero(memory.state.workers["faded_at"] != stamps))
        if held.alerts or lesson.awaited:
            self._due = 0  # neither waits for the next publication

    def _watch(self, queue: str, held: Held) -> None:
        """The alerts that no event raises."""
        notes, rulebooks = held.notes, self.servers.rulebooks
        before: Any = msgspec.json.encode((notes.dead_letters, notes.stall, notes.experts))
        alerts = look_at_traffic(self.servers, queue, notes)
        if queue in rulebooks.log.history:
            rulebook = rulebooks.latest(queue)
            if blocked := {alert.evidence.get("worker") for alert in notes.alerts.values()} & rulebook.blocked:
                model = self._model(queue, held, rulebook.version)
                model.need(rows := np.array(model.memory.add_workers(blocked)))
                held.workers.append(rows)
                alerts += resolve_blocked(model.memory)
        held.note(alerts)
        if alerts or before != msgspec.json.encode((notes.dead_letters, notes.stall, notes.experts)):
            self._changed[queue] = held

    def _publish(self) -> None:
        began, posteriors = time.monotonic(), []
        for queue, held in self._changed.items():
            shard, model = held.shard, held.model
            shard.put(NOTES, [queue], [msgspec.json.encode(held.notes)])
            if model and held.workers:
                rows = np.unique(np.concatenate(held.workers))
                model.save_pool(shard)
                model.save_workers(shard, rows)
                held.answers.save(shard, model.memory, time.time())
                self._sampler.note_change(queue, shard)
                names = filter(None, map(model.memory.worker_names.__getitem__, rows.tolist()))
                shard.enlist(shard_keys(queue).recent, names, time.time())
                posteriors += model.posteriors(rows)
            if held.alerts:
                shard.next.outbox.append(
                    Output("alerts", [queue] * len(held.alerts), list(map(msgspec.json.encode, held.alerts)))
                )
            held.workers, held.alerts = [], []
        shards, self._changed = {held.shard for held in self._changed.values()}, {}
        for shard in shards:
            self.note_inbox(shard)
            shard.check()
        self.servers.store.ask(posteriors)  # first, so that whoever has waited for the model finds them
        self.protocol.commit(shards)
        self._due = began + min(max((time.monotonic() - began) / PUBLISHING_SHARE, SOONEST), LATEST)


def show_posteriors(servers: Servers, shard: Shard) -> Iterator[None]:
    """Write every `alpha` and `beta` anew. They lie outside the shard, so no journal brings them back."""
    for queue in filterfalse(is_part_queue, map(bytes.decode, shard.ask(("HKEYS", POOLS))[0])):
        for page in shard.scan("ZSCAN", shard_keys(queue).recent):
            model = Model(shard, queue, servers.rulebooks.at(queue, 1), servers.rulebooks)
            model.read(map(bytes.decode, page[::2]))
            servers.store.ask(model.posteriors(model.loaded))
            yield
