"""What `doctor` finds and `serve` refuses, on servers that were set up wrongly."""

import json
import re
import urllib.request
from types import SimpleNamespace
from urllib.error import HTTPError

import pytest
from confluent_kafka.admin import (
    AclBinding,
    AclBindingFilter,
    AclOperation,
    AclPermissionType,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    NewTopic,
    ResourcePatternType,
    ResourceType,
)
from redis import ResponseError
from stream_app.agents.service import Service

from stream_app import Policy
from stream_app.checks.kafka import KafkaChecks
from stream_app.commit.servers import Servers
from stream_app.errors import UnsafeError
from stream_app.events import Answer
from stream_app.kafka import Cluster, PolicyLog
from stream_app.settings import Settings
from stream_app.store import Store
from stream_app.store.store import eviction_policy
from tests.servers.client import Client
from tests.servers.process import eventually, free_port
from tests.servers.real import Kafka, Redis, Serve, environment

PETS = Policy(labels=["cat", "dog"])


@pytest.fixture
def doctor(minanswers, monkeypatch):
    def doctor(settings, about=""):
        for name, value in environment(settings).items():
            monkeypatch.setenv(name, value)
        run = minanswers("doctor --json")
        findings = json.loads(run.out)
        assert run.status == any(finding["level"] == "fault" for finding in findings)
        return [SimpleNamespace(**finding) for finding in findings if about in finding["problem"]]

    return doctor


def done(futures):
    return [future.result() for future in futures.values()]


def alter(cluster, topic, **config):
    entries = [ConfigEntry(name, value, incremental_operation=AlterConfigOpType.SET) for name, value in config.items()]
    done(cluster.admin.incremental_alter_configs([ConfigResource("topic", topic, incremental_configs=entries)]))
    eventually(lambda: config.items() <= cluster.topic_configs([topic])[topic].items())


@pytest.mark.parametrize(
    ("topic", "name", "value", "level"),
    [
        ("policies", "retention.ms", "604800000", "fault"),
        ("policies", "cleanup.policy", "compact", "fault"),
        ("events", "cleanup.policy", "compact,delete", "fault"),
        ("events", "retention.ms", "604800000", "warning"),
        ("tasks", "retention.bytes", "1000000000", "fault"),
        ("evidence", "max.message.bytes", "262144", "fault"),
    ],
)
def test_a_wrong_topic_is_found_and_the_printed_change_mends_it(real_settings, doctor, topic, name, value, level):
    cluster, topic = Client(real_settings).cluster, real_settings.topic(topic)
    alter(cluster, topic, **{name: value})
    (finding,) = doctor(real_settings, real_settings.namespace)
    assert finding.level == level
    changes = re.fullmatch(rf"kafka-configs.sh .* --topic {topic} --add-config (\S+)", finding.remedy)[1]
    alter(cluster, topic, **dict(change.split("=") for change in changes.split(",")))
    assert doctor(real_settings, real_settings.namespace) == []


def test_serve_refuses_what_would_lose_data(real_settings, doctor, minanswers):
    alter(Client(real_settings).cluster, real_settings.topic("policies"), **{"cleanup.policy": "compact"})
    doctor(real_settings)
    run = minanswers("serve")
    assert (run.status, run.err.count("\n")) == (1, 1)
    assert "--add-config cleanup.policy=delete" in run.err


@pytest.mark.parametrize("dropped", [2, 5], ids=["the oldest", "all"])
def test_policies_that_expire_under_a_running_service_are_written_again(one_partition, monkeypatch, dropped):
    monkeypatch.setattr("stream_app.agents.service.GUARD_SECONDS", 0.1)
    client = one_partition
    versions = [client.set_policy(PETS.revised(target=target)) for target in (0.8, 0.9, 0.99)]
    log = PolicyLog(client.cluster)
    alias, _ = log.erase("ann"), log.retire("old")
    with Service(client.settings).running():
        client.cluster.trim("policies", {0: dropped})
        eventually(lambda: client.cluster.first_offsets("policies") == {0: 5})
        eventually(lambda: client.cluster.end_offsets("policies") == {0: 10})
        client.send(Answer(task="t", worker="w", label="cat"))
        assert client.decisions(1)[0]["policy_version"] == 3
    log = PolicyLog(client.cluster)
    assert (log.versions("default"), log.erasures.alias("ann"), log.retired) == (versions, alias, {"old"})
    assert log.position == 10, "they were written only once"


def test_a_topic_that_a_producer_created_is_named(real_settings, doctor):
    cluster = Cluster(real_settings)
    done(cluster.admin.create_topics([NewTopic(real_settings.topic("events"), 1)]))
    eventually(lambda: cluster.topic_configs([real_settings.topic("events")]))
    remedies = " ".join(finding.remedy for finding in doctor(real_settings, ".events"))
    assert "--partitions 4" in remedies
    assert "retention.ms=-1" in remedies


def test_an_output_with_a_small_size_limit_gets_smaller_batches(one_partition, tmp_path):
    client = one_partition
    alter(client.cluster, client.settings.topic("decisions"), **{"max.message.bytes": "262144"})
    client.set_policy(PETS)
    client.send(*(Answer(task=f"{task:0200}", worker="ann", label="cat") for task in range(20_000)))
    with Serve(client.settings, tmp_path / "serve.log") as service:
        assert len(client.decisions(20_000)) == 20_000
    assert "Waiting" not in service.log.read_text()


