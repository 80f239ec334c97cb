"""A queue's past figures. Each period has a ring of samples, so the history stops growing after the longest."""

from operator import attrgetter

import msgspec

from stream_app.engine.views import Status
from stream_app.store.keys import shard_keys
from stream_app.store.shard import Shard, ShardView

PERIODS = {"15m": 900, "6h": 6 * 3600, "2d": 2 * 86_400, "30d": 30 * 86_400}  # seconds
SLOTS = 180  # in each ring; a slot holds the last sample of its span of time


class Sample(msgspec.Struct, frozen=True):
    """Totals since the queue began, so that any two samples give what happened between them. It names no worker."""

    time: float
    settled: int
    answers: int
    spent_on: dict[str, float]
    target: float
    bound: float
    audited: float | None
    pool_skill: float
    skills: list[float]

    @classmethod
    def of(cls, time: float, status: Status, skills: list[float]) -> Sample:
        accuracy = status.promise_target, status.promise.bound, status.audited.value
        return cls(time, status.settled, status.answers, status.spent_on, *accuracy, status.pool_skill, skills)


def keep_sample(shard: Shard, queue: str, sample: Sample) -> None:
    key, packed = shard_keys(queue).history, msgspec.msgpack.encode(sample)
    slots = [f"{name}:{int(sample.time * SLOTS // seconds) % SLOTS}" for name, seconds in PERIODS.items()]
    shard.put(key, slots, [packed] * len(slots))


def read_history(shard: ShardView, queue: str) -> list[Sample]:
    """Oldest first. The further back, the further apart."""
    (stored,) = shard.ask(("HVALS", shard_keys(queue).history))
    return sorted((msgspec.msgpack.decode(value, type=Sample) for value in set(stored)), key=attrgetter("time"))
