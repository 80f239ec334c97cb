"""Format 1 dropped a task when it expired. Its verdict comes back from its last decision, if Kafka still has that."""

from itertools import compress

import numpy as np
import polars as pl

from stream_app.commit.servers import Servers
from stream_app.commit.upgrade.shards import Shards
from stream_app.engine.record import Table
from stream_app.engine.state.layout import NO_LABEL, REASONS, VERDICT
from stream_app.engine.state.rulebook import Rulebook
from stream_app.kafka import Cluster, read
from stream_app.store.keys import shard_keys
from stream_app.store.verdicts import keep_verdicts

SLACK = 500_000  # rows that may gather before outdated ones are dropped
PAGE = 20_000  # tasks

_COLUMNS: dict[str, type[pl.DataType]] = {
    **dict.fromkeys(("queue", "task", "label", "reason"), pl.String),
    **dict.fromkeys(("revision", "answers", "policy_version"), pl.Int64),
    **dict.fromkeys(("gold", "audit"), pl.Boolean),
    "confidence": pl.Float64,
}


def recall_expired(servers: Servers, shards: Shards) -> None:
    stopped = _latest_decisions(servers.cluster).filter(pl.col("reason") != "more_needed")
    for (queue,), decisions in stopped.group_by("queue"):
        rulebook = servers.rulebooks.at(queue, len(servers.rulebooks.log.history.get(queue, [0])))
        for page in decisions.iter_slices(PAGE):
            for shard, own, names in shards.by_home(page["task"].to_list()):
                gone = [value is None for value in shard.ask(("HMGET", shard_keys(queue).tasks, *names))[0]]
                if any(gone):
                    verdicts = _verdicts(page.filter(own).filter(gone), rulebook)
                    keep_verdicts(shard, queue, list(compress(names, gone)), verdicts)
            shards.commit()


def _verdicts(decisions: pl.DataFrame, rulebook: Rulebook) -> Table:
    """A decision on gold shows the truth, and not the crowd's label."""
    verdicts, gold = np.zeros(decisions.height, VERDICT), decisions["gold"].to_numpy()
    for name in ("revision", "answers", "policy_version", "confidence", "audit"):
        verdicts[name] = decisions[name].to_numpy()
    verdicts["reason"] = list(map(REASONS.index, decisions["reason"]))
    labels = np.array(list(map(rulebook.code, decisions["label"])))
    verdicts["truth"], verdicts["label"] = np.where(gold, labels, NO_LABEL), np.where(gold, NO_LABEL, labels)
    if "proposed" in (VERDICT.names or ()):
        verdicts["proposed"] = verdicts["label"]
    return verdicts


def _latest_decisions(cluster: Cluster) -> pl.DataFrame:
    schema = pl.Schema(_COLUMNS)
    parts, gathered = [schema.to_frame()], 0
    for records in read(cluster, "decisions", cluster.first_offsets("decisions"), cluster.end_offsets("decisions")):
        if lines := [value for record in records if b'"revision":' in (value := record.value() or b"")]:
            parts.append(pl.read_ndjson(b"\n".join(lines), schema=schema))
            gathered += len(lines)
        if gathered > max(SLACK, parts[0].height):
            parts, gathered = [_latest(parts)], 0
    return _latest(parts)


def _latest(parts: list[pl.DataFrame]) -> pl.DataFrame:
    return pl.concat(parts).sort("revision").unique(["queue", "task"], keep="last")
