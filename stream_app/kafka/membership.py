"""This instance in the consumer group, which hands out the shards. Nothing is read through it."""

from collections.abc import Callable
from contextlib import suppress

from confluent_kafka import Consumer, KafkaException, TopicPartition

from stream_app.kafka.cluster import Cluster, Offsets


class Membership:
    """Whoever is given a partition of the events topic owns the shards with its number. For one thread at a time."""

    def __init__(self, cluster: Cluster, on_change: Callable[[list[int] | None], None]) -> None:
        """`on_change` is told the partitions, or None before they are handed out anew."""
        settings = cluster.settings
        self._topic, self._reported = settings.topic("events"), Offsets()
        config = {
            **cluster.config,
            "group.id": settings.namespace,
            "enable.auto.commit": False,
            "partition.assignment.strategy": "roundrobin",
            "session.timeout.ms": round(1000 * settings.session_seconds),
            "heartbeat.interval.ms": 1000,
            "topic.metadata.refresh.interval.ms": 5000,  # how soon an added partition is noticed
        }
        with cluster.reporting():  # it may get no token
            self._consumer = Consumer(config)

        def assigned(consumer: Consumer, partitions: list[TopicPartition]) -> None:
            consumer.assign([])
            on_change([place.partition for place in partitions])

        self._consumer.subscribe([self._topic], on_assign=assigned, on_revoke=lambda *_: on_change(None))

    def poll(self, seconds: float) -> str | None:
        """Returns what stands in the way of membership, if anything does."""
        record = self._consumer.poll(seconds)
        return error.str() if record is not None and (error := record.error()) else None

    def report(self, cursors: Offsets) -> None:
        """Only for tools that show lag."""
        if cursors and cursors != self._reported:
            with suppress(KafkaException):
                self._consumer.commit(offsets=[TopicPartition(self._topic, *cursor) for cursor in cursors.items()])
                self._reported = cursors

    def close(self) -> None:
        self._consumer.close()
