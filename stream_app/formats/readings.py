"""How to read a table that no platform wrote. Where that is not beyond doubt, the user is asked."""

import re
from dataclasses import replace

from stream_app.errors import InputError
from stream_app.formats import long, names, shapes
from stream_app.formats.columns import NONE, AmbiguousError, Columns, Reading, fitting, joined, listed
from stream_app.formats.evidence import Sample
from stream_app.formats.json_tables import MAX_FIELDS
from stream_app.formats.layout import named
from stream_app.formats.names import column_key
from stream_app.formats.reshape import holders, one_row_per_vote, with_fields, with_ticks_joined
from stream_app.formats.tables import Table, best_matches, matching


def needed_columns(header: list[str], columns: Columns) -> list[str]:
    """Empty if it takes the cells of every column to tell how the table is read."""
    parts = [option for option in columns.named if option != NONE]
    given = [*(name for option in parts for name in fitting(header, option)), *holders(header, parts)]
    has_label = columns.label or best_matches(header, names.LABEL)
    has_roles = has_label and (columns.worker or best_matches(header, names.WORKER))
    if not has_roles and not _has_shape(header, columns):
        given = shapes.near_raters(header) if not parts and best_matches(header, names.TASK[:-1]) else []
        if not given:
            return []
    roles = [name for role in (names.TASK, names.WORKER, names.LABEL) for name in best_matches(header, role)]
    return given + roles + matching(header, f"{names.ASIDE}|.*id|key|type|tainted") + header[:1]


def _has_shape(header: list[str], columns: Columns) -> bool:
    several_workers = columns.worker and len(fitting(header, columns.worker)) > 1
    return bool(columns.votes or columns.counts or columns.task_columns or several_workers)


def settle(table: Table, columns: Columns, takes_lists: bool = False) -> tuple[Table, Columns]:
    """The table with its lists and objects taken apart as far as needed, and options that name all that is read."""
    table = table if columns.choices or columns.counts else with_ticks_joined(table)
    outside = [option for option in columns.named if not (columns.votes and option.startswith(columns.votes + "."))]
    table = with_fields(table, holders(table.names, outside), positions=True)
    if columns.votes:
        return _settle_votes(table, columns)
    if _has_shape(table.names, columns):
        return table, _with_ids(table, columns)
    for option in ("task", "worker", "choices"):
        named(table, option, getattr(columns, option))
    by_name = long.by_header(table, columns)
    if by_name and (takes_lists or long.is_borne_out(table, by_name, columns)):
        return table, by_name

    nested = with_fields(table, table.names)
    readings = _readings(nested, columns)
    sure = [reading for reading in readings if reading.sure]
    if table.unread and not (len(sure) == 1 and not sure[0].columns.votes and shapes.near_raters(table.names)):
        raise InputError(f"the columns {listed(table.names)} do not hold several answers to a task")
    headless = [Reading("no header", replace(columns, no_header=True))] * _may_lack_header(table, columns)
    if headless and _starts_with_data(table):
        numbered = any(name.isdigit() and str(int(name) + 1) in table.names for name in table.names)
        raise AmbiguousError("its first row looks like answers, not like a header", headless + readings * numbered)
    if len(sure) == 1:
        return settle(nested, sure[0].columns)
    readings = [reading for reading in readings if reading.columns != by_name]
    if by_name and not readings:
        return table, by_name
    if by_name and long.holds_lists(table, by_name):
        readings.append(Reading("each cell is one label", replace(columns, label=None, choices=by_name.label)))
    elif by_name:
        readings.append(Reading("one answer in each row", by_name))
    if not readings:
        named(table, "label", columns.label)
    cause = "there are several questions" if sure else "it is unclear where the tasks, workers and labels are"
    raise AmbiguousError(f"{cause} among {listed(nested.names, 15)}", sure or readings or headless)


def _may_lack_header(table: Table, columns: Columns) -> bool:
    is_free = table.kind in ("csv", "tsv", "excel") and not columns.no_header and not columns.named
    return is_free and sum(map(names.is_known, table.names)) < 2


def _starts_with_data(table: Table) -> bool:
    """Its cells come again below, or are all numbers, and none is a familiar name."""
    cells = {name: re.sub(r" ?\(column \d+\)$", "", name) for name in table.names}
    recurring = {name for name, cell in cells.items() if (table.frame[name] == cell).any()}
    if any(names.is_known(name) for name in table.names if name not in recurring):
        return False
    return bool(recurring) or all(re.fullmatch(r"[-\d.]*", cell) for cell in cells.values())


