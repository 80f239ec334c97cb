"""A table whose columns are all named, as one answer in each row."""

import re
from dataclasses import dataclass, field, replace

import polars as pl

from stream_app.errors import InputError
from stream_app.formats import names
from stream_app.formats.cells import parse, ticked_text
from stream_app.formats.columns import NONE, Columns, listed, split
from stream_app.formats.delimited import MAX_CELLS, ROW
from stream_app.formats.names import column_key
from stream_app.formats.nested import UNPACKED
from stream_app.formats.platforms import Platform
from stream_app.formats.reshape import starred, ticked
from stream_app.formats.tables import PLACE, Table

_BETWEEN_PARTS = " | "


@dataclass(frozen=True)
class Layout:
    """A table with one answer in each row, and its meaning."""

    format: str
    rows: pl.DataFrame
    """ROW, task, worker and label, and where known truth, time, swapped, id, queue and task_type."""
    columns: dict[str, str]
    """Where each of these came from, in the user's words."""
    left_out: dict[str, pl.Series] = field(default_factory=dict)
    """For each reason, the rows that it applies to."""
    empty: int = 0
    """How many empty cells were given no row."""


def named(table: Table, option: str, value: str | None) -> list[str]:
    return [] if value is None or (value == NONE and NONE not in table.names) else table.named(option, value)


def task_id(parts: list[str]) -> pl.Expr:
    """With no column of ids, a task is its row's number."""
    if len(parts) > 1:
        return pl.concat_str(map(pl.col, parts), separator=_BETWEEN_PARTS, ignore_nulls=True).replace("", None)
    return pl.col(parts[0]) if parts else pl.col(ROW).cast(pl.String)


def lay_out(table: Table, platform: Platform, columns: Columns) -> Layout:
    tasks, workers = named(table, "task", columns.task), named(table, "worker", columns.worker)
    option = next((name for name in ("counts", "choices", "task_columns", "label") if getattr(columns, name)), "worker")
    labels = table.named(option.replace("_", "-"), getattr(columns, option))
    if option == "worker":
        labels, workers = [name for name in labels if name not in tasks and name != table.find(platform.truth)], []
    titles = named(table, "label", columns.label) if columns.counts else []
    if titles and len(titles + labels) > 2:
        raise InputError("with --label, --counts names the one column that says how many votes the row's label got")
    if not labels or len({*tasks, *workers, *labels}) < len(tasks) + len(workers) + len(labels):
        raise InputError("the task, the worker and the label need a column each: see --task, --worker and --label")
    if len(workers) > 1 and (option != "label" or len(labels) != len(workers)):
        raise InputError(f"--worker names {len(workers)} columns: give one, or one for each column of --label")
    shape = {"worker": "wide", "counts": "counts", "task_columns": "survey"}.get(option, "wide" * (len(workers) > 1))

    found = {"truth": None if shape == "survey" else platform.truth_column(table, labels[0])}
    found["time"] = None if shape in ("wide", "counts") else table.find(platform.time)
    own = re.escape(column_key(labels[0]).removeprefix(UNPACKED))
    found["swapped"] = table.find([f"swapped{own}|{own}swapped", names.SWAPPED])
    if platform.is_own and not shape and not columns.votes:
        found |= {role: table.find(patterns) for role, patterns in names.EXTRAS.items()}
    extras = {role: name for role, name in found.items() if name and name not in (*tasks, *workers, *labels)}
    if columns.gold_column:
        extras["truth"] = table.named("gold-column", columns.gold_column)[0]
    rows = table.frame.select(
        ROW,
        *[PLACE] * (PLACE in table.frame.columns),
        task=task_id(tasks),
        worker=pl.col(workers[0]) if workers else pl.lit(None, pl.String),
        label=_label(table, labels, columns.choices) if not shape else pl.col((titles or labels)[0]),
        **{role: pl.col(name) for role, name in extras.items()},
    )
    if platform.alternatives and "truth" in extras:
        rows = rows.with_columns(truth=pl.when(~pl.col("truth").str.contains(platform.alternatives)).then("truth"))
    rules = {} if shape in ("wide", "counts") else platform.left_out
    marks = {reason: _marked(table, *mark) for reason, mark in rules.items()}
    if platform.expert and (expert := _marked(table, *platform.expert)).any():
        marks["taken as truth"] = expert

    def shown(sources: list[str]) -> str:
        return ", ".join(name.removeprefix(UNPACKED) for name in sources)

    used = {"task": shown(tasks) or "(the row's number)"} | ({"worker": shown(workers)} if workers else {})
    used |= {"label": shown(titles or labels)} | ({"counts": labels[0]} if titles else {}) | extras
    if option == "worker":
        used["worker"] = "(the label's column)"
    if shape == "survey" and not _in_step(tasks, labels, columns):
        used["task"] = ", ".join([*tasks, "(the label's column)"])
    name = (shape or "votes" * bool(columns.votes) or platform.name) if platform.is_own else platform.name
    layout = Layout(name, rows, used, {reason: marked for reason, marked in marks.items() if marked.any()})
    if shape:
        layout = _spread(layout, table.frame, shape, tasks, workers, labels, columns)
    if (experts := layout.left_out.get("taken as truth")) is not None:
        layout = replace(layout, rows=layout.rows.with_columns(truth=pl.when(experts).then("label")))
    return layout


