"""The store against the in-memory engine, on each kind of server, and how it grows."""

import time

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from stream_app import Answer, Close, Engine, Policy, Reopen, Truth
from stream_app.commit.expiry import expire
from stream_app.engine.state.layout import MODEL
from stream_app.engine.views import latest_decisions, queue_status
from stream_app.errors import ServerError, UnsafeError
from stream_app.settings import Settings
from stream_app.store import Store
from stream_app.store.shard import FencedError
from tests.servers.real import Redis, redis_program
from tests.store.driving import commit, load, observe, own, prepare
from tests.streams import LABELS, events, policies

FOUR = Policy(labels=LABELS, rule="fixed", answers=4)


@pytest.fixture(scope="module", params=["system", "redis-8", "valkey"])
def server(request, tmp_path_factory):
    with Redis(tmp_path_factory.mktemp("redis"), program=redis_program(request.param)) as server:
        yield server


@pytest.fixture
def store(server):
    store = Store(Settings(redis=server.url))
    store.client.flushall()
    store.check_eviction()
    return store


def counts(memory, workers):
    state, rows = memory.state, [memory.workers[worker] for worker in workers]
    tables = {name: getattr(state, name) for name, part in MODEL.items() if part.rows != "type"}
    return {name: (t[rows] if MODEL[name].rows.startswith("worker") else t).tobytes() for name, t in tables.items()}


@given(policies, st.lists(st.lists(events, min_size=1, max_size=15), min_size=1, max_size=6))
def test_chunks_through_redis_decide_and_learn_like_the_engine_in_memory(store, policy, chunks):
    store.client.flushall()
    engine = Engine(policy)
    for chunk in chunks:
        assert observe(store, policy, chunk) == [replace(decision, id="") for decision in engine.observe_all(chunk)]
    workers = list(engine.memory.workers)
    assert counts(load(store, policy, [], workers)[0].memory, workers) == counts(engine.memory, workers)


def test_of_two_owners_the_second_changes_nothing(store):
    observe(store, FOUR, [Answer(task="other", label="a")])
    first, second = (prepare(store, FOUR, [Answer(task=task, label="a")])[0] for task in "xy")
    commit(*first)
    with pytest.raises(FencedError):
        commit(*second)
    assert [decision.task for decision in latest_decisions(load(store, FOUR, "xy")[0].memory)] == ["x"]


def test_an_owner_notices_that_redis_was_flushed(store):
    commit(shard := own(store))
    store.client.flushall()
    with pytest.raises(FencedError):
        commit(shard)


def test_a_redis_that_is_out_of_memory_takes_no_part_of_a_commit(store):
    shards, _ = prepare(store, FOUR, [Answer(task="t", worker="w", label="a")])
    store.client.config_set("maxmemory", 1)
    try:
        with pytest.raises(ServerError, match="maxmemory"):
            commit(*shards)
    finally:
        store.client.config_set("maxmemory", 0)
    assert store.client.dbsize() == 0


def test_a_commit_that_fails_halfway_is_not_made_again(store):
    shards, _ = prepare(store, FOUR, [Answer(task="t", worker="w", label="a")])
    store.client.set(shards[0].prefix + "default:open", "another program's")
    for attempt in (lambda: commit(*shards), lambda: own(store)):
        with pytest.raises(UnsafeError, match="halfway"):
            attempt()


def expire_all(server):
    shard = own(Store(Settings(redis=server.url, settled_days=1e-9)))
    for _ in expire(shard, lambda *_: None):
        commit(shard)
    shard.close()


def test_only_settled_tasks_expire_and_their_verdicts_stand(server, store):
    answers = [Answer(task=task, label="a") for task in ("open", "reopened", "settled")]
    *_, stop = observe(store, FOUR, [*answers, Close(task="reopened"), Close(task="settled")])
    observe(store, FOUR, [Reopen(task="reopened")])
    expire_all(server)
    assert sorted(store.client.hkeys(own(store).prefix + "default:tasks")) == [b"open", b"reopened"]
    (late,) = observe(store, FOUR, [Answer(task="settled", label="b")])
    assert late == replace(stop, n_min=None)
    (truth,) = observe(store, FOUR, [Truth(task="settled", label="b")])
    assert (truth.action, truth.label, truth.answers, truth.revision) == ("stop", "b", 1, stop.revision + 1)
    expire_all(server)
    assert observe(store, FOUR, [Answer(task="settled", label="a")]) == [truth]


