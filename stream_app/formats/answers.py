"""From a table to its answers, for one question or several."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import polars as pl

from stream_app.errors import InputError
from stream_app.formats import long, names
from stream_app.formats.asking import Asking
from stream_app.formats.by_question import question_column, split_objects, split_rows
from stream_app.formats.cells import JOINED, NO_CHOICE
from stream_app.formats.columns import NONE, AmbiguousError, Columns, joined, listed, split
from stream_app.formats.delimited import ROW
from stream_app.formats.doubts import ask_about_copies, ask_about_marks, ask_about_repeats, ask_about_truths
from stream_app.formats.layout import lay_out, named
from stream_app.formats.names import column_key
from stream_app.formats.platforms import Platform, find_platform, own_table
from stream_app.formats.questions import export_questions, holds_labels, question_name, settle_export
from stream_app.formats.readings import settle
from stream_app.formats.recording import Recording, cleaner, record
from stream_app.formats.reshape import holders, with_fields, with_ticks_joined
from stream_app.formats.rubrics import check_names, finished, unasked_notes
from stream_app.formats.spelling import one_spelling
from stream_app.formats.tables import PLACE, Table
from stream_app.formats.wire import EVENT_FIELDS, holds_events, record_events

_GOLD = "(truth|gold|golden|groundtruth|true)"


def answers_in(table: Table, columns: Columns, asking: Asking) -> Recording:
    if sum(map(bool, (columns.votes, columns.counts, columns.choices, columns.task_columns))) > 1:
        raise InputError("give only one of --votes, --counts, --choices and --task-columns")
    has_questions = bool(columns.questions or asking.questions)
    is_wire = not columns.named and not columns.missing and holds_events(table, has_questions or bool(asking.multiple))
    if is_wire and (not has_questions or _has_objects(table)):
        recording = record_events(table.frame, table.kind, asking, columns.questions)
        if "type" not in table.names and not has_questions:
            ask_about_marks(recording, own_table(table.kind), columns)
            if set(table.names).union(table.unread).difference(EVENT_FIELDS):
                roles = Columns("task", "worker" if "worker" in table.names else NONE, "label")
                ask_about_repeats(recording, table, roles, columns)
    else:
        platform = None if columns.votes else find_platform(table)
        if platform and asking.scales and "data" in table.names:  # Label Studio's, which can say what was swapped
            table = with_fields(table, ["data"])
        if not has_questions:
            recording = finished({"": _one_question(table, platform, columns, asking)}, asking)
        elif platform:
            recording = _of_export(table, platform, columns, asking)
        else:
            recording = _of_own_table(table, columns, asking)
    return replace(recording, notes=table.notes + recording.notes)


def _has_objects(table: Table) -> bool:
    """Or else no labels at all, as when it only closes tasks."""
    said = table.filled(table.matching("label|probabilities"))
    return any(table.frame[name].str.starts_with("{").any() for name in said) or (
        not said and set(table.names) <= set(EVENT_FIELDS)
    )


def _one_question(table: Table, platform: Platform | None, columns: Columns, asking: Asking) -> Recording:
    if platform:
        return _recorded(*settle_export(table, platform, columns), platform, columns, asking)
    table, exact = settle(table, columns, asking.multiple is not False)
    return _recorded(table, exact, own_table(table.kind, exact.votes), columns, asking)


def _recorded(table: Table, exact: Columns, platform: Platform, given: Columns, asking: Asking) -> Recording:
    layout = lay_out(table, platform, exact)
    cells, is_text = layout.rows["label"], len(named(table, "choices", exact.choices)) < 2
    clean = cleaner(cells, asking, platform.separators if is_text else ())
    if clean is not one_spelling and platform.omits_unticked and len(labels := named(table, "label", exact.label)) == 1:
        layout = lay_out(
            table.with_frame(table.frame.with_columns(table.frame[labels[0]].fill_null(NO_CHOICE))), platform, exact
        )
    recording = record(layout, split(given.missing or ""), clean)
    ask_about_marks(recording, platform, given)
    if platform.is_own or given.task:
        ask_about_repeats(recording, table, exact, given)
    ask_about_copies(recording, table, platform, exact, given)
    if recording.format == table.kind:
        ask_about_truths(table, recording.columns.get("truth"), exact, given)
    if not recording.multiple and cells.head(10_000).str.contains(JOINED, literal=True).any():
        note = "Several choices in one answer are one label here. With --multiple, they are several."
        return replace(recording, notes=[*recording.notes, note])
    return recording


@contextmanager
def _about(question: str, given: Columns) -> Iterator[None]:
    """An error names the question, and suggests no option that holds only for that one."""
    try:
        yield
    except AmbiguousError as doubt:
        own = {name: getattr(given, name) for name in ("label", "choices", "gold_column")}
        ways = [way._replace(columns=replace(way.columns, **own)) for way in doubt.readings]
        raise AmbiguousError(f"question {question!r}: {doubt}", [way for way in ways if way.columns != given]) from None
    except InputError as error:
        raise InputError(f"question {question!r}: {error}") from None


def _gold_columns(table: Table, columns: Columns, count: int) -> list[str | None]:
    if not columns.gold_column:
        return [None] * count
    if len(found := table.named("gold-column", columns.gold_column)) != count:
        raise InputError(f"--gold-column: name one for each of the {count} questions, in their order")
    return [joined([name]) for name in found]


def _with_own_gold(platform: Platform, question: str) -> Platform:
    """A column called just `truth` is not about each of several questions."""
    key = re.escape(column_key(question))
    patterns = [pattern for pattern in platform.truth if "{}" in pattern]
    return replace(platform, unpack=None, truth=(*patterns, rf"(input[.:])?({_GOLD}{key}|{key}{_GOLD})"))


def _of_export(table: Table, platform: Platform, columns: Columns, asking: Asking) -> Recording:
    table = platform.unpack(table) if platform.unpack else table
    table = table.with_frame(table.frame.with_row_index(PLACE))
    chosen, questions = _asked(export_questions(table, platform, columns, asking), asking), {}
    for (name, column), gold in zip(chosen.items(), _gold_columns(table, columns, len(chosen)), strict=True):
        own = replace(columns, label=joined([column]), gold_column=gold)
        with _about(name, columns):
            one = _one_question(table, _with_own_gold(platform, name), own, asking.question(name))
        questions[name] = replace(one, answers=one.answers.drop(ROW).rename({PLACE: ROW}))
    return finished({name: _where_shown(name, questions, asking) for name in questions}, asking)


def _where_shown(name: str, questions: dict[str, Recording], asking: Asking) -> Recording:
    """A list is also blank where its condition hid it from the worker, and is then no reply."""
    one, (other, opening) = questions[name], asking.question(name).condition or ("", [])
    if not one.multiple or (earlier := questions.get(asking.name_for(other) or "")) is None:
        return one
    said = earlier.answers.explode("label", empty_as_null=False) if earlier.multiple else earlier.answers
    shown = said.filter(pl.col("label").is_in(earlier.spelt(opening)))[ROW].implode()
    return replace(one, answers=one.answers.filter((pl.col("label").list.len() > 0) | pl.col(ROW).is_in(shown)))


def _asked[T](found: dict[str, T], asking: Asking) -> dict[str, T]:
    """Those that the policy has, if there is one, by its names."""
    chosen = {asked: one for name, one in found.items() if (asked := asking.name_for(question_name(name)))}
    if not chosen and asking.questions:
        raise InputError(
            f"the policy asks {listed(list(asking.questions), 10)}, and the file has {listed(list(found))}"
        )
    check_names(list(chosen))
    return chosen


def _of_own_table(table: Table, columns: Columns, asking: Asking) -> Recording:
    table = with_ticks_joined(table)
    table = with_fields(table, holders(table.names, filter(None, [columns.questions])))
    holder = next(iter(named(table, "label", columns.label) or table.find_all(names.LABEL)), None)
    if holder and (inner := split_objects(table.frame[holder])):
        table = table.with_frame(
            table.frame.drop(holder).with_columns(cells.alias(name) for name, cells in inner.items())
        )
        columns = replace(columns, label=None)
    if not columns.questions:
        found = [name for name in table.names if asking.name_for(question_name(name))]
        if not found and (holder := question_column(table, list(asking.questions))):
            return _in_rows(table, holder, columns, asking)
        return _in_columns(table, found or table.names, columns, asking)
    found = table.named("questions", columns.questions)
    if columns.questions == "*":
        roles = [name for role in (names.TASK, names.WORKER) for name in table.find_all(role)]
        aside = table.matching(rf"{names.ASIDE}|id|type|\(column\d+\)|{_GOLD}.+|.+{_GOLD}|swapped.*|.*swapped")
        free = [name for name in columns.unnamed(found) if name not in (*roles, *aside)]
        found = [name for name in free if holds_labels(table, name)]
        recording = _in_columns(table, found, columns, asking)
        passed = [name for name in table.filled(free) if name not in found]
        return replace(recording, notes=recording.notes + _free_text_notes(passed))
    is_holder = len(found) == 1 and not any(asking.questions and asking.name_for(name) for name in found)
    if is_holder:
        return _in_rows(table, found[0], columns, asking)
    return _in_columns(table, found, columns, asking)


def _free_text_notes(names: list[str]) -> list[str]:
    return [f"{listed(names, 10)}: taken for free text. To read it as a question, name it in --questions."] * bool(
        names
    )


def _in_rows(table: Table, column: str, columns: Columns, asking: Asking) -> Recording:
    """The rest of the table can have any shape."""
    questions, found = {}, split_rows(table, column)
    notes = unasked_notes([name for name in found if not asking.name_for(question_name(name))])
    for name, rows in _asked(found, asking).items():
        recording = _one_question(rows, None, columns, asking.question(name))
        questions[name] = replace(
            recording, columns=recording.columns | {"question": column}, notes=recording.notes + notes
        )
    return finished(questions, asking, by_place=True)


def _in_columns(table: Table, found: list[str], columns: Columns, asking: Asking) -> Recording:
    chosen, questions = _asked({name: name for name in found}, asking), {}
    if columns.label or columns.votes or columns.counts or columns.choices or columns.task_columns:
        raise InputError("--questions: where each has a column, a row is one answer, which --task and --worker place")
    rest = table.with_frame(table.frame.drop(chosen.values()))
    task = columns.task or long.only(rest.find_all(names.TASK))
    worker = columns.worker or long.only([name for name in rest.find_all(names.WORKER) if name != task])
    others = set(columns.unnamed(rest.names)).difference(rest.matching(f"{names.ASIDE}|id|.*({_GOLD}|swapped).*"))
    if not task or not (worker or others <= {task}):
        raise InputError(
            f"name the task and the worker among {listed(rest.names)}: --task, and --worker or --worker none"
        )
    for (name, column), gold in zip(chosen.items(), _gold_columns(table, columns, len(chosen)), strict=True):
        exact = replace(columns, task=task, worker=worker or NONE, label=joined([column]), gold_column=gold)
        own = table.with_frame(table.frame.drop(set(chosen.values()) - {column}))
        with _about(name, columns):
            platform = _with_own_gold(own_table(table.kind), name)
            questions[name] = _recorded(own, exact, platform, columns, asking.question(name))
    return finished(questions, asking)
