"""A platform's own topic, from `mapping try` to decisions."""

import json
import threading
from pathlib import Path

import psutil
import pytest
from confluent_kafka import Producer, TopicPartition
from confluent_kafka.admin import NewTopic

from stream_app import Policy
from stream_app.kafka.following import Follower
from tests.cli.test_doctor import alter
from tests.servers.client import Client
from tests.servers.listener import listening
from tests.servers.process import eventually
from tests.servers.real import Serve, environment


@pytest.fixture
def platform(real_settings, minanswers, monkeypatch):
    client, topic = Client(real_settings), f"work-{real_settings.namespace}"
    for name, value in environment(real_settings).items():
        monkeypatch.setenv(name, value)
    client.cluster.admin.create_topics([NewTopic(topic, 2)])[topic].result()
    client.set_policy(Policy(labels=["cat", "dog"], rule="fixed", answers=3))
    Path("map.toml").write_text(f'[[events]]\ntopic = "{topic}"\nwhere.kind = "vote"\ntask = "item.id"\nlabel = "v"')
    producer = Producer({"bootstrap.servers": real_settings.kafka})

    def produce(*records):
        for number, record in enumerate(records):
            producer.produce(topic, json.dumps(record), partition=number % 2)
        producer.flush()

    client.produce, client.topic = produce, topic
    return client


def vote(task):
    return {"kind": "vote", "item": {"id": task}, "v": "cat"}


def test_a_trial_shows_the_events_of_a_topic_or_a_file_and_sends_none(platform, minanswers):
    records = [vote(1), {"kind": "view"}, {"kind": "vote", "item": 2, "v": "cat"}]
    platform.produce(*records)
    Path("sample.jsonl").write_text("\ufeff" + "\r\n".join(map(json.dumps, records)))
    for run in (minanswers("mapping try map.toml"), minanswers("mapping try map.toml --sample sample.jsonl")):
        assert [json.loads(line)["task"] for line in run.out.splitlines()] == [1]
        assert "task: the record has nothing at item.id" in run.err
        assert "Records: 3. Taken by no rule: 1. Events: 1. Dead letters: 1." in run.err
    assert platform.read("events") == []


def test_anonymous_votes_count_once_though_the_service_is_killed_and_reads_them_again(platform, minanswers, tmp_path):
    settings = platform.settings.model_copy(update={"session_seconds": 6})
    platform.produce(*map(vote, [*range(500)] * 2), {"kind": "vote"})
    with Serve(settings, tmp_path / "serve.log", "--mapping", "map.toml") as service:
        platform.decisions(1000)
        children = psutil.Process(service.process.pid).children()
    assert psutil.wait_procs(children, 30)[1] == [] or all(child.status() == "zombie" for child in children)
    group = platform.cluster.consumer("events", {}, **{"group.id": settings.group("mapping")})
    group.commit(offsets=[TopicPartition(platform.topic, p, 0) for p in (0, 1)], asynchronous=False)
    platform.produce(*map(vote, range(250)))
    with Serve(settings, tmp_path / "serve.log", "--mapping", "map.toml") as service:
        platform.decisions(2250)
        labels = [json.loads(line) for line in minanswers("export --open --json").out.splitlines()]
        assert service.stop() == 0
    assert {row["task"]: row["answers"] for row in labels} == {str(task): 2 + (task < 250) for task in range(500)}
    assert f"{platform.topic}, partition 0, offset 500: task" in platform.read("dead-letters")[0]["reason"]


def test_records_that_kafka_dropped_unread_stop_the_service(platform, minanswers, tmp_path):
    platform.produce(*map(vote, range(10)))
    group = platform.cluster.consumer("events", {}, **{"group.id": platform.settings.group("mapping")})
    group.commit(offsets=[TopicPartition(platform.topic, 0, 1)], asynchronous=False)
    for deleted in platform.cluster.admin.delete_records([TopicPartition(platform.topic, 0, 3)]).values():
        deleted.result()
    service = Serve(platform.settings, tmp_path / "serve.log", "--mapping", "map.toml")
    service.is_up = lambda: service.process.poll() is not None
    assert service.start().process.returncode == 1
    assert "--reset-offsets --to-earliest" in service.log.read_text()


def test_a_wrong_mapping_pages_the_team(platform, tmp_path):
    bodies = []
    with listening(lambda path, body, headers: (200, bodies.append(json.loads(body)))) as url:
        Path("receivers.toml").write_text(f'receivers.team.url = "{url}/s3cr3t"')
        flags = "--mapping", "map.toml", "--receivers", "receivers.toml"
        with Serve(platform.settings, tmp_path / "serve.log", *flags) as service:
            platform.produce(*[{"kind": "vote"}] * 200)
            assert eventually(lambda: bodies)[0]["alert"]["kind"] == "dead_letters"
            assert service.stop() == 0
    assert "s3cr3t" not in service.log.read_text()


def test_a_small_size_limit_on_the_events_topic_holds_no_record_up(platform, tmp_path):
    alter(platform.cluster, platform.settings.topic("events"), **{"max.message.bytes": "200000"})
    platform.produce(*(vote(f"{task:0200}") for task in range(20_000)))
    with Serve(platform.settings, tmp_path / "serve.log", "--mapping", "map.toml") as service:
        assert len(platform.decisions(20_000)) == 20_000
    assert "Waiting" not in service.log.read_text()


def test_large_records_come_a_few_megabytes_at_a_time(platform):
    platform.produce(*[{"padding": "x" * 30_000}] * 1000)
    sizes, stopping = [], threading.Event()

    def handle(records):
        sizes.append(sum(map(len, records)))
        stopping.set() if sum(sizes) > 30e6 else stopping.wait(0.2)  # in which the client fetches ahead

    Follower(platform.cluster, platform.topic, [platform.topic], 10_000, may_skip=False).run(handle, stopping, print)
    assert max(sizes) < 8e6
