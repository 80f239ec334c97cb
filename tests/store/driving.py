"""The engine on one shard of each kind, a chunk at a time, without Kafka and with nothing kept between chunks."""

import time

import numpy as np

from stream_app.engine import batch
from stream_app.engine.engine import advance
from stream_app.engine.state.layout import Delivery, Event
from stream_app.engine.state.rulebook import Rulebook
from stream_app.store.commit import Commit, Head
from stream_app.store.keys import SCHEMAS
from stream_app.store.model import Model, model_shard
from stream_app.store.schema import DESCRIPTION, SCHEMA
from stream_app.store.shard import Shard
from stream_app.store.tasks import load_tasks


def own(store, kind="tasks"):
    return Shard(store, kind, 0, Head(1, "source"))


def commit(*shards):
    for shard in shards:
        shard.head.number += 1
        shard.write(shard.head, b"", shard.next.changes)
        shard.next = Commit(shard.head)


def load(store, policy, tasks=(), workers=()):
    """The model, and the tasks."""
    model = Model(model_shard(store, "default"), "default", Rulebook(policy, 1), None)
    model.read(workers)
    held = load_tasks(store, model.memory, tasks, model.reach)
    model.need(np.arange(len(model.memory.workers)))
    return model, held


def prepare(store, policy, events):
    """Shards whose commits are yet to be made, and the decisions."""
    shards, names = (own(store), own(store, "models")), [event.task for event in events]
    model, tasks = load(store, policy, names, [getattr(e, "worker", getattr(e, "model", None)) for e in events])
    memory, ids = model.memory, [""] * len(events)
    rows = np.frombuffer(bytearray().join(batch.encode(memory, vars(event)) for event in events), Event.dtype)
    before = tasks.heads(every := np.arange(len(memory.tasks)))
    outcomes, _ = advance(memory, rows, Delivery.zeros(len(events)), ids.__getitem__)
    shards[0].put(SCHEMAS, [SCHEMA], [DESCRIPTION])
    tasks.save(shards[0], every, before, time.time())
    model.save_pool(shards[1])
    model.save_workers(shards[1], model.loaded)
    return shards, list(batch.decisions(memory, outcomes, names, ids))


def observe(store, policy, events):
    shards, decisions = prepare(store, policy, events)
    commit(*shards)
    for shard in shards:
        shard.close()
    return decisions
