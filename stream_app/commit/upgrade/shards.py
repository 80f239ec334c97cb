"""All shards of both kinds, in the hands of one upgrade."""

from collections.abc import Iterator, Sequence
from itertools import compress

from stream_app.commit.protocol import Protocol
from stream_app.commit.recovery import Progress, close_all, recover
from stream_app.commit.servers import Servers
from stream_app.engine.record import Table
from stream_app.engine.state.sharding import shards_of
from stream_app.store.shard import Shard


class Shards:
    def __init__(self, servers: Servers) -> None:
        self.protocols = Protocol(servers, "tasks"), Protocol(servers, "models")
        self.all: list[Shard] = []

    def open(self, on_progress: Progress) -> None:
        close_all(self.all)
        self.tasks, self.models = (recover(p, range(p.servers.shards), on_progress) for p in self.protocols)
        self.all = [*self.tasks.values(), *self.models.values()]

    def by_home(self, names: Sequence[str]) -> Iterator[tuple[Shard, Table, list[str]]]:
        """Each shard of tasks that has some of these, with a mask for them and their names."""
        homes = shards_of(names, len(self.tasks))
        for home in set(homes.tolist()):
            yield self.tasks[home], homes == home, list(compress(names, homes == home))

    def commit(self, stage: int | None = None) -> None:
        for shard in self.all:
            shard.head.stage = shard.head.stage if stage is None else stage
        for protocol, shards in zip(self.protocols, (self.tasks, self.models), strict=True):
            protocol.commit([shard for shard in shards.values() if shard.is_changed()])
