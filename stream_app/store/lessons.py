"""What a run of events taught about one queue, on its way from the tasks' owner to the model's."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import msgspec
import numpy as np

from stream_app.engine.model.fading import mend_counts
from stream_app.engine.record import Table
from stream_app.engine.runs import learn_from
from stream_app.engine.state.layout import MODEL, Evidence
from stream_app.engine.state.memory import Memory
from stream_app.store.model import Model
from stream_app.store.schema import RECORDS, SCHEMA, converted, octets, schema_of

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
        self._before = self._counts()

    def _counts(self) -> dict[str, Table]:
        tables = {name: _cells(getattr(self._memory.state, name)) for name in _COUNTS}
        return {
            name: cells.take(self._workers, 0) if _COUNTS[name].rows.startswith("worker") else cells.copy()
            for name, cells in tables.items()
        }

    def lesson(self, evidence: Table) -> Lesson:
        """Of the run since. It renumbers the evidence in place."""
        memory, changes = self._memory, {}
        for name, cells in self._counts().items():
            now, before = cells.ravel(), self._before[name].ravel()
            changed = np.flatnonzero(now != before)
            changes[name] = _by_column(changed.astype("<u4")), _by_column(now[changed] - before[changed])
        places = np.zeros(len(memory.workers), int)
        places[self._workers] = np.arange(len(self._workers))
        _renumber(evidence, "worker", places)
        return Lesson(
            memory.queue,
            memory.rulebook.version,
            labels=len(memory.rulebook.policy.labels),
            workers=list(map(memory.worker_names.__getitem__, self._workers.tolist())),
            types=list(memory.task_types),
            changes=changes,
            evidence=_by_column(evidence),
        )


def add_counts(model: Model, lesson: Lesson) -> tuple[Table, Table]:
    """Returns the rows of the lesson's workers, and its evidence as the model numbers things."""
    model.reach(lesson.policy_version)
    memory, store = model.memory, model.shard.store
    workers = np.array(memory.add_workers(lesson.workers))
    model.need(workers)
    memory.add_task_types(lesson.types)
    types = np.array([memory.task_types[name] for name in lesson.types])

    for name in lesson.changes.keys() & _COUNTS.keys():
        rows, table = _COUNTS[name].rows, getattr(memory.state, name)
        numbers = _renumbering(schema_of(store, lesson.schema)[rows][name], RECORDS[rows][name])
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

    evidence = _by_row(lesson.evidence, schema_of(store, lesson.schema)["evidence"])
    if lesson.schema != SCHEMA:
        evidence = converted(evidence, Evidence.dtype)
    _renumber(evidence, "worker", workers)
    _renumber(evidence, "type", types)
    return workers, evidence


@cache
def _renumbering(then: np.dtype[Any], now: np.dtype[Any]) -> Table:
    """For each integer of a record as it was, its place now, or -1."""
    origins = converted(np.arange(1, then.itemsize // 8 + 1).view(then), now).view(np.int64)
    places = np.full(then.itemsize // 8 + 1, -1)
    places[origins] = np.arange(len(origins))
    return places[1:]


def pauses(memory: Memory, evidence: Table) -> Iterator[int]:
    """Learn from it. Yields the position of each row that raises a signal, which the caller must answer."""
    done = 0
    while done < len(evidence):
        done = learn_from(memory.state, evidence, done)
        if memory.state.progress["signals"][0]:
            yield done - 1