@pytest.mark.parametrize(
    ("replicas", "in_sync", "remedy"), [(1, "1", "reassign"), (3, "1", "min.insync.replicas=2"), (3, "2", None)]
)
def test_replicas_that_can_lose_records(real_settings, replicas, in_sync, remedy):
    partitions = [SimpleNamespace(replicas=range(replicas))]
    found = list(KafkaChecks(Cluster(real_settings))._layout("t", partitions, {"min.insync.replicas": in_sync}, 3))
    assert [remedy in finding.remedy for finding in found] == [True] * bool(remedy)


def test_redis_that_evicts_or_forgets_and_a_server_that_is_down(kafka, doctor, tmp_path):
    with Redis(tmp_path, "--maxmemory", "100mb", "--maxmemory-policy", "allkeys-lru") as redis:
        settings = Settings(kafka=kafka.address, redis=redis.url)
        found = [(finding.level, finding.remedy.split("SET ")[1]) for finding in doctor(settings, "Redis")]
    assert found == [("fault", "maxmemory-policy noeviction"), ("warning", "appendonly yes")]
    assert len(doctor(settings, "cannot reach Redis")) == 1


@pytest.mark.parametrize(
    ("memory", "config", "policy"),
    [
        ({"maxmemory": 0, "maxmemory_policy": "allkeys-lru"}, None, "noeviction"),
        ({"maxmemory_policy": "allkeys-lru"}, None, "allkeys-lru"),
        ({}, {"maxmemory-policy": "allkeys-lru"}, "allkeys-lru"),
        ({}, None, None),
    ],
)
def test_a_managed_redis_that_hides_its_limit_is_not_taken_to_have_none(memory, config, policy):
    def config_get(_):
        if config is None:
            raise ResponseError("unknown command")
        return config

    assert eviction_policy(SimpleNamespace(info=lambda _: memory, config_get=config_get)) == policy


def test_the_documented_permissions_suffice_and_one_that_is_lacking_shows(redis, doctor, tmp_path):
    port, http_port = free_port(), free_port()
    properties = {
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS",
        "sasl.enabled.mechanisms": "PLAIN",
        "listener.name.sasl_plaintext.plain.sasl.jaas.config": (
            'org.apache.kafka.common.security.plain.PlainLoginModule required user_ann="pw";'
        ),
    }

    def acl(kind, name, operation, make=AclBinding):
        pattern = ResourcePatternType.PREFIXED if name.endswith(".") else ResourcePatternType.LITERAL
        return make(kind, name, pattern, "User:ann", "*", AclOperation[operation], AclPermissionType.ALLOW)

    def readiness():
        try:
            return urllib.request.urlopen(f"http://127.0.0.1:{http_port}/readyz").status
        except HTTPError as error:
            return error.status

    with Kafka(tmp_path, {"SASL_PLAINTEXT": port}, **properties) as kafka:
        admin = Client(Settings(kafka=kafka.address, redis=redis.url, namespace="acl", partitions=2))
        login = {"kafka_protocol": "SASL_PLAINTEXT", "kafka_username": "ann", "kafka_password": "pw"}
        ann = Settings(kafka=f"127.0.0.1:{port}", redis=redis.url, namespace="acl", http_port=http_port, **login)
        assert "--operation Read --group acl" in doctor(ann, "group")[0].remedy
        rights = [acl(ResourceType.TOPIC, "acl.", name) for name in ("WRITE", "DELETE")]
        done(admin.cluster.admin.create_acls([*rights, acl(ResourceType.GROUP, "acl", "READ")]))
        eventually(lambda: not doctor(ann, "group"))
        assert [finding.level for finding in doctor(ann, "settings of acl.policies")] == ["fault"]
        done(admin.cluster.admin.create_acls([acl(ResourceType.TOPIC, "acl.", "DESCRIBE_CONFIGS")]))
        assert doctor(ann, "acl.events")[0].remedy.endswith("User:ann --operation Read --topic acl.events")

        names = [name for name in admin.cluster.admin.list_topics().topics if name.startswith("acl.")]
        done(admin.cluster.admin.create_acls([acl(ResourceType.TOPIC, name, "READ") for name in names]))
        eventually(lambda: not doctor(ann, "acl"))
        admin.set_policy(PETS)
        with Serve(ann, tmp_path / "serve.log") as service:
            admin.send(Answer(task="t", worker="w", label="cat"))
            assert (len(admin.decisions(1)), readiness()) == (1, 200)
            done(admin.cluster.admin.delete_acls([acl(ResourceType.TOPIC, "acl.events", "READ", AclBindingFilter)]))
            eventually(lambda: readiness() == 503)
            looks = iter(range(80))
            assert eventually(lambda: readiness() != 503 or (next(looks, None) is None and "stayed")) == "stayed"
            done(admin.cluster.admin.create_acls([acl(ResourceType.TOPIC, "acl.events", "READ")]))
            eventually(lambda: readiness() == 200)
        assert service.log.read_text().count("authorization failed") == 1


def test_a_broker_that_gains_topic_ids_is_not_taken_to_have_a_new_topic(settings):
    servers = Servers(Cluster(settings), Store(settings))
    servers.check_source("00000000")  # as stored under an older Redpanda
    with pytest.raises(UnsafeError, match="deleted and created again"):
        servers.check_source("0000abcd")
