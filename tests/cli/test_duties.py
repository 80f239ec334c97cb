"""`erase`, `retire`, and `pool` for a period."""

import base64
import io
import json
import threading
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import cramjam
import pytest
from stream_app.agents.service import Service

from stream_app import Policy
from stream_app.commit.labels import latest_labels
from stream_app.commit.retiring import retire
from stream_app.commit.servers import Servers
from stream_app.events import Answer, Close, DeadLetter, Retract, Skip, Truth
from stream_app.kafka import read
from stream_app.kafka.erasures import Erasures
from stream_app.settings import Settings
from stream_app.store import Store
from tests.servers.client import Client
from tests.servers.process import eventually, free_port
from tests.servers.real import environment
from tests.servers.replicated import Brokers, RedisCluster

ANN = "ann@people.example"


@pytest.fixture
def client(real_settings, monkeypatch):
    client = Client(real_settings.model_copy(update={"http_port": free_port(), "partitions": 2}))
    for name, value in environment(client.settings).items():
        monkeypatch.setenv(name, value)
    return client


def in_redis(client):
    redis, found = Store(client.settings).client, []
    members = partial(redis.zrange, start=0, end=-1)
    for key in redis.scan_iter(f"{client.settings.namespace}:*"):
        content = {b"hash": redis.hgetall, b"string": redis.get, b"zset": members}[redis.type(key)](key)
        commit = content.pop(b"commit", None) if isinstance(content, dict) else None
        found += [key, content, commit and bytes(cramjam.lz4.decompress_block(commit))]
    return str(found)


def in_topics(client, *topics):
    cluster, found = client.cluster, []
    for topic in topics:
        for records in read(cluster, topic, cluster.first_offsets(topic), cluster.end_offsets(topic)):
            unpack = bytes if topic == "policies" else cramjam.lz4.decompress_block
            found += [bytes(unpack(record.value())) for record in records]
    return str(found)


def test_an_erased_id_is_gone_from_all_that_is_kept_or_shown_and_labels_stand(client, minanswers):
    client.set_policy(Policy(labels=["cat", "dog"], worker_skills={ANN: 0.9}, worker_prices={ANN: 2}))
    for task in range(150):
        truth = ["cat", "dog"][task % 2]
        said = {ANN: truth if task < 60 else ["dog", "cat"][task % 2]} | dict.fromkeys("bcde", truth)
        client.send(Truth(task=task, label=truth), *(Answer(task=task, worker=w, label=said[w]) for w in said))
    client.send(Answer(task="open", worker=ANN, label="cat"), Answer(task="t", worker=ANN, label="owl"))

    def shown():
        commands = ["pool --json", "pool --since 1d", "explain 3", "status --json", "tail alerts", "policy history"]
        runs = [minanswers(command) for command in commands]
        assert [run.err for run in runs if run.status] == []
        letters = [
            minanswers(command).out.splitlines()[0] for command in ("tail dead-letters", "dead-letters list --json")
        ]
        page = urllib.request.urlopen(f"http://127.0.0.1:{client.settings.http_port}/").read().decode()
        return [*(run.out for run in runs), *(base64.b64decode(json.loads(x)["value"]).decode() for x in letters), page]

    with Service(client.settings).running():
        eventually(lambda: "worker_drop" in minanswers("status --json").out)
        labels, before = minanswers("export --open").out, shown()
        assert [ANN in text for text in before] == [True] * len(before)
        assert "no queue knows" in minanswers(f"erase {ANN.upper()} --yes").err
        run = minanswers(f"erase {ANN} --yes")
        alias = run.out.split()[4].rstrip(".")
        assert "151 tasks" in run.out
        assert f"{client.settings.topic('events')}: for ever" in run.out
        assert ANN not in f"{shown()}{in_redis(client)}{in_topics(client, 'policies', 'tasks', 'models')}"
        assert minanswers("export --open").out == labels
        assert json.loads(minanswers("pool --json").out) == json.loads(before[0].replace(ANN, alias))

        client.send(Answer(task="open", worker=ANN, label="dog"))  # a late edit is still theirs
        rows = [json.loads(line) for line in minanswers("export --open --json").out.splitlines()]
        assert (rows[-1]["task"], rows[-1]["answers"]) == ("open", 1)
        assert minanswers("export --open").out != labels
        client.send(Answer(task="t", worker=ANN, label="owl"))
        first = client.read("dead-letters")[0]["id"]  # a change of owner may publish it again
        eventually(lambda: client.read("dead-letters")[-1]["id"] != first)
        assert alias.encode() in base64.b64decode(client.read("dead-letters")[-1]["value"])
        assert ANN not in in_redis(client)
    client.wipe_redis()
    assert minanswers("rebuild").status == 0
    assert alias in in_redis(client)
    assert ANN not in in_redis(client)
    assert alias in minanswers(f"erase {ANN} --yes").out