def _label(table: Table, labels: list[str], choices: str | None) -> pl.Expr:
    if choices and len(labels) > 1:
        return ticked(dict(zip(labels, starred(labels, choices), strict=True)))
    if choices:
        cells = table.frame[labels[0]].drop_nulls().unique()
        return pl.col(labels[0]).replace({cell: ticked_text(parse(cell)) for cell in cells})
    if len(labels) > 1 and table.frame.select(pl.sum_horizontal(pl.col(labels).is_not_null()).gt(1).any()).item():
        raise InputError(
            f"--label: a row has answers in several of {listed(labels, 5)}. "
            "If each is a worker, name them with --worker; if each is a task, with --task-columns"
        )
    return pl.coalesce(map(pl.col, labels))


def _in_step(tasks: list[str], labels: list[str], columns: Columns) -> bool:
    """As in `--task 'image_*' --task-columns 'answer_*'`."""
    return len(tasks) == len(labels) and "*" in (columns.task or "")


def _spread(
    layout: Layout,
    frame: pl.DataFrame,
    shape: str,
    tasks: list[str],
    workers: list[str],
    labels: list[str],
    columns: Columns,
) -> Layout:
    """A row for each filled cell in the columns of labels. The first keeps its empty cells too, for their truth."""
    if len(workers) > 1 or _in_step(tasks, labels, columns):
        tasks, workers, labels = (sorted(group, key=_by_number) for group in (tasks, workers, labels))
    stacked = pl.concat([frame[name].alias("label") for name in labels], rechunk=True)
    places = stacked.is_not_null().scatter(pl.int_range(frame.height, eager=True), True).arg_true()
    cells = pl.DataFrame({"place": places, "at": places % frame.height}).sort("at", maintain_order=True)
    empty = len(stacked) - len(places)
    if shape == "counts":
        counts = stacked.gather(cells["place"]).replace(split(columns.missing or ""), None)
        cells, empty = cells.gather(_repeats(counts, frame[ROW].gather(cells["at"]))), 0
    places, at = cells["place"], cells["at"]

    def beside(sources: list[str]) -> pl.Series:
        return pl.concat([frame[name].alias("cell") for name in sources]).gather(places)

    titles = starred(labels, columns.counts) if columns.counts else [name.removeprefix(UNPACKED) for name in labels]
    title = pl.Series(titles).gather(places // frame.height)
    rows = layout.rows[at]
    if not (columns.counts and columns.label):
        rows = rows.with_columns(label=title if shape == "counts" else stacked.gather(places))
    if shape == "wide":
        rows = rows.with_columns(worker=beside(workers) if workers else title)
    elif shape == "survey" and _in_step(tasks, labels, columns):
        rows = rows.with_columns(task=beside(tasks))
    elif shape == "survey":
        rows = rows.with_columns(task=pl.col("task") + _BETWEEN_PARTS + title if tasks else title)
    if shape == "survey" and columns.worker is None:
        rows = rows.with_columns(worker=pl.col(ROW).cast(pl.String))
    marks = {reason: marked.gather(at) for reason, marked in layout.left_out.items()}
    return replace(layout, rows=rows, left_out=marks, empty=empty)


def _repeats(cells: pl.Series, rows: pl.Series) -> pl.Series:
    """The position of each cell, as many times as its number says."""
    counts = cells.fill_null("0").cast(pl.Float64, strict=False)
    if (wrong := ((counts < 0) | (counts % 1 != 0)).fill_null(True)).any():
        row, cell = rows.filter(wrong)[0], cells.filter(wrong)[0]
        raise InputError(f"--counts: row {row} has {cell!r:.40}, which is no whole number of votes")
    if counts.sum() > MAX_CELLS / 2:
        raise InputError(f"--counts: they add up to {counts.sum():,.0f} votes, and the limit is {MAX_CELLS // 2:,}")
    repeated = pl.int_range(pl.len(), dtype=pl.UInt32).repeat_by(counts.cast(pl.UInt32))
    return counts.to_frame().select(repeated.explode(empty_as_null=False)).to_series()


def _by_number(name: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d{1,9}", column_key(name))]


def _marked(table: Table, column: str, values: str) -> pl.Series:
    marks = [pl.col(name).str.contains(f"(?is)^({values})$").fill_null(False) for name in table.matching(column)]
    return table.frame.select(pl.any_horizontal(marks)).to_series() if marks else pl.Series([False])
