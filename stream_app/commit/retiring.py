"""A finished queue's state is removed, once its labels are safe."""

from collections.abc import Callable
from itertools import islice
from urllib.parse import quote

import msgspec

from stream_app.commit.pausing import Pause
from stream_app.commit.servers import Servers
from stream_app.parts import part_queue
from stream_app.store.commit import Output
from stream_app.store.keys import NOTES, POOLS, shard_keys
from stream_app.store.model import Notes
from stream_app.store.shard import PAGE, Shard


def retire(servers: Servers, queue: str, save_labels: Callable[[], None]) -> None:
    """`save_labels` is called when nothing can change them any more. If it raises, nothing is removed."""
    pause, log, store = Pause(servers), servers.rulebooks.log, servers.store

    of_parts = quote(part_queue(queue, ""), safe="")

    def work(tasks: list[Shard], models: list[Shard]) -> None:
        if queue not in log.retired:  # else an earlier run was interrupted
            save_labels()
            for shard in tasks:
                shard.check()  # or the service has gone on meanwhile, and the saved labels are not the last
            log.retire(queue)
        for shard in (*tasks, *models):
            if shard.kind == "models":
                _remove_model(shard, queue)
            for key in [key for key in shard.keys if key in shard_keys(queue) or key.startswith(of_parts)]:
                shard.remove(key)
            pause.commit(shard)
        pause.drop_the_past(tasks)
        pause.drop_the_past(models)

    pause.run(work)
    with store.reporting():
        keys = store.client.scan_iter(f"{store.queue_keys(queue).prefix}*", PAGE)
        while some := list(islice(keys, PAGE)):
            store.ask([("UNLINK", key) for key in some])
    log.drop_the_past()


def _remove_model(shard: Shard, queue: str) -> None:
    if alerts := Notes.unpack(*shard.ask(("HGET", NOTES, queue))).alerts.values():
        ended = [msgspec.json.encode(alert.ended("The queue was retired.")) for alert in alerts]
        shard.next.outbox.append(Output("alerts", [queue] * len(ended), ended))
    for key in (NOTES, POOLS):
        shard.change("HDEL", key, [queue])
    parts = part_queue(queue, "").encode()
    shard.change("HDEL", POOLS, [name for name in shard.ask(("HKEYS", POOLS))[0] if name.startswith(parts)])
