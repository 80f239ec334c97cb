"""Format 1 in Redis: a key for each task and worker, and records as `format1.json` describes them."""

import logging
import time
from collections import defaultdict
from collections.abc import Iterator
from importlib.resources import files
from itertools import chain, compress, islice
from typing import Any
from urllib.parse import unquote

import msgspec
import numpy as np

from stream_app.commit.servers import Servers
from stream_app.commit.upgrade.shards import Shards
from stream_app.engine.detectors.traffic import DeadLetterWatch, StallWatch
from stream_app.engine.record import Table
from stream_app.engine.state.layout import COIN, CROWD, MODEL, StoredEntry, StoredTask
from stream_app.engine.state.sharding import shards_of
from stream_app.errors import UnsafeError
from stream_app.events import Alert
from stream_app.kafka.cluster import Offsets
from stream_app.settings import Topic
from stream_app.store.commit import Output
from stream_app.store.keys import FORMAT, NOTES, shard_keys
from stream_app.store.model import Model, Notes
from stream_app.store.schema import converted, copy_by_name, parse_schema
from stream_app.store.shard import Shard
from stream_app.store.store import paired
from stream_app.store.tasks import StoredTasks, padded_ids

PAGE = 2000  # keys

OLD = parse_schema(files(__package__).joinpath("format1.json").read_text())
_QUEUE_KEYS = ("pool", "workers", "open", "audits", "alerts", "traffic", "decisions")
_CONSENSUS = {"workers": 0.8, "pool": 0.2, "share": 0.08}  # the weights with which its tasks taught
_MOVED = "-of-format-1"
_ONE = 1024

log = logging.getLogger(__name__)


class Outbox(msgspec.Struct, array_like=True):
    marks: dict[Topic, Offsets]
    """No output of the partition's last commit, or of a later one, lies before these offsets."""
    outputs: dict[Topic, tuple[list[str], bytes]] = {}
    """Their keys, and their values as JSON Lines."""


class _Watches(msgspec.Struct):
    dead_letters: DeadLetterWatch = msgspec.field(default_factory=DeadLetterWatch)
    stall: StallWatch = msgspec.field(default_factory=StallWatch)
    unsent: list[Alert] = []


def fence(servers: Servers) -> None:
    """From here on, an instance of the earlier release commits nothing, and exits."""
    about = servers.store.about()
    if int(about.get(b"format", FORMAT)) < FORMAT:
        if b"torn" in about:
            raise UnsafeError(
                f"Redis at {servers.store.address} refused a commit halfway, so its state is in doubt. Delete the keys "
                f"{servers.settings.namespace}:* and start again"
            )
        servers.check_source(about[b"topic"].decode())
        log.info("Upgrading the state to format %s.", FORMAT)
        keys = servers.store.keys
        marking = "HSET", keys.about, "format", FORMAT, "upgrading", 1
        moving = ("RENAMENX", keys.cursors, keys.cursors + _MOVED), ("SET", keys.cursors, "moved")
        servers.store.ask([marking, *moving], atomic=True)


def _is_there(servers: Servers) -> bool:
    return b"upgrading" in servers.store.about()


def _hash(servers: Servers, key: str) -> dict[bytes, bytes]:
    return paired(*servers.store.ask([("HGETALL", key)]))


def cursors(servers: Servers) -> Offsets:
    found = _hash(servers, servers.store.keys.cursors + _MOVED) if _is_there(servers) else {}
    return {int(partition): int(cursor) for partition, cursor in found.items()}


def outboxes(servers: Servers) -> dict[int, Outbox]:
    found = _hash(servers, f"{servers.settings.namespace}:outboxes") if _is_there(servers) else {}
    return {int(partition): msgspec.msgpack.decode(packed, type=Outbox) for partition, packed in found.items()}


def _pages(servers: Servers) -> Iterator[tuple[str, str, list[str]]]:
    """Some ids at a time, with their queue and whether they are of a task or a worker."""
    with servers.store.reporting():
        keys = servers.store.client.scan_iter(f"{servers.settings.namespace}:*", PAGE)
        while page := list(islice(keys, PAGE)):
            ids = defaultdict(list)
            for words in (key.decode().split(":", 3) for key in page):
                if len(words) == 4 and words[2] in ("task", "worker") and not words[1].startswith(("{", "@")):
                    ids[unquote(words[1]), words[2]].append(words[3])
            yield from ((queue, kind, some) for (queue, kind), some in ids.items())


