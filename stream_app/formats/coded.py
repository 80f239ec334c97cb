"""One queue of a recording, with integer codes in place of its text."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from stream_app.errors import InputError
from stream_app.events import MAX_ID_LENGTH
from stream_app.formats.columns import listed
from stream_app.formats.recording import Recording, ungiven_notes
from stream_app.formats.spelling import each_label
from stream_app.policy import MAX_LABELS

Codes = NDArray[np.signedinteger[Any]]

_NO_FREE_TEXT = "labels must be a choice among classes, not free text (see --label)"


@dataclass(frozen=True)
class Coded:
    """A code is a place among the names, and -1 stands for an anonymous worker or an unknown truth."""

    tasks: Codes
    workers: Codes
    labels: Codes
    """These three go by answer, in recorded order."""
    truth: Codes
    """By task."""
    task_names: pl.Series
    worker_names: pl.Series
    label_names: list[str]
    predictions: pl.DataFrame
    """As `read_predictions` gives them, with codes for the task and label, and the probabilities spelt as labels."""
    notes: list[str]

    def check_labels(self) -> None:
        """Whether the file's own labels make a choice."""
        given, true = np.unique(self.labels), np.unique(self.truth[self.truth >= 0])
        if len(true) and true[0] > given[-1]:
            truths, answers = (listed([self.label_names[code] for code in codes], 5) for codes in (true, given))
            raise InputError(f"the truth has the labels {truths} and the answers {answers}: spell them alike")
        if (count := len(self.label_names)) < 2:
            raise InputError(f"every answer is {self.label_names[0]!r:.60}: check --label")
        if len(longest := max(self.label_names, key=len)) > MAX_ID_LENGTH:
            raise InputError(f"the label {longest[:40]!r}... has over {MAX_ID_LENGTH} characters: {_NO_FREE_TEXT}")
        if count > MAX_LABELS:
            raise InputError(f"there are {count:,} different labels and the limit is {MAX_LABELS:,}: {_NO_FREE_TEXT}")


def one_queue(recording: Recording, queue: str | None) -> tuple[Recording, str | None]:
    answers = recording.answers
    if "queue" not in answers.columns:
        return recording, queue
    queues = answers["queue"].drop_nulls().unique().sort().to_list()
    if queue is None and len(queues) <= 1:
        queue = next(iter(queues), None)
    elif queue not in queues:
        raise InputError(f"the answers are for the queues {listed(queues)}: name one with --queue")
    before = pl.concat([pl.Series([0], dtype=pl.UInt32), answers["queue"].eq_missing(queue).cum_sum()])

    def inside(rows: pl.DataFrame) -> pl.DataFrame:
        rows = rows.filter(pl.col("queue").eq_missing(queue)) if "queue" in rows.columns else rows
        return rows.with_columns(before[rows[name]].alias(name) for name in ("answer", "after") if name in rows.columns)

    def narrowed(one: Recording) -> Recording:
        answers = inside(one.answers)
        present = {*one.scale, *(() if one.questions else each_label(answers["label"]).unique())}
        questions = {name: narrowed(question) for name, question in one.questions.items()}
        return replace(
            one,
            answers=answers,
            truth=inside(one.truth),
            labels=[label for label in one.labels if label in present],
            predictions=None if one.predictions is None else inside(one.predictions),
            questions={name: question for name, question in questions.items() if _is_used(question)},
        )

    return narrowed(recording), queue


def _is_used(question: Recording) -> bool:
    return any(rows is not None and rows.height for rows in (question.answers, question.truth, question.predictions))


def code(recording: Recording, predictions: pl.DataFrame | None = None, unanswered: bool = False) -> Coded:
    """With `unanswered`, a task that has a prediction and no answer is kept."""
    recording.require_one_label()
    answers, notes = recording.answers, list(recording.notes)
    if answers.is_empty():
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in recording.left_out.items())
        raise InputError("there are no answers" + (f" (left out: {reasons})" if reasons else ""))
    task_names, tasks = _factorize(answers["task"])
    worker_names, workers = _factorize(answers["worker"])
    predictions = recording.predictions if predictions is None else predictions
    if predictions is None or predictions.is_empty():
        predictions = answers.clear().select("task", model="task", label="label", confidence=pl.lit(None, pl.Float64))
    predictions, predicted = _respelt(recording, predictions)
    known = answered(predictions, "prediction", task_names, [] if unanswered else notes)
    if unanswered and known.height < predictions.height:
        task_names = pl.concat([task_names, predictions["task"]]).unique(maintain_order=True)
        known = predictions.with_columns(task=places(predictions["task"], task_names))
    truth = answered(recording.truth, "truth", task_names, notes)
    ungiven = sorted(set(truth["label"].unique()) - set(recording.labels))
    labels = list(dict.fromkeys([*recording.labels, *ungiven, *predicted]))
    true = np.full(len(task_names), -1, np.int32)
    true[truth["task"].to_numpy()] = places(truth["label"], labels)
    known = known.with_columns(label=places(known["label"], labels))
    notes += ungiven_notes(ungiven)
    return Coded(tasks, workers, places(answers["label"], labels), true, task_names, worker_names, labels, known, notes)


def places(column: pl.Series, names: pl.Series | list[str]) -> Codes:
    """Each value's place among the names, and -1 for any other."""
    if column.is_empty():  # an Enum of many names takes long to make
        return np.zeros(0, np.int32)
    return column.cast(pl.Enum(names), strict=False).to_physical().cast(pl.Int32).fill_null(-1).to_numpy()


def _factorize(column: pl.Series) -> tuple[pl.Series, Codes]:
    """The names in the order in which they first come, and each value's place. The text is hashed only once."""
    found = column.cast(pl.Categorical(pl.Categories.random())).to_physical().cast(pl.Int32).fill_null(-1).to_numpy()
    firsts = np.full(found.max() + 2, len(found))
    np.minimum.at(firsts, found, np.arange(len(found)))
    rows, codes = np.sort(firsts[:-1][firsts[:-1] < len(found)]), np.full(len(firsts), -1, np.int32)
    codes[found[rows]] = np.arange(len(rows))
    return column[rows], codes[found]


def _respelt(recording: Recording, predictions: pl.DataFrame) -> tuple[pl.DataFrame, list[str]]:
    """Spelt as the answers are, and the labels that they name."""
    fields = predictions["probabilities"].struct.fields if "probabilities" in predictions.columns else []
    named = list(dict.fromkeys([*fields, *predictions["label"].unique().sort()]))
    labels = recording.spelt(named)
    if labels and set(labels).isdisjoint(recording.labels):
        raise InputError(
            f"the predictions have the labels {listed(labels, 5)} and the answers {listed(recording.labels, 5)}: "
            "spell them alike"
        )
    if fields:
        predictions = predictions.with_columns(predictions["probabilities"].struct.rename_fields(labels[: len(fields)]))
    return predictions.with_columns(pl.col("label").replace(named, labels)), labels


def answered(rows: pl.DataFrame, what: str, task_names: pl.Series, notes: list[str]) -> pl.DataFrame:
    """The rows for tasks that have answers, by their codes."""
    kept = rows.with_columns(task=places(rows["task"], task_names)).filter(pl.col("task") >= 0)
    if unmatched := rows.height - kept.height:
        if kept.is_empty() and "after" not in rows.columns:
            raise InputError(
                f"no {what} is for a task that has answers: the {what} has ids like {rows['task'][0]!r:.60}, "
                f"and the answers like {task_names[0]!r:.60}"
            )
        notes.append(f"{unmatched:,} {what}s are for tasks with no answers, and are not used.")
    return kept
