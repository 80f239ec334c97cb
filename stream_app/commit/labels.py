"""Each task's latest decision, from the journals, which hold every task whatever Redis and other topics have lost."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import msgspec
import polars as pl

from stream_app.commit.journal import check_whole, read_journals
from stream_app.engine.record import Table
from stream_app.engine.state.layout import VERDICT, StoredTask
from stream_app.engine.state.memory import Memory
from stream_app.engine.views.table import label_table
from stream_app.errors import ServerError
from stream_app.kafka import Cluster
from stream_app.store import verdicts
from stream_app.store.commit import READY, Change, Head, unpack
from stream_app.store.keys import SCHEMAS, shard_keys
from stream_app.store.reader import Reader
from stream_app.store.schema import learn_schema
from stream_app.store.store import Store
from stream_app.store.tasks import heads_of, parts_in, revived

SLICE = 100_000  # tasks


class _Writes(msgspec.Struct):
    """A commit without its outbox."""

    head: Head
    changes: list[Change]
    copies: list[Change]


def latest_labels(cluster: Cluster, reader: Reader, queue: str) -> pl.DataFrame:
    """In the order of the tasks' names."""
    reader.rulebook(queue)
    firsts, ends = cluster.first_offsets("tasks"), cluster.end_offsets("tasks")
    reader.policies.catch_up()  # so that it has every label that those commits know
    memory = Memory(queue, reader.rulebook(queue))
    queues = [member.queue for member in memory.members]
    frames = [label_table(memory, [], [StoredTask.zeros(0)] * len(queues))]
    for shard in range(cluster.shards()):
        tasks, *buckets = _hashes(cluster, queues, shard, firsts[shard], ends)
        frames += (label_table(memory, *some) for some in _heads(reader.store, memory, tasks, buckets))
    return pl.concat(frames).sort("task")


def _hashes(
    cluster: Cluster, queues: list[str], shard: int, start: int, ends: dict[int, int]
) -> list[dict[bytes, Any]]:
    """The shard's tasks and each member's verdicts, as Redis would have them."""
    keys, first, head = [shard_keys(queues[-1]).tasks, *(shard_keys(queue).verdicts for queue in queues)], 1, None
    hashes: dict[str, dict[bytes, Any]] = {key: {} for key in (*keys, SCHEMAS)}
    for _, parcel in read_journals(cluster, "tasks", {shard: start}, ends, {}):
        commit = unpack(parcel.value, _Writes)
        head = commit.head
        if parcel.rank > parcel.previous + 1:
            first, hashes = parcel.rank, {key: {} for key in hashes}
        for change in (*commit.copies, *commit.changes):
            if (fields := hashes.get(change.key)) is None:
                continue
            if change.command == "HSET":
                fields.update(zip(map(_field, change.arguments[::2]), change.arguments[1::2], strict=True))
            for name in map(_field, change.arguments) if change.command == "HDEL" else ():
                fields.pop(name, None)
            if change.command == "UNLINK":
                fields.clear()
    if head and head.stage == READY:
        check_whole(cluster, "tasks", shard, first, head)
    elif any(cluster.end_offsets("decisions").values()):
        raise ServerError("the queue's state is an earlier release's: `minanswers serve` upgrades it")
    for description in hashes[SCHEMAS].values():
        learn_schema(_field(description))
    for key in keys[1:]:
        hashes[key].pop(_field(verdicts.COUNT), None)
    return [hashes[key] for key in keys]


def _field(name: object) -> bytes:
    return name if isinstance(name, bytes) else str(name).encode()


def _heads(
    store: Store, memory: Memory, tasks: dict[bytes, Any], buckets: list[dict[bytes, Any]]
) -> Iterator[tuple[list[str], list[Table]]]:
    """Slices of tasks, with each member's heads."""
    rest = iter(tasks.items())
    while some := dict(islice(rest, SLICE // len(buckets))):
        values = list(some.values())
        of_parts, heads = parts_in(values) if memory.parts else {}, [StoredTask.zeros(len(some)) for _ in memory.parts]
        for part, table in zip(memory.parts, heads, strict=True):
            if own := of_parts.get(part.key):
                table[list(own)] = heads_of(store, list(own.values()))
        yield list(map(bytes.decode, some)), [*heads, heads_of(store, values)]
    found = [verdicts.unpack_buckets(store, own.values()) for own in buckets]
    expired, blank = [name for name in found[-1] if name.encode() not in tasks], bytes(VERDICT.itemsize)
    yield expired, [revived(verdicts.joined(own.get(name, blank) for name in expired)) for own in found]
