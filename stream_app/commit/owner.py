"""What both agents do with their shards: recover them, fetch their input, and look after them in between."""

import logging
import threading
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress

from confluent_kafka import Message

from stream_app.commit.journal import checkpoint, needs_checkpoint
from stream_app.commit.outages import Outages
from stream_app.commit.protocol import Protocol
from stream_app.commit.recovery import check_held, close_all, recover
from stream_app.commit.servers import Servers
from stream_app.errors import ServerError, UnsafeError
from stream_app.kafka.cluster import Offsets
from stream_app.kafka.feed import Feed
from stream_app.kafka.parcels import Inbox
from stream_app.settings import OwnTopic, Topic
from stream_app.store.commit import NEW
from stream_app.store.keys import Kind
from stream_app.store.shard import FencedError, Shard

SWEEP_SECONDS = 2  # between looks at every shard, so that a loss in Redis shows without traffic
WAIT_SECONDS = 0.1  # for input
RETRY_SECONDS = 0.5
PROBATION_SECONDS = 1.5  # before an outage counts as over: a new feed is refused only after a moment
CHORE_SHARE = 0.2  # of the time, while there is input
HAND_OVER_SECONDS = 5

log = logging.getLogger(__name__)


Chunk = list[Message]


class Owner(ABC):
    """One thread calls `fetch` and `handle` in turn, and any may call `assign`."""

    kind: Kind
    inbox_topic: OwnTopic

    def __init__(self, servers: Servers, outages: Outages) -> None:
        self.servers, self.protocol, self._outages = servers, Protocol(servers, self.kind), outages
        self.shards: dict[int, Shard] = {}
        self.inboxes: dict[int, Inbox] = {}
        self.disposable: dict[OwnTopic, Offsets] = {}
        """Records before these offsets are no longer needed."""
        self._feed: Feed | None = None
        self._fetched: Chunk | None = None  # and not handled yet
        self._wanted: Collection[int] = ()
        self._held: Collection[int] = ()
        self._lock = threading.RLock()
        self._chores: deque[tuple[Shard, Iterator[None]]] = deque()
        self._swept = self._rested = self._retry = self._opened = 0.0
        self._numbers: Offsets = {}  # of the commits at the last sweep

    @abstractmethod
    def _begin(self) -> dict[Topic, Offsets]:
        """Start afresh on recovered shards. Returns where to read, beside the inboxes."""

    @abstractmethod
    def _take(self, feed: Feed, seconds: float) -> list[Message]:
        """The next chunk, after a wait of at most so long."""

    @abstractmethod
    def _handle(self, records: list[Message]) -> None: ...

    @abstractmethod
    def _tend(self, shard: Shard, feed: Feed) -> Iterator[None] | None:
        """Called at each sweep while the shard has no chore. Returns one, if one is due."""

    @abstractmethod
    def _finish(self, feed: Feed) -> None:
        """Before the shards are handed over."""

    @property
    def is_open(self) -> bool:
        """Whether it has recovered the shards that it was given."""
        return not self._wanted or self._held is self._wanted

    def assign(self, numbers: Collection[int]) -> None:
        """The present shards are first left in good order, unless a server holds that up."""
        self._wanted = ()
        if self._lock.acquire(timeout=HAND_OVER_SECONDS):
            try:
                with suppress(FencedError, ServerError):
                    self._hand_over()
            finally:
                self._drop()
                self._lock.release()
        self._wanted = numbers
        self._outages.end(self.kind)

    def _hand_over(self) -> None:
        if self._feed:
            if self._fetched:  # or what is fetched next would overtake it
                self._handle(self._fetched)
            self._finish(self._feed)
            self.protocol.commit([shard for shard in self.shards.values() if shard.has_outbox])

    def fetch(self, seconds: float = WAIT_SECONDS) -> Chunk | None:
        if not self._wanted or time.monotonic() < self._retry:
            time.sleep(seconds)
            return None
        with self._guarded():
            if wanted := self._wanted:
                if self._held is not wanted or self.servers.is_paused:
                    self._drop()
                feed = self._feed or self._open(wanted)
                self._look_after(feed)
                if records := self._take(feed, 0 if self._chores else seconds):
                    self._fetched = records
                    return records
                self._rested = 0
                self.protocol.confirm()
        return None

    def handle(self, chunk: Chunk) -> None:
        with self._guarded():
            if chunk is self._fetched:
                self._fetched = None
                self._handle(chunk)

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        with self._lock:
            try:
                yield
            except FencedError:
                self._drop()
            except ServerError as error:
                self._drop()
                self._retry = time.monotonic() + RETRY_SECONDS
                self._outages.report(self.kind, str(error))
            except BaseException:
                self._drop()  # nothing that is half done may be committed on the way out
                raise
            if self._feed and time.monotonic() - self._opened > PROBATION_SECONDS:
                self._outages.end(self.kind)

    def _open(self, numbers: Collection[int]) -> Feed:
        servers = self.servers
        servers.refresh()
        self.shards = recover(self.protocol, numbers)
        if any(shard.head.stage == NEW for shard in self.shards.values()):
            raise UnsafeError(f"Redis and {servers.settings.topic(self.kind)} have both lost their state")
        servers.store.announce(servers.shards)
        starts = self._begin() | self._open_inboxes()
        for topic, cursors in starts.items():
            check_held(servers.cluster, topic, cursors)
        self.protocol.commit([shard for shard in self.shards.values() if shard.next.changes])
        self._feed, self._held = Feed(servers.cluster, starts), numbers
        self._opened = time.monotonic()
        return self._feed

    def _open_inboxes(self) -> dict[Topic, Offsets]:
        """As they were committed. Returns where to read them."""
        self.inboxes = {n: Inbox(shard.head.inbox, shard.head.seen) for n, shard in self.shards.items()}
        return {self.inbox_topic: {n: inbox.cursor for n, inbox in self.inboxes.items()}}

    def _rewind(self, starts: dict[Topic, Offsets]) -> None:
        """Fetch again what is not committed. The shards stay open, or a long checkpoint might never end."""
        assert self._feed
        self._feed.close()
        self._feed = Feed(self.servers.cluster, starts | self._open_inboxes())

    def _drop(self) -> None:
        if self._feed:
            self._feed.close()
        close_all(self.shards.values())
        self._feed, self._held, self.shards, self.disposable = None, (), {}, {}
        self._fetched = None
        self._chores.clear()

    def note_inbox(self, shard: Shard) -> None:
        """With its next commit, the shard has taken all that its inbox has given."""
        inbox = self.inboxes[shard.number]
        shard.head.inbox, shard.head.seen = inbox.cursor, dict(inbox.seen)

    def _look_after(self, feed: Feed) -> None:
        began = time.monotonic()
        if began - self._swept > min(SWEEP_SECONDS, self.servers.settings.settled_seconds):
            self._swept = began
            self._sweep(feed)
        deadline = began + CHORE_SHARE * min(began - self._rested, 1) * bool(self._rested)
        while self._chores:
            shard, chore = self._chores[0]
            if next(chore, chore) is chore:
                self._chores.popleft()
            elif shard.is_changed():
                self.protocol.commit([shard])
            if time.monotonic() > deadline:
                break
        self._rested = time.monotonic()

    def _sweep(self, feed: Feed) -> None:
        """An empty commit tells a successor that an idle shard's last output has been published."""
        shards, busy = self.shards.values(), {shard for shard, _ in self._chores}
        for shard in shards:
            shard.check()
        self.disposable = {
            self.kind: {n: shard.head.checkpoint.offset for n, shard in self.shards.items()},
            self.inbox_topic: {n: shard.head.inbox for n, shard in self.shards.items()},
        }
        for shard in set(shards) - busy:
            if chore := checkpoint(shard) if needs_checkpoint(shard.head) else self._tend(shard, feed):
                self._chores.append((shard, chore))
        self.protocol.commit([s for s in shards if s.has_outbox and s.head.number == self._numbers.get(s.number)])
        self._numbers = {n: shard.head.number for n, shard in self.shards.items()}
