"""The running service: the Faust app, its two agents, and how it starts and stops."""

import asyncio
import logging
import threading
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any

import faust
import redis
import uvloop
from faust.app.base import BootStrategy

from stream_app.commit.deciding import Decider
from stream_app.commit.learning import Learner
from stream_app.commit.outages import Outages
from stream_app.commit.owner import Owner
from stream_app.commit.servers import Servers
from stream_app.commit.upgrade import set_up
from stream_app.engine.warm_up import compile_engine, compile_rubrics
from stream_app.errors import ServerError
from stream_app.kafka import Cluster
from stream_app.kafka.membership import Membership
from stream_app.settings import Settings
from stream_app.store import Store
from stream_app.web import Web

REFRESH_SECONDS = 0.5  # how soon a new policy is seen
TRIM_SECONDS = 60
GUARD_SECONDS = 5  # how soon policies that Kafka has dropped are back
STOP_SECONDS = 8  # within Docker's ten; nothing is lost by giving up on a server that does not answer

log = logging.getLogger(__name__)


class Service:
    def __init__(self, settings: Settings, redis_client: redis.Redis | None = None) -> None:
        """Raises ServerError if Kafka or Redis cannot be reached."""
        self.settings, self.outages = settings, Outages()
        store = Store(settings, redis_client)
        self.servers = servers = Servers(Cluster(settings), store)
        self.web = Web(servers.cluster, store, servers.rulebooks.log, self._is_ready)
        compile_engine()
        if any(versions[-1].policy.is_rubric for versions in servers.rulebooks.log.history.values()):
            compile_rubrics()  # it takes as long again, so others do not wait for it
        self.decider = Decider(servers, self.outages, self.web.metrics.time_records)
        self.learner = Learner(servers, self.outages)
        self.ready, self.stopping = threading.Event(), threading.Event()
        self._has_joined = False
        self._failure: BaseException | None = None

    def run(self) -> None:
        """Until `stopping` is set. An agent's unexpected error ends it too: Faust alone would skip the events."""
        uvloop.run(self._run())
        if self._failure:
            raise self._failure

    @contextmanager
    def running(self) -> Iterator[Service]:
        """In a thread, beside the caller."""
        with ThreadPoolExecutor(1) as thread:
            outcome = thread.submit(self.run)
            try:
                while not (self.ready.wait(0.05) or outcome.done()):
                    pass
                if not outcome.done():
                    yield self
            finally:
                self.stopping.set()
                outcome.result()

    async def _run(self) -> None:
        app = _App(self.settings.namespace, web_enabled=False, loop=asyncio.get_running_loop())
        self._add_agent(app, "decide", self.decider)
        self._add_agent(app, "learn", self.learner)
        self._add_timer(app, REFRESH_SECONDS, self._refresh)
        self._add_timer(app, TRIM_SECONDS, self._trim)
        self._add_timer(app, GUARD_SECONDS, self._guard_policies)
        async with self.web.serving():
            await self._supervise(app.start())
            member = asyncio.ensure_future(self._supervise(asyncio.to_thread(self._take_part)))
            while not (self.stopping.is_set() or app.should_stop):
                await asyncio.sleep(0.05)
        self._failure = self._failure or app.crash_reason
        self.stopping.set()
        await asyncio.wait([member], timeout=STOP_SECONDS)
        await app.stop()

    def _add_agent(self, app: faust.App, name: str, owner: Owner) -> None:
        """One event of the stream is a whole chunk, since Faust spends more on an event than the engine does."""
        thread = ThreadPoolExecutor(1, name)  # always the same, since the allocator keeps memory for each thread

        stopping = self.stopping

        def call(work: Callable[..., Any], *arguments: object) -> Awaitable[Any]:
            return self._supervise(app.loop.run_in_executor(thread, work, *arguments))

        class Chunks(faust.Channel[Any]):
            """It fetches only when the agent is done with the last chunk."""

            async def __anext__(self) -> Any:
                while not self.app.should_stop:
                    if stopping.is_set():
                        await asyncio.sleep(0.05)
                    elif chunk := await call(owner.fetch):
                        return chunk
                raise StopAsyncIteration

        async def agent(stream: Any) -> None:
            async for chunk in stream:
                await call(owner.handle, chunk)

        app.agent(Chunks(app), name=name)(agent)

    def _add_timer(self, app: faust.App, seconds: float, work: Callable[[], None]) -> None:
        async def tick() -> None:
            await self._supervise(asyncio.to_thread(work))

        app.timer(seconds, name=work.__name__)(tick)

    def _take_part(self) -> None:
        """In the consumer group, from when the shards exist until the service stops."""
        while not self._set_up():
            if self.stopping.wait(REFRESH_SECONDS):
                return
        membership = Membership(self.servers.cluster, self._assign)
        try:
            while not self.stopping.is_set():
                if (problem := membership.poll(0.1)) and not self.ready.is_set():
                    log.warning("Waiting to join the consumer group %s: %s", self.settings.namespace, problem)
                if not self.ready.is_set() and self._is_ready():
                    log.info("Ready: deciding %s on %s.", self.settings.topic("events"), self.settings.kafka)
                    self.ready.set()
                membership.report(self.decider.cursors if self.decider.shards else {})
        finally:
            self._assign(None)
            membership.close()

    def _set_up(self) -> bool:
        with self.outages.watching("set up"):
            set_up(self.servers)
            return True
        return False

    def _assign(self, partitions: list[int] | None) -> None:
        for owner in (self.decider, self.learner):
            owner.assign([partition for partition in partitions or () if partition < self.servers.shards])
        self._has_joined |= partitions is not None

    def _is_ready(self) -> bool:
        return self._has_joined and self.decider.is_open and self.learner.is_open and not self.outages.current

    def _refresh(self) -> None:
        with self.outages.watching("refresh"):
            self.servers.refresh()

    def _guard_policies(self) -> None:
        """The topic's retention can change after the checks at the start."""
        with suppress(ServerError):  # `_refresh` reports an outage
            if 0 in self.decider.shards and self.servers.rulebooks.log.restore_dropped():
                log.warning("Kafka dropped policies, so they were written again. Run `minanswers doctor`.")

    def _trim(self) -> None:
        for topic, offsets in (self.decider.disposable | self.learner.disposable).items():
            try:
                self.servers.cluster.trim(topic, offsets)
            except ServerError as error:
                if not self.outages.current:
                    log.warning("A topic keeps growing: %s", error)

    async def _supervise(self, work: Awaitable[Any]) -> Any:
        try:
            return await work
        except Exception as error:
            self._failure = self._failure or error
            self.stopping.set()


class _WithoutKafka(BootStrategy):
    """The agents' streams come from the one Kafka client that all else uses."""

    def server(self) -> Any:
        return self.agents()


class _App(faust.App):
    BootStrategy = _WithoutKafka
    logger = logging.getLogger("faust.app")

    def _create_directories(self) -> None:
        """There are no tables, and the working folder may be read-only."""

    async def _wait_for_table_recovery_completed(self) -> bool:
        return False