def _readings(table: Table, columns: Columns) -> list[Reading]:
    sample = Sample(table)
    aside = {*table.matching(names.ASIDE), *named(table, "task", columns.task)}
    free = [name for name in table.names if name not in aside]
    has_label = not columns.label or bool(fitting(table.names, columns.label))
    found: list[Reading] = []
    if not columns.choices:
        ids = {_row_id(table, []), *named(table, "worker", columns.worker), *table.matching("|".join(names.WORKER))}
        found += shapes.in_columns(sample, [name for name in free if name not in ids], columns)
        found += shapes.in_cells(sample, free[:MAX_FIELDS], columns) if has_label else []
    if has_label and not any(reading.sure for reading in found):
        found += long.by_cells(sample, free, columns)
    return sorted(found, key=lambda reading: -reading.rank)


def _row_id(table: Table, taken: list[str]) -> str | None:
    """The column that names each row's task: a familiar one, or else one that never repeats."""
    free = [name for name in table.names if name not in taken and not (table.frame[name][0] or "").startswith('{"')]
    familiar = best_matches(free, names.TASK[:-1])
    guesses = (*matching(free, "key"), *familiar, *matching(free, ".*id"), *matching(free, names.CONTENT), *free[:1])
    for name in guesses:
        is_answer = re.search(r"\d", name) and re.search(f"{names.PERSON}|label", column_key(name))
        if not is_answer and not table.frame[name].has_nulls() and table.frame[name].n_unique() == table.frame.height:
            return name
    return familiar[0] if familiar else None


def _with_ids(table: Table, columns: Columns) -> Columns:
    """Where a row holds several answers, the column of its task or, in a survey, of its worker."""
    taken = [name for option in columns.named for name in fitting(table.names, option)]
    if columns.worker == "*":
        taken = [name for name in taken if name not in table.find_all(names.TASK)]
    if columns.task_columns:
        free = [name for name in table.names if name not in taken]
        worker = best_matches(free, (*names.WORKER, names.RESPONDENT))[:1]
        if not worker and (name := _row_id(table, taken)) and table.frame[name].is_unique().all():
            worker = [name]
        return replace(columns, worker=columns.worker or joined(worker) or None)
    if columns.task:
        return columns
    task = _row_id(table, taken)
    if (
        task
        and not (columns.worker or (columns.counts and columns.label))
        and table.frame[task].is_duplicated().any()
        and not table.find(names.WORKER)
    ):
        readings = [
            Reading("each row is a task", replace(columns, task=NONE)),
            Reading(f"rows with the same {task!r} are one task", replace(columns, task=joined([task]))),
        ]
        raise AmbiguousError(f"some rows have the same {task!r}", readings)
    return replace(columns, task=joined([task]) if task else NONE)


def _settle_votes(table: Table, columns: Columns) -> tuple[Table, Columns]:
    votes, *more = table.named("votes", columns.votes or "")
    if more:
        raise InputError("--votes: name one column")
    lists = [name for name in table.names if name != votes and table.frame[name].str.starts_with("[").all()]
    beside = [name for name in fitting(table.names, columns.task or "") if name in lists]
    # A row can be one worker's, with a list of answers to tasks. Otherwise it is one task's.
    by_worker = bool(beside) or (columns.task or "").startswith(votes + ".")
    workers = [name for name in fitting(table.names, columns.worker or "") if name != votes]
    beside += [name for name in workers if name in lists or not by_worker]
    positions = any(re.fullmatch(rf"{re.escape(votes)}\.\d+", option) for option in columns.named)
    outer, by_label = table, columns.label == joined([f"{votes}.key"])
    table = one_row_per_vote(table, votes, beside, positions, by_label)
    inner = {name.removeprefix(votes + "."): name for name in table.names if name.startswith(votes + ".")}
    inner = {key: name for key, name in inner.items() if table.frame[name].count() and name not in outer.names}

    def field(option: str | None, *patterns: str) -> str | None:
        """An option may leave out the name of the list."""
        if option and fitting(table.names, option) and option not in inner:
            return option
        found = fitting(list(inner), option) if option else best_matches(list(inner), patterns)
        return joined(inner[key] for key in found) if len(found) == 1 else option

    worker = columns.worker if workers or (by_label and columns.worker) else field(columns.worker, *names.WORKER, "key")
    label = field(columns.label, *names.LABEL, "value") if inner.keys() - {"key"} or by_label else joined([votes])
    if not worker and (worker := long.only(outer.find_all(names.WORKER)) if inner or by_worker else None):
        task = columns.task or field(None, *names.TASK)
    else:
        task = _with_ids(outer, columns).task
    exact = replace(columns, task=task, worker=worker or (None if inner else NONE), label=label)
    if exact.task and exact.worker and exact.label:
        return table, exact
    readings = long.by_cells(Sample(table), [*inner.values(), *outer.matching("|".join(names.WORKER))], exact)
    cause = f"the objects in {votes!r} have the fields {listed(list(inner))}"
    raise AmbiguousError(cause, sorted(readings, key=lambda reading: -reading.rank))
