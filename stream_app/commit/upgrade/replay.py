"""Format 1 had no journal. Where its Redis was behind Kafka, the events are decided again as they were published."""

import logging
from collections.abc import Collection

from confluent_kafka import Message
from pydantic_core import from_json, to_json

from stream_app.commit.deciding import Decider, Work
from stream_app.commit.intake import Records
from stream_app.commit.learning import Learner
from stream_app.commit.outages import Outages
from stream_app.commit.recovery import Progress, check_held
from stream_app.commit.servers import Servers
from stream_app.commit.upgrade import format1
from stream_app.commit.upgrade.published import DEAD, OUTPUT_TOPICS, Published, event_offset
from stream_app.engine.record import Table
from stream_app.engine.tasks.restating import Restated
from stream_app.errors import UnsafeError
from stream_app.events import EventFields
from stream_app.kafka import Publisher
from stream_app.kafka.cluster import Offsets
from stream_app.kafka.feed import Feed
from stream_app.settings import Topic
from stream_app.store.commit import READY
from stream_app.store.progress import lag
from stream_app.store.schema import converted
from stream_app.store.shard import FencedError

_OLD_FIELDS = {"type", "queue", "task", "task_type", "worker", "label", "time", "id"}

log = logging.getLogger(__name__)


def replay(servers: Servers, on_progress: Progress) -> bool:
    """Also publishes what was committed and not sent. Returns whether there were events to replay."""
    cluster, cursors, outboxes = servers.cluster, format1.cursors(servers), format1.outboxes(servers)
    marks = _earliest(outboxes.values())
    published = Published(servers, marks)
    lost = {p: end for p, end in published.reach.items() if end > cursors.get(p, 0)}
    if published.truncated and (lost or not any(marks.values())):
        raise _missing(f"the older records of {servers.settings.topic(published.truncated)} are gone")
    _publish_rest(servers, outboxes, published)

    # The group's offsets are the witness that earlier events had their output. A new namespace has none.
    witnessed = cluster.group_offsets() if any(cluster.end_offsets("events").values()) else {}
    goals = {p: max(lost.get(p, 0), witnessed.get(p, 0)) for p in cluster.partitions("events")}
    if not (total := sum(max(goal - cursors.get(p, 0), 0) for p, goal in goals.items())):
        return False
    check_held(cluster, "events", {p: goal for p, goal in goals.items() if goal > cursors.get(p, 0)})
    log.info("Redis is behind the published decisions: replaying up to %s events.", f"{total:,}")
    outages = Outages()
    owners = _Replayer(servers, outages, published, goals, witnessed), Learner(servers, outages, watching=False)
    for owner in owners:
        owner.assign(range(servers.shards))
    while behind := sum(lag(servers.store, goals).values()):
        on_progress(max(total - behind, 0), total)
        for owner in owners:
            while chunk := owner.fetch(0.01):
                owner.handle(chunk)
                if owner is owners[0]:
                    break
        if owners[0].fenced:
            raise FencedError
    for owner in owners:
        owner.assign(())
    return True


class _Replayer(Decider):
    def __init__(
        self, servers: Servers, outages: Outages, outputs: Published, goals: Offsets, witnessed: Offsets
    ) -> None:
        super().__init__(servers, outages)
        self._outputs, self._goals, self._witnessed = outputs, goals, witnessed

    @property
    def fenced(self) -> bool:
        """Whether another upgrade has taken over."""
        return any(shard.head.stage == READY for shard in self.shards.values())

    def _await_learning(self) -> None:
        """The same thread does that."""

    def _take(self, feed: Feed, seconds: float) -> list[Message]:
        if self.fenced:
            return []
        events, goals = self.servers.settings.topic("events"), self._goals
        records = super()._take(feed, seconds)
        return [r for r in records if r.topic() != events or (r.offset() or 0) < goals.get(r.partition() or 0, 0)]

    def _positions(self, feed: Feed, partitions: list[int]) -> Offsets:
        passed = {p: min(at, self._goals.get(p, 0)) for p, at in super()._positions(feed, partitions).items()}
        return {p: at for p, at in passed.items() if at > self.cursors[p]}

    def _parse(self, work: Work, records: Records) -> tuple[Records, list[EventFields]]:
        """A dead letter stays dead under a later policy: it may have been sent again."""
        versions = self._outputs.find(records.partitions, records.offsets)["policy_version"].tolist()
        for partition, offset, version in zip(records.partitions, records.offsets, versions, strict=True):
            if not version and offset < self._witnessed.get(partition, 0):
                raise _missing(
                    f"the consumer group {self.servers.settings.namespace} is past offset {offset} of partition "
                    f"{partition}, and that event's output is gone"
                )
        values = [_as_decided(v) if version > 0 else v for v, version in zip(records.values, versions, strict=True)]
        return super()._parse(work, records._replace(values=values).where([version != DEAD for version in versions]))

    def _published(self, records: Records, events: list[EventFields]) -> Table:
        outputs, policies = self._outputs.find(records.partitions, records.offsets), self.servers.rulebooks.log
        published = converted(outputs, Restated.dtype)
        published["blocked"] = [
            version > 0 and event.get("worker") in policies.version(event["queue"], version).policy.blocked
            for event, version in zip(events, outputs["policy_version"].tolist(), strict=True)
        ]
        return published


def _as_decided(value: bytes | None) -> bytes:
    """Format 1 ignored every other field. Now `worker_id` would make an answer a dead letter, as would a bad `paid`."""
    return to_json({name: given for name, given in from_json(value or b"").items() if name in _OLD_FIELDS})


def _earliest(outboxes: Collection[format1.Outbox]) -> dict[Topic, Offsets]:
    every = [outbox.marks for outbox in outboxes]
    return {
        topic: {p: min(marks.get(topic, {}).get(p, 0) for marks in every) for p in every[0].get(topic, {})}
        for topic in OUTPUT_TOPICS
        if every
    }


def _publish_rest(servers: Servers, outboxes: dict[int, format1.Outbox], published: Published) -> None:
    publisher = Publisher(servers.cluster)
    for partition, outbox in outboxes.items():
        for topic, (keys, lines) in outbox.outputs.items():
            records = list(zip(keys, lines.split(b"\n")[:-1], strict=True))
            if topic in OUTPUT_TOPICS:
                sent = published.find([partition] * len(keys), [event_offset(value) for _, value in records])
                records = [
                    record for record, version in zip(records, sent["policy_version"], strict=True) if not version
                ]
            publisher.send(topic, records)
    publisher.wait()


def _missing(what: str) -> UnsafeError:
    return UnsafeError(
        f"Redis is behind Kafka, but {what}, so a replay could contradict what was published. Restore a newer "
        "backup of Redis, or start afresh under another --namespace"
    )
