"""Which of a platform's questions is meant."""

import re
from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from stream_app.errors import InputError
from stream_app.formats.asking import Asking
from stream_app.formats.cells import NO_CHOICE, is_region, parse
from stream_app.formats.columns import NONE, AmbiguousError, Columns, Reading, fitting, joined, listed, option_for
from stream_app.formats.evidence import FEW_ROWS, Sample, series, varying
from stream_app.formats.layout import named, task_id
from stream_app.formats.nested import ITEM, UNPACKED, holds_items, one_row_per_item
from stream_app.formats.platforms import Platform
from stream_app.formats.spelling import SEPARATORS, as_lists, choices_in, each_label
from stream_app.formats.tables import Table

_SHOWN_FIRST = 9  # of the ten readings that are printed
_NO_LABELS = "no worker chose a label for a whole task (boxes, spans, drawings and choices for them are not labels)"


def settle_export(table: Table, platform: Platform, columns: Columns) -> tuple[Table, Columns]:
    """The export with a row for each worker, and options that name its columns exactly."""
    table = platform.unpack(table) if platform.unpack else table
    tasks, worker, short = _roles(table, platform, columns)
    option = next((name for name in ("choices", "task_columns", "label") if getattr(columns, name)), None)
    if option is None:
        option, chosen = "label", [_only_question(table, platform, tasks, short, columns)]
    else:
        chosen = _named_questions(table, option, short, columns)
    if option == "task_columns" and len(chosen) == 1 and _has_items(table, platform, chosen[0]):
        table, option = one_row_per_item(table, tasks, chosen[0]), "label"
        tasks, columns = [*tasks, ITEM], replace(columns, task=None, task_columns=None)
    elif platform.name == "labelstudio_json" and ITEM in table.names and not columns.task:
        per_item = table.frame.filter(pl.col(chosen[0]).is_not_null())[ITEM].count() > 0
        if per_item:
            tasks = [*tasks, ITEM]
        others = pl.col(ITEM).is_null() if per_item else pl.col(ITEM).is_not_null()
        table = table.with_frame(table.frame.filter(~others | pl.col("was_cancelled").eq_missing("true")))
    exact = replace(columns, task=columns.task or joined(tasks) or NONE, worker=worker)
    return table, exact.with_option(option, table.option_for(*chosen) if option == "choices" else joined(chosen))


def _roles(table: Table, platform: Platform, columns: Columns) -> tuple[list[str], str, dict[str, str]]:
    """The task, the worker, and what may be questions."""
    tasks = named(table, "task", columns.task) if columns.task else table.find_all(platform.task)
    if not tasks and not columns.task and platform.name != "sagemaker":
        raise InputError(f"no column names the task: name one of {listed(table.names)} with --task")
    worker = columns.worker or table.find(platform.worker) or NONE
    candidates = table.filled(name for name in table.matching(platform.questions) if name not in (*tasks, worker))
    candidates = [name for name in candidates if (table.frame[name] != NO_CHOICE).any()]
    return tasks, worker, _short_names(candidates)


def export_questions(table: Table, platform: Platform, columns: Columns, asking: Asking) -> dict[str, str]:
    """The column of each question that is asked for, in an export that is unpacked. `*` passes over free text."""
    tasks, _, short = _roles(table, platform, columns)
    if not columns.questions:
        chosen = [column for name, column in short.items() if asking.name_for(question_name(name))]
    elif columns.questions == "*":
        chosen = _with_labels(table, platform, tasks, short)
    else:
        chosen = _named_questions(table, "questions", short, columns)
    if not chosen:
        raise InputError(f"the export has none of the questions that are asked for, but {listed(list(short))}")
    names = {column: name for name, column in short.items()}
    return {question_name(names.get(column, column)): column for column in chosen}


def question_name(name: str) -> str:
    """In a policy, a slash comes between a question and its label."""
    return " ".join(name.replace("/", "-").split())


def _with_labels(table: Table, platform: Platform, tasks: list[str], short: dict[str, str]) -> list[str]:
    columns = list(short.values())
    if platform.among_inputs and columns:
        differing = varying(table, task_id(tasks), columns)
        sure = [name for name in columns if name in differing or platform.truth_column(table, name)]
        # One on which the workers always agree looks like what they were shown, but for its labels.
        offered = [set(table.frame[name].drop_nulls()) for name in sure if holds_labels(table, name)]
        alike = [name for name in columns if any(set(table.frame[name].drop_nulls()) <= own for own in offered)]
        columns = [name for name in columns if name in sure or name in alike]
    return [name for name in columns if holds_labels(table, name)]


def holds_labels(table: Table, name: str) -> bool:
    """Unlike the words of a comment, labels recur, even where their combinations do not."""
    cells = table.frame[name].drop_nulls().head(10_000)
    if cells.str.contains(r"^[\[{]").any() and any(map(is_region, map(parse, cells.head(100)))):
        return False
    labels = each_label(as_lists(choices_in(cells, SEPARATORS[:1])))
    is_short = len(cells) < FEW_ROWS and bool((labels.str.len_chars() <= 20).all())
    return 0 < labels.n_unique() <= (FEW_ROWS if is_short else len(labels) / 2)


