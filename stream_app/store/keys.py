"""The names of the keys. A queue's name is percent-encoded and an id comes last, so no two can meet."""

from functools import lru_cache
from typing import Literal, NamedTuple
from urllib.parse import quote

FORMAT = 2

Kind = Literal["tasks", "models"]  # of shard; each has a journal in the topic of that name

# Within any shard.
HEAD, KEYS, SCHEMAS = "head", "keys", "schemas"
# Within a shard of models, with a field for each queue.
NOTES, POOLS = "notes", "pools"


def shard_prefix(namespace: str, kind: Kind, number: int) -> str:
    """The braces keep a shard on one node of a Redis Cluster."""
    return f"{namespace}:{{{kind}-{number}}}:"


class ShardKeys(NamedTuple):
    """A queue's keys within a shard of tasks, and the last four within its shard of models."""

    tasks: str
    verdicts: str
    open: str
    audits: str
    workers: str
    recent: str
    trails: str
    history: str


@lru_cache(10_000)
def shard_keys(queue: str) -> ShardKeys:
    return ShardKeys(*(f"{quote(queue, safe='')}:{name}" for name in ShardKeys._fields))


class ServiceKeys:
    def __init__(self, namespace: str) -> None:
        self.about = f"{namespace}:about"
        self.cursors = f"{namespace}:cursors"  # format 1 needs a hash here for each commit, so a string stops it
        self.label_studio = f"{namespace}:@label-studio:"  # no queue's name is spelt with @
        self.pause = f"{namespace}:pause"
        self.resent = f"{namespace}:resent"


class QueueKeys:
    """Those outside the shards."""

    def __init__(self, namespace: str, queue: str) -> None:
        self.prefix = f"{namespace}:{quote(queue, safe='')}:"
        self.worker = self.prefix + "worker:"
        self.label_studio = self.prefix + "label-studio:"
        self.routing = self.prefix + "routing"