def test_a_dead_letter_loses_the_id_wherever_it_is_but_keeps_its_other_fields():
    erasure = Erasures().of("3")
    erasures, fields = Erasures({erasure.erased: erasure.alias}), {"task": 3, "paid": 3, "id": "3"}
    letter = DeadLetter("", "", "", 0, 0, 0, None, None, None, json.dumps(fields | {"by": [{"id": 3}]}).encode(), False)
    assert json.loads(erasures.in_letter(letter).value) == fields | {"by": [{"id": erasure.alias}]}


def test_an_erasure_amid_traffic_loses_no_answer(client, minanswers):
    client.set_policy(Policy(labels=["cat", "dog"]))
    stop = threading.Event()

    def keep_sending():
        task = 0
        while not stop.wait(0.005):
            client.send(*(Answer(task=task + n, worker=w, label="cat") for n, w in enumerate([ANN, "bob", "cy"])))
            task += 1
        return task

    with Service(client.settings).running(), ThreadPoolExecutor(1) as thread:
        sending = thread.submit(keep_sending)
        try:
            run = minanswers(f"erase {ANN} --force --yes")
        finally:
            stop.set()
        assert run.status == 0
        sent = sending.result()
        minanswers("export")  # it waits for the service
        assert [worker["answers"] for worker in json.loads(minanswers("pool --json").out)] == [sent] * 3
    assert ANN not in in_redis(client)


def test_a_block_outlives_the_erasure_of_its_worker(client, minanswers):
    client.set_policy(Policy(labels=["cat", "dog"]))
    minanswers(f"block {ANN}")
    with Service(client.settings).running():
        client.send(Answer(task=1, worker="bob", label="cat"))
        client.decisions(1)
        minanswers(f"erase {ANN} --yes")
        client.send(Answer(task=1, worker=ANN, label="cat"))
        assert client.decisions(2)[-1]["answers"] == 1
    assert ANN not in in_topics(client, "policies")


def test_a_queue_is_retired_only_when_finished_confirmed_and_saved(client, minanswers, monkeypatch):
    for queue in ("old", "older"):
        client.set_policy(Policy(labels=["cat", "dog"]), queue)
        client.send(*(Answer(task=task, queue=queue, worker="w", label="cat") for task in range(50)))
    with Service(client.settings).running():
        assert "50 open tasks" in minanswers("retire old --out old.csv --yes").err
        client.send(*(Close(task=task, queue="old") for task in range(50)))
        labels, others = minanswers("export --queue old").out, minanswers("export --queue older --open").out
        assert "saves 50 labels" in minanswers("retire old --out old.csv --dry-run").out
        monkeypatch.setattr("sys.stdin", io.StringIO("n\n"))
        assert minanswers("retire old --out old.csv").status == 1
        Path("full.csv").symlink_to("/dev/full")
        assert minanswers("retire old --out full.csv --force --yes").status == 1
        assert minanswers("export --queue old").out == labels

        assert minanswers("retire old --out old.csv --yes").status == 0
        assert Path("old.csv").read_text() == labels
        assert minanswers("export --queue older --open").out == others
        client.send(Answer(task=1, queue="old", label="cat"), Answer(task=1, queue="older", label="cat"))
        assert "was retired" in client.read("dead-letters", 1)[0]["reason"]
        assert client.decisions(151)
        assert "was retired" in minanswers("policy set --queue old --labels cat,dog").err
    for _ in ("as it is", "after a rebuild"):
        assert "older:" in in_redis(client)
        assert "old:" not in in_redis(client)
        assert "'old'" not in in_redis(client)
        client.wipe_redis()
        minanswers("rebuild")


