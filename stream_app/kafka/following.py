"""Topics followed in a consumer group: each record is handled at least once, and in order, across restarts."""

import math
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, Message, TopicPartition

from stream_app.errors import ServerError, UnsafeError
from stream_app.kafka.cluster import REQUEST_TIMEOUT, Cluster
from stream_app.kafka.reading import fetch_limit, next_chunk

FETCH_BYTES = 128 << 10  # a platform's records are larger than events
QUIET_SECONDS = 3  # in the group without a record or an error, after which a trouble counts as over
LONGEST_PAUSE = 30  # seconds between attempts


@dataclass
class Follower:
    cluster: Cluster
    group: str
    topics: Sequence[str]
    batch: int
    may_skip: bool
    """Whether to go on where Kafka has deleted records that were not yet handled."""

    def run(
        self, handle: Callable[[list[Message]], None], stopping: threading.Event, report: Callable[[str], None]
    ) -> None:
        """If `handle` raises ServerError, its records come again. `report` gets each new trouble, and "" at its end."""
        trouble, pause = "", 0.5
        while not stopping.is_set():
            try:
                with self.cluster.reporting(), closing(self._consumer()) as consumer:
                    self._joined = math.inf
                    consumer.subscribe(list(self.topics), on_assign=self._resume)
                    while not stopping.is_set():
                        if records := self._fetch(consumer):
                            handle(records)
                        # Positions are past transactions' markers too, which retention could delete under an offset.
                        if handled := [at for at in consumer.position(consumer.assignment()) if at.offset >= 0]:
                            consumer.store_offsets(offsets=handled)
                        if trouble and (records or time.monotonic() - self._joined > QUIET_SECONDS):
                            trouble, pause = "", 0.5
                            report(trouble)
            except ServerError as error:
                if not trouble:
                    report(trouble := str(error))
                stopping.wait(pause := min(2 * pause, LONGEST_PAUSE))

    def skip_the_past(self, ends: Sequence[TopicPartition]) -> None:
        """For a group that has never run."""
        with self.cluster.reporting(), closing(self._consumer()) as consumer:
            known = consumer.committed([TopicPartition(end.topic, end.partition) for end in ends], REQUEST_TIMEOUT)
            if all(at.offset < 0 for at in known):
                consumer.commit(offsets=list(ends), asynchronous=False)

    def _consumer(self) -> Consumer:
        return Consumer(
            {
                "session.timeout.ms": round(1000 * self.cluster.settings.session_seconds),
                "heartbeat.interval.ms": 1000,
                "topic.metadata.refresh.interval.ms": 10_000,  # how soon an added partition is noticed
                "fetch.wait.max.ms": 100,
                "fetch.queue.backoff.ms": 5,
                "queued.max.messages.kbytes": 16_384,
                **fetch_limit(FETCH_BYTES),
                **self.cluster.config,
                "group.id": self.group,
                "enable.auto.offset.store": False,
                "auto.commit.interval.ms": 500,
                "auto.offset.reset": "earliest" if self.may_skip else "error",
                "isolation.level": "read_committed",
            }
        )

    def _fetch(self, consumer: Consumer) -> list[Message]:
        records = next_chunk(consumer, self.batch, 0.2)
        for record in filter(Message.error, records):
            error, topic = record.error(), record.topic()
            assert error
            if error.code() == KafkaError._AUTO_OFFSET_RESET:
                raise UnsafeError(
                    f"{topic} no longer has the next record of partition {record.partition()}, so events may be lost. "
                    f"To go on without them: kafka-consumer-groups.sh --bootstrap-server {self.cluster.settings.kafka} "
                    f"--group {self.group} --topic {topic}:{record.partition()} --reset-offsets --to-earliest --execute"
                )
            raise ServerError(f"the group {self.group} cannot read {topic or ', '.join(self.topics)}: {error.str()}")
        return records

    def _resume(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        starts = consumer.committed(partitions, REQUEST_TIMEOUT) if partitions else []
        for start in starts:
            if start.offset < 0:
                start.offset = OFFSET_BEGINNING
        consumer.assign(starts)
        self._joined = time.monotonic()
