"""A project with several questions as one queue, with the service."""

from contextlib import closing

import msgspec
import pytest
from stream_app.agents.service import Service

from stream_app import Policy
from stream_app.commit.erasing import erase
from stream_app.commit.servers import Servers
from stream_app.connectors.label_studio import Connector, choose_queues, preview
from stream_app.kafka import PolicyLog
from stream_app.store import Store
from tests.connectors.label_studio.stand_in import StandIn
from tests.servers.label_studio import REVIEW, SPAM, STARS, TOPICS

QUEUE = "project-7"
HAM = {"spam": "no", "stars": 3}
AD = {"spam": "yes", "kind": "ad", "topics": ["price"], "stars": 1}


@pytest.fixture
def settings(real_settings):
    return real_settings


@pytest.fixture
def store(settings, client):
    with Service(settings).running():
        yield Store(settings)


@pytest.fixture
def studio():
    (studio := StandIn()).ask(*REVIEW)
    return studio


@pytest.fixture
def rubric(client):
    client.set_policy(Policy(questions={"spam": {"labels": ["no", "yes"]}}, rule="lead", lead=2, price=0.25), QUEUE)


@pytest.fixture
def arguments(studio, client, store):
    def now():
        project = studio.project()[0]
        return studio, client.cluster, store, project, choose_queues(project, [], [], PolicyLog(client.cluster))

    return now


@pytest.fixture
def once(arguments):
    def run():
        with closing(Connector(*arguments())) as connector:
            connector.run_once()
        return connector.done

    return run


def decision(client, task, queue=QUEUE):
    (found,) = client.reader().decisions(queue, [str(task)])
    return found


def test_an_annotation_is_paid_for_once_and_a_task_goes_on_until_every_question_has_enough(
    rubric, studio, client, store, arguments, once
):
    for task, worker, label in [(1, 1, HAM), (1, 2, HAM), (2, 1, AD), (2, 2, AD | {"kind": "scam"})]:
        studio.annotate(task, worker, label)
    assert [(step.task.id, len(step.events), step.overlap) for step in preview(*arguments())] == [
        (1, 2, None),
        (2, 2, 4),
    ]
    assert once() == {"sent": 4, "kept open": 1}
    assert decision(client, 1).label == {"spam": "no", "kind": None, "topics": [], "stars": "3"}
    assert (studio.is_finished(1), studio.is_finished(2), decision(client, 2).open) == (True, False, ["kind"])

    studio.annotate(2, 2, {"spam": "yes", "topics": ["price"], "stars": 1})
    studio.annotate(2, 3, AD)
    assert once() == {"sent": 3, "finished": 1}, "the reply that was taken back still counts"
    assert decision(client, 2).label == AD | {"stars": "1"}
    assert client.reader().statuses(QUEUE)[0].money_spent == 5 * 0.25

    assert store.client.delete(store.queue_keys(QUEUE).label_studio + "7")
    assert (once(), list(preview(*arguments()))) == ({}, [])
    studio.annotations[2].pop()
    once()
    assert not studio.is_finished(2)
    assert client.read("dead-letters") == []


def test_a_truth_follows_its_edits_and_outlasts_expiry(rubric, studio, client, once):
    studio.predict(1, "v1", {"topics": ["price"]}, 0.9)
    for worker in (1, 2):
        studio.annotate(1, worker, HAM)
    studio.annotate(1, 9, AD, ground_truth=True)
    once()
    assert (decision(client, 1).label, decision(client, 1).gold) == (AD | {"stars": "1"}, True)
    client.expire()
    studio.annotations[1].pop()
    studio.annotate(1, 9, {"spam": "no", "topics": ["a + b"]}, ground_truth=True)
    studio.annotate(1, 3, AD)
    assert [once(), once()] == [{"sent": 1}, {}]
    assert decision(client, 1).label == {"spam": "no", "kind": None, "topics": ["a + b"], "stars": "3"}
    assert not decision(client, 1).gold


def test_boxes_that_are_added_later_were_not_left_unticked(rubric, studio, client, once):
    studio.ask(SPAM, STARS)
    studio.annotate(1, 1, HAM)
    once()
    studio.ask(SPAM, STARS, TOPICS)
    assert once() == {}
    studio.annotate(1, 2, HAM)
    once()
    assert decision(client, 1).open == ["topics"]


def test_boxes_alone_are_a_queue_of_lists(studio, client, once):
    studio.ask(TOPICS)
    studio.annotate(1, 1, {})
    studio.annotate(2, 1, {"topics": ["price", "a + b"]})
    assert [once(), once()] == [{"sent": 2, "kept open": 2}, {}]
    assert [decision(client, task, "project-7-topics").label for task in (1, 2)] == [[], ["price", "a + b"]]


def test_an_erased_worker_leaves_all_of_redis_and_counts_once(rubric, studio, client, store, settings, once):
    worker = 987654321012

    def traces():
        keys = [key for key in store.client.keys(f"{settings.namespace}:*") if store.client.type(key) == b"hash"]
        return [key for key in keys if str(worker) in str([key, store.client.hgetall(key)])]

    studio.annotate(1, worker, AD)
    studio.annotate(2, worker, {}, was_cancelled=True)
    once()
    assert (ledger := store.queue_keys(QUEUE).label_studio + "7").encode() in traces()
    alias, _ = erase(Servers(client.cluster, store), str(worker))
    assert (traces(), once()) == ([], {})
    assert store.client.delete(ledger), "so the old events are read again"
    assert (once(), traces()) == ({}, [])
    studio.annotate(1, worker, HAM)
    once()
    assert [event["worker"] for event in client.read("events") if event["task"] == "1"] == [str(worker), alias, alias]
    assert (decision(client, 1).label["spam"], decision(client, 1).answers, traces()) == ("no", 1, [])


def test_a_project_of_the_first_release_keeps_its_queue_and_its_ledger(studio, client, store, once):
    queue = "project-7-spam"
    client.set_policy(Policy(labels=["no", "yes"], rule="lead", lead=2), queue)
    row = {"answers": {"1": "yes"}, "skipped": ["3"], "sent": 2, "revision": 2, "request": 1}
    fields = {"1": row, "progress": {"project_created": "2020", "offsets": {}, "since": None}}
    packed = {name: msgspec.msgpack.encode(value) for name, value in fields.items()}
    store.client.hset(store.queue_keys(queue).label_studio + "7", mapping=packed)
    studio.ask(*REVIEW[:3])
    for worker, label in [(1, AD), (2, AD), (3, {"topics": ["price"]})]:
        studio.annotate(1, worker, label)
    once()
    assert client.read("events") == [
        {"task": "1", "queue": queue, "id": "label-studio-7-3", "worker": "2", "label": "yes"}
    ]
    assert list(PolicyLog(client.cluster).history) == [queue]
