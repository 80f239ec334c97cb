"""A range of a topic, read without touching any consumer group."""

import time
from collections.abc import Iterator, Mapping

from confluent_kafka import KafkaError, Message

from stream_app.errors import ServerError
from stream_app.kafka.cluster import REQUEST_TIMEOUT, Cluster
from stream_app.settings import Topic


def read(
    cluster: Cluster, topic: Topic, starts: Mapping[int, int], ends: Mapping[int, int] | None, batch: int = 5000
) -> Iterator[list[Message]]:
    """Batches of records from `starts` up to `ends`. With no ends it goes on for ever, and yields when idle too."""
    unfinished = {partition: start for partition, start in starts.items() if ends is None or start < ends[partition]}
    if not unfinished:
        return
    consumer = cluster.consumer(topic, unfinished, **{"enable.partition.eof": ends is not None})
    try:
        heard = time.monotonic()
        while unfinished:
            first = consumer.consume(1, 0.2)  # a larger batch would wait until it is full
            if first:
                heard = time.monotonic()
            elif ends is not None and time.monotonic() - heard > 3 * REQUEST_TIMEOUT:
                raise ServerError(f"Kafka at {cluster.settings.kafka} stopped sending {cluster.settings.topic(topic)}")
            yield _within(first + consumer.consume(batch - 1, 0), ends, unfinished)
    finally:
        consumer.close()


def _within(messages: list[Message], ends: Mapping[int, int] | None, unfinished: dict[int, int]) -> list[Message]:
    records = []
    for message in messages:
        error = message.error()
        if error and error.code() != KafkaError._PARTITION_EOF:
            raise ServerError(f"cannot read {message.topic()}: {error.str()}")
        if ends is not None:
            partition = message.partition() or 0
            left = ends[partition] - (message.offset() or 0)
            if left <= (0 if error else 1):
                unfinished.pop(partition, None)
            if left <= 0:
                continue
        if not error:
            records.append(message)
    return records
