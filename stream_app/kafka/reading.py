"""A range of a topic, read without touching any consumer group."""

import time
from collections.abc import Iterator, Mapping

from confluent_kafka import Consumer, KafkaError, Message

from stream_app.errors import ServerError
from stream_app.kafka.cluster import REQUEST_TIMEOUT, Cluster
from stream_app.settings import Topic

CHUNK_BYTES = 4 << 20
HANDFUL = 100  # records between two looks at the size, at most
FETCH_BYTES = 32 << 10  # of events, which producers may have compressed


def fetch_limit(size: int = FETCH_BYTES) -> dict[str, int]:
    """The client decompresses a whole fetch at once, and records can shrink a thousandfold."""
    return {"fetch.max.bytes": size, "message.max.bytes": size}


def next_chunk(consumer: Consumer, most: int, seconds: float) -> list[Message]:
    """As soon as there is one record, and bounded in decoded bytes."""
    records = consumer.consume(1, seconds)  # a larger batch would wait until it is full
    size = _size(records)
    while 0 < len(records) < most and size < CHUNK_BYTES:
        fitting = (CHUNK_BYTES - size) * len(records) // (size + 1) + 1
        if not (more := consumer.consume(min(HANDFUL, fitting, most - len(records)), 0)):
            break
        records += more
        size += _size(more)
    return records


def _size(records: list[Message]) -> int:
    """Keys count, since dead letters and forwarded events carry them."""
    return sum(map(len, records)) + sum(map(len, filter(None, map(Message.key, records))))


def read(
    cluster: Cluster, topic: Topic, starts: Mapping[int, int], ends: Mapping[int, int] | None, batch: int = 5000
) -> Iterator[list[Message]]:
    """Batches of records from `starts` up to `ends`. With no ends it goes on for ever, and yields when idle too."""
    unfinished = {partition: start for partition, start in starts.items() if ends is None or start < ends[partition]}
    if not unfinished:
        return
    limits = fetch_limit() if topic == "events" else {}
    consumer = cluster.consumer(topic, unfinished, **{"enable.partition.eof": ends is not None} | limits)
    try:
        heard = time.monotonic()
        while unfinished:
            if messages := next_chunk(consumer, batch, 0.2):
                heard = time.monotonic()
            elif ends is not None and time.monotonic() - heard > 3 * REQUEST_TIMEOUT:
                raise ServerError(f"Kafka at {cluster.settings.kafka} stopped sending {cluster.settings.topic(topic)}")
            yield _within(messages, ends, unfinished)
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
