"""Several questions in the service: what is stored, learnt, expired, erased and retired."""

import msgspec
import pytest
from stream_app.agents.service import Service

from stream_app import Answer, Close, Engine, Retract, Truth
from stream_app.commit import deciding, learning
from stream_app.commit.erasing import erase
from stream_app.commit.labels import latest_labels
from stream_app.commit.retiring import retire
from stream_app.commit.servers import Servers
from stream_app.store import Store
from tests.rubrics import REVIEW, reviews
from tests.servers.client import Client

POLICY = REVIEW.revised(expert_price=20)


def events_of(some):
    events = [task.answers[turn] for turn in range(4) for task in some]
    events += (Truth(task=task.name, label=task.truth) for task in some[::3])
    events += (Retract(task=task.name, worker=task.answers[0].worker) for task in some[::5])
    return events + [Close(task=task.name) for task in some]


def without_ids(decisions):
    return [decision | {"id": ""} for decision in msgspec.to_builtins(decisions)]


@pytest.mark.parametrize("room", [1, 1 << 30])
def test_the_service_decides_and_learns_like_the_library(one_partition, monkeypatch, room):
    for module, name in ((deciding, "TASK_BYTES"), (deciding, "MODEL_BYTES"), (learning, "MODEL_BYTES")):
        monkeypatch.setattr(module, name, room)
    monkeypatch.setattr(deciding, "MAX_CHUNK", 40)
    client, events, engine = one_partition, events_of(reviews(60)), Engine(POLICY)
    client.set_policy(POLICY)
    client.send(*events, Answer(task="bad", label="yes"))
    with Service(client.settings).running():
        decisions, (letter,) = client.decisions(len(events)), client.read("dead-letters", 1)
    assert without_ids(decisions) == without_ids(engine.observe_all(events))
    assert "this queue has questions" in letter["reason"]
    reader = client.reader()
    assert reader.workers("default", "skill", False, None) == engine.workers()
    assert msgspec.structs.replace(reader.statuses()[0], events_per_second=None, alerts=[]) == msgspec.structs.replace(
        engine.status(), alerts=[]
    )


def test_labels_outlive_a_new_question_the_loss_of_redis_and_expiry(real_settings):
    client, some = Client(real_settings), reviews(30)
    client.set_policy(POLICY)
    with Service(client.settings).running():
        client.send(*(events := events_of(some)))
        client.decisions(len(events))
        client.set_policy(POLICY.revised(questions={"new": {"labels": ["p", "q"]}, **POLICY.questions}))
        client.send(Answer(task="later", worker="ann", label={"new": "q", "stars": 4}))
        latest = {d["task"]: d for d in sorted(client.decisions(len(events) + 1), key=lambda d: d["revision"])}
    before = latest_labels(client.cluster, client.reader(), "default")
    for row in before.iter_rows(named=True):
        assert {name: row[f"label_{name}"] for name in ("new", *POLICY.questions)} == {"new": None} | latest[
            row["task"]
        ]["label"]
    assert before.filter(task="later")["rating_stars"].item() == pytest.approx(3.7, abs=0.3)

    client.wipe_redis()
    client.expire()
    assert latest_labels(client.cluster, client.reader(), "default").equals(before)
    with Service(client.settings).running():
        client.send(Truth(task=some[1].name, label={"stars": 1}))
        last = max(
            (d for d in client.decisions(len(events) + 2) if d["task"] == some[1].name), key=lambda d: d["revision"]
        )
    assert last["label"] == latest[some[1].name]["label"] | {"new": None, "stars": "1"}
    assert client.reader().decisions("default", [some[1].name])[0].label == last["label"]


def test_erasing_and_retiring_reach_every_part(real_settings):
    client, ann = Client(real_settings), "ann@people.example"
    client.set_policy(POLICY, "reviews")
    client.send(Answer(queue="reviews", task="t", worker=ann, label={"spam": "yes", "topics": []}))
    with Service(client.settings).running():
        client.decisions(1)
    servers, redis = Servers(client.cluster, store := Store(client.settings)), store.client
    keys = redis.keys(f"{client.settings.namespace}:*reviews*")

    def stored():
        return str([redis.hgetall(key) for key in keys if redis.type(key) == b"hash"])

    assert stored().count(ann) > 4
    alias, _ = erase(servers, ann)
    assert ann not in stored()
    assert client.reader().explain("reviews", "t").parts["spam"].steps[0].worker == alias
    retire(servers, "reviews", lambda: None)
    assert not redis.keys(f"{client.settings.namespace}:*reviews*")
    assert not any(redis.exists(key) for key in redis.keys(f"{client.settings.namespace}:*:pools"))
