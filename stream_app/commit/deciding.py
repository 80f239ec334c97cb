"""The owner of tasks: from a chunk of events to decisions, dead letters and lessons."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import compress, groupby
from operator import itemgetter
from typing import Any, NamedTuple

import msgspec
import numpy as np
from confluent_kafka import Message

from stream_app.commit.expiry import expire, is_expiry_due
from stream_app.commit.intake import Records, dead_letter
from stream_app.commit.outages import Outages
from stream_app.commit.owner import Owner
from stream_app.commit.replica import STALE_SECONDS, Replica
from stream_app.commit.servers import Servers
from stream_app.engine.record import Table
from stream_app.engine.state.layout import REASONS, Delivery
from stream_app.engine.state.sharding import shards_of
from stream_app.engine.tasks.restating import Restated
from stream_app.errors import InputError
from stream_app.events import DEFAULT_QUEUE, DeadLetter, EventFields, parse_fields
from stream_app.kafka.cluster import Offsets
from stream_app.kafka.feed import Feed
from stream_app.kafka.parcels import parts
from stream_app.settings import Topic
from stream_app.store.commit import Output, pack
from stream_app.store.lessons import Lesson
from stream_app.store.model import model_shard
from stream_app.store.progress import await_learning
from stream_app.store.shard import Shard
from stream_app.store.trails import pack_tasks

MAX_CHUNK = 12_000  # events
LABELS_PER_CHUNK = 80_000  # fewer events where their queues' labels make each worker's row long
PART_LABELS = 7  # what a part of a rubric weighs beyond its labels, for its rows of evidence and of a worker
CHUNK_WORKER_BYTES = 16 << 20  # and fewer where they bring many such rows: an event needs all its task's workers
TASK_BYTES, MODEL_BYTES, LESSON_BYTES = 32 << 20, 20 << 20, 24 << 20  # what an instance holds at most

_encode_lines = msgspec.json.Encoder().encode_lines
_UNPUBLISHED = Restated.zeros(0)


class Work(NamedTuple):
    """One shard's part of a chunk."""

    shard: Shard
    letters: list[DeadLetter]
    lessons: defaultdict[int, list[bytes]]  # by shard of models


