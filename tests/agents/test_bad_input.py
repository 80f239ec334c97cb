"""What producers can put on the events topic, on real servers."""

import base64
import json
import subprocess

import pytest
from confluent_kafka import Producer
from stream_app.agents.service import Service

from stream_app import Answer, Truth
from stream_app.errors import InputError
from stream_app.kafka.reading import CHUNK_BYTES, read
from stream_app.policy import make_policy
from tests.agents.test_service import PETS
from tests.faults.backlog import megabytes
from tests.servers.client import Client
from tests.servers.process import eventually, require
from tests.servers.real import Serve


@pytest.fixture
def client(real_settings):
    client = Client(real_settings)
    client.set_policy(PETS)
    return client


def record(**fields):
    return json.dumps({"task": "t", "label": "cat", **fields}).encode()


def padded(size):
    return record(note="x" * (size - len(record(note=""))))


def test_each_limit_lets_the_last_value_through_and_refuses_the_next(client):
    accepted = [padded(65_536), record(task="x" * 256), record(worker="é" * 256), record(id="i" * 256)]
    accepted += (record(time=time) for time in ("0001-01-01T00:00:00+14:00", "9999-12-31T23:59:59-12:00", 0, -1))
    refused = [padded(65_537), record(task="x" * 257), record(worker="é" * 257), record(id="i" * 257)]
    refused += [record(time=1e300), record(label=float("nan")), record(task=float("inf")), record(task="\ud800")]
    refused += [b'{"task": "\xff", "label": "cat"}', b'{"task":' + b"[" * 30_000 + b"]" * 30_000 + b"}", b"", None]
    refused += [b'{"task": ' + b"9" * 50_000 + b"}", padded(900_000)]
    client.send(*accepted, *refused, partition=0)
    with Service(client.settings).running():
        decisions, letters = client.decisions(len(accepted)), client.read("dead-letters", len(refused))
    assert [int(decision["id"].split("-")[2]) for decision in decisions] == list(range(len(accepted)))
    for letter, value in zip(letters, refused, strict=True):
        assert base64.b64decode(letter["value"] or "") == (value or b"")[:65_536]
        assert letter["truncated"] == (len(value or b"") > 65_536)
        assert len(letter["reason"]) < 400


def test_a_policy_may_reach_its_limits_and_not_pass_them(client):
    largest = {"labels": list(range(1000)), "min_answers": 200, "max_answers": 200}
    for beyond, limit in (({"labels": list(range(1001))}, "1000"), ({"max_answers": 201}, "200")):
        with pytest.raises(InputError, match=limit):
            make_policy(largest | beyond)
    client.set_policy(make_policy(largest), "large")
    client.send(*(Answer(queue="large", task="t", worker=worker, label=999) for worker in range(200)))
    with Service(client.settings).running():
        assert [decision["action"] for decision in client.decisions(200)] == ["continue"] * 199 + ["stop"]


def test_a_queue_at_its_limit_of_task_types_takes_the_known_ones_and_refuses_a_new_one(client):
    client.send(*(record(task=number, task_type=number) for number in range(999)), partition=0)
    with Service(client.settings).running():
        client.decisions(999)
    client.send(*(record(task=f"later {name}", task_type=name) for name in ("last", "too many", 7)), partition=0)
    with Service(client.settings).running():
        decisions, (letter,) = client.decisions(1001), client.read("dead-letters", 1)
    assert [decision["task"] for decision in decisions[999:]] == ["later last", "later 7"]
    assert (letter["task"], "already has 1000 types" in letter["reason"]) == ("later too many", True)


def test_ids_with_separators_keep_to_their_own_task_and_queue(client):
    queues = ["default", "a", "a:task:b", "a%3Atask%3Ab", "{a}", "cursors"]
    tasks = ["c", "b:task:c", "{c}", "c ", "c\0", "c\r\n", '"', "*", "pool", "\\u0063", "🦉"]
    for queue in queues[1:]:
        client.set_policy(PETS, queue)
    events = [Answer(queue=queue, task=task, worker=task, label="cat") for queue in queues for task in tasks]
    with Service(client.settings).running():
        for sent in (1, 2):
            client.send(*events)
            decisions = client.decisions(sent * len(events))
    assert sorted((d["queue"], d["task"], d["answers"]) for d in decisions) == sorted(
        (event.queue, event.task, 1) for event in events * 2
    )
    assert {len(client.reader().decisions(queue, tasks)) for queue in queues} == {len(tasks)}


def test_compression_odd_keys_headers_and_timestamps_are_read(client):
    codecs = ["gzip", "snappy", "lz4", "zstd"]
    for codec in codecs:
        producer = Producer({"bootstrap.servers": client.settings.kafka, "compression.type": codec})
        headers = [("minanswers-first-arrival", b"\xff"), ("empty", None)]
        producer.produce(client.settings.topic("events"), padded(5000), b"\xff" * 70_000, timestamp=1, headers=headers)
        producer.flush()
    with Service(client.settings).running():
        assert [decision["answers"] for decision in client.decisions(4)] == [1, 2, 3, 4]


def test_a_header_whose_name_is_not_text_holds_nothing_up(client):
    require("kcat")
    kcat = ["kcat", "-P", "-b", client.settings.kafka, "-t", client.settings.topic("events"), "-p", "0"]
    with Service(client.settings).running():
        for sent in (3, 6):
            client.send(record(), partition=0)
            subprocess.run([*kcat, "-H", b"\xff=x"], input=record(), check=True)
            client.send(record(), partition=0)
            decisions = client.decisions(sent)
    assert [decision["answers"] for decision in decisions] == [1, 2, 3, 4, 5, 6]


def test_a_backlog_of_large_compressed_events_is_taken_in_bounded_chunks(client, tmp_path):
    producer = Producer({"bootstrap.servers": client.settings.kafka, "compression.type": "zstd"})
    for _ in range(20_000):
        producer.produce(client.settings.topic("events"), record(label="owl", note="x" * 30_000), partition=0)
        producer.poll(0)
    producer.flush()
    client.send(Answer(task="t", label="cat"), partition=0)
    with Serve(client.settings, tmp_path / "serve.log") as service:
        eventually(lambda: service.is_up() and client.outputs() >= 20_001, 300)
        assert megabytes(service.process, "VmHWM") < 500
    assert len(client.decisions()) == 1


@pytest.mark.parametrize(("key", "value"), [(b"x" * 60_000, b"t"), (b"t", b"x" * 900_000)], ids=["key", "value"])
def test_a_chunk_is_bounded_by_its_keys_and_values(client, key, value):
    producer, size = (
        Producer({"bootstrap.servers": client.settings.kafka, "compression.type": "zstd"}),
        len(key + value),
    )
    for _ in range(count := 4 * CHUNK_BYTES // size):
        producer.produce(client.settings.topic("events"), value, key, partition=0)
    producer.flush()
    chunks = list(map(len, read(client.cluster, "events", {0: 0}, {0: count})))
    assert sum(chunks) == count
    assert max(chunks) * size < CHUNK_BYTES + size


@pytest.mark.parametrize("gold", [[], [Truth(task="hot", label="cat")]], ids=["plain", "gold"])
def test_a_task_with_100_000_answers_holds_nothing_up(client, gold):
    answers = [record(task="hot", worker=worker) for worker in range(100_000)]
    client.send(*gold, *answers, Answer(task="next", label="dog"), partition=0)
    with Service(client.settings).running():
        *_, hot, following = client.decisions(len(gold) + 100_001)
    assert (hot["answers"], hot["action"], following["task"]) == (100_000, "stop", "next")
