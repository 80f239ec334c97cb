"""Each worker's trail: when they first answered, and their latest tasks. The tasks themselves hold the answers."""

from collections.abc import Sequence
from itertools import chain

import msgspec
import numpy as np

from stream_app.engine.record import Table
from stream_app.engine.state.layout import ANONYMOUS, ANSWER, BLOCKED, PREDICTION
from stream_app.engine.state.memory import Memory
from stream_app.store.keys import shard_keys
from stream_app.store.shard import Shard, ShardView

LENGTH = 20  # tasks
UNKNOWN = 0

Trail = tuple[int, list[str]]  # Unix time or UNKNOWN, and the tasks, newest last

_decode = msgspec.msgpack.Decoder(Trail).decode
_decode_tasks = msgspec.msgpack.Decoder(list[str]).decode
_encode = msgspec.msgpack.Encoder().encode


class NewAnswers:
    """A queue's, from one publication of its model to the next. So a busy worker costs one write, not one an answer."""

    def __init__(self) -> None:
        self._tasks: list[bytes] = []
        self._workers: list[Table] = []

    def add(self, tasks: bytes, evidence: Table) -> None:
        """`tasks` is a lesson's."""
        if tasks:
            kinds = evidence["kind"]
            answers = evidence["changed"] & ((kinds == ANSWER) | (kinds == BLOCKED) | (kinds == PREDICTION))
            self._tasks.append(tasks)
            self._workers.append(np.where(answers, evidence["worker"], ANONYMOUS))

    def save(self, shard: Shard, memory: Memory, now: float) -> None:
        if not self._tasks:
            return
        workers, tasks = np.concatenate(self._workers), list(chain.from_iterable(map(_decode_tasks, self._tasks)))
        self._tasks, self._workers = [], []
        counts = np.bincount(workers)
        counts[ANONYMOUS] = 0
        if not len(rows := np.flatnonzero(counts)):
            return
        named = np.flatnonzero(workers != ANONYMOUS)
        places = named[workers[named].astype(np.min_scalar_type(len(counts))).argsort(kind="stable")]
        latest = places[counts.cumsum()[workers[places]] - np.arange(len(places)) <= LENGTH]
        tasks, ends = list(map(tasks.__getitem__, latest.tolist())), counts[rows].clip(max=LENGTH).cumsum().tolist()

        key, names = shard_keys(memory.queue).trails, list(map(memory.worker_names.__getitem__, rows.tolist()))
        began = np.where(memory.state.workers["answers"][rows] > counts[rows], UNKNOWN, int(now)).tolist()
        trails = []
        for stored, first, start, end in zip(*shard.ask(("HMGET", key, *names)), began, [0, *ends], ends, strict=False):
            first, earlier = _decode(stored) if stored else (first, [])
            trails.append(_encode((first, (earlier + tasks[start:end])[-LENGTH:])))
        shard.put(key, names, trails)


def pack_tasks(tasks: Sequence[str]) -> bytes:
    return _encode(tasks)


def read_trail(shard: ShardView, queue: str, worker: str) -> Trail:
    (stored,) = shard.ask(("HGET", shard_keys(queue).trails, worker))
    return _decode(stored) if stored else (UNKNOWN, [])