class Decider(Owner):
    kind, inbox_topic = "tasks", "forwarded"

    def __init__(
        self, servers: Servers, outages: Outages, on_decided: Callable[[list[int]], None] = lambda _: None
    ) -> None:
        """`on_decided` is told the timestamps of records whose output has been sent."""
        super().__init__(servers, outages)
        self._on_decided, self._chunk_size = on_decided, MAX_CHUNK
        self._replicas: dict[str, Replica] = {}
        self._used: set[Replica] = set()  # in the last chunk
        self._worker_bytes = 0  # that it needed
        self._grown = self._asked_policies = False
        self.cursors: Offsets = {}
        """As committed."""

    def _begin(self) -> dict[Topic, Offsets]:
        self._replicas = {}
        self._await_learning()
        for partition in self.servers.cluster.partitions("events"):
            if shard := self.shards.get(partition % self.servers.shards):
                shard.head.cursors.setdefault(partition, 0)
        self._note_cursors()
        return {"events": self.cursors}

    def _await_learning(self) -> None:
        """What was decided before is not held here, so it should be in the published models."""
        await_learning(self.servers.store, self.shards)

    def _note_cursors(self) -> None:
        self.cursors = {p: cursor for shard in self.shards.values() for p, cursor in shard.head.cursors.items()}

    def _take(self, feed: Feed, seconds: float) -> list[Message]:
        if self._grown and not self._make_room():
            time.sleep(seconds / 10)
            return []
        self._grown = False
        return feed.fetch(self._chunk_size, seconds)

    def _make_room(self) -> bool:
        """False while that must wait for the models' owners: only what they have learnt can be dropped here."""
        replicas = self._replicas.values()
        if sum(replica.tasks.size for replica in replicas) > TASK_BYTES:
            for replica in replicas:
                replica.tasks.forget()
        crowded = sum(replica.model.size for replica in replicas) > MODEL_BYTES
        if not crowded and sum(len(sent.lesson) for replica in replicas for sent in replica.unlearnt) < LESSON_BYTES:
            return True
        for replica in replicas:
            if replica.unlearnt:
                replica.look()
        if crowded and not any(replica.unlearnt for replica in replicas):
            self._replicas, self._used = {}, set()
        return False

    def _tend(self, shard: Shard, feed: Feed) -> Iterator[None] | None:
        self._grown = True
        passed = self._positions(feed, list(shard.head.cursors))
        if any(position > shard.head.cursors[p] for p, position in passed.items()):
            shard.head.cursors |= passed  # or retention could delete a transaction's marker under the cursor
            self.protocol.commit([shard])
            self._note_cursors()
        return expire(shard, self._on_expired) if is_expiry_due(shard) else None

    def _positions(self, feed: Feed, partitions: list[int]) -> Offsets:
        return feed.positions("events", partitions)

    def _on_expired(self, queue: str, tasks: Sequence[str]) -> None:
        if (replica := self._replicas.get(queue)) and not replica.memory.tasks.keys().isdisjoint(tasks):
            replica.tasks.forget()

    def _finish(self, feed: Feed) -> None:
        self.protocol.confirm()

    def _handle(self, records: list[Message]) -> None:
        self._asked_policies, self._used, self._worker_bytes = False, set(), 0
        arrived, reached = self._gather(records)
        works = [Work(self.shards[number], [], defaultdict(list)) for number in arrived]
        parsed = [self._parse(work, arrived[work.shard.number]) for work in works]
        self._size_next_chunk(len(records), [events for _, events in parsed])
        if len(records) > 2 * self._chunk_size:  # far too heavy
            self._rewind({"events": self.cursors})
            return
        for partition, cursor in reached.items():
            self.shards[partition % self.servers.shards].head.cursors[partition] = cursor
        decided = [letter.timestamp for work in works for letter in work.letters]
        for work, (some, events) in zip(works, parsed, strict=True):
            some, events = self._forward_strays(work.shard, some, events)
            for queue, places in _by_queue(events).items():
                own = (some, events) if len(places) == len(events) else (some.at(places), [events[p] for p in places])
                self._decide(work, queue, *own)
            self._wrap_up(work)
            self.note_inbox(work.shard)
            self.protocol.begin(work.shard)
            decided += some.timestamps
        if 2 * self._worker_bytes > CHUNK_WORKER_BYTES:
            self._chunk_size = min(self._chunk_size, len(records) * CHUNK_WORKER_BYTES // self._worker_bytes or 1)
        self.protocol.finish()
        self._note_cursors()
        self._grown |= len(records) > 100 or len(self._replicas) < 100  # or else the next sweep adds up their sizes
        self._on_decided(decided)
        for replica in self._used:
            replica.look()

    def _gather(self, messages: list[Message]) -> tuple[dict[int, Records], Offsets]:
        """The records by shard, and the cursors after them."""
        reached: Offsets = {}
        arrived: defaultdict[int, Records] = defaultdict(lambda: Records([], [], [], [], [], []))
        forwarded = self.servers.settings.topic("forwarded")
        for topic, of_topic in groupby(messages, Message.topic):
            for partition, run in groupby(of_topic, Message.partition):
                shard = self.shards[(partition or 0) % self.servers.shards]
                own = arrived[shard.number]
                if topic != forwarded:
                    own.extend(records := Records.of(list(run)))
                    reached[partition or 0] = records.offsets[-1] + 1
                    continue
                for parcel in filter(None, map(self.inboxes[shard.number].take, run)):
                    records = msgspec.msgpack.decode(parcel.value, type=Records)
                    own.extend(records.where([offset > parcel.previous for offset in records.offsets]))
        return arrived, reached

    def _parse(self, work: Work, records: Records) -> tuple[Records, list[EventFields]]:
        events: list[EventFields] = []
        kept, parsed = [True] * len(records.values), map(parse_fields, records.values)
        refused = 0
        while len(events) + refused < len(kept):
            try:
                events.extend(parsed)
            except InputError as error:
                kept[place := len(events) + refused], refused = False, refused + 1
                self._refuse(work, records, place, error)
        if erasures := self.servers.rulebooks.log.erasures:
            for event in events:
                event["worker"] = erasures.alias(event.get("worker"))
        return records if len(events) == len(kept) else records.where(kept), events

    def _size_next_chunk(self, records: int, parsed: Sequence[list[EventFields]]) -> None:
        rulebooks, queues = self.servers.rulebooks, Counter[str]()
        for events in parsed:
            queues.update(map(itemgetter("queue"), events))
        known = {rulebooks.latest(queue): count for queue, count in queues.items() if queue in rulebooks.log.history}
        labels = sum(count * (own.all_labels + PART_LABELS * len(own.parts)) for own, count in known.items())
        self._chunk_size = max(1, min(MAX_CHUNK, records * LABELS_PER_CHUNK // (labels or 1)))

    def _forward_strays(
        self, shard: Shard, records: Records, events: list[EventFields]
    ) -> tuple[Records, list[EventFields]]:
        """Returns the rest. Strays go ahead of the commit, since their owner knows a repeat by its offset."""
        homes = shards_of(map(itemgetter("task"), events), self.servers.shards)
        if (at_home := homes == shard.number).all():
            return records, events
        routes = np.array(records.partitions) * self.servers.shards + homes
        for route in np.unique(routes[~at_home]).tolist():
            (partition, home), strays = (
                divmod(route, self.servers.shards),
                records.at(np.flatnonzero(routes == route).tolist()),
            )
            shard.head.forwarded.setdefault(partition, {})[home] = strays.offsets[-1]
            parcel = msgspec.msgpack.encode(strays)  # not compressed, so that a chunk of them has a known size
            self.protocol.send([Output("forwarded", *parts(partition, strays.offsets[-1], parcel), home)])
        kept = at_home.tolist()
        return records.where(kept), list(compress(events, kept))

    def _decide(self, work: Work, queue: str, records: Records, events: list[EventFields]) -> None:
        try:
            replica = self._replica(queue)
        except InputError as error:
            if self._ask_policies():
                return self._decide(work, queue, records, events)
            for place in range(len(events)):
                self._refuse(work, records, place, error)
            return None
        rows, kept = self._encode(work, replica, records, events)
        if not all(kept):
            records, events = records.where(kept), list(compress(events, kept))
        if not events:
            return None

        deliveries, published = np.empty(len(events), Delivery.dtype), self._published(records, events)
        deliveries["arrived"] = np.maximum(records.timestamps, 0)  # a record with no timestamp has -1
        deliveries["resent"] = records.resent
        outcomes, lessons, decisions_for = replica.decide(work.shard, rows, deliveries, published)
        tasks, source = list(map(itemgetter("task"), events)), self.servers.source
        self._worker_bytes += len(lessons[0][1].workers) * replica.model.worker_size
        for run, lesson in lessons:
            lesson.tasks = pack_tasks(tasks[run])
            lesson.partitions, lesson.offsets = records.partitions[run], records.offsets[run]
            counts = np.bincount(outcomes["reason"][run]).tolist()
            lesson.decisions = {reason: count for reason, count in zip(REASONS, counts, strict=False) if count}
            lesson.awaited = replica.model.size > MODEL_BYTES
            lesson.replayed = bool(len(published) and published["revision"][run.stop - 1])
            work.lessons[replica.model.shard.number].append(replica.send(work.shard, lesson))

        ids = [f"{source}-{p}-{offset}" for p, offset in zip(records.partitions, records.offsets, strict=True)]
        decisions = decisions_for(tasks, ids)
        if len(published):
            new = (published["revision"] == 0).tolist()
            tasks, decisions = list(compress(tasks, new)), compress(decisions, new)
        work.shard.next.outbox.append(Output("decisions", tasks, _encode_lines(decisions).split(b"\n")[:-1]))
        return None

    def _published(self, records: Records, events: list[EventFields]) -> Table:
        """For each event, the decision that it already has. Empty unless an old log is being replayed."""
        return _UNPUBLISHED

    def _replica(self, queue: str) -> Replica:
        """Raises InputError if the queue has no policy."""
        if (replica := self._replicas.get(queue)) is None:
            replica = self._replicas[queue] = Replica(self.servers, queue)
        replica.model.reach(self.servers.rulebooks.log.latest(queue).version)
        replica.look(STALE_SECONDS)
        self._used.add(replica)
        return replica

    def _encode(
        self, work: Work, replica: Replica, records: Records, events: list[EventFields]
    ) -> tuple[list[Any], list[bool]]:
        """The rows of the events that the policy accepts, and which those are."""
        rows: list[Any] = []
        kept, memory, refused = [True] * len(events), replica.memory, 0
        rest = iter(events)
        while len(rows) + refused < len(events):
            try:
                rows.extend(replica.encode(rest))
            except InputError as error:
                place = len(rows) + refused
                if self._ask_policies():
                    memory.make_room()
                    replica.model.reach(self.servers.rulebooks.log.latest(memory.queue).version)
                    rows, rest = [], iter(events)  # none has been refused yet
                else:
                    kept[place], refused = False, refused + 1
                    self._refuse(work, records, place, error)
        return rows, kept

    def _ask_policies(self) -> bool:
        """The policy that an event needs may be moments old. True the first time in a chunk."""
        asked, self._asked_policies = self._asked_policies, True
        if not asked:
            self.servers.rulebooks.log.catch_up()
        return not asked

    def _refuse(self, work: Work, records: Records, place: int, error: InputError) -> None:
        letter_id = self.servers.output_id(records.partitions[place], records.offsets[place])
        letter = dead_letter(letter_id, self.servers.settings.topic("events"), records, place, str(error))
        work.letters.append(self.servers.rulebooks.log.erasures.in_letter(letter))

    def _wrap_up(self, work: Work) -> None:
        shard, letters = work.shard, work.letters
        if letters:
            keys = [letter.task or letter.id for letter in letters]
            shard.next.outbox.append(Output("dead-letters", keys, list(map(msgspec.json.encode, letters))))
        for lesson in _count_letters(list(self.servers.rulebooks.log.history), letters) if letters else ():
            work.lessons[model_shard(self.servers.store, lesson.queue).number].append(pack(lesson))
        for model, lessons in work.lessons.items():
            number = shard.head.fed[model] = shard.head.number + 1
            shard.next.outbox.append(
                Output("evidence", *parts(shard.number, number, msgspec.msgpack.encode(lessons)), model)
            )


def _by_queue(events: list[EventFields]) -> dict[str, Sequence[int]]:
    queues = list(map(itemgetter("queue"), events))
    if len(distinct := set(queues)) == 1:
        return dict.fromkeys(distinct, range(len(queues)))
    places = defaultdict(list)
    for place, queue in enumerate(queues):
        places[queue].append(place)
    return dict(places)


def _count_letters(queues: Sequence[str], letters: Sequence[DeadLetter]) -> list[Lesson]:
    """A dead letter that names no known queue counts for the default one or, if that is unused, for the oldest."""
    fallback = DEFAULT_QUEUE if DEFAULT_QUEUE in queues or not queues else queues[0]
    owners = [letter.queue if letter.queue and letter.queue in queues else fallback for letter in letters]
    reasons = {owner: letter.reason for owner, letter in zip(owners, letters, strict=True)}
    return [Lesson(queue, letters=count, letter_reason=reasons[queue]) for queue, count in Counter(owners).items()]
