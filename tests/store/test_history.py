"""What is kept for the dashboard: workers' trails, and samples of a queue's totals."""

import math
import random

import pytest
from stream_app.agents.service import Service

from stream_app import Answer, Policy
from stream_app.commit import learning, sampling
from stream_app.commit.deciding import Decider
from stream_app.commit.learning import Learner
from stream_app.commit.outages import Outages
from stream_app.commit.servers import Servers
from stream_app.commit.upgrade import set_up
from stream_app.events import Prediction, Skip
from stream_app.store import Store
from stream_app.store.history import Sample, keep_sample, read_history
from stream_app.store.model import model_shard
from stream_app.store.search import find_containing, find_exact
from stream_app.store.trails import read_trail
from tests.servers.client import Client
from tests.servers.process import eventually
from tests.store.driving import commit, own


@pytest.fixture
def client(real_settings):
    client = Client(real_settings.model_copy(update={"partitions": 1}))
    client.set_policy(Policy(labels=["cat", "dog"], rule="fixed", answers=1, price=2))
    return client


def test_trails_and_history_outlast_a_restart_and_the_loss_of_redis(client):
    draw, shard = random.Random(0), model_shard(Store(client.settings), "default")
    answers = [Answer(task=task, worker=f"w{int(draw.expovariate(0.2))}", label="cat") for task in range(600)]
    others = Skip(task="skipped", worker="w0"), Answer(task="unnamed", label="cat"), Prediction(task="p", label="cat")
    with Service(client.settings).running():
        client.send(*answers[:590], *others)
        eventually(lambda: [sample.answers for sample in read_history(shard, "default")][-1:] == [591])
    before, first_seen = read_history(shard, "default")[-1], read_trail(shard, "default", "w0")[0]
    client.wipe_redis()
    with Service(client.settings).running():
        client.send(*answers[590:], answers[0])
        client.decisions(604)
        eventually(lambda: [sample.answers for sample in read_history(shard, "default")][-1:] == [601])
    assert before.spent_on["crowd"] == 2 * 591
    assert read_trail(shard, "default", "w0")[0] == first_seen == pytest.approx(before.time, abs=60)
    assert read_trail(shard, "default", "model")[1] == ["p"]
    for worker in {answer.worker for answer in answers}:
        assert read_trail(shard, "default", worker)[1] == [a.task for a in answers if a.worker == worker][-20:]


def test_two_owners_of_a_model_leave_each_answer_once_in_the_trails_and_the_history(client, monkeypatch):
    monkeypatch.setattr(sampling, "SAMPLE_SECONDS", 0)
    monkeypatch.setattr(sampling, "SAMPLING_SHARE", math.inf)
    monkeypatch.setattr(learning, "LATEST", 0)
    set_up(servers := Servers(client.cluster, Store(client.settings)))
    decider, learners = Decider(servers, Outages()), [Learner(servers, Outages()) for _ in range(2)]
    for agent in (decider, *learners):
        agent.assign([0])
    draw, shard, tasks = random.Random(0), model_shard(servers.store, "default"), list("abcdefghijklmnopqr")
    for task in tasks:
        client.send(Answer(task=task, worker="ann", label="cat"))
        decider.handle(eventually(decider.fetch))
        for learner in draw.choices(learners, k=3):  # the other one stands still, with its work unpublished
            if chunk := learner.fetch():
                learner.handle(chunk)
        trail = read_trail(shard, "default", "ann")[1]
        assert trail == tasks[: len(trail)]
        assert all(sample.answers <= len(trail) for sample in read_history(shard, "default"))
    decider.assign(())
    while read_trail(shard, "default", "ann")[1][-1:] != tasks[-1:]:
        if chunk := learners[0].fetch():
            learners[0].handle(chunk)
    for learner in learners:
        learner.assign(())
    assert read_trail(shard, "default", "ann")[1] == tasks
    assert read_history(shard, "default")
    assert client.reader().statuses()[0].answers == len(tasks)


def test_the_history_stops_growing_and_is_densest_in_the_recent_past(real_settings):
    shard, end = own(Store(real_settings), "models"), 40 * 86_400
    for time in [*range(0, end - 86_400, 600), *range(end - 86_400, end, 5)]:
        keep_sample(shard, "default", Sample(time, 0, 0, {}, 0.9, 0, None, 0.7, []))
    commit(shard)
    ages = [end - sample.time for sample in read_history(shard, "default")]
    assert len(ages) <= 720
    assert 29 * 86_400 < ages[0] <= 30 * 86_400
    assert ages[-180:] == list(range(900, 0, -5))


def test_ids_are_found_whole_or_in_part_and_no_sign_in_them_is_a_wildcard(client):
    names, store = ["Ann", "joanna", "a*b", "a?b", "a[n]", "a\\n", "é-^"], Store(client.settings)
    with Service(client.settings).running():
        client.send(*(Answer(task=f"t {name}", worker=name, label="cat") for name in names))
        eventually(lambda: len(client.reader().recent_workers("default", 9)) == len(names))

    def containing(kind, text, most=9):
        found, is_all = find_containing(store, kind, ["default"], text, most)
        return [one.name for one in found], is_all

    assert containing("worker", "aNN") == (["Ann", "joanna"], True)
    for name in names[2:]:
        assert containing("task", name) == ([f"t {name}"], True)
    assert not containing("task", "t ", 3)[1]
    client.expire()
    found = [one for name in ("Ann", "t Ann", "ann") for one in find_exact(store, "default", name)]
    assert found == [("worker", "default", "Ann"), ("task", "default", "t Ann")]
