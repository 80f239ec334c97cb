"""What is left of expired tasks. Redis spends some 60 bytes on a field of a hash, so verdicts share fields.

The number of buckets follows the number of verdicts, by linear hashing: a new bucket takes half of one old one.
"""

import zlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

import msgspec
import numpy as np

from stream_app.engine.record import Table
from stream_app.engine.state.layout import VERDICT
from stream_app.store.keys import shard_keys
from stream_app.store.schema import SCHEMA, read_records
from stream_app.store.shard import Shard, ShardView
from stream_app.store.store import Store

BUCKET = 24  # verdicts, on average; each new task reads one bucket, to see whether it is new
COUNT = "count"  # the one field that is no bucket

_decode = msgspec.msgpack.Decoder(tuple[int, list[str], bytes]).decode


def _buckets(count: int) -> int:
    return count // BUCKET + 1


def _bucket(name: str, buckets: int) -> int:
    mask = (1 << (buckets - 1).bit_length()) - 1
    bucket = zlib.crc32(name.encode()) & mask
    return bucket if bucket < buckets else bucket & mask >> 1


def unpack_buckets(store: Store, buckets: Iterable[bytes | None]) -> dict[str, bytes]:
    """By task, the bytes of its VERDICT."""
    found: dict[str, bytes] = {}
    for schema, names, records in map(_decode, filter(None, buckets)):
        found.update(zip(names, _split(read_records(store, "verdict", [schema], [records])), strict=True))
    return found


def _split(verdicts: Table) -> list[bytes]:
    return list(verdicts.view(f"V{VERDICT.itemsize}").tolist())


def joined(verdicts: Iterable[bytes]) -> Table:
    return np.frombuffer(b"".join(verdicts), VERDICT)


def count_of(shard: ShardView, queue: str) -> int:
    return int(shard.ask(("HGET", shard_keys(queue).verdicts, COUNT))[0] or 0)


def find_verdicts(shard: ShardView, queue: str, count: int, names: Sequence[str]) -> dict[str, bytes]:
    """Those of these tasks, and perhaps of others. `count` is that field as it was last read."""
    while count and names:
        buckets = _buckets(count)
        ((now, *stored),) = shard.ask(
            ("HMGET", shard_keys(queue).verdicts, COUNT, *(_bucket(n, buckets) for n in names))
        )
        if _buckets(count := int(now or 0)) == buckets:
            likely = {bucket for name, bucket in zip(names, stored, strict=True) if bucket and name.encode() in bucket}
            return unpack_buckets(shard.store, likely)
    return {}


def keep_verdicts(shard: Shard, queue: str, names: Collection[str], verdicts: Table) -> None:
    """At most once for a queue in one commit."""
    key = shard_keys(queue).verdicts
    count = count_of(shard, queue)
    old = _buckets(count)

    def read(buckets: Collection[int]) -> dict[str, bytes]:
        return unpack_buckets(shard.store, shard.ask(("HMGET", key, *buckets))[0]) if buckets else {}

    touched = {_bucket(name, old) for name in names}
    kept = read(touched)
    count += sum(name not in kept for name in names)
    new = _buckets(count)
    halved = {bucket & ~(1 << bucket.bit_length() - 1) for bucket in range(old, new)}
    kept |= read(halved - touched)
    kept.update(zip(names, _split(verdicts), strict=True))
    members: defaultdict[int, list[str]] = defaultdict(list, {bucket: [] for bucket in touched | halved})
    for name in kept:
        members[_bucket(name, new)].append(name)
    values = [msgspec.msgpack.encode((SCHEMA, own, b"".join(map(kept.__getitem__, own)))) for own in members.values()]
    shard.put(key, [COUNT, *members], [count, *values])
