"""Each task's latest decision, from the journals, which hold every task whatever Redis and other topics have lost."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import msgspec
import numpy as np
import polars as pl

from stream_app.commit.journal import check_whole, read_journals
from stream_app.engine.record import Table
from stream_app.engine.state.layout import MORE_NEEDED, REASONS, Outcome, StoredTask, Task
from stream_app.engine.state.memory import Memory
from stream_app.engine.tasks.lifecycle import report_all
from stream_app.errors import ServerError
from stream_app.kafka import Cluster
from stream_app.store import verdicts
from stream_app.store.commit import READY, Change, Head, unpack
from stream_app.store.keys import SCHEMAS, shard_keys
from stream_app.store.reader import Reader
from stream_app.store.schema import learn_schema, octets
from stream_app.store.store import Store
from stream_app.store.tasks import heads_of, revived

SLICE = 100_000  # tasks


class _Writes(msgspec.Struct):
    """A commit without its outbox."""

    head: Head
    changes: list[Change]
    copies: list[Change]


def latest_labels(cluster: Cluster, reader: Reader, queue: str) -> pl.DataFrame:
    """In the order of the tasks' names."""
    memory = Memory(queue, reader.rulebook(queue))
    firsts, ends = cluster.first_offsets("tasks"), cluster.end_offsets("tasks")
    parts = [_frame(memory, [], StoredTask.zeros(0))]
    for shard in range(cluster.shards()):
        parts += (
            _frame(memory, *some) for some in _heads(reader.store, *_hashes(cluster, queue, shard, firsts[shard], ends))
        )
    reader.policies.catch_up()
    labels = dict(enumerate(reader.rulebook(queue).policy.labels))
    named = pl.col("label").replace_strict(labels, default=None, return_dtype=pl.String)
    return pl.concat(parts).with_columns(named).sort("task")


def _hashes(cluster: Cluster, queue: str, shard: int, start: int, ends: dict[int, int]) -> list[dict[bytes, Any]]:
    """The shard's tasks and verdicts, as Redis would have them."""
    keys, first, head = shard_keys(queue), 1, None
    hashes: dict[str, dict[bytes, Any]] = {keys.tasks: {}, keys.verdicts: {}, SCHEMAS: {}}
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
    hashes[keys.verdicts].pop(_field(verdicts.COUNT), None)
    return [hashes[keys.tasks], hashes[keys.verdicts]]


def _field(name: object) -> bytes:
    return name if isinstance(name, bytes) else str(name).encode()


def _heads(store: Store, tasks: dict[bytes, Any], buckets: dict[bytes, Any]) -> Iterator[tuple[list[str], Table]]:
    rest = iter(tasks.items())
    while some := dict(islice(rest, SLICE)):
        yield list(map(bytes.decode, some)), heads_of(store, list(some.values()))
    found = verdicts.unpack_buckets(store, buckets.values())
    expired = {name: verdict for name, verdict in found.items() if name.encode() not in tasks}
    yield list(expired), revived(verdicts.joined(expired.values()))


def _frame(memory: Memory, names: list[str], heads: Table) -> pl.DataFrame:
    tasks, outcomes = Task.zeros(len(heads)), np.empty(len(heads), Outcome.dtype)
    octets(tasks)[:, : heads.itemsize] = octets(heads)
    report_all(memory.state._replace(tasks=tasks), outcomes, 0)
    reasons = outcomes["reason"].copy()
    return pl.DataFrame(
        {
            "task": pl.Series(names, dtype=pl.String),
            **{name: outcomes[name].copy() for name in ("label", "confidence", "answers")},
            "action": pl.Series(["stop", "continue"]).gather((reasons == MORE_NEEDED).astype(int)),
            "reason": pl.Series(REASONS).gather(reasons),
            **{name: outcomes[name].copy() for name in ("gold", "policy_version")},
        }
    )
