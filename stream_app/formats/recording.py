"""A file's answers and truth, cleaned.

The shape of a `Recording` follows that of the wire format's labels:

- One label: `label` is text.
- Several labels (`multiple`): `label` is a list of text in the answers, truth and predictions. The predictions'
  probabilities are each label's own, and need not add up to 1.
- A scale (`ordered`): `labels` start with its steps. The answers are as the workers saw them, and can have the flag
  `swapped`: see `turned_back`. Truths and predictions are already turned back.
- Several questions: `questions` has a recording of one of those shapes for each, with the predictions. The whole has
  one answer for each task and worker and one truth for each task. Their `label` is a struct with a field for each
  question, which is null where there is no reply, and `swapped` is a list of questions. In a question's own answers,
  the column `answer` is the place of the whole answer. `left_out` counts replies.

`Recording.choices` gives the fields of a policy for it, and `in_parts` a recording of one label for each part.
"""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import partial
from textwrap import shorten
from typing import Any

import polars as pl

from stream_app.errors import InputError
from stream_app.formats.asking import Asking
from stream_app.formats.cells import SEVERAL
from stream_app.formats.columns import listed
from stream_app.formats.delimited import ROW
from stream_app.formats.layout import Layout
from stream_app.formats.names import MISSING
from stream_app.formats.spelling import (
    SEPARATORS,
    as_lists,
    choices_in,
    each_label,
    has_several,
    one_form,
    one_spelling,
    respelt,
    spelling_key,
    spelt,
)
from stream_app.formats.times import parse_times
from stream_app.policy import label_key

