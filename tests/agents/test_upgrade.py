"""State that version 0.1.0 itself wrote, opened by starting this one."""

import signal
from itertools import count

import pytest
from stream_app.agents.service import Service

from stream_app import Answer, Policy, Reopen, Retract, Truth
from stream_app.commit.labels import latest_labels
from stream_app.commit.protocol import Protocol
from stream_app.commit.rebuild import rebuild
from stream_app.errors import ServerError, UnsafeError
from stream_app.store import Store
from tests.agents.test_recovery import recreate, truncate
from tests.agents.test_service import PETS, crowd_events
from tests.agents.test_watch import published
from tests.servers.client import Client
from tests.servers.http_client import Http
from tests.servers.process import eventually, free_port
from tests.servers.real import Serve

ONE = Policy(labels=PETS.labels, rule="fixed", answers=1)
TOTALS = ("open", "settled", "reasons", "answers", "tasks_by_answers", "recall", "pool_skill", "alerts")


class Old:
    """The released service, and what it has shown."""

    def __init__(self, settings, folder):
        self.client, self.redis = Client(settings), Store(settings).client
        self.http = Http(f"http://127.0.0.1:{(port := free_port())}")
        self.service = Serve(settings.model_copy(update={"http_port": port}), folder / "old.log", released=True)

    def decide(self, *events, **options):
        done = self.client.outputs() + len(events)
        self.client.send(*events, **options)
        eventually(lambda: self.client.outputs() >= done)

    def fill(self):
        self.client.set_policy(PETS.revised(stalled_minutes=0.001))
        self.client.set_policy(ONE, "a:b")
        self.decide(*crowd_events(60), b"junk", Answer(queue="a:b", task="task:x", label="dog", task_type="night"))
        self.decide(Answer(task="open", worker="ann", label="cat", id="once"), partition=3)
        published(self.client, "stalled", 1)
        self.shown = shown(self.http)


def shown(http):
    statuses = [{name: status[name] for name in TOTALS} for status in http.get("/v1/status").json]
    workers = [(w["worker"], w["skill"], w["answers"]) for w in http.get("/v1/workers", sort="worker").json]
    waiting = [sorted(d["task"] for d in http.get("/v1/tasks", wants=wants).json) for wants in ("answers", "audit")]
    return statuses, workers, waiting


def labels(client):
    return {
        row[0]: row
        for row in latest_labels(client.cluster, client.reader(), "default")[
            "task", "label", "reason", "answers"
        ].rows()
    }


def last_decisions(client):
    decisions = sorted((d for d in client.decisions() if d["queue"] == "default"), key=lambda d: d["revision"])
    return {d["task"]: (d["task"], d["label"], d["reason"], d["answers"]) for d in decisions}


@pytest.fixture
def old(real_settings, tmp_path):
    old = Old(real_settings, tmp_path)
    with old.service:
        yield old


def test_everything_opens_though_kafka_has_dropped_the_old_records(old):
    old.fill()
    assert old.service.stop() == 0
    client, expected = old.client, last_decisions(old.client)
    posterior = old.redis.hmget(key := f"{client.settings.namespace}:default:worker:3", "alpha", "beta")
    truncate(client, "events", "decisions", "dead-letters", "alerts")
    with pytest.raises(ServerError, match="upgrades it"):
        client.reader().statuses()
    assert old.redis.hmget(key, "alpha", "beta") == posterior

    with Service(client.settings).running() as service:
        assert shown(Http(service.web.url)) == old.shown
        assert labels(client) == expected
        client.send(Answer(task="open", label="dog", id="once"), Answer(task="open", worker="bob", label="cat"))
        eventually(lambda: not any(client.reader().lag(client.cluster.end_offsets("events")).values()))
        assert [decision.answers for decision in client.reader().decisions("default", ["open"])] == [2]
    assert not old.redis.keys(f"{client.settings.namespace}:default:task:*")
    assert set(old.redis.hkeys(key)) == {b"alpha", b"beta"}
    expected = labels(client)
    client.wipe_redis()
    rebuild(client.settings)
    assert {d.task for d in client.reader().decisions("default", list(expected))} == expected.keys()


class KilledError(BaseException):
    pass


