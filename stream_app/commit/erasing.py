"""A worker's id gives way to an alias in all state, so that their answers count as before."""

from collections.abc import Iterator
from urllib.parse import unquote

import msgspec

from stream_app.commit.pausing import Pause
from stream_app.commit.servers import Servers
from stream_app.connectors.label_studio.ledger import erase_from_ledgers
from stream_app.parts import is_part_queue
from stream_app.store.commit import Output
from stream_app.store.keys import NOTES, shard_keys
from stream_app.store.model import Notes
from stream_app.store.shard import PAGE, Shard
from stream_app.store.store import paired
from stream_app.store.tasks import with_worker_renamed


def erase(servers: Servers, worker: str) -> tuple[str, int]:
    """Returns the alias, and how many tasks had the id. If it is interrupted, it can be run again."""
    pause, log = Pause(servers), servers.rulebooks.log
    renamed: set[tuple[str, bytes]] = set()

    def work(tasks: list[Shard], models: list[Shard]) -> str:
        alias = log.erase(worker)
        for shard in tasks:
            pause.follow(shard, _rename_in_tasks(shard, worker, alias, renamed))
        for shard in models:
            pause.follow(shard, _rename_in_models(servers, shard, worker, alias))
        erase_from_ledgers(servers.store, log.erasures)
        pause.drop_the_past(tasks)
        pause.drop_the_past(models)
        return alias

    alias = pause.run(work)
    log.drop_the_past()
    return alias, len(renamed)


def _rename_in_tasks(shard: Shard, worker: str, alias: str, renamed: set[tuple[str, bytes]]) -> Iterator[None]:
    packed = msgspec.msgpack.encode(worker)
    for key in [key for key in shard.keys if key.endswith(":tasks")]:
        for page in shard.scan("HSCAN", key):
            for task, value in paired(page).items():
                if packed in value and (new := with_worker_renamed(value, worker, alias)):
                    shard.put(key, [task], [new])
                    renamed.add((key, task))
            if len(shard.next.changes) >= PAGE:  # a commit for each page would double the pause
                yield
    yield


def _rename_in_models(servers: Servers, shard: Shard, worker: str, alias: str) -> Iterator[None]:
    store, erasures = servers.store, servers.rulebooks.log.erasures
    for queue in [unquote(key.removesuffix(":workers")) for key in shard.keys if key.endswith(":workers")]:
        keys, shown = shard_keys(queue), store.queue_keys(queue).worker
        if posterior := store.ask([("HGETALL", shown + worker)])[0]:
            store.ask([("HSET", shown + alias, *posterior), ("UNLINK", shown + worker)])
        row, seen, packed = shard.ask(
            ("HGET", keys.workers, worker), ("ZSCORE", keys.recent, worker), ("HGET", NOTES, queue)
        )
        if row is None:
            continue
        shard.put(keys.workers, [alias], [row])
        shard.change("HDEL", keys.workers, [worker])
        if is_part_queue(queue):  # its whole has all the rest
            continue
        if trail := shard.ask(("HGET", keys.trails, worker))[0]:
            shard.put(keys.trails, [alias], [trail])
            shard.change("HDEL", keys.trails, [worker])
        shard.enlist(keys.recent, [alias], float(seen or 0))
        shard.change("ZREM", keys.recent, [worker])
        notes = Notes.unpack(packed)
        own = [alert for alert in notes.alerts.values() if alert.evidence.get("worker") == worker]
        notes.alerts = {name: erasures.in_alert(alert) for name, alert in notes.alerts.items() if alert not in own}
        shard.put(NOTES, [queue], [msgspec.json.encode(notes)])
        if own:  # nothing could end them later, since their names hold the id
            ended = [alert.ended("The worker was erased.") for alert in own]
            shard.next.outbox.append(Output("alerts", [queue] * len(own), list(map(msgspec.json.encode, ended))))
        yield
    yield