def _has_items(table: Table, platform: Platform, name: str) -> bool:
    return holds_items(table.frame[name], any_list=platform.name == "labelstudio_csv")


def _short_names(questions: list[str]) -> dict[str, str]:
    """`animal` for OUTPUT:animal and Answer.animal.label."""
    short = [re.sub(rf"(?i)^({UNPACKED}|answer\.|output:)|(?<=.)\.label$", "", name) for name in questions]
    return dict(zip(short if len(set(short)) == len(short) else questions, questions, strict=True))


def _named_questions(table: Table, option: str, short: dict[str, str], columns: Columns) -> list[str]:
    value = getattr(columns, option)
    found = [short[name] for name in fitting(list(short), value)]
    if found := found or fitting(table.names, value) or fitting(table.names, UNPACKED + value):
        return found
    if not short:
        raise InputError(_NO_LABELS)
    meant = {name: column for name, column in short.items() if re.search(rf"(^|/){re.escape(value)}(@|$)", name)}
    problem = "stands for several questions:" if len(meant) > 1 else "is none of the questions"
    raise AmbiguousError(
        f"--{option.replace('_', '-')}: {value!r} {problem} {listed(list(meant or short))}",
        _each_question(table, list(meant or short), list(short), columns.with_option(option, None)),
    )


def _only_question(table: Table, platform: Platform, tasks: list[str], short: dict[str, str], columns: Columns) -> str:
    questions, doubt = list(short), None
    if platform.among_inputs and questions:
        sample, differing = Sample(table), varying(table, task_id(tasks), list(short.values()))
        asked = [name for name in short if short[name] in differing or platform.truth_column(table, short[name])]
        plausible = [name for name in short if sample.are_labels(short[name])]
        if not asked:
            # What the workers were shown is among the columns, and is the same in all the rows of a task.
            first = Sample(table.with_frame(table.frame.filter(task_id(tasks).is_first_distinct())))
            asked = [name for name in short if first.are_labels(short[name]) and len(short) > 1]
            doubt = "no column differs between the workers of a task, so any could be what they were shown"
        elif len(asked) == 1 and asked[0] not in plausible and plausible:
            asked, doubt = plausible + asked, f"only {asked[0]!r} differs between workers, and it holds free text"
        questions = asked
    if platform.name == "prodigy" and questions == ["answer"] and _confirms_own_work(table):
        doubt = "the workers marked spans or typed text, which are not labels, and 'accept' only confirms their work"
    if not questions:
        hint = ", and for choices with perItem, export JSON" * (platform.name == "labelstudio_csv")
        raise InputError(f"{_NO_LABELS}. If a column holds labels, name it with --label{hint}")
    lists = [name for name in questions if _has_items(table, platform, short[name])]
    if len(questions) == 1 and lists:
        doubt = f"{lists[0]!r} holds lists, which can be the answers to several tasks or regions"
    if len(questions) > 1 or doubt:
        cause = doubt or f"there are several questions: {listed(questions)}"
        by_item = [
            Reading("a list with an answer for each task", replace(columns, task_columns=joined([name])))
            for name in lists
        ]
        ways = [*by_item, *_each_question(table, questions, list(short), columns)]
        together = Reading("all questions together", replace(columns, questions="*"))
        raise AmbiguousError(cause, ways if doubt else [*ways[:_SHOWN_FIRST], together, *ways[_SHOWN_FIRST:]])
    return short[questions[0]]


def _confirms_own_work(table: Table) -> bool:
    views = set(table.frame[view].drop_nulls()) if (view := table.find(["_viewid"])) else set()
    if views and views <= {"classification", "ner", "pos", "dep", "image", "compare", "diff"}:
        return False
    made = table.matching("spans|relations|audiospans|userinput")
    return bool(made) or any(view.endswith("_manual") for view in views)


def _each_question(table: Table, questions: list[str], all_names: list[str], columns: Columns) -> Iterator[Reading]:
    inputs = series(table.matching(r"input[.:].+")).values()
    for members in series(name for name in questions if not re.match(r"(\d+/)?T\d", name)).values():
        spread = replace(columns, task_columns=option_for(all_names, list(members.values())))
        yield Reading("several tasks in each row", spread)
        for shown in inputs:
            if shown.keys() == members.keys() and "*" in (ids := table.option_for(*shown.values())):
                yield Reading(f"the same, with the ids in {ids!r}", replace(spread, task=columns.task or ids))
                break
    for name in questions:
        yield Reading(f"the question {name!r}", replace(columns, label=joined([name])))
    for number in dict.fromkeys(name.partition("@")[0] for name in questions if "@" in name):
        yield Reading(f"all wordings of {number} as one question", replace(columns, label=f"{number}@*"))
