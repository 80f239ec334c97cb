"""What a run of events taught about one queue, on its way from the tasks' owner to the model's."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import msgspec
import numpy as np

from stream_app.engine.model.fading import mend_counts
from stream_app.engine.record import Table, octets
from stream_app.engine.runs import learn_from
from stream_app.engine.state.layout import MODEL, Evidence
from stream_app.engine.state.memory import Memory
from stream_app.store.model import Model
from stream_app.store.schema import RECORDS, SCHEMA, Schema, converted, schema_of

_COUNTS = {name: part for name, part in MODEL.items() if part.counts}


class Lesson(msgspec.Struct, gc=False):
    """Workers and task types are numbered by their place in its own lists."""

    queue: str
    policy_version: int = 0
    """0 if it only counts dead letters."""
    schema: int = SCHEMA
    labels: int = 0
    workers: list[str | None] = []
    types: list[str | None] = []
    changes: dict[str, tuple[bytes, bytes]] = {}
    """By table of counts: which of its integers changed, and by how much."""
    evidence: bytes = b""
    parts: list[Lesson] = []
    """Of a rubric, for those that changed. They have only their queue, labels, changes and evidence."""
    partitions: list[int] = []
    offsets: list[int] = []
    tasks: bytes = b""
    """A name for each row of evidence, packed apart, since only the trails need them."""
    decisions: dict[str, int] = {}
    letters: int = 0
    letter_reason: str = ""
    awaited: bool = False
    """Its sender is out of room, and can drop its model only once this is published."""
    replayed: bool = False
    """Its alerts were published long ago."""


def _cells(table: Table) -> Table:
    return table.view(np.int64).reshape(len(table), -1)


def _by_column(records: Table) -> bytes:
    """All first bytes, then all second ones: like lies beside like, and compresses to half the size."""
    return octets(records).T.tobytes()


def _by_row(columns: bytes, record: np.dtype[Any]) -> Table:
    return np.frombuffer(columns, np.uint8).reshape(record.itemsize, -1).T.copy().reshape(-1).view(record)


def _paths(record: np.dtype[Any], wanted: str) -> list[tuple[str, ...]]:
    return [
        (name, *rest)
        for name in record.names or ()
        for rest in ([()] if name == wanted else _paths(record[name].base, wanted))
    ]


_ROW_FIELDS = {name: _paths(Evidence.dtype, name) for name in ("worker", "type")}


def _renumber(evidence: Table, name: str, numbers: Table) -> None:
    for path in _ROW_FIELDS[name]:
        column = evidence
        for field in path:
            column = column[field]
        column[...] = numbers[column]


class Baseline:
    """The counts before a run. `workers` are the rows of all whom it can change or name, in order."""

    def __init__(self, memory: Memory, workers: Table) -> None:
        self._memory, self._workers = memory, workers
        self._before, self._parts = self._counts(), [Baseline(part, workers) for part in memory.parts]

    def _counts(self) -> dict[str, Table]:
        tables = {name: _cells(getattr(self._memory.state, name)) for name in _COUNTS}
        return {
            name: cells.take(self._workers, 0) if _COUNTS[name].rows.startswith("worker") else cells.copy()
            for name, cells in tables.items()
        }

    def lesson(self, evidence: Table) -> Lesson:
        """Of the run since. It may renumber the evidence in place. A rubric's has a column for each member."""
        memory, places = self._memory, np.zeros(len(self._memory.workers), int)
        places[self._workers] = np.arange(len(self._workers))
        lesson = self._own(_column(evidence, -1) if self._parts else evidence, places)
        lesson.policy_version, lesson.types = memory.rulebook.version, list(memory.task_types)
        lesson.workers = list(map(memory.worker_names.__getitem__, self._workers.tolist()))
        for place in np.flatnonzero(evidence["changed"][:, :-1].any(0)).tolist() if self._parts else ():
            lesson.parts.append(self._parts[place]._own(_column(evidence, place), places))
        return lesson

    def _own(self, evidence: Table, places: Table) -> Lesson:
        changes = {}
        for name, cells in self._counts().items():
            now, before = cells.ravel(), self._before[name].ravel()
            changed = np.flatnonzero(now != before)
            changes[name] = _by_column(changed.astype("<u4")), _by_column(now[changed] - before[changed])
        _renumber(evidence, "worker", places)
        labels = len(self._memory.rulebook.choices)
        return Lesson(self._memory.queue, labels=labels, changes=changes, evidence=_by_column(evidence))


def _column(evidence: Table, place: int) -> Table:
    return octets(evidence).reshape(*evidence.shape, -1)[:, place].copy().view(evidence.dtype).ravel()


def add_counts(model: Model, lesson: Lesson) -> tuple[Table, list[tuple[Memory, Table]]]:
    """Returns the rows of the lesson's workers, and each member's evidence as the model numbers things.

    The whole's comes last.
    """
    model.reach(lesson.policy_version)
    memory = model.memory
    workers = np.array(memory.add_workers(lesson.workers))
    model.need(workers)
    memory.add_task_types(lesson.types)
    types = np.array([memory.task_types[name] for name in lesson.types])
    members, schema = {one.queue: one for one in memory.members}, schema_of(model.shard.store, lesson.schema)
    return workers, [
        (members[own.queue], _add(members[own.queue], own, schema, workers, types)) for own in (*lesson.parts, lesson)
    ]


def _add(memory: Memory, lesson: Lesson, schema: Schema, workers: Table, types: Table) -> Table:
    for name in lesson.changes.keys() & _COUNTS.keys():
        rows, table = _COUNTS[name].rows, getattr(memory.state, name)
        numbers = _renumbering(schema[rows][name], RECORDS[rows][name])
        cells, amounts = lesson.changes[name]
        records, fields = np.divmod(_by_row(cells, np.dtype("<u4")), len(numbers))
        if rows == "worker and label":
            places, labels = np.divmod(records, lesson.labels)
            records = workers[places] * table.shape[1] + labels
        elif rows in ("worker", "type"):
            records = (workers if rows == "worker" else types)[records]
        fields = numbers[fields]
        kept = fields >= 0
        _cells(table).ravel()[(records * (table.itemsize // 8) + fields)[kept]] += _by_row(amounts, np.dtype("<i8"))[
            kept
        ]
    mend_counts(memory.state, workers)

    evidence = _by_row(lesson.evidence, schema["evidence"])
    if lesson.schema != SCHEMA:
        evidence = converted(evidence, Evidence.dtype)
    _renumber(evidence, "worker", workers)
    _renumber(evidence, "type", types)
    return evidence


@cache
def _renumbering(then: np.dtype[Any], now: np.dtype[Any]) -> Table:
    """For each integer of a record as it was, its place now, or -1."""
    origins = converted(np.arange(1, then.itemsize // 8 + 1).view(then), now).view(np.int64)
    places = np.full(then.itemsize // 8 + 1, -1)
    places[origins] = np.arange(len(origins))
    return places[1:]


def pauses(evidence: list[tuple[Memory, Table]]) -> Iterator[tuple[Memory, int]]:
    """Learn from it. Yields the position of each row that raises a signal, which the caller must answer."""
    for memory, own in evidence:
        done = 0
        while done < len(own):
            done = learn_from(memory.state, own, done)
            if memory.state.progress["signals"][0]:
                yield memory, done - 1
