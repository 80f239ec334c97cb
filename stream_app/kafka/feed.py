"""The input of an owner of shards, in chunks."""

from collections.abc import Mapping

from confluent_kafka import Message, TopicPartition

from stream_app.errors import ServerError
from stream_app.kafka.cluster import Cluster, Offsets
from stream_app.kafka.reading import fetch_limit, next_chunk
from stream_app.settings import Topic

_AHEAD = {"queued.min.messages": 15_000, "queued.max.messages.kbytes": 8192}  # a little more than a chunk


class Feed:
    def __init__(self, cluster: Cluster, starts: Mapping[Topic, Offsets]) -> None:
        self._name = cluster.settings.topic
        limits = fetch_limit() if "events" in starts else {}
        self._consumer = cluster.consumer("events", {}, **_AHEAD | limits)
        self._consumer.assign(
            [TopicPartition(self._name(topic), *start) for topic, own in starts.items() for start in own.items()]
        )

    def fetch(self, most: int, seconds: float) -> list[Message]:
        records = next_chunk(self._consumer, most, seconds)
        for error in filter(None, map(Message.error, records)):
            raise ServerError(f"cannot read from Kafka: {error.str()}")
        return records

    def positions(self, topic: Topic, partitions: list[int]) -> Offsets:
        """After the records that were fetched, and past the markers of transactions."""
        places = self._consumer.position([TopicPartition(self._name(topic), partition) for partition in partitions])
        return {place.partition: place.offset for place in places if place.offset >= 0}

    def close(self) -> None:
        self._consumer.close()
