"""Samples for the history, of the queues that have changed."""

import time

from stream_app.commit.protocol import Protocol
from stream_app.engine import views
from stream_app.store.history import PERIODS, SLOTS, Sample, keep_sample
from stream_app.store.model import Model
from stream_app.store.shard import Shard

SAMPLE_SECONDS = min(PERIODS.values()) / SLOTS
SAMPLING_SHARE = 0.005  # of the time at most, so many queues take turns


class Sampler:
    def __init__(self, protocol: Protocol) -> None:
        self._protocol, self._rested = protocol, 0.0
        self._changed: dict[str, Shard] = {}  # longest waiting first
        self._sampled: dict[str, float] = {}

    def note_change(self, queue: str, shard: Shard) -> None:
        self._changed[queue] = shard

    def sample(self) -> None:
        """One queue's published model, if one is due."""
        now, rulebooks = time.monotonic(), self._protocol.servers.rulebooks
        if now < self._rested:
            return
        self._sampled = {queue: at for queue, at in self._sampled.items() if now - at < SAMPLE_SECONDS}
        if (queue := next((queue for queue in self._changed if queue not in self._sampled), None)) is None:
            return
        shard, self._sampled[queue], began = self._changed.pop(queue), now, time.thread_time()
        if queue in rulebooks.log.retired:
            return
        model = Model(shard, queue, rulebooks.latest(queue), rulebooks)
        skills = model.skill_shares()
        keep_sample(shard, queue, Sample.of(time.time(), views.queue_status(model.memory, ()), skills))
        self._protocol.commit([shard])
        self._rested = now + (time.thread_time() - began) / SAMPLING_SHARE
