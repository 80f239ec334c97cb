"""A queue's model between the engine's arrays and Redis. Workers are read when they are first needed."""

import math
import struct
from collections.abc import Iterable, Sequence
from typing import Any

import msgspec
import numpy as np

from stream_app.engine.detectors.traffic import DeadLetterWatch, ExpertWatch, StallWatch
from stream_app.engine.model.fading import catch_up
from stream_app.engine.record import Table, octets
from stream_app.engine.state.layout import ANONYMOUS, MODEL, State
from stream_app.engine.state.memory import BY_WORKER, Memory
from stream_app.engine.state.rulebook import Rulebook
from stream_app.engine.state.sharding import shards_of
from stream_app.engine.views import skill_shares
from stream_app.engine.views.workers import posterior_table
from stream_app.events import Alert
from stream_app.store.commit import Head
from stream_app.store.keys import NOTES, POOLS, shard_keys
from stream_app.store.rulebooks import Rulebooks
from stream_app.store.schema import RECORDS, SCHEMA, read_records, schema_of
from stream_app.store.shard import READ_HEAD, Shard, ShardView, whole_head
from stream_app.store.store import Command, Store

SPAN_SECONDS, SPANS = 10, 6  # throughput is over so many whole spans, and the present one
CELLS_AT_A_TIME = 100_000  # workers times labels
CHARTED_WORKERS = 2000

_SCHEMA = struct.Struct("<I")
_WORKER, _WORKER_LABEL = RECORDS["worker"], RECORDS["worker and label"]
_decode_pool = msgspec.msgpack.Decoder(tuple[int, int, list[str | None], bytes, bytes, bytes]).decode


