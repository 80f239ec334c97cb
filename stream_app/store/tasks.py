"""Tasks between the engine's arrays and the values that Redis keeps."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import chain, compress, repeat
from typing import Any, NamedTuple

import msgspec
import numpy as np

from stream_app.engine.detectors.traffic import awaits_answers, awaits_expert, is_only_predicted
from stream_app.engine.record import Table, octets
from stream_app.engine.state.layout import Entry, StoredEntry, StoredTask, Task
from stream_app.engine.state.memory import Memory
from stream_app.engine.state.sharding import shards_of
from stream_app.engine.tasks.history import entry_rows
from stream_app.store import verdicts
from stream_app.store.keys import shard_keys
from stream_app.store.schema import SCHEMA, converted, read_records, schema_of
from stream_app.store.shard import Shard, ShardView, read_heads, unrestored
from stream_app.store.store import Store

LISTING_STEPS = 100  # an open task's time in the index is right to this part of the policy's `stalled_minutes`
NOT_BEGUN = 10**10  # seconds that are added to it while the task has only predictions: it comes last, and is never idle

_HEAD, _ENTRY, _ID = StoredTask.dtype.itemsize, StoredEntry.dtype.itemsize, 8


class _Value(NamedTuple):
    changed: float
    schema: int
    head: bytes
    entries: bytes
    ids: bytes
    workers: tuple[str | None, ...]
    type: str | None
    parts: dict[str, bytes] | None = None
    """Of a rubric's task, by key: a value like this one for each part that has had an event."""


_decode = msgspec.msgpack.Decoder(_Value).decode
_encode = msgspec.msgpack.Encoder().encode


class StoredTasks(NamedTuple):
    """By task, and the last three by entry."""

    changed: Sequence[float]
    heads: Table
    types: Sequence[str | None]
    entries: Table
    ids: Table
    workers: Sequence[str | None]

    @classmethod
    def unpack(cls, store: Store, values: Sequence[bytes]) -> StoredTasks:
        """There must be at least one."""
        changed, schemas, heads, entries, ids, workers, types, _ = zip(*map(_decode, values), strict=True)
        return cls(
            changed,
            _read_heads(store, schemas, heads),
            types,
            read_records(store, "entry", schemas, entries),
            padded_ids(ids, workers),
            list(chain.from_iterable(workers)),
        )

    def pack(self, *parts: Iterable[dict[str, bytes]]) -> list[bytes]:
        ends = self.heads["size"].cumsum().tolist()
        spans = list(map(slice, [0, *ends], ends, strict=False))
        heads, entries = self.heads.view(f"S{_HEAD}").tolist(), self.entries.tobytes()
        bodies = [entries[span.start * _ENTRY : span.stop * _ENTRY] for span in spans]
        ids: Any = repeat(b"")
        if self.ids.any():
            all_ids = self.ids.tobytes()
            ids = [all_ids[span.start * _ID : span.stop * _ID].rstrip(b"\0") for span in spans]
        workers = map(self.workers.__getitem__, spans)
        return list(map(_encode, zip(self.changed, repeat(SCHEMA), heads, bodies, ids, workers, self.types, *parts)))


def parts_in(values: Iterable[bytes]) -> dict[str, dict[int, bytes]]:
    """By key, the values of a rubric's parts, each under the place of its task among these."""
    found = defaultdict[str, dict[int, bytes]](dict)
    for place, value in enumerate(values):
        for key, own in (_decode(value).parts or {}).items():
            found[key][place] = own
    return found


def heads_of(store: Store, values: Sequence[bytes]) -> Table:
    _, schemas, heads, *_ = zip(*map(_decode, values), strict=True)
    return _read_heads(store, schemas, heads)


def _read_heads(store: Store, schemas: Sequence[int], heads: Sequence[bytes]) -> Table:
    """They are stored without their trailing zeros."""
    sizes = {schema: schema_of(store, schema)["task"].itemsize for schema in set(schemas)}
    return read_records(
        store, "task", schemas, list(map(bytes.ljust, heads, map(sizes.__getitem__, schemas), repeat(b"\0")))
    )


def with_worker_renamed(value: bytes, worker: str, alias: str) -> bytes | None:
    """None if the task does not have that worker."""
    task = _decode(value)
    if worker not in task.workers:
        return None
    parts = task.parts and {key: with_worker_renamed(own, worker, alias) or own for key, own in task.parts.items()}
    return _encode(task._replace(workers=tuple(alias if w == worker else w for w in task.workers), parts=parts))


