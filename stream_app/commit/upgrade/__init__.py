"""A namespace's first shards: empty ones, or from what format 1 left in Redis and Kafka.

Each shard goes through three stages. It is NEW until the old state is copied into it, COPIED while events that the old
state lacks are replayed, and then READY. No shard moves on until all can, and any stage can be begun again.
"""

import time
from typing import get_args

from stream_app.commit.recovery import Progress, close_all
from stream_app.commit.servers import Servers
from stream_app.commit.upgrade import format1
from stream_app.commit.upgrade.replay import replay
from stream_app.commit.upgrade.shards import Shards
from stream_app.errors import UnsafeError
from stream_app.store.commit import COPIED, NEW, READY, Head
from stream_app.store.keys import SCHEMAS, Kind
from stream_app.store.schema import DESCRIPTION, SCHEMA
from stream_app.store.shard import FencedError, read_heads
lazy from stream_app.commit.upgrade.decisions import recall_expired  # polars is large, and needed only here

YIELD_SECONDS = 2  # in which another instance's upgrade must move, or this one takes over


def set_up(servers: Servers, on_progress: Progress = lambda *_: None) -> None:
    """Any number of instances may call it at once."""
    store = servers.store
    format1.fence(servers)
    store.announce(servers.shards)
    while not all(head and head.stage == READY for head in _heads(servers)):
        try:
            _advance(servers, on_progress)
        except FencedError:
            earlier = None
            while earlier != (earlier := _heads(servers)) and not all(h and h.stage == READY for h in earlier):
                time.sleep(YIELD_SECONDS)
    format1.remove(servers)


def _heads(servers: Servers) -> list[Head | None]:
    return [head for kind in get_args(Kind) for head in read_heads(servers.store, kind)]


def _advance(servers: Servers, on_progress: Progress) -> None:
    both = Shards(servers)
    both.open(on_progress)
    stages = {shard.head.stage for shard in both.all}
    if NEW in stages and READY in stages:
        for shard in both.all:
            shard.check()
        raise UnsafeError("some shards are lost from both Redis and the journals: restore one of them from a backup")
    if NEW in stages:
        inboxes = {"tasks": servers.cluster.end_offsets("forwarded"), "models": servers.cluster.end_offsets("evidence")}
        for shard in both.all:
            shard.head.stage, shard.head.inbox = NEW, inboxes[shard.kind][shard.number]
            shard.next.changes = shard.clearing()
            shard.put(SCHEMAS, [SCHEMA], [DESCRIPTION])
        format1.copy(servers, both)
        both.commit(COPIED)
    if stages != {READY}:
        if replay(servers, on_progress):
            both.open(on_progress)
        if any(servers.cluster.end_offsets("decisions").values()):
            recall_expired(servers, both)
        both.commit(READY)
    close_all(both.all)
