"""A Redis that has lost state, a Kafka that has lost records, and servers that are down."""

import json
import time

import pytest
from confluent_kafka import Producer, TopicPartition
from confluent_kafka.admin import AdminClient
from pydantic import SecretStr
from stream_app.agents.service import Service

from stream_app import Answer, Policy, Skip, Truth
from stream_app.agents import service as running
from stream_app.commit import journal, owner
from stream_app.commit.deciding import Decider
from stream_app.commit.labels import latest_labels
from stream_app.commit.learning import Learner
from stream_app.commit.outages import Outages
from stream_app.commit.rebuild import rebuild
from stream_app.commit.servers import Servers
from stream_app.commit.upgrade import set_up
from stream_app.errors import UnsafeError
from stream_app.store import Store
from stream_app.store.tasks import have_answers
from tests.agents.test_service import PETS, crowd_events
from tests.agents.test_watch import PAIRS, answers, published
from tests.servers.client import Client
from tests.servers.process import eventually
from tests.servers.real import Redis, Serve


@pytest.fixture
def client(real_settings):
    client = Client(real_settings)
    client.set_policy(PETS)
    return client


def decide(client, *events, **options):
    count = len(client.decisions()) + len(events)
    client.send(*events, **options)
    with Service(client.settings).running():
        return client.decisions(count)


def state(client):
    """All that the shards hold."""
    redis = Store(client.settings).client
    return {
        key: redis.hgetall(key) if redis.type(key) == b"hash" else redis.zrange(key, 0, -1, withscores=True)
        for key in redis.scan_iter(f"{client.settings.namespace}:{{*", 1000)
    }


def truncate(client, *topics):
    admin = AdminClient(client.cluster.config)
    for topic in topics:
        ends = [TopicPartition(client.settings.topic(topic), *end) for end in client.cluster.end_offsets(topic).items()]
        for deleted in admin.delete_records(ends).values():
            deleted.result()


def recreate(client, topic):
    admin, name = AdminClient(client.cluster.config), client.settings.topic(topic)
    admin.delete_topics([name])[name].result()
    eventually(lambda: name not in admin.list_topics().topics)
    client.cluster.create_topics()


def test_a_rebuild_restores_every_byte_and_publishes_nothing(client):
    client.send(b"junk", Answer(task="early", label="owl"), partition=0)
    decisions = decide(client, *crowd_events(60), partition=0)
    before = state(client)
    client.wipe_redis()
    for _ in range(2):
        rebuild(client.settings)
        assert state(client) == before
    assert (client.decisions(), len(client.read("dead-letters"))) == (decisions, 2)


def test_a_rebuild_gives_back_the_skills_and_the_open_alerts_after_a_shift(real_settings):
    client = Client(real_settings)
    client.set_policy(PAIRS)
    with Service(real_settings).running():
        for start in range(0, 3000, 250):
            client.send(*answers(start, start + 250))
            eventually(lambda start=start: client.outputs() >= 2 * start + 500)
        published(client, "pool_shift", 1)

    def shown():
        reader = client.reader()
        (status,), workers = reader.statuses(), reader.workers("default", "skill", False, None)
        return status.pool_skill, status.alerts, workers

    before = shown()
    client.wipe_redis()
    rebuild(real_settings)
    assert shown() == before
    assert "pool_shift" in [alert.kind for alert in before[1]]
    for worker in before[2]:
        key = f"{real_settings.namespace}:default:worker:{worker.worker}"
        alpha, beta = map(float, Store(real_settings).client.hmget(key, "alpha", "beta"))
        assert alpha / (alpha + beta) == pytest.approx(worker.skill, abs=1e-3)


