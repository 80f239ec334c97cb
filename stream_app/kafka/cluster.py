"""The Kafka cluster: how to reach it, its topics, and their offsets."""

import logging
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from functools import cached_property
from typing import Any, get_args

from confluent_kafka import (
    Consumer,
    IsolationLevel,
    KafkaError,
    KafkaException,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import (  # type: ignore[attr-defined]
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    OffsetSpec,
)
from confluent_kafka.cimpl import NewTopic

from stream_app.errors import ServerError
from stream_app.kafka.client_config import client_config
from stream_app.settings import OwnTopic, Settings, Topic

REQUEST_TIMEOUT = 10  # seconds for one request
Offsets = dict[int, int]  # by partition
OWN_SEGMENT_BYTES = 64 << 20  # Kafka frees the disk by whole segments
USUAL_RECORD_LIMIT = 1_000_000  # bytes in a batch: what the client builds at most, and brokers take by default
LEAST_RECORD_LIMIT = 200_000  # a dead letter can be nearly so large
NO_TOPIC_ID = "00000000"  # from a broker that has none, such as an older Redpanda
_REFUSALS = (
    KafkaError.MSG_SIZE_TOO_LARGE,
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.GROUP_AUTHORIZATION_FAILED,
)

_client_log = logging.getLogger("minanswers.librdkafka")
_client_log.propagate = False  # it repeats each failure many times a second; ServerError says it once
_client_log.addHandler(logging.NullHandler())


class Cluster:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._causes: list[str] = []
        self.config: dict[str, Any] = {**client_config(settings), "logger": _client_log}
        try:
            self.admin = AdminClient({**self.config, "error_cb": _collector(self._causes)})
        except KafkaException as error:
            raise ServerError(f"cannot use the settings for Kafka: {error.args[0].str()}") from None

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """Turns a client's failure into one line."""
        try:
            yield
        except KafkaException as error:
            if error.args[0].code() in _REFUSALS:
                raise ServerError(f"Kafka refused: {error.args[0].str()}. `minanswers doctor` says more") from None
            self.admin.poll(0)
            cause = "".join(self._causes) or error.args[0].str()
            raise ServerError(f"cannot reach Kafka at {self.settings.kafka}: {cause}") from None

    def create_topics(self) -> None:
        """Those that are missing."""
        existing, shards = self._existing(), self.planned_shards()
        absent = [topic for topic in get_args(Topic) if self.settings.topic(topic) not in existing]
        missing = [self.new_topic(topic, shards) for topic in absent]
        for name, created in (
            self.admin.create_topics(missing, request_timeout=REQUEST_TIMEOUT) if missing else {}
        ).items():
            error = created.exception()
            if error and error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
                raise ServerError(f"cannot create the topic {name}: {error.args[0].str()}")
        deadline = time.monotonic() + REQUEST_TIMEOUT
        for topic in get_args(Topic):
            while not self._has_leaders(topic, deadline):
                time.sleep(0.05)
        self._demand_two_copies(absent)

    def _existing(self) -> Any:
        with self.reporting():
            return self.admin.list_topics(timeout=REQUEST_TIMEOUT / 2).topics

    def planned_shards(self) -> int:
        existing = self._existing()
        sized: list[Topic] = [*get_args(OwnTopic), "events"]
        known = [existing[name] for name in map(self.settings.topic, sized) if name in existing]
        return next((len(topic.partitions) for topic in known if topic.partitions), self.settings.partitions)

    def _demand_two_copies(self, topics: list[Topic]) -> None:
        """By default a record counts as safe on one replica. Only now is it known how many these topics got."""
        existing = self._existing() if topics else {}
        names = [name for name in map(self.settings.topic, topics) if name in existing]
        replicated = [name for name in names if any(len(p.replicas) > 2 for p in existing[name].partitions.values())]
        two = [ConfigEntry("min.insync.replicas", "2", incremental_operation=AlterConfigOpType.SET)]
        for name, config in self.topic_configs(replicated).items():
            if config.get("min.insync.replicas") == "1":
                change = ConfigResource(ConfigResource.Type.TOPIC, name, incremental_configs=two)
                for done in self.admin.incremental_alter_configs([change], request_timeout=REQUEST_TIMEOUT).values():
                    done.exception()  # if it is not allowed, the checks say so

    def topic_configs(self, names: list[str]) -> dict[str, dict[str, str]]:
        """Of those that the broker describes to this client."""
        with self.reporting():
            if not names or self.is_embedded(self.admin.list_topics(timeout=REQUEST_TIMEOUT / 2)):
                return {}
        asked = [ConfigResource(ConfigResource.Type.TOPIC, name) for name in names]
        return {
            topic.name: {key: entry.value for key, entry in found.result().items() if entry.value is not None}
            for topic, found in self.admin.describe_configs(asked, request_timeout=REQUEST_TIMEOUT).items()
            if not found.exception()
        }

    @cached_property
    def batch_bytes(self) -> int:
        """What fits every topic: a size limit applies to whole batches."""
        configs = self.topic_configs(list(map(self.settings.topic, get_args(Topic)))).values()
        limits = [int(config.get("max.message.bytes", USUAL_RECORD_LIMIT)) for config in configs]
        return min([USUAL_RECORD_LIMIT, *(max(limit - 1000, 1) for limit in limits)])

    def _has_leaders(self, topic: Topic, deadline: float) -> bool:
        """A new topic answers only after a moment."""
        try:
            return bool(self.end_offsets(topic))
        except ServerError:
            if time.monotonic() > deadline:
                raise
            return False

    def new_topic(self, topic: Topic, shards: int) -> NewTopic:
        settings, own = self.settings, topic in get_args(OwnTopic)
        keep_for_ever = own or topic == "policies" or settings.retention_days is None
        retention = -1 if keep_for_ever else round((settings.retention_days or 0) * 86_400_000)
        config = {"retention.ms": str(retention), "retention.bytes": "-1", "cleanup.policy": "delete"}
        return NewTopic(
            settings.topic(topic),
            shards if own else settings.partitions if topic in ("events", "decisions") else 1,
            settings.replication or -1,
            config=config | {"segment.bytes": str(OWN_SEGMENT_BYTES)} if own else config,
        )

    def shards(self) -> int:
        """As many as the events topic had partitions when the service's own topics were created."""
        shards = min(len(self.partitions(topic)) for topic in get_args(OwnTopic))
        embedded = self.is_embedded(self._metadata("events"))  # it gives every topic four partitions
        return min(shards, self.settings.partitions) if embedded else shards

    def trim(self, topic: Topic, offsets: Offsets) -> None:
        """Delete the records before these offsets."""
        if offsets and not self.is_embedded(self._metadata(topic)):
            places = [TopicPartition(self.settings.topic(topic), *offset) for offset in offsets.items()]
            for deleted in self.admin.delete_records(places, request_timeout=REQUEST_TIMEOUT).values():
                if error := deleted.exception():
                    raise ServerError(f"cannot delete old records of {places[0].topic}: {error.args[0].str()}")

    @staticmethod
    def is_embedded(metadata: Any) -> bool:
        return (metadata.cluster_id or "").startswith("mockCluster")

    def _metadata(self, topic: Topic) -> Any:
        name = self.settings.topic(topic)
        with self.reporting():
            metadata = self.admin.list_topics(name, timeout=REQUEST_TIMEOUT / 2)
            error = metadata.topics[name].error
            if error and error.code() == KafkaError.UNKNOWN_TOPIC_OR_PART:
                raise ServerError(f"Kafka has no topic {name}: `minanswers serve` or `policy set` creates it")
            if error:
                raise KafkaException(error)
        self.admin.poll(0)
        self._causes.clear()  # or the next outage would be blamed on the last one's
        return metadata

    def partitions(self, topic: Topic) -> list[int]:
        return sorted(self._metadata(topic).topics[self.settings.topic(topic)].partitions)

    def topic_id(self, topic: Topic) -> str:
        """It changes when the topic is deleted and created again."""
        name, metadata = self.settings.topic(topic), self._metadata(topic)
        if self.is_embedded(metadata):
            return "embedded"  # it cannot describe topics, or delete them
        with self.reporting():
            described = self.admin.describe_topics(TopicCollection([name]), request_timeout=REQUEST_TIMEOUT)[
                name
            ].result()
        return f"{described.topic_id.get_least_significant_bits() & 0xFFFFFFFF:08x}"

    def first_offsets(self, topic: Topic) -> Offsets:
        return self._offsets(topic, OffsetSpec.earliest())  # type: ignore[no-untyped-call]

    def end_offsets(self, topic: Topic) -> Offsets:
        return self._offsets(topic, OffsetSpec.latest())  # type: ignore[no-untyped-call]

    def offsets_at(self, topic: Topic, milliseconds: int) -> Offsets:
        """Of the first records at or after a time."""
        ends, found = self.end_offsets(topic), self._offsets(topic, OffsetSpec.for_timestamp(milliseconds))
        return {partition: end if found[partition] < 0 else found[partition] for partition, end in ends.items()}

    def _offsets(self, topic: Topic, spec: OffsetSpec) -> Offsets:
        asked = {TopicPartition(self.settings.topic(topic), partition): spec for partition in self.partitions(topic)}
        with self.reporting():
            found = self.admin.list_offsets(
                asked, isolation_level=IsolationLevel.READ_COMMITTED, request_timeout=REQUEST_TIMEOUT
            )
            return {where.partition: future.result().offset for where, future in found.items()}

    def group_offsets(self) -> Offsets:
        """How far the service has told Kafka that it is in the events. Redis's cursors are what counts."""
        asked = [TopicPartition(self.settings.topic("events"), partition) for partition in self.partitions("events")]
        # The admin client's request for them can wait for ever if the broker restarts meanwhile.
        reader = self.consumer("events", {})
        with self.reporting(), closing(reader):
            return {
                where.partition: where.offset for where in reader.committed(asked, REQUEST_TIMEOUT) if where.offset >= 0
            }

    def consumer(self, topic: Topic, starts: Mapping[int, int], **config: Any) -> Consumer:
        """A reader that joins no group and commits nothing."""
        defaults = {
            "group.id": self.settings.namespace,  # the client insists on one, and on a permission for it
            "enable.auto.commit": False,
            "auto.offset.reset": "error",
            "isolation.level": "read_committed",
            "fetch.wait.max.ms": 20,
            "fetch.queue.backoff.ms": 5,
            "queued.max.messages.kbytes": 16_384,
        }
        with self.reporting():  # it may get no token
            consumer = Consumer({**self.config, **defaults, **config})
        consumer.assign([TopicPartition(self.settings.topic(topic), *start) for start in starts.items()])
        return consumer


def _collector(causes: list[str]) -> Any:
    def collect(error: KafkaError) -> None:
        if error.code() != KafkaError._ALL_BROKERS_DOWN:
            causes[:] = [error.str()]

    return collect
