"""The connector and the service, when things go wrong between them."""

from contextlib import closing

import pytest
from pydantic import SecretStr
from stream_app.agents.service import Service

from stream_app import Answer, Policy, Reopen, Truth
from stream_app.commit.erasing import erase
from stream_app.commit.servers import Servers
from stream_app.connectors.label_studio import Connector, connector, preview
from stream_app.errors import InputError, ServerError
from stream_app.kafka import Publisher
from stream_app.store import Store
from tests.connectors.label_studio.stand_in import StandIn, annotation
from tests.servers.replicated import RedisCluster

QUEUES = {"pets": ["pet"]}


@pytest.fixture
def settings(real_settings):
    return real_settings


@pytest.fixture
def studio(client):
    """Task 1 is agreed, and task 2 disputed."""
    client.set_policy(Policy(labels=["cat", "dog"], rule="lead", lead=2), "pets")
    studio = StandIn()
    for task, worker, label in [(1, 1, "cat"), (1, 2, "cat"), (2, 1, "cat"), (2, 2, "dog")]:
        studio.annotate(task, worker, label)
    return studio


@pytest.fixture
def store(settings):
    return Store(settings)


@pytest.fixture
def service(settings):
    with Service(settings).running():
        yield


@pytest.fixture
def connect(studio, client, store):
    return lambda api=studio: closing(Connector(api, client.cluster, store, api.project()[0], QUEUES))


@pytest.fixture
def once(connect):
    def run(*api):
        with connect(*api) as run:
            run.run_once()
        return run.done

    return run


def test_nothing_is_sent_twice_even_if_redis_loses_the_ledger(service, studio, store, once):
    assert once() == {"sent": 4, "kept open": 1}
    assert (studio.is_finished(1), studio.is_finished(2)) == (True, False)
    assert once() == {}
    assert store.client.delete(store.queue_keys("pets").label_studio + "7")
    studio.annotate(2, 3, "dog")
    assert once() == {"sent": 1}


class TestOnARedisCluster:
    @pytest.fixture
    def settings(self, real_settings, tmp_path):
        with RedisCluster(tmp_path) as redis:
            yield real_settings.model_copy(update={"redis": SecretStr(redis.url)})

    def test_a_second_run_sends_nothing(self, service, once):
        assert [once(), once()] == [{"sent": 4, "kept open": 1}, {}]

    def test_an_erased_worker_leaves_the_ledger_and_counts_once(self, service, studio, client, store, once):
        def in_ledger():
            rows = store.client.hgetall(store.queue_keys("pets").label_studio + "7")
            return b"".join(rows.values()).count(b"4711")

        studio.annotate(3, 4711, "cat")
        studio.annotate(2, 4711, None)
        once()
        assert in_ledger() == 2
        alias, _ = erase(Servers(client.cluster, store), "4711")
        assert (in_ledger(), once()) == (0, {})
        assert store.client.delete(store.queue_keys("pets").label_studio + "7"), "so the old events are read again"
        assert (once(), in_ledger()) == ({}, 0)
        studio.annotate(3, 4711, "dog")
        once()
        assert [e["worker"] for e in client.read("events") if e["task"] == "3"] == ["4711", alias]
        assert [(d.label, d.answers) for d in client.reader().decisions("pets", ["3"])] == [("dog", 1)]


def test_events_that_reached_kafka_before_a_failure_are_not_sent_again(service, client, connect, monkeypatch):
    def wait_and_fail(publisher):
        Publisher.wait(publisher)
        raise ServerError("no word from the broker")

    with connect() as run:
        with monkeypatch.context() as patch:
            patch.setattr(run._publisher, "wait", lambda: wait_and_fail(run._publisher))
            with pytest.raises(ServerError, match="no word"):
                run.poll()
        run.run_once()
    assert len(client.read("events")) == 4


def test_an_edit_that_is_taken_back_counts_again(service, studio, client, once):
    once()
    studio.annotate(2, 2, "cat")
    once()
    studio.annotations[2].pop()
    once()
    confidences = [d["confidence"] for d in client.decisions() if d["task"] == "2"]
    assert confidences[1] < confidences[2] > confidences[3]


def test_an_expired_task_is_neither_counted_again_nor_reopened(service, studio, client, once, caplog):
    once()
    client.expire()
    assert once() == {}
    studio.annotate(1, 3, "dog")
    assert once() == {}
    assert studio.is_finished(1)
    assert "Task 1 settled too long ago" in caplog.text
    studio.annotations[1].clear()
    assert once() == {}, "a task was finished with no annotation"