def test_audits_prove_as_much_after_their_tasks_have_expired(server, store):
    policy = Policy(labels=LABELS, rule="fixed", answers=2, target=0.8, audit_share=0.5)
    answers, engine = [Answer(task=task, label="a") for task in range(300) for _ in range(2)], Engine(policy)
    engine.observe_all(answers)
    asked = [decision.task for decision in observe(store, policy, answers) if decision.audit]
    truths = [Truth(task=task, label="a" if place % 50 else "b") for place, task in enumerate(asked)]
    expire_all(server)
    engine.observe_all(truths)
    observe(store, policy, truths)
    late, timely = queue_status(load(store, policy)[0].memory, ()), engine.status()
    assert (late.promise, late.recall, late.settled) == (timely.promise, timely.recall, 300)
    assert late.promise.holds


def test_a_repeated_event_does_not_reset_the_idle_time(store):
    answer, key = Answer(task="t", worker="w", label="a"), own(store).prefix + "default:open"
    policy = FOUR.revised(stalled_minutes=1e-5)

    def times_after(event):
        time.sleep(0.01)
        observe(store, policy, [event])
        return store.client.zscore(key, "t"), load(store, policy, ["t"])[1].changed[0]

    first, repeated, later = times_after(answer), times_after(answer), times_after(Answer(task="t", label="b"))
    assert first == repeated
    assert min(later) > max(first)


def used_memory(store):
    store.client.connection_pool.disconnect()
    store.client.client_kill_filter(_type="normal")  # their buffers would count
    return store.client.info("memory")["used_memory"]


def test_an_expired_task_takes_at_most_64_bytes_beyond_its_id_and_is_found_again(server, store):
    def settle(tasks):
        stops = observe(store, FOUR.revised(answers=1), [Answer(task=f"t{task:07}", label="a") for task in tasks])
        expire_all(server)
        return stops

    first = settle(range(1000))
    before = used_memory(store)
    stops = [*first, *settle(range(1000, 4000)), *settle(range(4000, 21_000))]
    each = (used_memory(store) - before) / 20_000 - 8
    print(f"{each:.0f} bytes")
    assert 20 < each <= 64
    found = latest_decisions(load(store, FOUR, [stop.task for stop in stops])[0].memory)
    assert found == [replace(stop, n_min=None) for stop in stops]


@pytest.mark.parametrize("with_ids", [False, True], ids=["plain", "with event ids"])
def test_a_settled_task_of_four_answers_takes_at_most_300_bytes_beyond_its_ids(store, with_ids):
    def settle(tasks):
        for start in tasks[::1000]:
            answers = [
                Answer(
                    task=f"t{task:07}",
                    worker=f"w{(task + turn) % 50:03}",
                    label="a",
                    id=f"e{task:07}-{turn}" if with_ids else None,
                )
                for task in range(start, start + 1000)
                for turn in range(4)
            ]
            assert observe(store, FOUR, answers)[-1].action == "stop"
        return used_memory(store)

    before = settle(range(1000))
    each = (settle(range(1000, 21_000)) - before) / 20_000 - (8 + 4 * 4 + 4 * 10 * with_ids)
    print(f"{each:.0f} bytes")
    assert 100 < each <= 300


def test_a_worker_takes_room_only_for_the_labels_that_they_have_met(store):
    sizes = {}
    for labels in (10, 1000):
        store.client.flushall()
        events = [Truth(task="t", label=labels - 1), Answer(task="t", worker="w", label=1)]
        observe(store, Policy(labels=list(range(labels))), events)
        sizes[labels] = store.client.hstrlen(own(store, "models").prefix + "default:workers", "w")
    assert sizes[10] == sizes[1000] > 0
