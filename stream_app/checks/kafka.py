"""Kafka: the permissions on its topics and groups, and each topic's retention, compaction, size limit and replicas."""

import time
from collections.abc import Collection, Iterator
from typing import Any, get_args

from confluent_kafka import KafkaError, KafkaException, TopicCollection
from confluent_kafka.admin import AclOperation  # type: ignore[attr-defined]

from stream_app.checks.findings import Finding
from stream_app.kafka import Cluster
from stream_app.kafka.cluster import LEAST_RECORD_LIMIT, REQUEST_TIMEOUT, USUAL_RECORD_LIMIT
from stream_app.settings import OwnTopic, Topic

_STATE = (*get_args(OwnTopic), "policies")


class KafkaChecks:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self._settings = cluster, cluster.settings
        self._server = f"--bootstrap-server {cluster.settings.kafka.replace(' ', '')}"

    def findings(self, sources: Collection[str], groups: Collection[str]) -> Iterator[Finding]:
        """`sources` are the topics of a mapping."""
        cluster = self._cluster
        with cluster.reporting():
            metadata = cluster.admin.list_topics(timeout=REQUEST_TIMEOUT / 2)
            if cluster.is_embedded(metadata):
                return
            ours = {self._settings.topic(topic): topic for topic in get_args(Topic)}
            described = cluster.admin.describe_topics(
                TopicCollection([*ours, *sources]), include_authorized_operations=True, request_timeout=REQUEST_TIMEOUT
            )
            configs = self._configs([name for name, future in described.items() if not future.exception()])
            for name, future in described.items():
                code = error.args[0].code() if (error := future.exception()) else None
                if code == KafkaError.UNKNOWN_TOPIC_OR_PART:
                    yield self._missing(name, ours.get(name))
                elif code == KafkaError.TOPIC_AUTHORIZATION_FAILED:
                    yield from self._permissions(name, ours.get(name), [])
                else:
                    topic = future.result()
                    yield from self._permissions(name, ours.get(name), topic.authorized_operations)
                    yield from self._config(name, ours.get(name), configs.get(name))
                    if name in ours:
                        yield from self._layout(name, topic.partitions, configs.get(name, {}), len(metadata.brokers))
            yield from self._groups(groups)

    def _configs(self, names: list[str]) -> dict[str, dict[str, str]]:
        """Another instance may have created a topic so lately that not every broker knows it."""
        if len(configs := self._cluster.topic_configs(names)) == len(names):
            return configs
        time.sleep(1)
        return self._cluster.topic_configs(names)

    def _missing(self, name: str, topic: Topic | None) -> Finding:
        if topic is None:
            return Finding("fault", f"Kafka has no topic {name}, which the mapping names")
        new = self._cluster.new_topic(topic, self._cluster.planned_shards())
        options = [
            f"--partitions {new.num_partitions}",
            *(f"--config {key}={v}" for key, v in (new.config or {}).items()),
        ]
        options += [f"--replication-factor {self._settings.replication}"] * bool(self._settings.replication)
        command = f"kafka-topics.sh {self._server} --create --topic {name} {' '.join(options)}"
        return Finding("note", f"{name} does not exist yet: `serve` creates it, if it may", command)

    def _permissions(self, name: str, topic: Topic | None, allowed: list[AclOperation] | None) -> Iterator[Finding]:
        held = {operation.name.title() for operation in allowed or ()}
        if allowed is None or "All" in held:  # None from a broker that does not say
            return
        if lacking := [needed for needed in (["Read", "Write"] if topic else ["Read"]) if needed not in held]:
            problem = f"this client lacks the permission {' and '.join(lacking)} on the topic {name}"
            yield Finding("fault", problem, self._allow(f"--topic {name}", *lacking))
        if topic in _STATE and "Delete" not in held:
            problem = f"without the permission Delete, nothing can be removed from {name}"
            yield Finding("warning", problem, self._allow(f"--topic {name}", "Delete"))

    def _config(self, name: str, topic: Topic | None, config: dict[str, str] | None) -> Iterator[Finding]:
        is_state = topic in _STATE
        if config is None:
            problem = f"the settings of {name} cannot be read, so it may drop records unnoticed"
            yield Finding(
                "fault" if is_state else "warning", problem, self._allow(f"--topic {name}", "DescribeConfigs")
            )
            return
        if "compact" in config.get("cleanup.policy", ""):
            problem = f"{name} is compacted, which drops all but the last record of each key"
            level: Any = "fault" if is_state or topic == "events" else "warning"
            yield Finding(level, problem, self._alter(name, {"cleanup.policy": "delete"}))
        if topic is None:
            return
        wanted = self._cluster.new_topic(topic, 1).config or {}
        if short := {
            key: wanted[key]
            for key in ("retention.ms", "retention.bytes")
            if _extent(config.get(key, "-1")) < _extent(wanted[key])
        }:
            limits = " and ".join(f"{key}={config[key]}" for key in short)
            loss = "state that exists nowhere else" if is_state else "its records sooner than --retention-days says"
            yield Finding(
                "fault" if is_state else "warning", f"{name} drops {loss} ({limits})", self._alter(name, short)
            )
        limit = int(config.get("max.message.bytes", USUAL_RECORD_LIMIT))
        if limit < (USUAL_RECORD_LIMIT if is_state else LEAST_RECORD_LIMIT):
            level = "warning" if topic == "policies" else "fault"
            problem = f"{name} takes only {limit:,} bytes at a time, and some records are larger"
            yield Finding(level, problem, self._alter(name, {"max.message.bytes": "1048588"}))

    def _layout(self, name: str, partitions: list[Any], config: dict[str, str], brokers: int) -> Iterator[Finding]:
        replicas = min(len(partition.replicas) for partition in partitions)
        if replicas == 1 < brokers:
            command = f"kafka-reassign-partitions.sh {self._server} --reassignment-json-file REPLICAS.json --execute"
            yield Finding("warning", f"{name} has one replica, so it is lost with that broker's disk", command)
        risks = {
            "min.insync.replicas": "2" if replicas > 2 and config.get("min.insync.replicas") == "1" else "",
            "unclean.leader.election.enable": "false" * (config.get("unclean.leader.election.enable") == "true"),
        }
        if replicas > 1 and (safer := {key: value for key, value in risks.items() if value}):
            problem = f"{name} can lose acknowledged records when a broker fails, in spite of its {replicas} replicas"
            yield Finding("warning", problem, self._alter(name, safer))
        if name == self._settings.topic("events") and len(partitions) == 1 < self._settings.partitions:
            yield Finding(
                "warning",
                f"{name} has one partition, as when a producer creates it, so only one instance can work. "
                "Only partitions that it has before the service's own topics are created add instances",
                f"kafka-topics.sh {self._server} --alter --topic {name} --partitions {self._settings.partitions}",
            )

    def _groups(self, groups: Collection[str]) -> Iterator[Finding]:
        described = self._cluster.admin.describe_consumer_groups(
            list(groups), include_authorized_operations=True, request_timeout=REQUEST_TIMEOUT
        )
        for group, future in described.items():
            try:
                allowed = future.result().authorized_operations
                refused = allowed is not None and not {AclOperation.READ, AclOperation.ALL} & set(allowed)
            except KafkaException as error:
                refused = error.args[0].code() == KafkaError.GROUP_AUTHORIZATION_FAILED
            if refused:
                problem = f"this client lacks the permission Read on the group {group}"
                yield Finding("fault", problem, self._allow(f"--group {group}", "Read"))

    def _alter(self, name: str, config: dict[str, str]) -> str:
        changes = ",".join(f"{key}={value}" for key, value in config.items())
        return f"kafka-configs.sh {self._server} --alter --topic {name} --add-config {changes}"

    def _allow(self, resource: str, *operations: str) -> str:
        user = self._settings.kafka_username or "NAME"
        flags = " ".join(f"--operation {operation}" for operation in operations)
        return f"kafka-acls.sh {self._server} --add --allow-principal User:{user} {flags} {resource}"


def _extent(limit: str) -> float:
    return float("inf") if int(limit) < 0 else int(limit)
