"""Each worker's answers, pay and accuracy in a period, from the events topic."""

from bisect import bisect_right
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

import numpy as np
import polars as pl

from stream_app.engine.rubric.form import claim_reader
from stream_app.engine.rubric.records import Reply
from stream_app.engine.state.rulebook import Rulebook
from stream_app.errors import InputError
from stream_app.events import parse_fields
from stream_app.kafka import Cluster, PolicyLog, read
from stream_app.parts import NO, YES

_CODE = np.int16
_SCHEMA = pl.Schema(
    dict.fromkeys(("type", "task", "worker", "id"), pl.String)
    | {"codes": pl.Binary, "pay": pl.Float64, "has_paid": pl.Boolean, "time": pl.Int64, "arrived": pl.Int64}
)


def statement(
    cluster: Cluster, log: PolicyLog, queue: str, labels: pl.DataFrame, since: datetime | None, until: datetime | None
) -> pl.DataFrame:
    """An answer belongs to the period in which it was first given. `labels` are the tasks' latest decisions.

    A rubric's answer is judged by its parts.
    """
    start, end = _milliseconds(since) if since else 0, _milliseconds(until) if until else 2**62
    if start >= end:
        raise InputError("--since must be before --until")
    _check_held(cluster, start)
    rulebook = Rulebook(log.latest(queue).policy, 0)
    parts, stopped = rulebook.parts or [rulebook], labels.filter(action="stop")
    events = pl.concat([_SCHEMA.to_frame(), *_read(cluster, log, queue, rulebook)]).sort("arrived", maintain_order=True)
    events = events.filter(pl.col("id").is_null() | pl.struct("task", "id").is_first_distinct()).drop_nulls("worker")
    events = events.join(stopped.select("task", "gold").with_row_index("final"), "task", "left", maintain_order="left")
    # All that a worker sent for a task is judged in the row of their first event.
    events = events.with_row_index("work").with_columns(pl.col("work").first().over("type", "task", "worker"))
    said = np.frombuffer(b"".join(events["codes"]), _CODE).reshape(-1, len(parts))
    adds, judged, right = (np.zeros(events.height, np.int32) for _ in range(3))
    for codes, part in zip(said.T, parts, strict=True):
        replies = (
            events.select("work", "time", "final", code=pl.Series(codes)).with_row_index().filter(pl.col("code") >= 0)
        )
        adds[replies.filter(pl.col("work").is_first_distinct())["index"]] = 1
        # The label of the latest edit is the one that is judged.
        latest = replies.sort("time", maintain_order=True).unique("work", keep="last").drop_nulls("final")
        miss = (latest["code"] - _final_codes(stopped, part).gather(latest["final"])).abs()
        judged[latest["work"]] += miss.is_not_null().to_numpy()
        right[latest["work"]] += (miss <= part.policy.tolerance).fill_null(False).to_numpy()

    # An edit costs nothing, unless it adds a reply to a rubric and says what was paid.
    is_paid = pl.col("work").is_first_distinct() | (pl.col("has_paid") & pl.Series(adds > 0))
    events = events.with_columns(judged=judged, right=right, is_first=pl.col("work").is_first_distinct())
    work = events.filter(is_paid & pl.col("time").is_between(start, end, closed="left"))
    gold = pl.col("gold") & (pl.col("judged") > 0)
    columns = {
        "answers": (pl.col("is_first") & (pl.col("type") == "answer")).sum(),
        "skips": (pl.col("type") == "skip").sum(),
        "pay": pl.col("pay").sum().round(6),
        "checked": gold.sum(),
        "accuracy": _share(pl.col("right").filter(gold), pl.col("judged").filter(gold)),
        "agreement": _share(pl.col("right"), pl.col("judged")),
    }
    return work.group_by("worker").agg(**columns).sort("worker")


def _share(right: pl.Expr, judged: pl.Expr) -> pl.Expr:
    return (right.sum() / judged.sum()).fill_nan(None).round(4)


def _final_codes(labels: pl.DataFrame, rulebook: Rulebook) -> pl.Series:
    """Null where a task has no label for this part."""
    question, tick = rulebook.part[:2] if rulebook.part else (None, None)
    final = labels[f"label_{question}" if question else "label"]
    if tick:
        final = final.list.contains(tick).replace_strict({False: NO, True: YES}, return_dtype=pl.String)
    return final.replace_strict(rulebook.exact_codes, return_dtype=pl.Int32)


def _read(cluster: Cluster, log: PolicyLog, queue: str, rulebook: Rulebook) -> Iterator[pl.DataFrame]:
    """The answers and skips that the service takes, priced by the policy of their moment."""
    versions = log.versions(queue)
    changes = [_milliseconds(version.time) for version in versions[1:]]
    claim = claim_reader(rulebook)
    for records in read(cluster, "events", cluster.first_offsets("events"), cluster.end_offsets("events"), 50_000):
        rows: list[Any] = []
        for record in records:
            with suppress(InputError):
                event = parse_fields(record.value())
                kind, arrived, paid = event["type"], record.timestamp()[1], event["paid"]
                if event["queue"] == queue and kind in ("answer", "skip"):
                    policy, worker = (
                        versions[bisect_right(changes, arrived)].policy,
                        log.erasures.alias(event["worker"]),
                    )
                    price = policy.worker_prices.get(worker, policy.price) if kind == "answer" else 0.0
                    time = _milliseconds(event["time"]) if event["time"] else arrived
                    money = price if paid is None else paid, paid is not None
                    rows.append((kind, event["task"], worker, event["id"], _codes(claim(event)), *money, time, arrived))
        yield pl.DataFrame(rows, _SCHEMA, orient="row")


@lru_cache(10_000)
def _codes(claim: Any) -> bytes:
    """Each part's label, with any swap turned back. It is negative where there is no reply."""
    labels = np.frombuffer(claim, Reply.dtype)["label"] if isinstance(claim, bytes) else np.array(claim[:1])
    return labels.astype(_CODE).tobytes()


def _check_held(cluster: Cluster, start: int) -> None:
    """A statement that lacks answers would underpay."""
    firsts, starts = cluster.first_offsets("events"), cluster.offsets_at("events", start)
    if any(0 < first == starts[partition] for partition, first in firsts.items()):
        raise InputError(f"--since: {cluster.settings.topic('events')} may have dropped events of that period")


def _milliseconds(time: datetime) -> int:
    return round(time.replace(tzinfo=time.tzinfo or UTC).timestamp() * 1000)
