"""Labels, skills and the tasks worth another look, as tables of the kind that the answers came in."""

import os
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
lazy import pandas

from stream_app import formats
from stream_app.aggregation.inference import infer
from stream_app.errors import InputError
from stream_app.formats import Columns, read_answers, read_truth
from stream_app.formats.coded import code, one_queue
from stream_app.formats.predictions import read_predictions
from stream_app.formats.sources import read_table, reading
from stream_app.policy import EXPERT_ANSWERS

SURE = 0.9  # a label with this confidence is not worth another look


def aggregate(
    source: formats.Source,
    truth: formats.Source | None = None,
    predictions: formats.Source | None = None,
    *,
    columns: Columns | None = None,
    queue: str | None = None,
) -> Any:
    """Each task's best label: the table `labels` of an `Aggregation`.

    >>> answers = pl.DataFrame({"task": [7, 7, 7, 8], "worker": list("abca"), "label": ["cat", "cat", "dog", "dog"]})
    >>> aggregate(answers).select("task", "label").rows()
    [(7, 'cat'), (8, 'dog')]
    """
    return Aggregation(source, truth, predictions, columns=columns, queue=queue).labels


class Aggregation:
    """Its tables are pandas frames if the answers are, and otherwise polars frames. A frame's ids keep their types."""

    def __init__(
        self,
        source: formats.Source,
        truth: formats.Source | None = None,
        predictions: formats.Source | None = None,
        *,
        columns: Columns | None = None,
        queue: str | None = None,
    ) -> None:
        recording = read_answers(source, columns)
        if truth is not None:
            recording = recording.with_truth(read_truth(truth, columns))
            if recording.truth.is_empty():
                raise InputError("the truth has no labels")
        recording, _ = one_queue(recording, queue)
        self._coded = code(recording, None if predictions is None else read_predictions(predictions), unanswered=True)
        self._coded.check_labels()
        self._inference = infer(self._coded)
        self._source: Any = source
        self._columns = recording.columns
        self.notes, self.left_out = self._coded.notes, recording.left_out

    @cached_property
    def labels(self) -> Any:
        """By task: `task`, `label`, `confidence`, `answers`, `ask`, and each label's probability, such as `p_cat`."""
        return self._as_given(self._tasks)

    @cached_property
    def review(self) -> Any:
        """The tasks worth another look, the least sure first, with an empty column `truth` for an expert to fill."""
        doubtful = self._tasks.drop_nulls("ask").sort("confidence", maintain_order=True)
        return self._as_given(doubtful.select("task", "label", "confidence", "ask", truth=pl.lit(None, pl.String)))

    @cached_property
    def workers(self) -> Any:
        """By worker: `answers`, `skill` (the share of them that are likely right), and the `weight` of their say."""
        coded, count = self._coded, len(self._coded.worker_names) + 1
        answers, right = (
            np.bincount(coded.workers + 1, weights, count)[1:]
            for weights in (None, self._inference.probabilities[coded.labels, coded.tasks])
        )
        figures = {"skill": (right / answers).round(4), "weight": self._inference.fit.weights[1:count].round(4)}
        return self._as_given(pl.DataFrame({"worker": coded.worker_names, "answers": answers, **figures}))

    @cached_property
    def _tasks(self) -> pl.DataFrame:
        coded, chances = self._coded, self._inference.probabilities
        confidence = chances.max(axis=0).astype(float)
        doubtful, ask = np.flatnonzero(confidence < SURE), np.zeros(len(confidence), int)
        ask[doubtful] = 1 + (self._inference.answer_gains(doubtful) * EXPERT_ANSWERS < 1 - confidence[doubtful])
        return pl.DataFrame(
            {
                "task": coded.task_names,
                "label": pl.Series(coded.label_names)[chances.argmax(axis=0)],
                "confidence": confidence.round(6),
                "answers": np.bincount(coded.tasks, minlength=len(confidence)),
                "ask": pl.Series([None, "answer", "expert"])[ask],
                **{
                    f"p_{name}": row.astype(float).round(6)
                    for name, row in zip(coded.label_names, chances, strict=True)
                },
            }
        )

    def _as_given(self, table: pl.DataFrame) -> Any:
        source = self._source
        if isinstance(source, str | os.PathLike):
            return table
        if isinstance(source, pl.DataFrame):
            return table.with_columns(values.alias(role) for role, values in self._originals(source, table).items())

        originals = self._originals(source.reset_index() if any(source.index.names) else source, table)
        return pandas.DataFrame({column.name: originals.get(column.name, column.to_numpy()) for column in table})

    def _originals(self, source: Any, table: pl.DataFrame) -> dict[str, Any]:
        """The table's ids as the source has them, for each column whose every id is found there."""
        found, in_polars = {}, isinstance(source, pl.DataFrame)
        for role in {"task", "worker", "label"} & set(table.columns):
            named = [name for name in source.columns if str(name) == self._columns.get(role)]
            if not named:
                continue
            values = (
                source[named[0]].drop_nulls().unique() if in_polars else source[named[0]].dropna().drop_duplicates()
            )
            spelt = values.to_frame("value") if in_polars else values.reset_index(drop=True).to_frame("value")
            spelt = spelt.with_row_index("place") if in_polars else spelt.assign(place=range(len(spelt)))
            with reading(spelt) as frame:
                text = read_table(frame).frame.unique("value", keep="first")
            rows = table.join(text, left_on=role, right_on="value", how="left", maintain_order="left")["place"]
            if not rows.has_nulls():
                at = rows.cast(pl.Int64).to_numpy()
                found[role] = values[at] if in_polars else values.iloc[at].reset_index(drop=True)
        return found