class Notes(msgspec.Struct):
    """What a queue's owner knows beside the engine's arrays."""

    lessons: int = 0
    """How many the model holds."""
    alerts: dict[str, Alert] = {}
    """The open ones, by incident."""
    decisions: dict[str, int] = {}
    """By reason."""
    spans: dict[int, int] = {}
    """The decisions in each of the latest spans of time."""
    letters: int = 0
    letter_reason: str = ""
    dead_letters: DeadLetterWatch = msgspec.field(default_factory=DeadLetterWatch)
    stall: StallWatch = msgspec.field(default_factory=StallWatch)
    experts: ExpertWatch = msgspec.field(default_factory=ExpertWatch)

    @classmethod
    def unpack(cls, value: bytes | None) -> Notes:
        return msgspec.json.decode(value or b"{}", type=cls)

    def count(self, decisions: dict[str, int], now: float) -> None:
        for reason, count in decisions.items():
            self.decisions[reason] = self.decisions.get(reason, 0) + count
        present = int(now // SPAN_SECONDS)
        self.spans = {span: count for span, count in self.spans.items() if span >= present - SPANS}
        self.spans[present] = self.spans.get(present, 0) + sum(decisions.values())

    def events_per_second(self, now: float) -> float:
        events = sum(count for span, count in self.spans.items() if span >= now // SPAN_SECONDS - SPANS)
        return round(events / (SPANS * SPAN_SECONDS + now % SPAN_SECONDS), 2)


def model_shard(store: Store, queue: str) -> ShardView:
    return ShardView(store, "models", int(shards_of([queue], store.shards)[0]))


class Model:
    def __init__(self, shard: ShardView, queue: str, rulebook: Rulebook, rulebooks: Rulebooks) -> None:
        self.shard, self.memory, self._rulebooks = shard, Memory(queue, rulebook), rulebooks
        self._keys = shard_keys(queue)
        self._loaded = np.zeros(0, bool)

    @property
    def size(self) -> int:
        """About so many bytes."""
        pools = 30_000 * len(self.memory.members) + RECORDS["label"].itemsize * self._labels
        return pools + len(self.memory.workers) * self.worker_size

    @property
    def worker_size(self) -> int:
        return 150 + _WORKER.itemsize * len(self.memory.members) + _WORKER_LABEL.itemsize * self._labels

    @property
    def _labels(self) -> int:
        return self.memory.rulebook.all_labels

    @property
    def loaded(self) -> Table:
        return np.flatnonzero(self._loaded)

    def reach(self, version: int) -> None:
        """Go on under this version of the policy, unless a later one is in force."""
        if version > self.memory.rulebook.version:
            self.memory.adopt(self._rulebooks.at(self.memory.queue, version))

    def read(self, workers: Iterable[str | None] = ()) -> tuple[Head | None, Notes]:
        """Replace all that is held with the stored pool and these workers, as of one moment."""
        memory, members = self.memory, self.memory.members
        rows = np.unique([ANONYMOUS, *memory.add_workers(workers)])
        head, notes, pools, *values = self.shard.ask(
            READ_HEAD,
            ("HGET", NOTES, memory.queue),
            ("HMGET", POOLS, *(member.queue for member in members)),
            *self._asking(rows),
        )
        if pools[-1]:
            self.reach(_decode_pool(pools[-1])[1])
            if memory.members != members:
                return self.read(self._names(rows[1:]))
        for member, pool in zip(members, pools, strict=True):
            self._place_pool(member, pool)
        self._loaded = np.zeros(len(memory.state.workers), bool)
        self._place(rows, values)
        return whole_head(head), Notes.unpack(notes)

    def _place_pool(self, memory: Memory, pool: bytes | None) -> None:
        for name, part in MODEL.items():
            if not part.rows.startswith("worker"):
                octets(getattr(memory.state, name))[:] = 0
        if pool:
            schema, _, types, *records = _decode_pool(pool)
            memory.add_task_types(types)
            type_rows = [memory.task_types[name] for name in types]
            for kind, value in zip(("one", "label", "type"), records, strict=True):
                stored = read_records(self.shard.store, kind, [schema], [value])
                _scatter(memory.state, stored, np.array(type_rows) if kind == "type" else np.arange(len(stored)))

    def need(self, rows: Table) -> None:
        """Read those of these workers who are not held yet. No row may come twice."""
        if (spare := len(self.memory.state.workers) - len(self._loaded)) > 0:
            self._loaded = np.pad(self._loaded, (0, spare))
        if len(missing := rows[~self._loaded[rows]]):
            self._place(missing, self.shard.ask(*self._asking(missing)))

    def recent_workers(self, count: int) -> list[str]:
        return list(map(bytes.decode, self.shard.ask(("ZREVRANGE", self._keys.recent, 0, count - 1))[0]))

    def skill_shares(self) -> list[float]:
        """Among the workers who answered last. It replaces all that is held."""
        self.read(self.recent_workers(min(CHARTED_WORKERS, CELLS_AT_A_TIME // self._labels)))
        return skill_shares(self.memory)

    def _names(self, rows: Table) -> list[str]:
        names = self.memory.worker_names
        return [names[row] or "" for row in rows.tolist()]

    def _asking(self, rows: Table) -> list[Command]:
        names = self._names(rows)
        return [("HMGET", shard_keys(member.queue).workers, *names) for member in self.memory.members]

    def _place(self, rows: Table, replies: Sequence[Sequence[bytes | None]]) -> None:
        for memory, values in zip(self.memory.members, replies, strict=True):
            for name in BY_WORKER:
                table = getattr(memory.state, name)
                octets(table).reshape(len(table), -1)[rows] = 0
            if any(values):
                found = np.fromiter(map(bool, values), bool, len(values))
                self._unpack(memory, rows[found], list(filter(None, values)))
            catch_up(memory.state, rows)
        self._loaded[rows] = True

    def _unpack(self, memory: Memory, rows: Table, stored: Sequence[bytes]) -> None:
        store = self.shard.store
        schemas = [_SCHEMA.unpack_from(value)[0] for value in stored]
        sizes = {schema: schema_of(store, schema) for schema in set(schemas)}
        cuts = [_SCHEMA.size + sizes[schema]["worker"].itemsize for schema in schemas]
        heads = [value[_SCHEMA.size : cut] for value, cut in zip(stored, cuts, strict=True)]
        tails = [value[cut:] for value, cut in zip(stored, cuts, strict=True)]
        labels = read_records(store, "worker and label", schemas, tails)
        if labels["label"].max(initial=0) >= len(memory.rulebook.choices):  # the owner is under a later policy
            self.reach(_decode_pool(self.shard.ask(("HGET", POOLS, self.memory.queue))[0])[1])

        state, width = memory.state, len(memory.rulebook.choices)
        counts = [len(tail) // sizes[s]["worker and label"].itemsize for tail, s in zip(tails, schemas, strict=True)]
        _scatter(state, read_records(store, "worker", schemas, heads), rows)
        _scatter(state, labels, rows.repeat(np.array(counts, int)) * width + labels["label"])

    def save_pool(self, shard: Shard) -> None:
        for memory in self.memory.members:
            counts = {"one": 1, "label": len(memory.rulebook.choices), "type": len(memory.task_types)}
            records = [_gather(memory.state, kind, np.arange(count)).tobytes() for kind, count in counts.items()]
            pool = SCHEMA, memory.rulebook.version, list(memory.task_types), *records
            shard.put(POOLS, [memory.queue], [msgspec.msgpack.encode(pool)])

    def save_workers(self, shard: Shard, rows: Table) -> None:
        for memory in self.memory.members:
            for some in np.array_split(rows, len(rows) * len(memory.rulebook.choices) // CELLS_AT_A_TIME + 1):
                shard.put(shard_keys(memory.queue).workers, self._names(some), _pack_workers(memory, some))

    def posteriors(self, rows: Table) -> list[Command]:
        """What shows these workers' `alpha` and `beta` to other programs."""
        table, rows = posterior_table(self.memory, len(self.memory.workers)), rows[rows != ANONYMOUS]
        prefix = self.shard.store.queue_keys(self.memory.queue).worker
        numbers = msgspec.json.encode(table[rows].round(4).ravel().tolist())[1:-1].split(b",")
        pairs = zip(self._names(rows), numbers[::2], numbers[1::2], strict=False)
        return [("HSET", prefix + name, "alpha", alpha, "beta", beta) for name, alpha, beta in pairs]


def _pack_workers(memory: Memory, rows: Table) -> list[bytes]:
    """A worker has only the labels with a count: most have met few of a thousand."""
    state, labels, schema = memory.state, len(memory.rulebook.choices), _SCHEMA.pack(SCHEMA)
    used = np.zeros(len(rows) * labels, bool)
    for name, _ in _columns(_WORKER_LABEL):
        table = getattr(state, name)
        words = octets(table).view(f"u{math.gcd(table.itemsize, 8)}")
        used[np.flatnonzero(words.reshape(len(table), -1).take(rows, 0) != 0) // words.shape[1]] = True
    places, numbers = np.divmod(np.flatnonzero(used), labels)
    cells = _gather(state, "worker and label", rows[places] * labels + numbers)
    cells["label"] = numbers
    tails, ends = cells.tobytes(), (np.bincount(places, minlength=len(rows)).cumsum() * cells.itemsize).tolist()
    heads = _gather(state, "worker", rows).view(f"V{_WORKER.itemsize}").tolist()
    return [schema + head + tails[start:end] for head, start, end in zip(heads, [0, *ends], ends, strict=False)]


def _columns(record: np.dtype[Any]) -> list[tuple[str, slice]]:
    fields: Any = record.fields
    return [(name, slice(start, start + part.itemsize)) for name, (part, start) in fields.items() if name in MODEL]


def _gather(state: State, kind: str, rows: Table) -> Table:
    records = np.zeros(len(rows), RECORDS[kind])
    for name, columns in _columns(records.dtype):
        octets(records)[:, columns] = octets(getattr(state, name)).take(rows, 0)
    return records


def _scatter(state: State, records: Table, rows: Table) -> None:
    for name, columns in _columns(records.dtype):
        octets(getattr(state, name))[rows] = octets(records)[:, columns]