@pytest.mark.parametrize("redis_is_lost", [False, True], ids=["from Redis", "from the log"])
def test_an_upgrade_that_is_killed_at_any_commit_goes_on(old, monkeypatch, redis_is_lost):
    old.fill()
    old.service.stop()
    client, decisions, journal = old.client, old.client.decisions(), Protocol.journal
    if redis_is_lost:
        client.wipe_redis()
    else:
        assert old.redis.delete(f"{client.settings.namespace}:default:task:7"), "as when it has expired"

    def die_after(commits):
        def journal_or_die(protocol, shards):
            if shards and next(calls) == commits:
                raise KilledError
            journal(protocol, shards)

        calls = count()
        monkeypatch.setattr(Protocol, "journal", journal_or_die)

    for commits in count():
        die_after(commits)
        try:
            rebuild(client.settings)
            break
        except KilledError:
            continue
    monkeypatch.undo()
    assert commits > 3
    assert (labels(client), client.decisions()) == (last_decisions(client), decisions)
    with Service(client.settings).running() as service:
        statuses, workers, _ = shown(Http(service.web.url))
        client.send(Truth(task=7, label="dog"))
        eventually(lambda: labels(client)["7"][1:3] == ("dog", last_decisions(client)["7"][2]))
    for name in ("open", "settled", "reasons", "answers"):
        assert [status[name] for status in statuses] == [status[name] for status in old.shown[0]]
    assert [(name, answers) for name, _, answers in workers] == [(name, answers) for name, _, answers in old.shown[1]]


def test_an_old_instance_that_still_runs_exits_and_spoils_nothing(old):
    old.client.set_policy(PETS.revised(rule="fixed", answers=9))
    old.decide(Answer(task="t", label="cat"))
    old.service.process.send_signal(signal.SIGSTOP)
    old.client.send(Answer(task="t", label="cat"))
    rebuild(old.client.settings)
    old.service.process.send_signal(signal.SIGCONT)
    assert old.service.process.wait(60) == 1
    assert "holds format 2" in old.service.log.read_text()
    with Service(old.client.settings).running():
        assert [decision["answers"] for decision in old.client.decisions(2)] == [1, 2]


def test_a_replay_keeps_what_was_published_under_other_policies_and_in_another_order(old):
    client = old.client
    client.set_policy(ONE.revised(blocked=["spammer"]))
    old.decide(Answer(task="dead", label="owl"), Answer(task="open", worker="spammer", label="cat"))
    routes = [(usual, stray) for usual in range(4) for stray in range(4)]
    for undo in ("reopen", "retract"):
        for usual, stray in routes[:: 3 if undo == "reopen" else 2]:
            task = f"{undo} {usual} {stray}"
            old.decide(Answer(task=task, worker="a", label="cat"), partition=usual)
            old.decide(Reopen(task=task) if undo == "reopen" else Retract(task=task, worker="a"), partition=stray)
            old.decide(Answer(task=task, worker="b", label="cat"), partition=usual)
    old.service.stop()
    client.set_policy(Policy(labels=[*PETS.labels, "owl"], rule="fixed", answers=5))
    client.wipe_redis()
    rebuild(client.settings)
    assert labels(client) == last_decisions(client)


def test_a_replay_keeps_answers_whose_other_fields_are_now_refused(old):
    client = old.client
    client.set_policy(ONE.revised(answers=3))
    extras = [b'"worker_id": "ann"', b'"annotator": 7', b'"worker": "cy", "paid": "no"']
    for partition, extra in enumerate(extras):
        old.decide(b'{"task": "t", "label": "cat", %s}' % extra, partition=partition)
    old.service.stop()
    client.wipe_redis()
    rebuild(client.settings)
    assert (labels(client), client.read("dead-letters")) == ({"t": ("t", "cat", "rule_met", 3)}, [])


@pytest.mark.parametrize(
    ("damage", "topic", "message"),
    [
        (truncate, "events", "is needed from offset 0"),
        (truncate, "decisions", "older records of .*decisions are gone"),
        (recreate, "decisions", "that event's output is gone"),
        (recreate, "events", "deleted and created again"),
        (recreate, "policies", "policies topic no longer holds"),
    ],
)
def test_a_replay_does_not_guess(old, damage, topic, message):
    old.client.set_policy(PETS)
    old.decide(*crowd_events(3))
    eventually(lambda: sum(old.client.cluster.group_offsets().values()) == 15)
    old.service.stop()
    old.client.wipe_redis()
    damage(old.client, topic)
    with pytest.raises(UnsafeError, match=message):
        rebuild(old.client.settings)
