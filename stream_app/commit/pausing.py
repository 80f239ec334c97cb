"""All shards in one command's hands, while the service waits: for changes that must reach them all at once."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from redis import RedisError

from stream_app.commit.journal import checkpoint
from stream_app.commit.learning import Learner
from stream_app.commit.outages import Outages
from stream_app.commit.protocol import Protocol
from stream_app.commit.recovery import close_all, recover
from stream_app.commit.servers import Servers
from stream_app.commit.upgrade import set_up
from stream_app.errors import ServerError
from stream_app.settings import OwnTopic
from stream_app.store.keys import Kind
from stream_app.store.progress import await_learning
from stream_app.store.shard import FencedError, Shard

LEASE_SECONDS = 30  # for which a command that is killed keeps the service waiting
NOTICE_SECONDS = 1  # in which every instance sees the lease
ATTEMPTS = 10


class Pause:
    def __init__(self, servers: Servers) -> None:
        self._servers = servers
        self._protocols: dict[Kind, Protocol] = {kind: Protocol(servers, kind) for kind in ("tasks", "models")}
        self._shards: list[Shard] = []

    def run[Result](self, work: Callable[[list[Shard], list[Shard]], Result]) -> Result:
        """It is given the shards of tasks and of models, and must be safe to repeat."""
        servers = self._servers
        set_up(servers)
        servers.is_pausing = True
        with self._leased():
            for _ in range(ATTEMPTS):
                time.sleep(NOTICE_SECONDS)
                with suppress(FencedError):
                    tasks = self._take("tasks")
                    self._finish_learning()
                    return work(tasks, self._take("models"))
            raise ServerError("an instance of the service keeps writing: stop it, and run this again")

    @contextmanager
    def _leased(self) -> Iterator[None]:
        """The lease only keeps the service from taking its shards back. Should it lapse, the next commit is fenced."""
        store, done = self._servers.store, threading.Event()
        lease = store.client.lock(store.keys.pause, LEASE_SECONDS, thread_local=False)
        with store.reporting():
            if not lease.acquire(blocking=False):
                raise ServerError(
                    f"another erase or retire is running. One that was killed lets go in {LEASE_SECONDS} s"
                )

        def renew() -> None:
            while not done.wait(LEASE_SECONDS / 6):
                with suppress(RedisError):
                    lease.reacquire()

        threading.Thread(target=renew, daemon=True).start()
        try:
            yield
        finally:
            done.set()
            close_all(self._shards)
            with suppress(RedisError):
                lease.release()

    def commit(self, shard: Shard) -> None:
        self._protocols[shard.kind].commit([shard])

    def follow(self, shard: Shard, steps: Iterator[None]) -> None:
        for _ in steps:
            if shard.is_changed():
                self.commit(shard)

    def drop_the_past(self, shards: list[Shard]) -> None:
        """Checkpoint these shards, all of one kind, and delete what the service's own topics had of them."""
        kind = shards[0].kind
        for shard in shards:
            self.follow(shard, checkpoint(shard))
        self._protocols[kind].confirm()
        inbox: OwnTopic = "forwarded" if kind == "tasks" else "evidence"
        self._servers.cluster.trim(kind, {shard.number: shard.head.checkpoint.offset for shard in shards})
        self._servers.cluster.trim(inbox, {shard.number: shard.head.inbox for shard in shards})

    def _take(self, kind: Kind) -> list[Shard]:
        shards = list(recover(self._protocols[kind], range(self._servers.shards)).values())
        self._shards += shards
        self._protocols[kind].commit(shards)  # from here on Redis refuses their owners
        return shards

    def _finish_learning(self) -> None:
        outages = Outages()
        learner = Learner(self._servers, outages, watching=False)
        for _ in range(ATTEMPTS):
            if await_learning(self._servers.store):
                return
            learner.assign(range(self._servers.shards))
            while chunk := learner.fetch(1):
                learner.handle(chunk)
            learner.assign(())
        raise ServerError("the models are behind the decisions: let `minanswers serve` catch up, and run this again")
