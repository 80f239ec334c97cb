"""`dead_letters`, `stalled` and `experts_behind`, which need a clock."""

import time
from collections.abc import Collection

from stream_app.commit.servers import Servers
from stream_app.engine.state.sharding import shards_of
from stream_app.events import DEFAULT_QUEUE, Alert
from stream_app.store.keys import shard_keys
from stream_app.store.model import Notes
from stream_app.store.progress import ask_each, longest_waiting
from stream_app.store.shard import read_heads
from stream_app.store.store import Store
from stream_app.store.tasks import NOT_BEGUN

WATCH_SECONDS = 1
QUEUES_AT_A_TIME = 25  # more take turns, or a thousand idle queues would keep a core busy


class Rota:
    def __init__(self, servers: Servers) -> None:
        self._servers, self._looked = servers, time.monotonic()
        self._waiting: list[tuple[str, int]] = []

    def due(self, shards: Collection[int]) -> list[tuple[str, int]]:
        """The queues of these shards whose turn it is, each with its shard."""
        if time.monotonic() - self._looked < WATCH_SECONDS:
            return []
        self._looked, servers = time.monotonic(), self._servers
        if not self._waiting:
            queues = list(servers.rulebooks.log.history) or [DEFAULT_QUEUE]
            homes = shards_of(queues, servers.shards).tolist()
            self._waiting = [(queue, home) for queue, home in zip(queues, homes, strict=True) if home in shards]
        turn, self._waiting = self._waiting[:QUEUES_AT_A_TIME], self._waiting[QUEUES_AT_A_TIME:]
        if turn and not all(read_heads(servers.store, "tasks")):
            return []  # tasks that have yet to be restored are not gone
        return [(queue, home) for queue, home in turn if home in shards]


def look_at_traffic(servers: Servers, queue: str, notes: Notes) -> list[Alert]:
    now, records = time.time(), sum(notes.decisions.values()) + notes.letters
    alerts = [notes.dead_letters.look(queue, now, records, notes.letters, notes.letter_reason)]
    if queue in servers.rulebooks.log.history:
        keys, policy = shard_keys(queue), servers.rulebooks.latest(queue).policy
        minutes, hours = policy.stalled_minutes, policy.expert_hours
        if idle := _overdue(servers.store, keys.open, now - 60 * minutes, notes.stall.idle):
            alerts.append(notes.stall.look(queue, now, minutes, *idle))
        if late := _overdue(servers.store, keys.audits, now - 3600 * hours, notes.experts.idle):
            alerts.append(notes.experts.look(queue, now, hours, *late))
    return list(filter(None, alerts))


def _overdue(store: Store, key: str, limit: float, before: int) -> tuple[int, int, str] | None:
    """How many tasks an index has, how many are from before the limit, and the oldest. None if there is no news."""
    overdue = sum(ask_each(store, ("ZCOUNT", key, "-inf", limit)))
    if not (overdue or before):
        return None
    waiting = sum(ask_each(store, ("ZCOUNT", key, "-inf", NOT_BEGUN)))
    return waiting, overdue, "".join(task for _, task in longest_waiting(store, key, 0, 1))