def copy(servers: Servers, shards: Shards) -> None:
    for shard in shards.tasks.values():
        shard.head.cursors = {p: at for p, at in cursors(servers).items() if p % servers.shards == shard.number}
    if not _is_there(servers):
        return
    for queue in {*servers.rulebooks.log.history, "default"}:
        _copy_queue(servers, shards, queue)
        shards.commit()
    for queue, kind, ids in _pages(servers):
        (_copy_tasks if kind == "task" else _copy_workers)(servers, shards, queue, ids)
        shards.commit()


def remove(servers: Servers) -> None:
    if not _is_there(servers):
        return
    store, namespace = servers.store, servers.settings.namespace
    for queue, kind, ids in _pages(servers):
        keys = [f"{store.queue_keys(queue).prefix}{kind}:{name}" for name in ids]
        store.ask([("UNLINK", *keys)] if kind == "task" else [("HDEL", key, "counts", "gauges") for key in keys])
    queues = {*servers.rulebooks.log.history, "default"}
    keys = [store.queue_keys(queue).prefix + name for queue in queues for name in _QUEUE_KEYS]
    store.ask(
        [
            ("UNLINK", store.keys.cursors + _MOVED, f"{namespace}:outboxes", *keys),
            ("HDEL", store.keys.about, "upgrading", "topic"),
        ]
    )


def _copy_tasks(servers: Servers, shards: Shards, queue: str, names: list[str]) -> None:
    prefix, keys, now = servers.store.queue_keys(queue).prefix, shard_keys(queue), time.time()
    values, *times = servers.store.ask(
        [
            ("MGET", *(f"{prefix}task:{name}" for name in names)),
            *(("ZMSCORE", prefix + key, *names) for key in ("open", "audits")),
        ]
    )
    if not any(values):  # they have just expired
        return
    names, opened, audited = (list(compress(column, values)) for column in (names, *times))
    heads, entries, ids, workers, types = zip(*map(msgspec.msgpack.decode, filter(None, values)), strict=True)
    packed = StoredTasks(
        [float(at or now) for at in opened],
        _with_lessons(np.frombuffer(b"".join(heads), OLD["task"])),
        types,
        converted(np.frombuffer(b"".join(entries), OLD["entry"]), StoredEntry.dtype),
        padded_ids(ids, workers),
        list(chain.from_iterable(workers)),
    ).pack()
    for shard, own, some in shards.by_home(names):
        shard.put(keys.tasks, some, compress(packed, own))
        for key, scores in ((keys.open, opened), (keys.audits, audited)):
            _enlist(shard, key, some, list(compress(scores, own)))


def _enlist(shard: Shard, key: str, names: list[str], scores: list[Any]) -> None:
    shard.change("ZADD", key, [word for pair in zip(scores, names, strict=True) if pair[0] for word in pair])


def _with_lessons(old: Table) -> Table:
    heads, gold = converted(old, StoredTask.dtype), old["truth"] >= 0
    agreed = (old["reason"] != 0) & (old["answers"] > 1) & ~gold
    for place, label in enumerate(("likeliest", "runner_up")):
        lesson = heads["lessons"][:, place]
        lesson["label"] = old[label]
        for name, weight in _CONSENSUS.items():
            lesson[name] = np.round(_ONE * old[f"{label}_chance"].astype(int) / 255 * weight) * agreed
    first = heads["lessons"][:, 0]
    first["label"][gold], first["workers"][gold], first["pool"][gold] = old["truth"][gold], _ONE, _ONE
    first["share"][gold & (old["answers"] > 0)] = _ONE
    return heads


def _model(servers: Servers, shards: Shards, queue: str) -> tuple[Shard, Model]:
    shard, rulebooks = shards.models[int(shards_of([queue], servers.shards)[0])], servers.rulebooks
    return shard, Model(shard, queue, rulebooks.at(queue, len(rulebooks.log.history.get(queue, [0]))), rulebooks)


