"""Records out, with the broker's word that it has them."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from confluent_kafka import KafkaError, KafkaException, Message, Producer

from stream_app.events import Event, event_json
from stream_app.kafka.cluster import REQUEST_TIMEOUT, Cluster, Offsets
from stream_app.settings import Topic


class Publisher:
    """For one thread at a time: a failure is reported to whoever waits next."""

    def __init__(self, cluster: Cluster, receipts: bool = False, **config: Any) -> None:
        """With receipts, which cost a call for each record, `wait` says where the records went."""
        self._cluster, self._receipts, self._config = cluster, receipts, config
        self._ends: Offsets = {}
        self._failures: list[KafkaError] = []
        self._producer = self._connect()

    def _connect(self) -> Producer:
        failures, ends = self._failures, self._ends

        def note(error: KafkaError | None, record: Message) -> None:
            if error:
                failures.append(error)
            else:
                ends[record.partition() or 0] = (record.offset() or 0) + 1

        config = {
            "batch.size": self._cluster.batch_bytes,
            **self._cluster.config,
            "enable.idempotence": True,
            "partitioner": "murmur2_random",  # as Java's clients do
            "delivery.timeout.ms": 2000 * REQUEST_TIMEOUT,
            "delivery.report.only.error": not self._receipts,
            "on_delivery": note,
            **self._config,
        }
        with self._cluster.reporting():  # it may get no token
            return Producer(config)

    def send(self, topic: Topic, records: Iterable[tuple[str | bytes, str | bytes]], **options: Any) -> None:
        """Queue keys and values, with `headers` or a `partition` if need be. Call `wait` before relying on them."""
        name = self._cluster.settings.topic(topic)
        produce: Callable[..., None] = partial(self._producer.produce, **options)
        for key, value in records:
            while True:
                try:
                    produce(name, value, key)
                    break
                except BufferError:
                    self.wait()
                except KafkaException as error:
                    self._fail(error.args[0])

    def send_events(self, events: Iterable[Event], **options: Any) -> None:
        self.send("events", ((event.task, event_json(event)) for event in events), **options)

    def wait(self) -> Offsets:
        """Until the broker has everything. Raises ServerError if it may not."""
        while self._producer.flush(0.001):  # without receipts to wake it, a longer one would sleep for 10 ms
            pass
        if self._failures:
            self._fail(self._failures[0])
        ends = self._ends.copy()
        self._ends.clear()
        return ends

    def _fail(self, error: KafkaError) -> None:
        self._producer.purge()
        self._producer.poll(0)
        self._failures.clear()
        self._producer = self._connect()  # an idempotent producer may be unusable after a failure
        with self._cluster.reporting():
            raise KafkaException(error)