def test_checkpoints_let_the_journals_past_go_and_nothing_else_is_needed(client, monkeypatch):
    monkeypatch.setattr(journal, "LEAST_BYTES", 0)
    monkeypatch.setattr(journal, "STEP_BYTES", 500)
    monkeypatch.setattr(journal, "GROWTH", 0.5)
    monkeypatch.setattr(owner, "SWEEP_SECONDS", 0.1)
    monkeypatch.setattr(running, "TRIM_SECONDS", 0.2)
    events = crowd_events(200)
    with Service(client.settings).running():
        for start in range(0, len(events), 100):
            client.send(*events[start : start + 100], partition=0)
            client.decisions(start + 100)
        for topic in ("tasks", "forwarded", "evidence", "models"):
            eventually(lambda topic=topic: any(client.cluster.first_offsets(topic).values()))
    before, decisions = state(client), sorted(client.decisions(), key=lambda d: d["revision"])
    truncate(client, "events", "decisions", "dead-letters", "alerts")
    client.wipe_redis()
    labels = latest_labels(client.cluster, client.reader(), "default").to_dicts()
    assert {row["task"]: row for row in labels} == {d["task"]: {name: d[name] for name in labels[0]} for d in decisions}
    rebuild(client.settings)
    assert state(client) == before


def test_an_expired_task_keeps_its_label_and_a_late_audit_counts(real_settings):
    client = Client(real_settings.model_copy(update={"settled_days": 0.5 / 86_400}))
    client.set_policy(Policy(labels=PETS.labels, rule="fixed", answers=2))
    first = [Answer(task="t", worker=worker, label="cat") for worker in "ab"]
    with Service(client.settings).running():
        client.send(*first)
        _, stop = client.decisions(2)
        eventually(lambda: have_answers(Store(client.settings), "default", ["t"]) == [False])
        client.send(first[0], Answer(task="t", worker="c", label="dog"), Skip(task="t"), Truth(task="t", label="dog"))
        *late, gold = client.decisions(6)[2:]
        (status,) = client.reader().statuses()
    assert {(d["action"], d["label"], d["revision"]) for d in late} == {("stop", "cat", stop["revision"])}
    assert (gold["action"], gold["label"], gold["revision"]) == ("stop", "dog", stop["revision"] + 1)
    assert (status.settled, status.open, status.answers, status.recall["dog"].checked) == (1, 0, 2, 1)
    assert latest_labels(client.cluster, client.reader(), "default")["task", "label"].rows() == [("t", "dog")]


def test_a_hand_over_between_fetching_and_handling_skips_no_lesson(client):
    set_up(servers := Servers(client.cluster, Store(client.settings)))
    decider, learner = Decider(servers, Outages()), Learner(servers, Outages())
    for agent in (decider, learner):
        agent.assign(range(4))

    def decide_one():
        client.send(Answer(task="t", label="cat"))
        decider.handle(eventually(decider.fetch))

    decide_one()
    chunk = eventually(learner.fetch)
    decide_one()
    for agent in (decider, learner):
        agent.assign(())
    learner.handle(chunk)
    assert client.reader().statuses()[0].answers == 2


def test_a_chunk_that_is_too_heavy_is_taken_in_smaller_ones_while_the_shards_stay_open(client):
    client.set_policy(Policy(labels=[*PETS.labels, *map(str, range(998))]))
    set_up(servers := Servers(client.cluster, Store(client.settings)))
    decider = Decider(servers, Outages())
    decider.assign(range(4))
    decider.fetch()
    shards, sizes = decider.shards, []
    for sent in (400, 800):  # each burst follows a light chunk, and most of it is forwarded
        client.send(b"junk", partition=0)
        decider.handle(eventually(decider.fetch))
        client.send(*(Answer(task=n % 10, label="cat") for n in range(400)), partition=0)
        while len(client.decisions()) < sent:
            while chunk := decider.fetch():
                sizes.append(len(chunk))
                decider.handle(chunk)
    assert decider.shards is shards
    decider.assign(())
    assert max(sizes) > 160  # twice what a chunk may have of a thousand labels
    counted = sorted((int(d["task"]), d["answers"]) for d in client.decisions())
    assert counted == [(task, answers) for task in range(10) for answers in range(1, 81)]


