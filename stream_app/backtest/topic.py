"""A range of the service's events topic as a recording. It joins no consumer group and does not touch Redis."""

import json
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property
from typing import TYPE_CHECKING

import polars as pl
lazy from confluent_kafka import Message

from stream_app.engine.rubric.form import claim_reader
from stream_app.engine.state.rulebook import Rulebook
from stream_app.errors import InputError
from stream_app.events import EventFields, parse_event
from stream_app.formats import Recording
from stream_app.formats.asking import Asking
from stream_app.formats.delimited import ROW
from stream_app.formats.wire import record_events
from stream_app.policy import Policy
lazy from stream_app.kafka import Cluster, PolicyLog, read

if TYPE_CHECKING:  # a dataclass would load even a lazy import
    from stream_app.settings import Settings

_TEXT = ("type", "task", "worker", "label", "task_type", "id", "model", "probabilities", "confidence", "swapped")
_SCHEMA = pl.Schema(dict.fromkeys(_TEXT, pl.String) | dict.fromkeys(("time", "arrived", "partition"), pl.Int64))


@dataclass(frozen=True)
class TopicRange:
    """Every limit applies, starts are included and ends are not. A time without a zone is UTC."""

    settings: Settings
    since: datetime | None = None
    until: datetime | None = None
    offsets: Mapping[int | None, range] | None = None
    """By partition, where None stands for all the others. A partition that is not covered is not read."""

    @cached_property
    def _cluster(self) -> Cluster:

        return Cluster(self.settings)

    def live_policy(self, queue: str) -> Policy | None:

        versions = PolicyLog(self._cluster).history.get(queue)
        return versions[-1].policy if versions else None

    def read(
        self, queue: str, policy: Policy | None, on_progress: Callable[[int, int], object] = lambda *_: None
    ) -> Recording:
        """What the service would make a dead letter of is left out and counted."""

        starts, ends = self._bounds()
        total = sum(ends[partition] - start for partition, start in starts.items())
        check = claim_reader(Rulebook(policy, version=1)) if policy else lambda event: None
        left_out: Counter[str] = Counter()
        batches, done = [pl.DataFrame(schema=_SCHEMA)], 0
        for records in read(self._cluster, "events", starts, ends, batch=50_000):
            batches.append(_parse(records, queue, check, left_out))
            on_progress(done := done + len(records), total)
        events = pl.concat(batches)
        del batches
        if erasures := PolicyLog(self._cluster).erasures:
            aliases = {worker: erasures.alias(worker) for worker in events["worker"].drop_nulls().unique()}
            events = events.with_columns(pl.col("worker").replace(aliases))
        events = events.select(name for name in events.columns if name not in _TEXT[2:] or events[name].count())
        # Partitions are merged by time, but each keeps its own order whatever its producers' clocks said.
        events = events.with_columns(pl.col("arrived").cum_max().over("partition"))
        events = events.sort("arrived", "partition", maintain_order=True).with_row_index(ROW, 1)
        time = pl.coalesce("time", "arrived").cast(pl.Datetime("ms", "UTC"))
        recording = record_events(events.with_columns(time=time), "kafka", Asking.of(policy=policy))
        note = "The topic holds only what was bought live, so a policy that wants more answers runs out."
        return replace(recording, left_out=recording.left_out | left_out, notes=[note], events=None)

    def _bounds(self) -> tuple[dict[int, int], dict[int, int]]:
        cluster = self._cluster
        first, last = cluster.first_offsets("events"), cluster.end_offsets("events")
        since = cluster.offsets_at("events", _milliseconds(self.since)) if self.since else first
        until = cluster.offsets_at("events", _milliseconds(self.until)) if self.until else last
        offsets = self.offsets or {None: range(max(last.values()))}
        if missing := offsets.keys() - {None, *first}:
            raise InputError(f"there is no partition {missing.pop()}: the topic has {len(first)}, counted from 0")
        starts, ends = {}, {}
        for partition in first:
            wanted = offsets.get(partition, offsets.get(None, range(0)))
            ends[partition] = min(until[partition], last[partition], wanted.stop)
            starts[partition] = min(max(since[partition], wanted.start), ends[partition])
        return starts, ends


def _parse(
    records: list[Message], queue: str, check: Callable[[EventFields], object], left_out: Counter[str]
) -> pl.DataFrame:
    rows = []
    for record in records:
        try:
            event = parse_event(record.value())
        except InputError:
            left_out["malformed"] += 1
            continue
        if event.queue != queue:
            left_out["of other queues"] += 1
            continue
        try:
            check(fields := event.__dict__)
        except InputError:
            left_out["with an unknown label"] += 1
            continue
        time = _milliseconds(event.time) if event.time else None
        rows.append((*(_cell(fields.get(name)) for name in _TEXT), time, record.timestamp()[1], record.partition()))
    return pl.DataFrame(rows, _SCHEMA, orient="row")


def _cell(value: object) -> str | None:
    if value is None or value is False:
        return None
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _milliseconds(time: datetime) -> int:
    return round(time.replace(tzinfo=time.tzinfo or UTC).timestamp() * 1000)
