"""A file's answers and truth, cleaned."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from textwrap import shorten

import polars as pl

from stream_app.errors import InputError
from stream_app.formats.cells import choice_text, is_region, parse
from stream_app.formats.columns import listed
from stream_app.formats.delimited import ROW
from stream_app.formats.layout import Layout
from stream_app.formats.names import MISSING
from stream_app.formats.times import parse_times
from stream_app.policy import label_key

_NARROW = {code + 0xFEE0: code for code in range(ord("!"), ord("~") + 1)}
"""From the full-width letters and digits of East Asian keyboards."""
_EARLIEST = datetime(1990, 1, 1, tzinfo=UTC)
"""A smaller number in a column called time is how long an answer took."""


@dataclass(frozen=True)
class Recording:
    format: str
    answers: pl.DataFrame
    """In recorded order, one for each task and worker. Text columns task, worker (null when anonymous) and label, and
    where the file has them id, queue, task_type and time (a UTC datetime)."""
    labels: list[str]
    """Those of the answers, sorted, in one spelling each."""
    truth: pl.DataFrame
    """Text columns task and label, and queue if the answers have one. In a file of events, `after` is the number of
    answers that came before the truth."""
    left_out: dict[str, int]
    """How many rows did not count, for each reason."""
    columns: dict[str, str] = field(default_factory=dict)
    """Where the task, the label and so on were found."""
    notes: list[str] = field(default_factory=list)
    events: pl.DataFrame | None = None
    """Only for a file in the wire format: all of its events, of every type, in their order and spelling."""
    predictions: pl.DataFrame | None = None
    """Those among the events, as `read_predictions` gives them, and with the queue if the answers have one."""

    @property
    def summary(self) -> str:
        """How the file was read, in one line."""
        origins = "; ".join(f"{role}: {shorten(names, 60, placeholder=' …')}" for role, names in self.columns.items())
        left_out = ", ".join(f"{count:,} {reason}" for reason, count in self.left_out.items())
        answers = f"{self.answers.height:,} answers" + (f", leaving out {left_out}" if left_out else "")
        return f"{self.format} ({origins or 'events'}): {answers}"

    def spelt(self, labels: list[str]) -> list[str]:
        """Each as the answers spell it."""
        spelling = {_spelling_key(label): label for label in self.labels}
        return [spelling.get(_spelling_key(label), label) for label in labels]

    def with_truth(self, truth: pl.DataFrame) -> Recording:
        """Use this truth in place of the file's own, spelt as the answers are. NA is none, unless it is a label."""
        true, given = truth["label"].unique().to_list(), set(self.labels)
        respelt = dict(zip(true, self.spelt(true), strict=True))
        gaps = [label for label in true if respelt[label] not in given and MISSING.fullmatch(label)]
        truth = truth.filter(~pl.col("label").is_in(gaps)) if gaps else truth
        return replace(self, truth=truth.with_columns(pl.col("label").replace(respelt)))


def ungiven_notes(truths: list[str]) -> list[str]:
    """About true labels that are in no answer, which are often misspelt."""
    return [f"No worker ever gave {listed(truths, 5)}, so tasks with that truth count as wrong."] if truths else []


def _spelling_key(label: str) -> str:
    """A column of whole numbers turns into 1.0, 2.0 when pandas saves it with a gap."""
    return re.sub(r"^(-?\d+)\.0+$", r"\1", " ".join(label_key(label).translate(_NARROW).split()))


def _one_form(ids: pl.Series) -> pl.Series:
    """An id with full-width letters, or with accents stored apart from their letters, is the same as its plain twin."""
    unusual = ids.filter(ids.str.contains(r"[\uff01-\uff5e\p{Mark}]")).unique()
    if unusual.is_empty():
        return ids
    plain = pl.Series([name.translate(_NARROW) for name in unusual]).str.normalize("NFC")
    twins = plain.is_in(ids.implode())
    return ids.replace(unusual.filter(twins), plain.filter(twins))


def _unwrap(cell: str) -> str | None:
    value = parse(cell)
    try:
        if is_region(value):
            raise InputError(f"{cell!r:.60} is a box, span or drawing, and no label for a whole task")
        return (choice_text(value) or (cell if value else "")).strip() or None
    except RecursionError:
        return cell


def one_spelling(labels: pl.Series) -> pl.Series:
    """Each label as it is most often spelt."""
    counts = labels.alias("label").to_frame().group_by("label", maintain_order=True).len().drop_nulls()
    usual: dict[str, str] = {}
    changes: dict[str, str | None] = {}
    for cell in counts.sort("len", descending=True, maintain_order=True)["label"]:
        label = _unwrap(cell)
        label = label and usual.setdefault(_spelling_key(label), label)
        if label != cell:
            changes[cell] = label
    return labels.replace(changes) if changes else labels


