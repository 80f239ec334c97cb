"""A shard: keys that live on one node, have one owner, and change together."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

import msgspec

from stream_app.errors import ServerError, UnsafeError
from stream_app.store.commit import Change, Commit, Head
from stream_app.store.keys import HEAD, KEYS, Kind, shard_prefix
from stream_app.store.store import Command, Store, paired, receive, send

PAGE = 1000  # fields in one reply to a scan

_SCANS = {"HSET": "HSCAN", "ZADD": "ZSCAN"}
_decode_head = msgspec.msgpack.Decoder(Head).decode


class FencedError(Exception):
    """A shard is not as its owner left it: another has taken it over, or Redis has lost something."""


class ShardView:
    """A shard as anyone may read it. Keys are given without its prefix."""

    def __init__(self, store: Store, kind: Kind, number: int) -> None:
        self.store, self.kind, self.number = store, kind, number
        self.prefix = shard_prefix(store.settings.namespace, kind, number)

    def placed(self, commands: Iterable[Command]) -> list[Command]:
        return [(command[0], self.prefix + command[1], *command[2:]) for command in commands]

    def ask(self, *commands: Command) -> list[Any]:
        """As of one moment."""
        return self.store.ask(self.placed(commands), atomic=len(commands) > 1)

    def scan(self, command: str, key: str, *options: str, count: int = PAGE) -> Iterator[list[Any]]:
        """Pages of names and values, in turn. A name may come twice."""
        cursor = None
        while cursor != b"0":
            ((cursor, page),) = self.ask((command, key, cursor or 0, *options, "COUNT", count))
            yield page


READ_HEAD: Command = ("HMGET", HEAD, "head", "restoring")


def whole_head(reply: Sequence[Any]) -> Head | None:
    """From the reply to READ_HEAD. None if the shard is empty, or is being restored."""
    return _decode_head(reply[0]) if reply[0] and reply[1] is None else None


def read_heads(store: Store, kind: Kind) -> list[Head | None]:
    commands = [ShardView(store, kind, number).placed([READ_HEAD])[0] for number in range(store.shards)]
    return list(map(whole_head, store.ask(commands)))


class Shard(ShardView):
    """A shard in its owner's hands. After any error it must be opened anew.

    Its own connection watches the head. So Redis refuses a write if anyone else has written since, and a failover or
    a restart, which may have lost commits, cannot pass unnoticed.
    """

    def __init__(self, store: Store, kind: Kind, number: int, first_head: Head) -> None:
        super().__init__(store, kind, number)
        with store.reporting():
            pool = store.pool_for(self.prefix)
            self._connection = pool.connection_class(**pool.connection_kwargs)
            self._connection.connect()  # only this asks Sentinel for the address
        fields = paired(self.ask(("WATCH", HEAD), ("HGETALL", HEAD))[1])
        if b"torn" in fields:
            raise self._torn()
        self._stored: bytes | None = fields.get(b"head")
        self.last: bytes | None = fields.get(b"commit")
        self.restoring = int(fields[b"restoring"]) if b"restoring" in fields else None
        """While it is being restored: the number of the first commit that it holds."""
        self.read_keys()
        self.next = Commit(_decode_head(self._stored) if self._stored else first_head)
        self.journal_end, self.has_outbox = 0, False

    def read_keys(self) -> None:
        """Each with the command that scans it."""
        self.keys = {key.decode(): scan.decode() for key, scan in paired(*self.ask(("HGETALL", KEYS))).items()}

    @property
    def head(self) -> Head:
        """Changes to it go with the next commit."""
        return self.next.head

    def is_changed(self) -> bool:
        grown = _decode_head(self._stored).grown if self._stored else 0
        head = msgspec.structs.replace(self.head, grown=grown)
        return bool(self.next.changes or self.next.copies) or msgspec.msgpack.encode(head) != self._stored

    def change(self, command: str, key: str, arguments: list[Any]) -> None:
        if not arguments:
            return
        if command in _SCANS and key not in self.keys:
            self.keys[key] = _SCANS[command]
            self.next.changes.append(Change("HSET", KEYS, [key, _SCANS[command]]))
        self.next.changes.append(Change(command, key, arguments))

    def put(self, key: str, names: Iterable[Any], values: Iterable[Any]) -> None:
        self.change("HSET", key, list(chain.from_iterable(zip(names, values, strict=True))))

    def enlist(self, key: str, names: Iterable[str], time: float) -> None:
        score = f"{time:.3f}"
        self.change("ZADD", key, [word for name in names for word in (score, name)])

    def remove(self, key: str) -> None:
        del self.keys[key]
        self.next.changes += [Change("UNLINK", key, []), Change("HDEL", KEYS, [key])]

    def clearing(self) -> list[Change]:
        """What would remove all but the head."""
        (keys,) = self.ask(("HKEYS", KEYS))
        self.keys = {}
        return [Change("UNLINK", key, []) for key in (*map(bytes.decode, keys), KEYS)]

    def ask(self, *commands: Command) -> list[Any]:
        with self.store.reporting():
            send(self._connection, self.placed(commands))
            return receive(self._connection, len(commands))

    def check(self) -> None:
        if self.ask(("HGET", HEAD, "head")) != [self._stored]:
            raise FencedError

    def begin_write(self, head: Head, packed: bytes, changes: Sequence[Change]) -> None:
        """`finish_write` must follow. In between, other shards can be written."""
        self._stored, self.last = msgspec.msgpack.encode(head), packed
        commands = [(change.command, self.prefix + change.key, *change.arguments) for change in changes]
        key = self.prefix + HEAD
        commands.append(("HSET", key, "head", self._stored, "commit", packed))
        self._replies = len(commands) + 4
        with self.store.reporting():
            send(self._connection, [("MULTI",), *commands, ("EXEC",), ("WATCH", key), ("HGET", key, "head")])

    def finish_write(self) -> None:
        """After a ServerError it is unknown whether the write stands."""
        with self.store.reporting():
            *_, results, _, stored = receive(self._connection, self._replies)
        if results is None or stored != self._stored:
            raise FencedError
        if any(isinstance(result, Exception) for result in results):  # Redis does not roll back
            self.ask(("HSET", HEAD, "torn", 1))
            raise self._torn()

    def write(self, head: Head, packed: bytes, changes: Sequence[Change]) -> None:
        self.begin_write(head, packed, changes)
        self.finish_write()

    def close(self) -> None:
        self._connection.disconnect()

    def _torn(self) -> UnsafeError:
        return UnsafeError(
            f"Redis at {self.store.address} refused a commit halfway, so its state is in doubt. See that only the "
            f"service writes to {self.store.settings.namespace}:*, delete those keys, and start again"
        )


def unrestored(store: Store) -> ServerError:
    return ServerError(f"Redis at {store.address} has lost state: `minanswers serve` or `rebuild` restores it")
