"""What one queue was told of a project's tasks, and what it decided.

Kafka is the record: the ledger learns even of its own events by reading them back, so a crash at any point neither
loses nor repeats one. Redis keeps a copy with the offsets that it reflects, which spares a restart the reading.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from functools import partial
from itertools import compress
from typing import Any

import msgspec
import redis

from stream_app.connectors.label_studio.annotations import FROM_DESK, Said
from stream_app.connectors.label_studio.api import Project
from stream_app.errors import InputError
from stream_app.events import Decision, Event, parse_event
from stream_app.kafka import Cluster, read
from stream_app.kafka.cluster import Offsets
from stream_app.kafka.erasures import Erasures
from stream_app.settings import Topic
from stream_app.store import Store
from stream_app.store.tasks import have_answers

_PROGRESS = "progress"  # the hash's other fields are task ids


class Row(Said):
    sent: int = 0
    """The number of the task's latest event."""
    awaited: str = ""
    """How the id of that event's decision will end, until it has come."""
    revision: int = 0
    request: int | None = None
    """The answers that the latest decision asks for: 0 is a stop."""


class Progress(msgspec.Struct):
    project_created: str
    offsets: dict[Topic, Offsets] = {}
    since: datetime | None = None
    """Label Studio's changes before this time have been sent."""


_read_row = msgspec.msgpack.Decoder(Row).decode
_read_decision = msgspec.json.Decoder(Decision).decode


class Ledger:
    def __init__(self, cluster: Cluster, store: Store, project: Project, queue: str) -> None:
        self._cluster, self._store, self.queue = cluster, store, queue
        self._keys = store.queue_keys(queue)
        self._key = f"{self._keys.label_studio}{project.id}"
        self._prefix = f"label-studio-{project.id}-"
        self._stored: bytes | None = None
        self._unsaved: set[int] = set()
        self._erasures = 0  # that the rows reflect
        self.progress = Progress(project.created_at)
        self.rows: dict[int, Row] = {}
        self.awaiting: set[int] = set()
        self.decided: set[int] = set()
        """Tasks with a new decision. Whoever acts on one removes it."""

    def numbered(self, task: int, events: Iterable[Event]) -> list[Event]:
        """With ids that follow the task's earlier ones: should two runs ever send a change, it counts once.

        An id that an event already has becomes the ending of its new one.
        """
        first = self.rows.get(task, Row()).sent + 1
        return [
            event.model_copy(update={"id": f"{self._prefix}{n}{event.id or ''}"})
            for n, event in enumerate(events, first)
        ]

    def expired(self, tasks: Iterable[int]) -> set[int]:
        """The settled tasks whose answers the service no longer has. It would ignore any change but a truth."""
        settled = [task for task in tasks if task in self.rows and self.rows[task].request == 0]
        return set(settled) - set(compress(settled, have_answers(self._store, self.queue, list(map(str, settled)))))

    def catch_up(self, erasures: Erasures) -> None:
        self._load()
        # In this order, every decision that is read has had its event read.
        decisions, events = self._cluster.end_offsets("decisions"), self._cluster.end_offsets("events")
        mark = self._prefix.encode()
        for position, value in self._read("events", events):
            if mark in value:
                with suppress(InputError):  # anyone can write to this topic
                    self._note_event(parse_event(value), position)
        for _, value in self._read("decisions", decisions):
            with suppress(msgspec.DecodeError):  # not ours
                self._note_decision(_read_decision(value))
        if erasures:
            suspects = self._unsaved if self._erasures == len(erasures) else self.rows
            self._unsaved |= {task for task in suspects if self.rows[task].erase(erasures)}
            self._erasures = len(erasures)

    def save(self) -> None:
        """Unless another run has saved meanwhile: then the next `catch_up` takes its copy."""
        progress = msgspec.msgpack.encode(self.progress)
        rows = {str(task): msgspec.msgpack.encode(self.rows[task]) for task in self._unsaved}
        with (
            self._store.reporting(),
            suppress(redis.WatchError),
            self._store.client.pipeline(transaction=True) as transaction,
        ):
            transaction.watch(self._key)
            if transaction.hget(self._key, _PROGRESS) == self._stored:
                transaction.multi()
                transaction.hset(self._key, mapping={**rows, _PROGRESS: progress}).execute()
                self._stored, self._unsaved = progress, set()

    def _load(self) -> None:
        """Only when Redis differs from what was last saved: at the start, after another run, or after a loss."""
        with self._store.reporting():
            if self._store.client.hget(self._key, _PROGRESS) == self._stored:
                return
            fields = self._store.client.hgetall(self._key)
        stored, created = fields.pop(_PROGRESS.encode(), None), self.progress.project_created
        progress = msgspec.msgpack.decode(stored, type=Progress) if stored else Progress(created)
        if progress.project_created != created:
            raise InputError(
                f"the queue {self.queue!r} holds the tasks of another Label Studio's project: name another --queue"
            )
        self.rows = {int(task): _read_row(row) for task, row in fields.items()}
        self.awaiting = {task for task, row in self.rows.items() if row.awaited}
        self.progress, self._stored, self._unsaved, self._erasures = progress, stored, set(), 0

    def _read(self, topic: Topic, ends: Offsets) -> Iterator[tuple[str, bytes]]:
        offsets = self.progress.offsets.setdefault(topic, {})
        if offsets == ends:
            return
        starts = {p: max(first, offsets.get(p, 0)) for p, first in self._cluster.first_offsets(topic).items()}
        for records in read(self._cluster, topic, {p: starts[p] for p in ends}, ends):
            for record in records:
                yield f"-{record.partition()}-{record.offset()}", record.value() or b""
        offsets.update(ends)

    def _note_event(self, event: Event, position: str) -> None:
        stem = (event.id or "").removesuffix(FROM_DESK)
        number = stem.removeprefix(self._prefix)
        if event.queue != self.queue or number == stem or not (number.isdecimal() and event.task.isdecimal()):
            return
        task = int(event.task)
        row = self.rows.setdefault(task, Row())
        if int(number) > row.sent:
            row.apply(event)
            row.sent, row.awaited = int(number), position
            self.awaiting.add(task)
            self._unsaved.add(task)

    def _note_decision(self, decision: Decision) -> None:
        if decision.queue != self.queue or not decision.task.isdecimal():
            return
        task = int(decision.task)
        row = self.rows.setdefault(task, Row())  # also if its answers came from an export: it may expire like any other
        if row.awaited and decision.id.endswith(row.awaited):
            row.awaited = ""
            self.awaiting.discard(task)
        if decision.revision >= row.revision:
            row.revision, row.request = decision.revision, decision.request
        self._unsaved.add(task)
        if row.sent:
            self.decided.add(task)


def erase_from_ledgers(store: Store, erasures: Erasures) -> None:
    """From Redis's copies. A connector that is running does the same to its own."""
    with store.reporting():
        for key in store.client.scan_iter(f"{store.settings.namespace}:*:label-studio:*", 1000, _type="hash"):
            for task, packed in store.client.hscan_iter(key, count=1000):
                if task.isdigit() and _read_row(packed).erase(erasures):
                    store.client.transaction(partial(_erase_row, key, task, erasures), key)


def _erase_row(key: bytes, task: bytes, erasures: Erasures, transaction: Any) -> None:
    """Read again, since a connector may have saved a newer row."""
    (row := _read_row(transaction.hget(key, task))).erase(erasures)
    transaction.multi()
    transaction.hset(key, task, msgspec.msgpack.encode(row))
