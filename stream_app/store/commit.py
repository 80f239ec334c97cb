"""One step of a shard: where it then stands, what it writes to Redis, and what it publishes."""

from typing import Any

import cramjam
import msgspec

from stream_app.settings import Topic

NEW, COPIED, READY = 0, 1, 2  # a shard's stages; see `commit/upgrade`


class Checkpoint(msgspec.Struct, frozen=True):
    """The commits from this one on hold all that the shard does."""

    number: int = 1  # 0 if the journal is known to have lost it
    offset: int = 0
    size: int = 0  # bytes, before compression


class Head(msgspec.Struct):
    shards: int
    source: str
    """The identity of the events topic."""
    number: int = 0
    """Of the last commit."""
    stage: int = NEW
    offset: int = 0
    """In the journal, where that commit lies at the earliest."""
    checkpoint: Checkpoint = Checkpoint()
    grown: int = 0
    """Bytes of the journal since the checkpoint began."""
    inbox: int = 0
    """The next offset of the forwarded events, or of the evidence."""
    seen: dict[int, int] = {}
    """By sender, the rank of the last parcel taken from there."""
    cursors: dict[int, int] = {}
    """By partition, the offset of the next event."""
    forwarded: dict[int, dict[int, int]] = {}
    """By partition and then by shard, the offset of the last event that was sent there."""
    fed: dict[int, int] = {}
    """By shard of models, the number of the last commit that had evidence for it."""
    expired_at: float = 0.0
    """When the last search for expired tasks ended."""


class Output(msgspec.Struct, array_like=True, gc=False):
    topic: Topic
    keys: list[str]
    values: list[bytes]
    partition: int = -1  # by key


class Change(msgspec.Struct, array_like=True, gc=False):
    """It sets or removes, and never adds up, so that a checkpoint can repeat it."""

    command: str
    key: str
    arguments: list[Any]


class Commit(msgspec.Struct):
    head: Head
    changes: list[Change] = []
    copies: list[Change] = []
    """Part of a checkpoint: Redis has them already."""
    outbox: list[Output] = []


def pack(value: object) -> bytes:
    return bytes(cramjam.lz4.compress_block(msgspec.msgpack.encode(value)))


def unpack[Value](packed: bytes, kind: type[Value]) -> Value:
    return msgspec.msgpack.decode(memoryview(cramjam.lz4.decompress_block(packed)), type=kind)