OTHER = "(other)"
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
    scale: list[str] = field(default_factory=list)
    tolerance: int = 0
    questions: dict[str, Recording] = field(default_factory=dict)

    @property
    def summary(self) -> str:
        """How the file was read, in one line."""
        origins = "; ".join(f"{role}: {shorten(names, 60, placeholder=' …')}" for role, names in self.columns.items())
        left_out = ", ".join(f"{count:,} {reason}" for reason, count in self.left_out.items())
        answers = f"{self.answers.height:,} answers" + f" to {len(self.questions)} questions" * bool(self.questions)
        answers += f", leaving out {left_out}{' replies' * bool(self.questions)}" * bool(left_out)
        return f"{self.format} ({origins or 'events'}): {answers}"

    @property
    def multiple(self) -> bool:
        return self.answers.schema["label"] == pl.List

    @property
    def ordered(self) -> bool:
        return bool(self.scale)

    @property
    def is_rubric(self) -> bool:
        return self.multiple or bool(self.questions)

    @property
    def asking(self) -> Asking:
        """For reading other files in the shape of this one question."""
        return Asking(self.multiple, True, self.labels, [self.scale] * self.ordered, self.tolerance, True)

    @classmethod
    def like(cls, asking: Asking) -> Recording:
        """One with no answers, for files of only truths or predictions."""
        label = pl.List(pl.String) if asking.multiple else pl.String
        answers = pl.DataFrame(schema={"task": pl.String, "worker": pl.String, "label": label})
        questions = {name: cls.like(one) for name, one in asking.questions.items()}
        scale = next(iter(asking.scales), [])
        return cls("", answers, asking.labels, answers.drop("worker"), {}, scale=scale, questions=questions)

    def emptied(self, multiple: bool) -> Recording:
        """For another question of the same file, to which nobody replied."""
        label = pl.lit(None, pl.List(pl.String) if multiple else pl.String)
        answers, truth = (rows.with_columns(label=label).clear() for rows in (self.answers, self.truth))
        return Recording(
            self.format, answers.drop("swapped", strict=False), [], truth.drop("swapped", strict=False), {}
        )

    def require_one_label(self) -> None:
        if self.is_rubric:
            raise InputError("this takes one label for each answer: in place of --questions or --multiple, use --label")

    def choices(self) -> dict[str, Any]:
        """The fields of a policy that takes these answers and truths: `Policy(**recording.choices())`.

        A question on which all agree gets OTHER for its second label.
        """
        if self.questions:
            return {"questions": {name: one.choices() for name, one in self.questions.items()}}
        named = [*self.labels, *each_label(self.truth["label"]).unique().sort()]
        if self.predictions is not None:
            chances = self.predictions.get_column("probabilities", default=None)
            named += each_label(self.predictions["label"]).unique().sort().to_list()
            named += [] if chances is None else chances.struct.fields
        labels = self.scale or list(dict.fromkeys(self.spelt(named)))
        flags = {"multiple": self.multiple, "ordered": self.ordered, "tolerance": self.tolerance}
        return {"labels": labels + [OTHER] * (len(labels) == 1)} | {name: on for name, on in flags.items() if on}

    def spelt(self, labels: list[str]) -> list[str]:
        """Each as the answers spell it."""
        return spelt(labels, self.labels)

    def with_truth(self, truth: pl.DataFrame) -> Recording:
        """Use this truth in place of the file's own, spelt as the answers are. NA is none, unless it is a label."""
        if self.questions or truth.schema["label"] != self.answers.schema["label"]:
            self.require_one_label()
        truth = truth.with_columns(respelt(truth["label"], self.labels))
        ungiven = set(each_label(truth["label"]).unique()).difference(self.labels)
        if gaps := list(filter(MISSING.fullmatch, ungiven)):
            label = pl.col("label").list.join(SEVERAL) if truth.schema["label"] == pl.List else pl.col("label")
            truth = truth.filter(~label.is_in(gaps))
        return replace(self, truth=truth)

    def with_questions(self, questions: dict[str, Recording]) -> Recording:
        """With these, and their truths as one for each task."""
        truths = [one.truth for one in questions.values()]
        key = task_key(truths[0])
        last = [pl.col("after").max()] * ("after" in truths[0].columns)
        tasks = pl.concat(rows.drop("label") for rows in truths).group_by(key, maintain_order=True).agg(last)
        labels = [tasks.join(rows, key, "left", nulls_equal=True, maintain_order="left")["label"] for rows in truths]
        truth = tasks.with_columns(label=by_question(dict(zip(questions, labels, strict=True))))
        return replace(self, questions=questions, truth=truth)

    def turned_back(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Its answers, truths or predictions as if no sides had been swapped."""
        if "swapped" not in rows.columns:
            return rows
        mirror = dict(zip(self.scale, reversed(self.scale), strict=True))
        turned = {"label": respelt(rows["label"], self.scale).replace(mirror)}
        if rows.schema.get("probabilities") == pl.Struct:
            chances = rows["probabilities"].struct.rename_fields(self.spelt(rows["probabilities"].struct.fields))
            given = chances.struct.unnest().to_dict()
            absent = pl.repeat(None, rows.height, dtype=pl.Float64, eager=True)
            steps = [*self.scale, *(name for name in given if name not in mirror)]
            straight, back = (
                by_question({name: given.get(by.get(name, name), absent) for name in steps}) for by in ({}, mirror)
            )
            stated = chances.is_not_null()
            rows = rows.with_columns(probabilities=pl.when(stated).then(straight))
            turned["probabilities"] = pl.select(pl.when(stated).then(back)).to_series()
        changed = (pl.when("swapped").then(new).otherwise(name).alias(name) for name, new in turned.items())
        return rows.with_columns(changed).drop("swapped")


def by_question(labels: dict[str, pl.Series]) -> pl.Series:
    """One column of structs, whose fields can have any name."""
    fields = pl.DataFrame([column.alias(str(place)) for place, column in enumerate(labels.values())])
    return fields.to_struct().struct.rename_fields(list(labels))


def ungiven_notes(truths: list[str]) -> list[str]:
    """About true labels that are in no answer, which are often misspelt."""
    return [f"No worker ever gave {listed(truths, 5)}, so tasks with that truth count as wrong."] if truths else []


type Cleaner = Callable[[pl.Series], pl.Series]


def cleaner(cells: pl.Series, asking: Asking, separators: Sequence[str] = SEPARATORS) -> Cleaner:
    """For a question with these answers."""
    separators = SEPARATORS[:1] if separators == SEPARATORS and not asking.any_separator else separators
    if asking.multiple is False or not (asking.multiple or has_several(choices_in(cells, separators))):
        return one_spelling
    return partial(choices_in, separators=separators, known=asking.labels)


def record(layout: Layout, missing: Sequence[str], clean: Cleaner) -> Recording:
    """Leave out what does not count, and put the rest in the order in which it was given. The answers keep ROW."""
    rows = layout.rows.with_columns(clean(layout.rows["label"]), *map(one_form, layout.rows["task", "worker"]))
    reasons = layout.left_out | {"empty": rows["label"].is_null(), "totals": _totals(rows, layout.format)}
    if marks := set(map(spelling_key, missing)):
        gaps = [label for label in rows["label"].drop_nulls().unique() if spelling_key(label) in marks]
        reasons["missing"] = rows["label"].is_in(gaps).fill_null(False)
        if "truth" in rows.columns:
            rows = rows.with_columns(pl.col("truth").replace(list(missing), None))
    left_out = Counter(empty=layout.empty) if layout.empty else Counter[str]()
    counts = pl.repeat(True, rows.height, eager=True)
    for reason, marked in reasons.items():
        left_out[reason] += int((counts & marked).sum())
        counts &= ~marked
    notes = []
    given = each_label(as_lists(rows["label"].unique())).to_list() if clean is not one_spelling else []
    truths = distinct_truths(rows, partial(choices_in, separators=SEPARATORS, known=given) if given else clean)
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
    answers = latest_answers(rows)
    left_out["repeated"] = rows.height - answers.height
    used = {role: name for role, name in layout.columns.items() if role != "time" or "time" in answers.columns}
    return replace(assemble(layout.format, answers, truth, left_out, clean), columns=used, notes=notes)


def _totals(rows: pl.DataFrame, format: str) -> pl.Series:
    """A last row of sums, as a spreadsheet adds."""
    last = rows[ROW] == (rows[ROW].max() or 0)
    sums = pl.col("task").str.contains(r"(?i)^((grand )?totals?|sum):?$")
    if format != "counts":
        sums &= pl.col("label").str.contains(r"^[\d., ]+$")
    return last & bool(rows.filter(last).select(sums.any()).item())


def assemble(
    format: str, answers: pl.DataFrame, truth: pl.DataFrame, left_out: Counter[str], clean: Cleaner
) -> Recording:
    if clean is not one_spelling:
        answers, truth = (rows.with_columns(as_lists(rows["label"])) for rows in (answers, truth))
    labels = sorted(each_label(answers["label"]).unique(), key=_natural_order)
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


def distinct_truths(rows: pl.DataFrame, clean: Cleaner) -> pl.DataFrame:
    """The first row of each truth that a task has in the column `truth`."""
    key = task_key(rows)
    if "truth" not in rows.columns:
        return rows.select(ROW, *key, "label").clear()
    given = rows.select(ROW, *key, label=clean(rows["truth"])).drop_nulls(["task", "label"])
    return given.unique([*key, "label"], keep="first", maintain_order=True)
