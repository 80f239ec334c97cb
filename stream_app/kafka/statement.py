"""Each worker's answers, pay and accuracy in a period, from the events topic."""

from bisect import bisect_right
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import polars as pl

from stream_app.errors import InputError
from stream_app.events import parse_fields
from stream_app.kafka import Cluster, PolicyLog, read
from stream_app.policy import label_key

_SCHEMA = pl.Schema(
    dict.fromkeys(("type", "task", "worker", "label", "id"), pl.String)
    | {"pay": pl.Float64, "time": pl.Int64, "arrived": pl.Int64}
)


def statement(
    cluster: Cluster, log: PolicyLog, queue: str, labels: pl.DataFrame, since: datetime | None, until: datetime | None
) -> pl.DataFrame:
    """An answer belongs to the period in which it was first given. `labels` are the tasks' latest decisions."""
    start, end = _milliseconds(since) if since else 0, _milliseconds(until) if until else 2**62
    if start >= end:
        raise InputError("--since must be before --until")
    _check_held(cluster, start)
    events = pl.concat([_SCHEMA.to_frame(), *_read(cluster, log, queue)]).sort("arrived", maintain_order=True)
    events = events.filter(pl.col("id").is_null() | pl.struct("task", "id").is_first_distinct())
    # An edit costs nothing, and its label is the one that is judged.
    work = events.group_by("type", "task", "worker").agg(
        pl.col("pay", "time").first(), pl.col("label").sort_by("time", maintain_order=True).last()
    )
    keys = {label: label_key(label) for label in log.latest(queue).policy.labels}
    final = labels.filter(action="stop").select("task", "gold", final=pl.col("label").replace(keys))
    work = work.filter(pl.col("time").is_between(start, end, closed="left")).join(final, "task", "left")
    right, gold = pl.col("label") == pl.col("final"), pl.col("gold") & pl.col("label").is_not_null()
    columns = {
        "answers": (pl.col("type") == "answer").sum(),
        "skips": (pl.col("type") == "skip").sum(),
        "pay": pl.col("pay").sum().round(6),
        "checked": gold.sum(),
        "accuracy": right.filter(gold).mean().round(4),
        "agreement": right.mean().round(4),
    }
    return work.drop_nulls("worker").group_by("worker").agg(**columns).sort("worker")


def _read(cluster: Cluster, log: PolicyLog, queue: str) -> Iterator[pl.DataFrame]:
    """The answers and skips that the service takes, priced by the policy of their moment."""
    versions = log.versions(queue)
    changes = [_milliseconds(version.time) for version in versions[1:]]
    known = set(map(label_key, versions[-1].policy.labels))
    for records in read(cluster, "events", cluster.first_offsets("events"), cluster.end_offsets("events"), 50_000):
        rows: list[Any] = []
        for record in records:
            with suppress(InputError):
                event = parse_fields(record.value())
                kind, arrived = event["type"], record.timestamp()[1]
                label = label_key(str(event["label"])) if kind == "answer" else None
                if event["queue"] == queue and (kind == "skip" or label in known):
                    policy, worker = (
                        versions[bisect_right(changes, arrived)].policy,
                        log.erasures.alias(event["worker"]),
                    )
                    price = policy.worker_prices.get(worker, policy.price) if label else 0.0
                    pay = price if event["paid"] is None else event["paid"]
                    time = _milliseconds(event["time"]) if event["time"] else arrived
                    rows.append((kind, event["task"], worker, label, event["id"], pay, time, arrived))
        yield pl.DataFrame(rows, _SCHEMA, orient="row")


def _check_held(cluster: Cluster, start: int) -> None:
    """A statement that lacks answers would underpay."""
    firsts, starts = cluster.first_offsets("events"), cluster.offsets_at("events", start)
    if any(0 < first == starts[partition] for partition, first in firsts.items()):
        raise InputError(f"--since: {cluster.settings.topic('events')} may have dropped events of that period")


def _milliseconds(time: datetime) -> int:
    return round(time.replace(tzinfo=time.tzinfo or UTC).timestamp() * 1000)
