"""Events in the service's own format, reduced to the answers and truth that hold at the end."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import msgspec
import polars as pl
import polars.selectors as cs

from stream_app.errors import InputError
from stream_app.events import DEFAULT_QUEUE, EVENT_TYPES, Answer, Prediction, parse_event
from stream_app.formats import names
from stream_app.formats.asking import Asking
from stream_app.formats.by_question import split_objects
from stream_app.formats.cells import parse
from stream_app.formats.columns import fitting, listed
from stream_app.formats.delimited import ROW
from stream_app.formats.names import column_key
from stream_app.formats.recording import Recording, assemble, cleaner, latest_answers, require_tasks, task_key
from stream_app.formats.rubrics import check_names, finished, read_swapped, unasked_notes
from stream_app.formats.tables import Table
from stream_app.formats.times import parse_times

EVENT_FIELDS = tuple(Answer.model_fields)
PREDICTION_FIELDS = tuple(name for name in Prediction.model_fields if name not in EVENT_FIELDS)
_TYPE = pl.col("type")


def holds_events(table: Table, is_rubric: bool = False) -> bool:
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
    if not is_rubric and table.frame["label"].str.contains(r"^[\[{]").any():
        return False
    return "worker" in fields or (fields <= set(EVENT_FIELDS) and not table.unread)


def record_events(
    frame: pl.DataFrame, format: str = "jsonl", asking: Asking | None = None, questions: str | None = None
) -> Recording:
    """Lists and objects are JSON text in `frame`. `questions` is the option that chooses among them."""
    events, asking = _checked(frame), asking or Asking()
    if questions or asking.questions:
        recording = finished(_by_question(events, format, asking, questions), asking)
    else:
        recording = _record(events, format, asking)
        recording = finished({"": replace(recording, truth=recording.truth.drop("row"))}, asking)
    return replace(recording, events=events.drop(ROW))


def _by_question(events: pl.DataFrame, format: str, asking: Asking, option: str | None) -> dict[str, Recording]:
    """A question sees the events that reply to it, and those that are about the whole task."""
    _refuse(events, ~pl.col("label").str.starts_with("{"), 'with questions, a label is like {"tone": "calm"}')
    said = {name: split_objects(events[name]) for name in ("label", "probabilities") if name in events.columns}
    found = {column_key(name): name for own in reversed(said.values()) for name in own}
    given = list(dict.fromkeys(found[column_key(name)] for own in said.values() for name in own))
    if not (chosen := fitting(given, option) if option else given) and option:
        raise InputError(f"--questions: {option!r} is not among {listed(given)}")
    unasked = [name for name in chosen if not asking.name_for(name)]
    if unasked and unasked == chosen:
        raise InputError(f"the policy asks {listed(list(asking.questions), 10)}, and the file has {listed(chosen)}")
    check_names(chosen := [name for name in chosen if name not in unasked] or list(asking.questions)[:1])
    rows, questions = _without_repeats(events), dict[str, Recording]()
    kept = events[ROW].is_in(rows[ROW].implode())
    withdrawn = _withdrawals(events)
    for name in chosen:
        blank, key = pl.repeat(None, events.height, dtype=pl.String, eager=True), column_key(name)
        own = {role: {column_key(n): cells for n, cells in by.items()}.get(key, blank) for role, by in said.items()}
        replies = pl.any_horizontal(cells.is_not_null() for cells in own.values())
        whole = _TYPE.is_in(["retract"] if questions else ["retract", "skip", "close", "reopen"])
        takes_back = (_TYPE == "truth") & (pl.col("label").is_null() | pl.col("label").is_in(withdrawn.get(key, [])))
        marked = events.with_columns(wanted=(replies | whole | takes_back) & kept, **own)
        asked = asking.name_for(name) or name
        one = _record(marked.filter("wanted").drop("wanted"), format, asking.question(asked))
        questions[asked] = replace(one, events=events, notes=unasked_notes(unasked))
    return questions


def _withdrawals(events: pl.DataFrame) -> dict[str, list[str]]:
    """For each question, the truths in which it is null."""
    found: dict[str, list[str]] = defaultdict(list)
    for cell in events.filter(_TYPE == "truth")["label"].drop_nulls().unique():
        for name, label in value.items() if isinstance(value := parse(cell), dict) else ():
            found[column_key(name)] += [cell] * (label is None)
    return found


def _without_repeats(events: pl.DataFrame) -> pl.DataFrame:
    if "id" not in events.columns:
        return events
    return events.filter(pl.struct(*task_key(events), "id").is_first_distinct() | pl.col("id").is_null())


def _record(events: pl.DataFrame, format: str, asking: Asking) -> Recording:
    """Of one question."""
    key, rows = task_key(events), _without_repeats(events)
    left_out: Counter[str] = Counter()
    clean = cleaner(rows["label"], asking)
    if asking.multiple is None and rows["label"].str.starts_with("[").any():
        clean = cleaner(rows["label"], replace(asking, multiple=True), ())
    rows = rows.with_columns(clean(rows["label"]))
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
    after, swapped = answers[ROW].search_sorted(truth[ROW]), cs.by_name("swapped", require_all=False)
    truth = truth.select(*key, "label", swapped, after=after, row=ROW).drop_nulls("label")
    recording = assemble(format, answers.drop("type"), truth, left_out, clean)
    return replace(recording, predictions=_predictions(events.filter(_TYPE == "prediction"), recording.multiple))


def _predictions(events: pl.DataFrame, multiple: bool) -> pl.DataFrame | None:
    """As `read_predictions` gives them."""
    if events.is_empty():
        return None
    key = [*task_key(events), "model"]
    events, said = _without_stale(events, key).unique(key, keep="last", maintain_order=True), []
    for row, (_, text) in zip(
        events[ROW], as_records(events.drop(ROW, "time", "swapped", strict=False), multiple), strict=True
    ):
        try:
            event = parse_event(text.encode())
        except InputError as error:
            raise InputError(f"line {row}: {error}") from None
        assert isinstance(event, Prediction)
        chances: Any = event.probabilities
        if chances and not all(isinstance(chance, float) for chance in chances.values()):
            raise InputError(f"line {row}: the probabilities are by question: see --questions")
        label: Any = event.label
        sure = event.confidence if chances is None else None
        if multiple:
            ticked = [name for name, chance in (chances or {}).items() if chance > 0.5]
            label = ticked if chances is not None else [label] if isinstance(label, str) else list(label)
        elif chances:
            label, sure = max(chances.items(), key=lambda pair: pair[1])
        said.append({"label": label, "confidence": sure, "probabilities": chances})
    named = dict.fromkeys((name for claim in said for name in claim["probabilities"] or ()), pl.Float64)
    schema = {"label": pl.List(pl.String) if multiple else pl.String, "confidence": pl.Float64}
    claims = pl.DataFrame(said, schema | ({"probabilities": pl.Struct(named)} if named else {}))
    return events.select(*key, cs.by_name("swapped", require_all=False)).hstack(claims)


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


def as_records(events: pl.DataFrame, is_rubric: bool = False) -> Iterator[tuple[str, str]]:
    """Kafka's keys and values. A table holds nested values as JSON text, which in a rubric's labels they can be."""
    readers = {"swapped": read_swapped} | ({"label": parse} if is_rubric else {})
    nested = [name for name in ("probabilities", *readers) if name in events.columns]
    values = events.drop(nested).to_struct().struct.json_encode()
    for name in nested:
        cells = events[name].drop_nulls().unique() if name in readers else ()
        spelt = {cell: msgspec.json.encode(readers[name](cell)).decode() for cell in cells}
        values = f'{{"{name}":' + events[name].replace(spelt).fill_null("null") + "," + values.str.slice(1)
    return zip(events["task"].to_list(), values.to_list(), strict=True)
