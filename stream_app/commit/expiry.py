"""Settled tasks shrink to their verdicts once nothing has changed them for `settled_days`."""

import time
from collections.abc import Callable, Iterator, Sequence
from itertools import compress
from urllib.parse import unquote

from stream_app.engine.state.layout import MORE_NEEDED, VERDICT
from stream_app.parts import part_queue
from stream_app.store.keys import shard_keys
from stream_app.store.schema import converted
from stream_app.store.shard import Shard
from stream_app.store.store import paired
from stream_app.store.tasks import changed_at, heads_of, parts_in
from stream_app.store.verdicts import keep_verdicts

SEARCHES = 7  # in that time: each reads every task, which is cheaper than an index by time


def is_expiry_due(shard: Shard) -> bool:
    return abs(time.time() - shard.head.expired_at) > shard.store.settings.settled_seconds / SEARCHES


def expire(shard: Shard, on_expired: Callable[[str, Sequence[str]], None]) -> Iterator[None]:
    """The shard must be committed after each step."""
    for queue in [unquote(key.removesuffix(":tasks")) for key in shard.keys if key.endswith(":tasks")]:
        keys = shard_keys(queue)
        for page in shard.scan("HSCAN", keys.tasks):
            before = time.time() - shard.store.settings.settled_seconds
            if old := {name.decode(): value for name, value in paired(page).items() if changed_at(value) < before}:
                heads = heads_of(shard.store, list(old.values()))
                settled = heads["reason"] != MORE_NEEDED
                if names := list(compress(old, settled)):
                    keep_verdicts(shard, queue, names, converted(heads[settled], VERDICT))
                    for key, own in parts_in(map(old.__getitem__, names)).items():
                        heads = converted(heads_of(shard.store, list(own.values())), VERDICT)
                        keep_verdicts(shard, part_queue(queue, key), [names[place] for place in own], heads)
                    shard.change("HDEL", keys.tasks, names)
                    on_expired(queue, names)
            yield
    shard.head.expired_at = time.time()
    yield