def test_the_service_restores_what_earlier_policies_decided(client):
    client.set_policy(Policy(labels=PETS.labels, rule="fixed", answers=1, blocked=["spammer"]))
    client.send(Answer(task="dead", label="owl"))
    decide(client, Answer(task="open", worker="spammer", label="cat"), Answer(task="done", worker="w", label="cat"))
    client.set_policy(Policy(labels=[*PETS.labels, "owl"], rule="fixed", answers=5))
    client.wipe_redis()
    later = decide(client, *(Answer(task=task, worker="new", label="cat") for task in ("dead", "open", "done")))
    latest = {d["task"]: (d["action"], d["answers"]) for d in sorted(later, key=lambda d: d["revision"])}
    assert latest == {"dead": ("continue", 1), "open": ("continue", 1), "done": ("stop", 2)}


def test_a_journal_that_kafka_has_lost_is_refused_or_written_anew_from_redis(client):
    decide(client, *crowd_events(10))
    truncate(client, "tasks")
    with Service(client.settings).running() as service:
        shards = eventually(lambda: service.decider.shards).values()
        eventually(lambda: all(shard.head.checkpoint.number > 1 for shard in shards))
    before = state(client)
    client.wipe_redis()
    rebuild(client.settings)
    assert state(client) == before

    decide(client, *crowd_events(3))
    ends = client.cluster.end_offsets("tasks")
    last = [TopicPartition(client.settings.topic("tasks"), p, end - 1) for p, end in ends.items()]
    admin = AdminClient(client.cluster.config)
    for deleted in admin.delete_records(last).values():
        deleted.result()
    client.wipe_redis()
    for attempt in (
        lambda: rebuild(client.settings),
        lambda: latest_labels(client.cluster, client.reader(), "default"),
    ):
        with pytest.raises(UnsafeError, match="has lost its last checkpoint"):
            attempt()


@pytest.mark.parametrize(
    ("topic", "message"), [("events", "deleted and created again"), ("policies", "policies topic no longer holds")]
)
def test_a_recreated_topic_stops_the_service(client, topic, message):
    decide(client, Answer(task="t", worker="w", label="cat"))
    recreate(client, topic)
    with pytest.raises(UnsafeError, match=message):
        Service(client.settings).run()


def test_events_that_kafka_dropped_before_they_were_decided_stop_the_service(client):
    client.send(Answer(task="t", label="cat"))
    truncate(client, "events")
    with pytest.raises(UnsafeError, match="is needed from offset 0"):
        Service(client.settings).run()


def test_retention_may_delete_all_that_was_decided_and_a_transactions_marker(client):
    settings = client.settings
    producer = Producer({"bootstrap.servers": settings.kafka, "transactional.id": settings.namespace})
    producer.init_transactions()
    producer.begin_transaction()
    producer.produce(settings.topic("events"), json.dumps({"task": "t", "label": "cat"}), partition=0)
    producer.commit_transaction()
    with Service(settings).running():
        eventually(lambda: client.reader().lag({0: 2}) == {0: 0})
    truncate(client, "events", "decisions")
    client.send(Answer(task="t", label="cat"))
    with Service(settings).running():
        eventually(lambda: 2 in [decision["answers"] for decision in client.decisions()])


def test_a_redis_that_could_evict_is_refused_also_later(real_settings, tmp_path):
    with Redis(tmp_path, "--maxmemory", "1gb") as redis:
        settings = real_settings.model_copy(update={"redis": SecretStr(redis.url)})
        service = Service(settings)
        Store(settings).client.config_set("maxmemory-policy", "volatile-lru")
        for start in (service.run, lambda: Service(settings), lambda: rebuild(settings)):
            with pytest.raises(UnsafeError, match="noeviction, not volatile-lru"):
                start()


def test_an_outage_is_one_line_and_does_not_hold_up_sigterm(real_settings, tmp_path):
    with Redis(tmp_path) as redis:
        settings = real_settings.model_copy(update={"redis": SecretStr(redis.url)})
        with Serve(settings, tmp_path / "serve.log") as service:
            redis.kill()
            eventually(lambda: "Waiting: cannot reach Redis" in service.log.read_text())
            time.sleep(2)
            assert service.stop() == 0
    assert service.log.read_text().partition("Waiting")[2].count("\n") == 1
