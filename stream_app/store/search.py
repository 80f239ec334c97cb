"""Workers and tasks by id. A whole id is looked up; a part of one is matched by Redis, a few thousand ids at a time."""

import re
import time
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from stream_app.engine.state.sharding import shards_of
from stream_app.store import verdicts
from stream_app.store.keys import shard_keys
from stream_app.store.model import model_shard
from stream_app.store.shard import ShardView
from stream_app.store.store import Store

PAGE = 5000  # ids: Redis keeps the service waiting for some milliseconds at most
SEARCH_SECONDS = 3  # for each kind

Kind = Literal["worker", "task"]


class Found(NamedTuple):
    kind: Kind
    queue: str
    name: str


def find_exact(store: Store, queue: str, name: str) -> Iterator[Found]:
    """It finds an expired task too."""
    keys, shard = shard_keys(queue), ShardView(store, "tasks", int(shards_of([name], store.shards)[0]))
    if model_shard(store, queue).ask(("HEXISTS", keys.workers, name)) == [1]:
        yield Found("worker", queue, name)
    stored, count = shard.ask(("HEXISTS", keys.tasks, name), ("HGET", keys.verdicts, verdicts.COUNT))
    if stored or name in verdicts.find_verdicts(shard, queue, int(count or 0), [name]):
        yield Found("task", queue, name)


def find_containing(store: Store, kind: Kind, queues: Sequence[str], text: str, most: int) -> tuple[list[Found], bool]:
    """Those whose id contains the text, with A to Z in either case; and whether that is all of them."""
    found, deadline = set[Found](), time.monotonic() + SEARCH_SECONDS
    plain = re.sub(r"[][*?\\]", r"\\\g<0>", text)
    pattern = re.sub("[a-zA-Z]", lambda letter: f"[{letter[0].lower()}{letter[0].upper()}]", plain)
    for queue in queues:
        keys = shard_keys(queue)
        places = [(ShardView(store, "tasks", number), keys.tasks) for number in range(store.shards)]
        for shard, key in places if kind == "task" else [(model_shard(store, queue), keys.workers)]:
            for page in shard.scan("HSCAN", key, "MATCH", f"*{pattern}*", count=PAGE):
                found.update(Found(kind, queue, name.decode()) for name in page[::2])
                if len(found) > most or time.monotonic() > deadline:
                    return sorted(found)[:most], False
    return sorted(found), True
