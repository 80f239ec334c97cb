"""Events in the service's own format, reduced to the answers and truth that hold at the end."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import polars as pl

from stream_app.errors import InputError
from stream_app.events import DEFAULT_QUEUE, EVENT_TYPES, Answer, Prediction, parse_event
from stream_app.formats import names
from stream_app.formats.delimited import ROW
from stream_app.formats.recording import Recording, assemble, latest_answers, one_spelling, require_tasks, task_key
from stream_app.formats.tables import Table
from stream_app.formats.times import parse_times

EVENT_FIELDS = tuple(Answer.model_fields)
PREDICTION_FIELDS = tuple(name for name in Prediction.model_fields if name not in EVENT_FIELDS)
_TYPE = pl.col("type")


def holds_events(table: Table) -> bool:
    """Also true of JSON Lines with only answers, unless a column says which of them count or are right."""
    fields = set(table.names)
    if "task" not in fields:
        return False
    if "type" in fields and table.frame["type"].is_in([name for name in EVENT_TYPES if name != "answer"]).any():
        return True
    if table.kind != "jsonl" or "label" not in fields or table.find((*names.TRUTH, *names.STATUS, "tainted")):
        return False
    if "type" in fields and not (table.frame["type"] == "answer").any():
        return False
    if table.frame["label"].str.contains(r"^[\[{]").any():
        return False
    return "worker" in fields or (fields <= set(EVENT_FIELDS) and not table.unread)


def record_events(frame: pl.DataFrame, format: str = "jsonl") -> Recording:
    events = _checked(frame)
    key = task_key(events)
    left_out: Counter[str] = Counter()
    rows = events
    if "id" in rows.columns:
        rows = rows.filter(pl.struct(*key, "id").is_first_distinct() | pl.col("id").is_null())
    rows = rows.with_columns(one_spelling(rows["label"]))
    for kind, reason in {"skip": "skipped", "close": "close events", "reopen": "reopen events"}.items():
        left_out[reason] = int((rows["type"] == kind).sum())
    left_out["empty"] = rows.select(((_TYPE == "answer") & pl.col("label").is_null()).sum()).item()

    edits = rows.filter(((_TYPE == "answer") & pl.col("label").is_not_null()) | (_TYPE == "retract"))
    standing = latest_answers(_without_stale(edits, [*key, "worker"]))
    answers = standing.filter(_TYPE == "answer")
    retracted = standing.filter(_TYPE == "retract")
    left_out["retracted"] = edits.filter(_TYPE == "answer").join(retracted, on=[*key, "worker"], how="semi").height
    sent = int((events["type"] == "answer").sum())
    left_out["repeated"] = sent - answers.height - left_out["retracted"] - left_out["empty"]

    truth = _without_stale(rows.filter(_TYPE == "truth"), key).unique(key, keep="last", maintain_order=True)
    truth = truth.select(*key, "label", after=answers[ROW].search_sorted(truth[ROW])).drop_nulls("label")
    recording = assemble(format, answers.drop(ROW, "type"), truth, left_out)
    return replace(recording, events=events.drop(ROW), predictions=_predictions(events.filter(_TYPE == "prediction")))


def _predictions(events: pl.DataFrame) -> pl.DataFrame | None:
    """As `read_predictions` gives them."""
    if events.is_empty():
        return None
    key = [*task_key(events), "model"]
    events, said = _without_stale(events, key).unique(key, keep="last", maintain_order=True), []
    for row, (_, text) in zip(events[ROW], as_records(events.drop(ROW, "time", strict=False)), strict=True):
        try:
            event = parse_event(text.encode())
        except InputError as error:
            raise InputError(f"line {row}: {error}") from None
        assert isinstance(event, Prediction)
        chances: Any = event.probabilities
        label, sure = max(chances.items(), key=lambda pair: pair[1]) if chances else (event.label, event.confidence)
        said.append({"label": label, "confidence": sure, "probabilities": chances})
    claims = pl.DataFrame(said, schema_overrides={"confidence": pl.Float64}, infer_schema_length=None)
    claims = claims if claims["probabilities"].count() else claims.drop("probabilities")
    return events.select(key).hstack(claims)


def _checked(frame: pl.DataFrame) -> pl.DataFrame:
    absent = [name for name in ("type", "worker", "label") if name not in frame.columns]
    events = frame.with_columns(pl.lit(None, pl.String).alias(name) for name in absent)
    fields = EVENT_FIELDS
    if (events["type"] == "prediction").any():
        fields, model = fields + PREDICTION_FIELDS, pl.col("model") if "model" in events.columns else pl.lit(None)
        events = events.with_columns(model=model.fill_null(Prediction.model_fields["model"].default))
    events = events.select(ROW, *(name for name in fields if name in events.columns))
    events = events.with_columns(_TYPE.fill_null("answer"))
    if "queue" in events.columns:
        events = events.with_columns(pl.col("queue").fill_null(DEFAULT_QUEUE))
    require_tasks(events)
    _refuse(events, ~_TYPE.is_in(list(EVENT_TYPES)), f"type must be one of {', '.join(EVENT_TYPES)}")
    _refuse(events, (_TYPE == "retract") & pl.col("worker").is_null(), "a retract needs a worker")
    if "probabilities" in events.columns:
        _refuse(events, ~pl.col("probabilities").str.starts_with("{"), 'probabilities must be like {"cat": 0.9}')
    if events.schema.get("time") == pl.String:
        times = parse_times(events["time"], month_first=False)
        _refuse(events, pl.col("time").is_not_null() & times.is_null(), "time must be ISO 8601 or Unix time")
        events = events.with_columns(times)
    return events


def _refuse(events: pl.DataFrame, wrong: pl.Expr, problem: str) -> None:
    if len(rows := events.select(pl.col(ROW).filter(wrong)).to_series()):
        raise InputError(f"line {rows[0]}: {problem}")


def _without_stale(edits: pl.DataFrame, key: list[str]) -> pl.DataFrame:
    """An edit with an older time than one before it loses."""
    if "time" not in edits.columns or edits["time"].is_sorted():
        return edits
    stale = (pl.col("time") < pl.col("time").cum_max().over(key)) & pl.col(key[-1]).is_not_null()
    return edits.filter(~stale.fill_null(False))


def as_events(recording: Recording, truth: pl.DataFrame | None, queue: str | None) -> pl.DataFrame:
    """All that a recording holds as rows of the wire format, with `truth` in place of a table's own."""
    if truth is not None:
        recording = recording.with_truth(truth)
    parts = [recording.answers.with_columns(type=pl.lit("answer")) if recording.events is None else recording.events]
    if truth is not None or recording.events is None:
        gold = recording.truth.with_columns(type=pl.lit("truth"))
        if "queue" in parts[0].columns and "queue" not in gold.columns:
            gold = gold.join(parts[0].select("queue", "task").unique(), "task", "left", maintain_order="left")
        parts.append(gold)
    events = pl.concat(parts, how="diagonal")
    if queue is None and "queue" in events.columns:
        return events.with_columns(pl.col("queue").fill_null(DEFAULT_QUEUE))
    return events.with_columns(queue=pl.lit(DEFAULT_QUEUE if queue is None else queue))


def as_records(events: pl.DataFrame) -> Iterator[tuple[str, str]]:
    """Kafka's keys and values."""
    if events.schema.get("probabilities") == pl.String:  # a table holds nested values as JSON text
        rest = events.drop("probabilities").to_struct().struct.json_encode().str.slice(1)
        values = '{"probabilities":' + events["probabilities"].fill_null("null") + "," + rest
    else:
        values = events.to_struct().struct.json_encode()
    return zip(events["task"].to_list(), values.to_list(), strict=True)