def test_a_queue_whose_labels_await_an_expert_is_not_retired(client, minanswers):
    client.set_policy(Policy(labels=["cat", "dog"], target=0.99, expert_price=2, max_answers=2))
    client.send(*(Answer(task=task, worker=label, label=label) for task in range(5) for label in ("cat", "dog")))
    with Service(client.settings).running():
        assert "labels that await an expert" in minanswers("retire default --out labels.csv --yes").err
        client.send(*(Truth(task=task, label="cat") for task in range(5)))
        assert minanswers("retire default --out labels.csv --yes").status == 0


def test_labels_that_change_while_they_are_saved_are_saved_again(client):
    client.set_policy(Policy(labels=["cat", "dog"], rule="fixed", answers=1))
    servers, saved = Servers(client.cluster, Store(client.settings)), []

    def save():
        saved.append(latest_labels(client.cluster, client.reader(), "default")["task"].to_list())
        if len(saved) == 1:  # the lease lapses, and the service takes its shards back for a moment
            servers.store.client.delete(servers.store.keys.pause)
            with Service(client.settings).running():
                client.send(Answer(task="late", label="cat"))
                client.decisions(1)

    retire(servers, "default", save)
    assert saved == [[], ["late"]]


def test_a_period_has_each_workers_answers_pay_and_accuracy(client, minanswers):
    client.set_policy(Policy(labels=["cat", "dog"], rule="fixed", answers=2, price=0.1, worker_prices={"=pro": 0.5}))
    february, march, april = (f"2026-0{month}-01T00:00:00Z" for month in (2, 3, 4))
    client.send(
        Answer(task=0, worker="ann", label="cat", time=february),
        Answer(task=0, worker="ann", label="dog", time=march),  # an edit of February's work
        *[Answer(task=1, worker="ann", label="cat", time=march)] * 2,
        Answer(task=1, worker="=pro", label="dog", time=march),
        Truth(task=1, label="dog", time=april),
        Answer(task=2, worker="ann", label="Cat", time=march, paid=0.25),
        Answer(task=2, worker="=pro", label="cat", time=april),
        Answer(task=3, worker="ann", label="cat", time=march),
        Retract(task=3, worker="ann"),
        Skip(task=4, worker="ann", time=march, paid=0.01),
        Answer(task=5, worker="ann", label="owl", time=march),
    )
    with Service(client.settings).running():
        assert minanswers("pool --since 2026-03-01 --until 2026-04-01").out.splitlines() == [
            "worker,answers,skips,pay,checked,accuracy,agreement",
            "'=pro,1,0,0.5,1,1.0,1.0",
            "ann,3,1,0.46,1,0.0,0.5",
        ]
        client.cluster.trim("events", client.cluster.end_offsets("events"))
        assert "may have dropped" in minanswers("pool --since 2026-03-01").err


@pytest.mark.real
def test_three_brokers_keep_two_copies_and_erase_and_retire_reach_a_redis_cluster(minanswers, monkeypatch, tmp_path):
    with Brokers(tmp_path, **{"min.insync.replicas": 1}) as brokers, RedisCluster(tmp_path) as redis:
        client = Client(Settings(kafka=brokers.address, redis=redis.url, replication=3, partitions=3, http_port=0))
        for name, value in environment(client.settings).items():
            monkeypatch.setenv(name, value)
        eventually(lambda: client.settings.topic("") not in minanswers("doctor").out, 10)
        assert client.cluster.topic_configs(["minanswers.tasks"])["minanswers.tasks"]["min.insync.replicas"] == "2"
        client.set_policy(Policy(labels=["cat", "dog"], rule="fixed", answers=1))
        client.send(*(Answer(task=task, worker=ANN, label="cat") for task in range(30)))
        with Service(client.settings).running():
            client.decisions(30)
            assert "30 tasks" in minanswers(f"erase {ANN} --yes").out
            assert ANN not in in_redis(client)
            assert minanswers("retire default --out labels.csv --yes").status == 0
            assert "default:" not in in_redis(client)