def _fill(model: Model, rows: str, row: slice, *sources: Table) -> None:
    """Each field goes to whichever table now has one of its name."""
    for name, part in MODEL.items():
        for source in sources if part.rows == rows else ():
            copy_by_name(getattr(model.memory.state, name)[row], source)


def _split(value: bytes, head: str, rest: str) -> tuple[Table, Table]:
    size = OLD[head].itemsize
    return np.frombuffer(value[:size], OLD[head]), np.frombuffer(value[size:], OLD[rest])


def _copy_workers(servers: Servers, shards: Shards, queue: str, names: list[str]) -> None:
    (shard, model), keys, names = _model(servers, shards, queue), servers.store.queue_keys(queue), list(set(names))
    scores, *found = servers.store.ask(
        [("ZMSCORE", keys.prefix + "workers", *names), *(("HMGET", keys.worker + n, "counts", "gauges") for n in names)]
    )
    rows = np.array(model.memory.add_workers(names))
    heads, labels = zip(
        *(_split(counts or bytes(OLD["worker"].itemsize), "worker", "worker label") for counts, _ in found), strict=True
    )
    gauges = b"".join(gauges or bytes(OLD["worker gauges"].itemsize) for _, gauges in found)
    counts = np.frombuffer(b"".join(map(bytes, heads)), OLD["worker"])
    _fill(model, "worker", slice(1, None), counts, np.frombuffer(gauges, OLD["worker gauges"]))
    used, table = np.frombuffer(b"".join(map(bytes, labels)), OLD["worker label"]), model.memory.state.worker_labels
    table[rows.repeat(list(map(len, labels))), used["label"]] = converted(used["counts"], table.dtype)
    model.save_workers(shard, rows)
    _enlist(shard, shard_keys(queue).recent, names, scores)


def _copy_queue(servers: Servers, shards: Shards, queue: str) -> None:
    prefix = servers.store.queue_keys(queue).prefix
    pool, alerts, traffic, decisions = (
        _hash(servers, prefix + name) for name in ("pool", "alerts", "traffic", "decisions")
    )
    shard = shards.models[int(shards_of([queue], servers.shards)[0])]
    watches = msgspec.json.decode(traffic.get(b"vigil", b"{}"), type=_Watches)
    notes = Notes(
        alerts={name.decode(): msgspec.json.decode(alert, type=Alert) for name, alert in alerts.items()},
        decisions={reason.decode(): int(count) for reason, count in decisions.items()},
        letters=int(traffic.get(b"letters", 0)),
        letter_reason=traffic.get(b"reason", b"").decode(),
        dead_letters=watches.dead_letters,
        stall=watches.stall,
    )
    shard.put(NOTES, [queue], [msgspec.json.encode(notes)])
    if watches.unsent:
        shard.next.outbox.append(
            Output("alerts", [queue] * len(watches.unsent), list(map(msgspec.json.encode, watches.unsent)))
        )
    if not pool:
        return

    _, model = _model(servers, shards, queue)
    counts, labels = _split(pool[b"counts"], "pool", "pool label")
    gauges = np.frombuffer(pool[b"gauges"], OLD["gauges"])
    model.reach(int(counts["policy_version"][0]))
    _fill(model, "one", slice(None), counts, gauges)
    state, (awaited,) = model.memory.state, servers.store.ask([("ZCARD", prefix + "audits")])
    state.pool["awaited"] = state.gauges["pace"]["awaited"] = awaited
    state.gauges["pace"]["tasks"] = counts["reasons"].sum()
    for account in (state.pool, state.gauges):  # it kept no money, so its answers get today's price
        account["spent"][0, CROWD] = round(int(counts["bought"][0]) * model.memory.rulebook.policy.price / COIN)
    _fill(model, "label", slice(None), labels)
    for field, value in pool.items():
        if field.startswith(b"type:"):
            model.memory.add_task_types([name := field.decode().removeprefix("type:") or None])
            row = model.memory.task_types[name]
            _fill(model, "type", slice(row, row + 1), np.frombuffer(value, OLD["task type"]))
    if anonymous := pool.get(b"anonymous"):
        _fill(model, "worker", slice(1), np.frombuffer(anonymous, OLD["worker"], 1))
    model.save_pool(shard)
    model.save_workers(shard, np.arange(1))
