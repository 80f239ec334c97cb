"""What a recording holds, as rows of the wire format."""

import json
from dataclasses import replace

import polars as pl

from stream_app.events import DEFAULT_QUEUE
from stream_app.formats.recording import Recording, cleaner
from stream_app.formats.spelling import as_lists, respelt

_NESTED = ("label", "probabilities", "swapped")


def as_events(recording: Recording, has_truth_file: bool, queue: str | None) -> pl.DataFrame:
    """A file of events already has its own truths. Lists and objects are JSON text, as `as_records` takes them."""
    if (events := recording.events) is None:
        events = recording.answers.with_columns(type=pl.lit("answer"))
    elif recording.multiple:
        labels = as_lists(cleaner(events["label"], recording.asking)(events["label"]))
        events = events.with_columns(respelt(labels, recording.labels))
    parts = [events]
    if has_truth_file or recording.events is None:
        gold = recording.truth.with_columns(type=pl.lit("truth"))
        if "queue" in events.columns and "queue" not in gold.columns:
            gold = gold.join(events.select("queue", "task").unique(), "task", "left", maintain_order="left")
        parts.append(gold)
    events = pl.concat(map(_flat, parts), how="diagonal")
    if queue is None and "queue" in events.columns:
        return events.with_columns(pl.col("queue").fill_null(DEFAULT_QUEUE))
    return events.with_columns(queue=pl.lit(DEFAULT_QUEUE if queue is None else queue))


def prediction_events(recording: Recording, queue: str) -> pl.DataFrame:
    """An event has either probabilities or one confidence, so a model can need several for a task's questions."""
    if not recording.questions:
        assert recording.predictions is not None
        return _flat(recording.predictions).with_columns(type=pl.lit("prediction"), queue=pl.lit(queue))
    claims = []
    for name, one in recording.questions.items():
        if one.predictions is not None:
            kind = "probabilities" if "probabilities" in one.predictions.columns else "label"
            said = _object({name: one.predictions[kind]}).str.slice(1).str.strip_suffix("}").alias("said")
            sure = pl.col("confidence") if kind == "label" else pl.lit(None, pl.Float64)
            claims.append(one.predictions.select("task", "model", said, kind=pl.lit(kind), confidence=sure))
    events = pl.concat(claims).group_by(pl.exclude("said"), maintain_order=True).agg(pl.col("said").str.join(","))
    objects = {kind: pl.when(kind=kind).then("{" + pl.col("said") + "}") for kind in ("label", "probabilities")}
    events = events.select("task", "model", "confidence", **objects)
    return prediction_events(replace(recording, questions={}, predictions=events), queue)


def _flat(rows: pl.DataFrame) -> pl.DataFrame:
    nested = [name for name in _NESTED if rows.schema.get(name, pl.String) != pl.String]
    return rows.with_columns(_json(rows[name]).alias(name) for name in nested)


def _json(values: pl.Series) -> pl.Series:
    if values.dtype == pl.Struct:
        text = _object(values.struct.unnest().to_dict())
    else:
        text = values.to_frame("v").to_struct().struct.json_encode().str.slice(len('{"v":')).str.strip_suffix("}")
    return pl.select(pl.when(values.is_not_null()).then(text)).to_series()


def _object(fields: dict[str, pl.Series]) -> pl.Series:
    """Without its nulls, which in a truth would withdraw what the queue has."""
    pairs = (pl.lit(json.dumps(name) + ":") + pl.lit(_json(values)) for name, values in fields.items())
    return pl.select("{" + pl.concat_str(pairs, separator=",", ignore_nulls=True) + "}").to_series()