def padded_ids(ids: Sequence[bytes], workers: Sequence[Sequence[object]]) -> Table:
    """Each task's ids are stored without their trailing zeros."""
    return np.frombuffer(b"".join(map(bytes.ljust, ids, (_ID * len(some) for some in workers), repeat(b"\0"))), "<i8")


class _Stamp(msgspec.Struct, array_like=True, gc=False):
    changed: float


_decode_stamp = msgspec.msgpack.Decoder(_Stamp).decode


def changed_at(value: bytes) -> float:
    return _decode_stamp(value).changed


def revived(kept: Table) -> Table:
    """The heads of tasks of which only these verdicts are left."""
    heads = converted(kept, StoredTask.dtype)
    heads["expired"] = True
    return heads


class Tasks:
    """The tasks that a memory holds, each with the time of its last change."""

    def __init__(self, memory: Memory, reach: Callable[[int], None]) -> None:
        """`reach` is told the versions of the policy under which tasks were stored."""
        self.memory, self._reach, self._keys = memory, reach, shard_keys(memory.queue)
        self.changed = np.zeros(0)
        self._loaded = 0

    def forget(self) -> None:
        self.memory.forget_tasks()
        self.changed, self._loaded = np.zeros(0), 0

    @property
    def size(self) -> int:
        """About so many bytes."""
        entries: int = sum(memory.state.progress.item()[0] for memory in self.memory.members)
        return self._loaded * (150 + Task.dtype.itemsize * len(self.memory.members)) + entries * Entry.dtype.itemsize

    def load(self, shard: ShardView) -> None:
        """The tasks that have got a row since the last call, which must all belong to this shard."""
        memory = self.memory
        memory.make_room()
        first, names = self._loaded, memory.task_names[self._loaded :]
        if not names:
            return
        self._loaded += len(names)
        if len(self.changed) < self._loaded:
            self.changed = np.pad(self.changed, (0, len(memory.state.tasks) - len(self.changed)))
        values, count = shard.ask(("HMGET", self._keys.tasks, *names), ("HGET", self._keys.verdicts, verdicts.COUNT))
        if any(values):
            rows, found = [row for row, value in enumerate(values, first) if value], list(filter(None, values))
            stored = StoredTasks.unpack(shard.store, found)
            self._reach(int(stored.heads["policy_version"].max()))
            self.changed[rows] = stored.changed
            _place(memory, rows, stored)
            of_parts = parts_in(found) if memory.parts else {}
            for part in memory.parts:
                if own := of_parts.get(part.key):
                    _place(part, [rows[place] for place in own], StoredTasks.unpack(shard.store, list(own.values())))
        if count:
            absent = [name for name, value in zip(names, values, strict=True) if not value]
            if expired := _revive(shard, memory, int(count), absent):
                self._reach(int(memory.state.tasks["policy_version"].max()))
                for part in memory.parts:
                    _revive(shard, part, verdicts.count_of(shard, part.queue), expired)

    def heads(self, rows: Table) -> Table:
        """A copy."""
        return _heads(self.memory, rows)

    def workers_of(self, rows: Table) -> Table:
        state = self.memory.state
        workers: Table = state.entries["worker"][entry_rows(state, rows)]
        return workers

    def save(self, shard: Shard, rows: Table, before: Table, now: float) -> None:
        """`before` has these tasks' heads as they were last stored."""
        memory, after = self.memory, self.heads(rows)
        names, earlier = list(map(memory.task_names.__getitem__, rows.tolist())), self.changed[rows]
        changed = after["revision"] != before["revision"]
        self.changed[rows[changed]] = now

        parts = [_pack_parts(memory, rows)] if memory.parts else []
        values = _stored(memory, rows, after, self.changed[rows].tolist()).pack(*parts)
        kept = (after["size"] > 0).tolist()  # a verdict that nothing has changed stays one
        shard.put(self._keys.tasks, compress(names, kept), compress(values, kept))

        step = 60 * memory.rulebook.policy.stalled_minutes / LISTING_STEPS
        predicted = is_only_predicted(after)
        outdated = (changed & (earlier // step != now // step)) | (predicted != is_only_predicted(before))
        for key, belongs, moved, last in (
            (self._keys.open, awaits_answers, outdated, predicted),
            (self._keys.audits, awaits_expert, False, np.False_),
        ):
            was, is_now = belongs(before), belongs(after)
            listed = is_now & (~was | moved)
            shard.enlist(key, compress(names, (listed & ~last).tolist()), now)
            if last.any():
                shard.enlist(key, compress(names, (listed & last).tolist()), now + NOT_BEGUN)
            shard.change("ZREM", key, list(compress(names, (was & ~is_now).tolist())))


def _place(memory: Memory, rows: list[int], stored: StoredTasks) -> None:
    sizes, workers = stored.heads["size"], memory.add_workers(stored.workers)
    memory.add_task_types(dict.fromkeys(stored.types))
    memory.reserve_entries(len(workers))
    state = memory.state
    start = int(state.progress["entries"][0]) + 1
    ends, end = start + sizes.cumsum(), start + len(workers)
    state.progress["entries"] = end - 1

    octets(state.tasks)[rows, :_HEAD] = octets(stored.heads)
    held = sizes > 0  # an expired part has no entries
    state.tasks["first"][rows], state.tasks["last"][rows] = (ends - sizes) * held, (ends - 1) * held
    state.tasks["type"][rows] = list(map(memory.task_types.__getitem__, stored.types))
    entries = state.entries[start:end]
    octets(entries)[:, :_ENTRY] = octets(stored.entries)
    entries["id"], entries["worker"], entries["task"] = stored.ids, workers, np.repeat(rows, sizes)
    entries["next"] = np.arange(start + 1, end + 1)
    state.entries["next"][ends[held] - 1] = 0


def _revive(shard: ShardView, memory: Memory, count: int, names: Sequence[str]) -> list[str]:
    """Those of these tasks that have a verdict, which it returns."""
    found = verdicts.find_verdicts(shard, memory.queue, count, names)
    if expired := [name for name in names if name in found]:
        heads = revived(verdicts.joined(map(found.__getitem__, expired)))
        octets(memory.state.tasks)[[memory.tasks[name] for name in expired], :_HEAD] = octets(heads)
    return expired


def _heads(memory: Memory, rows: Table) -> Table:
    return octets(memory.state.tasks)[rows, :_HEAD].view(StoredTask.dtype).ravel()


def _stored(memory: Memory, rows: Table, heads: Table, changed: Sequence[float]) -> StoredTasks:
    state, entries, types = memory.state, entry_rows(memory.state, rows), list(memory.task_types)
    return StoredTasks(
        changed,
        heads,
        list(map(types.__getitem__, state.tasks["type"][rows].tolist())),
        octets(state.entries)[entries, :_ENTRY],
        state.entries["id"][entries],
        list(map(memory.worker_names.__getitem__, state.entries["worker"][entries].tolist())),
    )


def _pack_parts(whole: Memory, rows: Table) -> list[dict[str, bytes]]:
    packed: list[dict[str, bytes]] = [{} for _ in rows]
    for part in whole.parts:
        places = np.flatnonzero(part.state.tasks["revision"][rows])
        values = (
            _stored(part, rows[places], _heads(part, rows[places]), [0] * len(places)).pack() if len(places) else []
        )
        key = part.key
        for place, value in zip(places.tolist(), values, strict=True):
            packed[place][key] = value
    return packed


def load_tasks(store: Store, memory: Memory, names: Iterable[str], reach: Callable[[int], None]) -> Tasks:
    """From whichever shards have them, into a memory that has no task yet."""
    tasks, names = Tasks(memory, reach), list(names)
    homes = shards_of(names, store.shards)
    for number in set(homes.tolist()):
        memory.add_tasks(compress(names, (homes == number).tolist()))
        tasks.load(ShardView(store, "tasks", number))
    return tasks


def have_answers(store: Store, queue: str, names: Sequence[str]) -> list[bool]:
    """Whether each task is stored whole. An expired one is stored again when it gets a truth, without its answers."""
    if not names:
        return []
    heads, key = read_heads(store, "tasks"), shard_keys(queue).tasks
    if any(head is None for head in heads):
        raise unrestored(store)
    homes = zip(shards_of(names, store.shards).tolist(), names, strict=True)
    values = store.ask([("HGET", ShardView(store, "tasks", n).prefix + key, name) for n, name in homes])
    return [bool(value) and not heads_of(store, [value])["expired"][0] for value in values]