def record(layout: Layout, missing: Sequence[str] = ()) -> Recording:
    """Leave out what does not count, and put the rest in the order in which it was given."""
    rows = layout.rows.with_columns(one_spelling(layout.rows["label"]), *map(_one_form, layout.rows["task", "worker"]))
    reasons = layout.left_out | {"empty": rows["label"].is_null(), "totals": _totals(rows, layout.format)}
    if marks := set(map(_spelling_key, missing)):
        gaps = [label for label in rows["label"].drop_nulls().unique() if _spelling_key(label) in marks]
        reasons["missing"] = rows["label"].is_in(gaps).fill_null(False)
        if "truth" in rows.columns:
            rows = rows.with_columns(pl.col("truth").replace(list(missing), None))
    left_out = Counter(empty=layout.empty) if layout.empty else Counter[str]()
    counts = pl.repeat(True, rows.height, eager=True)
    for reason, marked in reasons.items():
        left_out[reason] += int((counts & marked).sum())
        counts &= ~marked
    notes = []
    truths = distinct_truths(rows)
    truth = truths.filter(pl.struct(task_key(rows)).is_unique()).drop(ROW)
    if truth.height < truths.height:
        notes.append(f"Tasks with several truths were given none ({truths.height - truth.height:,} truths).")
    rows = rows.drop("truth", strict=False)
    rows = rows if counts.all() else rows.filter(counts)
    require_tasks(rows)

    if "time" in rows.columns:
        times = parse_times(rows["time"], month_first=layout.format == "crowdflower")
        unreadable = (times < _EARLIEST).fill_null(True)
        if unreadable.any():
            row, cell = rows.filter(unreadable).select(ROW, "time").row(0)
            notes.append(f"Row {row} has no ISO 8601 or Unix time ({cell or ''!r:.40}), so the file's order is used.")
            rows = rows.drop("time")
        else:
            rows = rows.with_columns(times)
            rows = rows if times.is_sorted() else rows.sort("time", maintain_order=True)
    answers = latest_answers(rows).drop(ROW)
    left_out["repeated"] = rows.height - answers.height
    used = {role: name for role, name in layout.columns.items() if role != "time" or "time" in answers.columns}
    return replace(assemble(layout.format, answers, truth, left_out), columns=used, notes=notes)


def _totals(rows: pl.DataFrame, format: str) -> pl.Series:
    """A last row of sums, as a spreadsheet adds."""
    last = rows[ROW] == (rows[ROW].max() or 0)
    sums = pl.col("task").str.contains(r"(?i)^((grand )?totals?|sum):?$")
    if format != "counts":
        sums &= pl.col("label").str.contains(r"^[\d., ]+$")
    return last & bool(rows.filter(last).select(sums.any()).item())


def assemble(format: str, answers: pl.DataFrame, truth: pl.DataFrame, left_out: Counter[str]) -> Recording:
    labels = sorted(answers["label"].unique(), key=_natural_order)
    return Recording(format, answers, labels, truth, dict(+left_out)).with_truth(truth)


def _natural_order(label: str) -> tuple[float, str]:
    return (float(label) if re.fullmatch(r"-?\d+(\.\d+)?", label) else float("inf"), label_key(label))


def task_key(rows: pl.DataFrame) -> list[str]:
    return ["queue", "task"] if "queue" in rows.columns else ["task"]


def require_tasks(rows: pl.DataFrame) -> None:
    if rows["task"].has_nulls():
        raise InputError(
            f"row {rows.filter(pl.col('task').is_null())[ROW][0]} has no task: fill it in, or delete the row"
        )


def latest_answers(rows: pl.DataFrame) -> pl.DataFrame:
    """A worker's later answer to a task replaces the earlier one, as it does in the service."""
    pair = pl.struct(*task_key(rows), "worker")
    # Sorted hashes find the few suspects in a fraction of the memory that comparing all the text takes.
    hashes = rows["task"].hash(0) ^ rows["worker"].hash(1)
    ordered = hashes.sort()
    suspects = hashes.is_in(ordered.filter(ordered == ordered.shift()).implode()) & rows["worker"].is_not_null()
    if not suspects.any():
        return rows
    replaced = suspects.arg_true().filter(~rows.filter(suspects).select(pair.is_last_distinct()).to_series())
    return rows.filter(pl.repeat(True, rows.height, eager=True).scatter(replaced, False))


def distinct_truths(rows: pl.DataFrame) -> pl.DataFrame:
    """The first row of each truth that a task has in the column `truth`."""
    key = task_key(rows)
    if "truth" not in rows.columns:
        return rows.select(ROW, *key, "label").clear()
    given = rows.select(ROW, *key, label=one_spelling(rows["truth"])).drop_nulls(["task", "label"])
    return given.unique([*key, "label"], keep="first", maintain_order=True)
