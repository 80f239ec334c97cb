"""From a file or frame to its answers or its truth."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from itertools import islice

import polars as pl

from stream_app.errors import InputError
from stream_app.events import DEFAULT_QUEUE
from stream_app.formats import names
from stream_app.formats.answers import answers_in
from stream_app.formats.asking import Asking
from stream_app.formats.by_question import tables_by_question
from stream_app.formats.cells import JOINED, SEVERAL
from stream_app.formats.columns import AmbiguousError, Columns, Reading, fitting, joined, listed, split
from stream_app.formats.delimited import ROW
from stream_app.formats.layout import task_id
from stream_app.formats.platforms import find_platform, signed_by
from stream_app.formats.predictions import read_predictions_for
from stream_app.formats.readings import needed_columns
from stream_app.formats.recording import Recording, cleaner, distinct_truths, require_tasks
from stream_app.formats.reshape import holders, with_fields
from stream_app.formats.rubrics import asking_for, with_swaps
from stream_app.formats.sources import Opened, Source, read_table, reading, report
from stream_app.formats.spelling import as_lists
from stream_app.formats.tables import Table
from stream_app.formats.wire import EVENT_FIELDS, PREDICTION_FIELDS, holds_events, record_events
from stream_app.policy import Policy

_READINGS_SHOWN = 10
_READINGS_TRIED = 30
_COLUMNS_TRIED = 2000
_CELLS_TRIED = 300_000


def read_answers(source: Source, columns: Columns | None = None, policy: Policy | None = None) -> Recording:
    """Read a table of answers, a platform's export, or a file of events.

    A `policy` with questions, several labels or a scale stands in for the options that say so.

    >>> frame = pl.DataFrame({"Task": [7, 7, 8], "Worker": ["a", "b", "a"], "Label": ["cat", " Cat", ""]})
    >>> recording = read_answers(frame)
    >>> recording.answers.rows(), recording.left_out
    ([('7', 'a', 'cat'), ('7', 'b', 'cat')], {'empty': 1})
    """
    columns = columns or Columns()
    asking = Asking.of(columns, policy)
    with reading(source) as file:
        recording = _read(file, columns, asking)
    report(source, recording.summary)
    return recording


def read_for_queues(
    source: Source, columns: Columns | None, policies: Mapping[str, Policy], queue: str | None
) -> list[Recording]:
    """The answers as each queue's policy takes them: one recording, unless the file's queues differ in that."""
    columns = columns or Columns()
    shaped = {name: policy for name, policy in policies.items() if policy.is_rubric or policy.ordered}
    if queue is not None or not shaped:
        return [read_answers(source, columns, shaped.get(queue or ""))]
    with reading(source) as file:
        table = read_table(file, columns)
        column = None if find_platform(table) else table.find(["queue"])
        queues = table.frame[column].fill_null(DEFAULT_QUEUE) if column else pl.Series([DEFAULT_QUEUE])
        if len(found := queues.unique(maintain_order=True).to_list()) == 1 or shaped.keys().isdisjoint(found):
            del table
            recordings = [_read(file, columns, Asking.of(columns, shaped.get(found[0])))]
        else:
            own = {name: table.with_frame(table.frame.filter(queues == name)) for name in found}
            recordings = [answers_in(own[name], columns, Asking.of(columns, shaped.get(name))) for name in found]
    for recording in recordings:
        report(source, recording.summary)
    return recordings


def _read(file: Opened, columns: Columns, asking: Asking) -> Recording:
    try:
        return _read_sparingly(file, columns, asking)
    except AmbiguousError as doubt:
        raise InputError(_ways_forward(file, doubt, asking)) from None


def _read_sparingly(file: Opened, columns: Columns, asking: Asking) -> Recording:
    """The other columns are loaded only if those that the header points to raise a doubt."""
    is_plain = not (columns.questions or asking.questions or asking.scales)
    table = read_table(file, columns, partial(_needed, columns) if is_plain else list)
    try:
        return answers_in(table, columns, asking)
    except InputError as error:
        if not table.unread:
            raise
        try:
            table = read_table(file, columns)
        except InputError:  # too many columns to look at
            if find_platform(table):
                raise error from None
            table = replace(table, unread=())
    return answers_in(table, columns, asking)


def _needed(columns: Columns, header: list[str]) -> list[str]:
    own = needed_columns(header, columns)
    platforms = signed_by(header)
    exported = [name for platform in platforms for name in platform.needs(header)]
    if not own and all(platform.holds for platform in platforms):
        return []
    given = [name for option in columns.named for name in fitting(header, option)]
    return [
        *own,
        *exported,
        *given,
        *(EVENT_FIELDS if own else ()),
        *(PREDICTION_FIELDS if own and "type" in header else ()),
    ]


def _ways_forward(file: Opened, doubt: AmbiguousError, asking: Asking) -> str:
    """Each reading is tried, so that the options that are printed work, and what they give can be shown."""
    tries = iter(range(_READINGS_TRIED))

    @cache
    def load(no_header: bool, sheet: str | None) -> Table | None:
        with suppress(InputError):
            return read_table(file, Columns(no_header=no_header, sheet=sheet))
        return None

    def tried(readings: list[Reading], context: str = "") -> Iterator[tuple[Columns, str]]:
        for way, _ in zip(readings, tries, strict=False):
            meaning = context + way.meaning
            table = load(way.columns.no_header, way.columns.sheet)
            if table is None or table.frame.width > _COLUMNS_TRIED:
                yield way.columns, meaning
                continue
            top = table.frame.head(_CELLS_TRIED // table.frame.width)
            try:
                recording = answers_in(table.with_frame(top), way.columns, asking)
            except AmbiguousError as further:
                yield from islice(tried(further.readings, f"{meaning}; "), _READINGS_SHOWN // min(len(readings), 2))
            except InputError:
                if top.height < table.frame.height:
                    yield way.columns, meaning
            else:
                part = f" in the first {top.height:,} rows" * (top.height < table.frame.height)
                if recording.answers.height or part:
                    yield way.columns, f"{meaning}: {_outcome(recording)}{part}"

    ways: dict[Columns, str] = {}
    for columns, meaning in tried(doubt.readings):
        ways.setdefault(columns, meaning)
        if len(ways) == _READINGS_SHOWN:
            break
    if not ways:
        return f"{doubt}. Name the columns with --task, --worker and --label, or see --help for other shapes"
    return f"{doubt}. Say how to read it:{_menu(ways)}"


def _menu(ways: dict[Columns, str]) -> str:
    """A header can hold anything. What a terminal would act on becomes a space or a star, which still fit the name."""

    def plain(text: str) -> str:
        return "".join(c if c.isprintable() else " " if c.isspace() else "*" for c in text)

    return "".join(f"\n  {plain(str(columns))}\n      {plain(meaning)}" for columns, meaning in ways.items())


def _outcome(recording: Recording) -> str:
    answers = recording.answers
    counts = {"answer": answers.height, "worker": answers["worker"].drop_nulls().n_unique()}
    counts["task"] = answers["task"].n_unique()
    given, who, tasks = (f"{count:,} {noun}{'s' * (count != 1)}" for noun, count in counts.items())
    shown = listed(list(recording.questions) or recording.labels, 4)
    return f"{given} by {who if counts['worker'] else 'anonymous workers'} to {tasks}, with {shown}"


def with_files(
    recording: Recording, truth: Source | None, predictions: Source | None, columns: Columns | None = None
) -> Recording:
    """With these in place of its own, read in its shape."""
    questions = recording.questions or {"": recording}
    if truth is not None:
        found = _read_truths(truth, columns or Columns(), questions)
        none = {name: one.truth.select("task", "label").clear() for name, one in questions.items()}
        questions = {name: one.with_truth(found.get(name, none[name])) for name, one in questions.items()}
    if predictions is not None:
        found = read_predictions_for(predictions, questions)
        questions = {name: replace(one, predictions=found.get(name)) for name, one in questions.items()}
    return recording.with_questions(questions) if recording.questions else questions[""]


def read_truth(source: Source, columns: Columns | None = None) -> pl.DataFrame:
    """The text columns task and label, with one row for each task. `columns` are those given for the answers."""
    return _read_truths(source, columns or Columns(), {"": Recording.like(Asking())})[""]


def _read_truths(source: Source, columns: Columns, questions: dict[str, Recording]) -> dict[str, pl.DataFrame]:
    with reading(source) as file:
        by_number = re.fullmatch(r"[\d, ]+", columns.truth_columns or "") is not None
        table = read_table(file, Columns(no_header=by_number))
        if "type" in table.names and holds_events(table):
            events, origin = record_events(table.frame, table.kind, asking_for(questions)), "events"
            found = {name: one.truth.drop("after") for name, one in (events.questions or {"": events}).items()}
        else:
            table = with_fields(table, holders(table.names, filter(None, [columns.truth_columns])))
            found, origins = {}, []
            for name, own in ({"": table} if "" in questions else tables_by_question(table, list(questions))).items():
                *tasks, label = _truth_columns(own, columns)
                rows = own.frame.select(ROW, task=task_id(tasks), truth=pl.col(label))
                found[name] = _truths(with_swaps(rows, own, name, questions), columns, questions[name])
                origins.append(name or label)
            origin = f"{table.kind} (task: {', '.join(tasks)}; label: {', '.join(origins)})" if found else table.kind
    report(source, f"{origin}: {sum(map(len, found.values())):,} truths")
    return found


def _truth_columns(table: Table, columns: Columns) -> list[str]:
    """Those of the task, and then that of the label."""
    if columns.truth_columns:
        if len(found := table.named("truth-columns", columns.truth_columns)) < 2:
            raise InputError("--truth-columns: name the column of the task and that of the label, as in id,gold")
        return found
    tasks = fitting(table.names, columns.task or "") or table.find_all((*names.TASK, "key"))[:1]
    others = table.filled(name for name in table.names if name not in tasks and not name.startswith("(column "))
    label = table.find((*names.TRUTH, *names.LABEL)) or (others[0] if len(others) == 1 else None)
    if tasks and label and label not in tasks:
        return [*tasks, label]
    cause = f"truth needs the columns task and label, and there are {listed(table.names)}"
    ids = next((name for name in table.names if table.frame[name].is_unique().all()), table.names[0])
    last = next((name for name in reversed(table.names) if name != ids), None)
    if last is None:
        raise InputError(cause)
    ways = {joined([ids, last]): "the first row is a header"}
    if table.kind in ("csv", "tsv", "excel"):
        ways[f"{table.names.index(ids) + 1},{table.names.index(last) + 1}"] = "there is no header"
    menu = _menu({Columns(truth_columns=option): meaning for option, meaning in ways.items()})
    raise InputError(f"{cause}. Name the two, as in:{menu}")


def _truths(rows: pl.DataFrame, columns: Columns, question: Recording) -> pl.DataFrame:
    rows = rows.filter(~pl.col("truth").is_in(split(columns.missing or "")))
    require_tasks(rows)
    if "swapped" in rows.columns:
        rows = question.turned_back(rows.rename({"truth": "label"})).rename({"label": "truth"})
    truth = distinct_truths(rows, cleaner(rows["truth"], question.asking))
    if (clashes := truth.filter(~pl.col("task").is_first_distinct())).height:
        row, name, second = clashes.row(0)
        raise InputError(
            f"row {row} gives task {name!r:.60} a second truth, {second.replace(JOINED, SEVERAL)!r:.60}: keep one"
        )
    return truth.drop(ROW).with_columns(as_lists(truth["label"]) if question.multiple else truth["label"])