def test_a_task_that_came_from_an_export_and_expired_is_not_counted_again(service, client, once):
    client.send(*(Answer(task=task, queue="pets", worker=worker, label="cat") for task in (1, 9) for worker in (1, 2)))
    client.send(Answer(task=8, queue="pets", worker=1, label="cat"))
    client.decisions(5)
    client.expire()
    assert once() == {"sent": 2, "kept open": 1}, "only task 2 is new, and 8 and 9 are not the project's"


def test_a_run_outlasts_the_loss_of_all_that_redis_held(service, settings, studio, store, connect):
    with connect() as run:
        run.run_once()
        store.client.delete(*store.client.keys(f"{settings.namespace}:*"))
        studio.annotate(2, 3, "dog")
        with pytest.raises(ServerError, match="lease on the project lapsed"):
            run.poll()
        run.run_once()
    assert run.done == {"sent": 5, "kept open": 1}
    assert (studio.is_finished(1), studio.is_finished(2)) == (True, False)


def test_without_the_service_no_task_is_set(settings, studio, once, monkeypatch):
    with Service(settings).running():
        once()
    studio.annotate(1, 3, "cat")
    studio.annotate(2, 3, "cat")
    studio.annotate(2, 4, "cat")
    with monkeypatch.context() as patch:
        patch.setattr(connector, "DECISION_SECONDS", 0)
        with pytest.raises(ServerError, match="is `minanswers serve` running"):
            once()
    assert studio.is_finished(2), "the earlier `continue` was acted on"
    with Service(settings).running():
        assert once() == {}


def test_events_from_elsewhere_stand_and_are_acted_on(service, studio, client, connect):
    with connect() as run:
        run.run_once()
        client.send(Truth(task=1, queue="pets", label="cat"), Reopen(task=1, queue="pets"))
        client.decisions(6)
        run.poll()
    assert not studio.is_finished(1)
    assert run.done["sent"] == 4


def test_a_poll_reads_only_what_changed(service, studio, connect):
    with connect() as run:
        run.run_once()
        run.poll()
        studio.listed = 0
        run.poll()
    assert studio.listed == 0


def test_a_deleted_task_is_closed_if_it_was_open(service, studio, client, once):
    for task in (3, 4, 5):
        studio.annotate(task, 1, "cat")
    once()
    for task in (1, 2, 5):
        del studio.annotations[task]
    once()
    assert sorted(d["task"] for d in client.decisions() if d["reason"] == "closed") == ["2", "5"]


def test_only_one_run_has_a_project(service, connect):
    with connect() as second:
        with connect() as first:
            first.run_once()
            with pytest.raises(ServerError, match="another run has project 7"):
                second.poll()
        second.run_once()
    assert second.done == {}


def test_another_servers_project_cannot_take_over_the_queue(service, once):
    once()
    with pytest.raises(InputError, match="another Label Studio's project"):
        once(StandIn(created="2021"))


def test_a_preview_writes_nothing(studio, client, store, settings):
    steps = preview(studio, client.cluster, store, studio.project()[0], QUEUES)
    assert [(step.task.id, len(step.events), step.overlap) for step in steps] == [(1, 2, None), (2, 2, 4)]
    assert (client.read("events"), store.client.keys(f"{settings.namespace}:*")) == ([], [])
    assert studio.is_finished(2)


def test_a_stray_record_among_the_decisions_is_passed_over(service, client, once):
    publisher = Publisher(client.cluster)
    publisher.send("decisions", [("1", '{"task": "1", "label": "cat"}')])
    publisher.wait()
    assert once() == {"sent": 4, "kept open": 1}


def test_a_prediction_is_sent_once_and_again_when_it_changes(service, studio, client, store, once):
    studio.predict(3, "v1", "cat", 0.9)
    once()
    assert store.client.delete(store.queue_keys("pets").label_studio + "7")
    assert once() == {}
    studio.predict(3, "v1", "dog", 0.7)
    once()
    sent = [(e["model"], e["label"], e["confidence"]) for e in client.read("events") if e["task"] == "3"]
    assert sent == [("model:v1", "cat", 0.9), ("model:v1", "dog", 0.7)]
    assert not studio.is_finished(3)


def test_the_truth_of_an_expired_task_is_still_sent(service, studio, client, once):
    once()
    client.expire()
    studio.annotations[1].append(annotation(9, "dog", ground_truth=True))
    assert once()["sent"] == 1
    assert [(d.label, d.gold) for d in client.reader().decisions("pets", ["1"])] == [("dog", True)]
    studio.annotate(1, 3, "dog")
    assert once() == {}, "the truth did not bring its answers back"
