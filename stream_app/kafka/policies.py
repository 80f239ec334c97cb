"""The policies topic: the one record of every version of every queue's policy, and of who and what is gone."""

import logging
import re
import threading
import uuid
from datetime import UTC, datetime
from functools import cached_property
from itertools import chain
from typing import Any

import msgspec
from confluent_kafka import Message
from pydantic import BaseModel, ValidationError

from stream_app.errors import InputError, NotFoundError, checked, summarize
from stream_app.events import Id
from stream_app.kafka.cluster import Cluster
from stream_app.kafka.erasures import Erasure, Erasures
from stream_app.kafka.publisher import Publisher
from stream_app.kafka.reading import read
from stream_app.parts import SEPARATOR, check_succession, is_part_queue
from stream_app.policy import Policy

LOST = "Kafka dropped this version: a later one is shown"

log = logging.getLogger(__name__)


class PolicyVersion(BaseModel):
    id: str
    queue: Id
    parent: int
    time: datetime
    author: str
    reason: str
    policy: Policy

    @property
    def version(self) -> int:
        return self.parent + 1


class Retirement(msgspec.Struct, forbid_unknown_fields=True):
    retired: str


class PolicyLog:
    """A version stands only if it is the first child of its parent, so all readers agree without a lock in Kafka."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self.position = 0
        self._lock = threading.Lock()
        self.history: dict[str, list[PolicyVersion]] = {}
        self.erasures, self.retired = Erasures(), set[str]()
        self._checked = 0  # the topic's first offset when it was last compared with this log
        self._lost = False  # whether Kafka has dropped records that this log never read
        self.catch_up()

    def versions(self, queue: str) -> list[PolicyVersion]:
        self._refuse_retired(queue)
        if queue not in self.history:
            raise NotFoundError(
                f"the queue {queue!r} has no policy: `minanswers status` lists the queues, and `policy set` makes one"
            )
        return self.history[queue]

    def latest(self, queue: str) -> PolicyVersion:
        return self.versions(queue)[-1]

    def version(self, queue: str, number: int) -> PolicyVersion:
        versions = self.versions(queue)
        if not 1 <= number <= len(versions):
            raise InputError(f"the queue {queue!r} has no version {number}: its latest is {len(versions)}")
        return versions[number - 1]

    def difference(self, version: PolicyVersion) -> dict[str, tuple[Any, Any]]:
        return version.policy.difference_from(
            self.version(version.queue, version.parent).policy if version.parent else None
        )

    def catch_up(self) -> int:
        """Read every version that was written before this call. Returns `position`."""
        end = self._cluster.end_offsets("policies")[0]
        with self._lock:
            if self.position < end:
                start = max(self.position, self._cluster.first_offsets("policies")[0])
                for record in chain.from_iterable(read(self._cluster, "policies", {0: start}, {0: end})):
                    self._lost |= record.offset() != self.position
                    self._accept(record)
                    self.position = (record.offset() or 0) + 1
                self.position = end
        return self.position

    def _accept(self, record: Message) -> None:
        value = record.value() or b""
        try:
            if value.startswith(b'{"erased"'):
                erasure = msgspec.json.decode(value, type=Erasure)
                self.erasures.setdefault(erasure.erased, erasure.alias)
            elif value.startswith(b'{"retired"'):
                self.retired.add(queue := msgspec.json.decode(value, type=Retirement).retired)
                self.history = {name: versions for name, versions in self.history.items() if name != queue}
            elif (proposed := PolicyVersion.model_validate_json(value)).queue not in self.retired:
                self._accept_version(proposed, record.offset() or 0)
        except ValueError as error:
            problem = summarize(error) if isinstance(error, ValidationError) else error
            log.warning("Ignoring offset %s of %s: %s", record.offset(), record.topic(), problem)

    def _accept_version(self, proposed: PolicyVersion, offset: int) -> None:
        earlier, place = self.history.get(proposed.queue, []), proposed.parent
        if 0 <= place < len(earlier) and earlier[place].id == proposed.id:  # written again, without an erased id
            self.history[proposed.queue] = [*earlier[:place], proposed, *earlier[place + 1 :]]
        elif place == len(earlier) or (self._lost and len(earlier) < place <= offset):
            if earlier:
                check_succession(earlier[-1].policy, proposed.policy)
            # Labels are only ever added, so a version can stand in for those that retention or compaction took.
            lost = [proposed.model_copy(update={"parent": n, "reason": LOST}) for n in range(len(earlier), place)]
            self.history[proposed.queue] = [*earlier, *lost, proposed]

    def _refuse_retired(self, queue: str) -> None:
        if queue in self.retired:
            raise NotFoundError(f"the queue {queue!r} was retired: use another name")

    @cached_property
    def _publisher(self) -> Publisher:
        return Publisher(self._cluster)

    def propose(self, queue: str, policy: Policy, author: str, reason: str) -> PolicyVersion:
        """Write the child of the latest version that this log has read, or raise InputError if another came first."""
        self._refuse_retired(queue)
        earlier, policy = self.history.get(queue, []), self.erasures.in_policy(policy)
        if earlier:
            check_succession(earlier[-1].policy, policy)
        elif is_part_queue(queue):
            raise InputError(f"a queue's name cannot have the character {SEPARATOR!r}")
        stamp = {"id": uuid.uuid4().hex, "time": datetime.now(UTC), "author": author, "reason": reason}
        proposed = checked(PolicyVersion, {**stamp, "queue": queue, "parent": len(earlier), "policy": policy})
        self._write([_record(proposed)])
        winner = self.history[queue][proposed.parent]
        if winner.id != proposed.id:
            raise InputError(
                f"{winner.author} wrote version {winner.version} of {queue!r} at the same moment, so this change was "
                "not applied. Look at `minanswers policy history`, then try again"
            )
        return winner

    def erase(self, worker: str) -> str:
        """Returns the alias. The old records keep the id until `drop_the_past`."""
        self.catch_up()
        self._write([("", msgspec.json.encode(self.erasures.of(worker)))])
        alias: str = self.erasures.alias(worker)
        mention = re.compile(rf"(?<![\w.@-]){re.escape(worker)}(?![\w@-]|\.\w)")
        versions = list(chain.from_iterable(self.history.values()))
        revised = (
            v.model_copy(update={"policy": self.erasures.in_policy(v.policy), "reason": mention.sub(alias, v.reason)})
            for v in versions
        )
        self._write([_record(new) for old, new in zip(versions, revised, strict=True) if new != old])
        return alias

    def retire(self, queue: str) -> None:
        self._write([(queue, msgspec.json.encode(Retirement(queue)))])

    def restore_dropped(self) -> bool:
        """If Kafka has dropped something that this log holds, write it all again. For one instance at a time."""
        if (first := self._cluster.first_offsets("policies")[0]) == self._checked:
            return False
        held, left = self._contents(), PolicyLog(self._cluster)
        if all(queue in left.retired for queue, _ in held - left._contents()):
            self._checked = first
            return False
        start, self._checked = self._write_again(), first  # once, even if the rest may not be deleted
        self._cluster.trim("policies", {0: start})  # or readers would keep stand-ins for the dropped versions
        return True

    def _contents(self) -> set[tuple[str, str]]:
        """A queue and a name for each version, retirement and erasure."""
        with self._lock:
            versions = {(v.queue, v.id) for versions in self.history.values() for v in versions}
            return versions | {(queue, "") for queue in self.retired} | {("", digest) for digest in self.erasures}

    def drop_the_past(self) -> None:
        self._cluster.trim("policies", {0: self._write_again()})

    def _write_again(self) -> int:
        """All that holds, from the offset that is returned. It starts over if another record comes between."""
        start, records = -1, list[tuple[str, bytes]]()
        while self.position != start + len(records):
            start = self.catch_up()
            records = [("", msgspec.json.encode(Erasure(*erasure))) for erasure in self.erasures.items()]
            records += [(queue, msgspec.json.encode(Retirement(queue))) for queue in self.retired]
            records += map(_record, chain.from_iterable(self.history.values()))
            self._write(records)
        return start

    def _write(self, records: list[tuple[str, bytes]]) -> None:
        self._publisher.send("policies", records, partition=0)
        self._publisher.wait()
        self.catch_up()


def _record(version: PolicyVersion) -> tuple[str, bytes]:
    return version.queue, version.model_dump_json(exclude_unset=True).encode()
