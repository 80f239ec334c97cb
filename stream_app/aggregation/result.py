"""Labels, skills and the tasks worth another look, as tables of the kind that the answers came in."""

import os
from dataclasses import replace
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np
import polars as pl
import polars.selectors as cs
lazy import pandas

from stream_app import formats
from stream_app.aggregation.questions import columns_of, judged, judged_parts
from stream_app.errors import InputError
from stream_app.formats import Columns, Recording, in_parts, read_answers, with_files
from stream_app.formats.coded import answered, code, one_queue, places
from stream_app.formats.columns import listed
from stream_app.formats.sources import read_table, reading
from stream_app.policy import Policy, make_policy


def aggregate(
    source: formats.Source,
    truth: formats.Source | None = None,
    predictions: formats.Source | None = None,
    *,
    columns: Columns | None = None,
    queue: str | None = None,
    policy: Policy | None = None,
) -> Any:
    """Each task's best label: the table `labels` of an `Aggregation`.

    Of a `policy`, only the questions, their conditions and their scales are used.

    >>> answers = pl.DataFrame({"task": [7, 7, 7, 8], "worker": list("abca"), "label": ["cat", "cat", "dog", "dog"]})
    >>> aggregate(answers).select("task", "label").rows()
    [(7, 'cat'), (8, 'dog')]
    """
    return Aggregation(source, truth, predictions, columns=columns, queue=queue, policy=policy).labels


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
        policy: Policy | None = None,
    ) -> None:
        recording = with_files(read_answers(source, columns, policy), truth, predictions, columns)
        if truth is not None and recording.truth.is_empty():
            raise InputError("the truth has no labels")
        recording, _ = one_queue(recording, queue)
        self._source: Any = source
        self._columns = recording.columns if not recording.is_rubric else recording.columns | {"label": ""}
        for name, one in recording.questions.items():
            self._columns[f"label_{name}"] = "" if one.multiple else one.columns.get("label", "")
        self._truths = [f"truth_{name}" for name in (policy and policy.questions) or recording.questions] or ["truth"]
        self.left_out = recording.left_out
        self._tasks, self._workers, self.notes = _rubric(recording, policy) if recording.is_rubric else _one(recording)

    @cached_property
    def labels(self) -> Any:
        """By task: `task`, `label`, `confidence`, `answers`, `ask`, and each label's probability, such as `p_cat`.

        A scale adds the expected `rating`. Questions have their own columns: `label_tone`, `p_tone/calm` and so on.
        """
        return self._as_given(self._tasks)

    @cached_property
    def review(self) -> Any:
        """The tasks worth another look, the least sure first, with empty columns for an expert's truth."""
        doubtful = self._tasks.drop_nulls("ask").sort("confidence", maintain_order=True)
        empty = (pl.lit(None, pl.String).alias(name) for name in self._truths)
        return self._as_given(doubtful.select("task", cs.starts_with("label"), "confidence", "ask", *empty))

    @cached_property
    def workers(self) -> Any:
        """By worker: `answers`, `skill` (the share of them that are likely right), and the `weight` of their say."""
        return self._as_given(self._workers)

    def _as_given(self, table: pl.DataFrame) -> Any:
        source = self._source
        if isinstance(source, str | os.PathLike):
            return table
        if isinstance(source, pl.DataFrame):
            return table.with_columns(values.alias(role) for role, values in self._originals(source, table).items())

        originals = self._originals(source.reset_index() if any(source.index.names) else source, table)
        return pandas.DataFrame({column.name: originals.get(column.name, _plain(column)) for column in table})

    def _originals(self, source: Any, table: pl.DataFrame) -> dict[str, Any]:
        """The table's ids as the source has them, for each column whose every id is found there."""
        found, in_polars = {}, isinstance(source, pl.DataFrame)
        for role in self._columns.keys() & set(table.columns) - {"truth"}:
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


def _plain(column: pl.Series) -> Any:
    return pandas.Series(column.to_list(), dtype=object) if column.dtype == pl.List else column.to_numpy()


def _one(recording: Recording) -> tuple[pl.DataFrame, pl.DataFrame, list[str]]:
    """The tasks, the workers and the notes."""
    coded = code(replace(recording, answers=recording.turned_back(recording.answers)), unanswered=True)
    if not recording.ordered:
        coded.check_labels()
    elif others := coded.label_names[len(recording.scale) :]:
        raise InputError(f"the labels {listed(others, 5)} are not on the scale {listed(recording.scale, 10)}")
    return *judged(coded, recording.scale, recording.tolerance), coded.notes


def _rubric(recording: Recording, given: Policy | None) -> tuple[pl.DataFrame, pl.DataFrame, list[str]]:
    """Each part is fitted alone. `confidence` is the chance that all is right, and `ask` is for the least sure part."""
    if recording.answers.is_empty():
        raise InputError("there are no answers")
    policy = given if given and given.is_rubric else make_policy(recording.choices() | {"target": 1})
    parts = in_parts(recording, policy)
    predicted = [
        one.predictions["task"] for one in recording.questions.values() or [recording] if one.predictions is not None
    ]
    names = pl.concat([recording.answers["task"], *predicted]).unique(maintain_order=True)
    tables, skills = judged_parts(parts, names)
    own = zip((part for part, _ in parts), tables, strict=True)
    columns = [
        column for name, some in groupby(own, lambda pair: pair[0].question) for column in columns_of(name, list(some))
    ]
    # Only a policy says that a question should have had a reply.
    unanswered = [table["applies"] & table["label"].is_null() & (policy is given) for table in tables]
    sure = np.array(
        [table["confidence"].set(gap, 0).fill_null(1) for table, gap in zip(tables, unanswered, strict=True)]
    )
    asks = pl.concat(table["ask"].set(gap, "answer") for table, gap in zip(tables, unanswered, strict=True))
    tasks = pl.DataFrame([names, *(column for column in columns if not column.name.startswith("p_"))]).with_columns(
        confidence=sure.prod(axis=0).round(6),
        answers=np.bincount(places(recording.answers["task"], names), minlength=len(names)),
        ask=asks.gather(sure.argmin(axis=0) * len(names) + np.arange(len(names))),
    )
    tasks = tasks.hstack([column for column in columns if column.name.startswith("p_")])

    figures = {name: pl.col(name).mean().round(4) for name in ("skill", "weight")}
    figures |= {f"skill_{name}": pl.col("skill").filter(of=name).mean().round(4) for name in policy.questions}
    workers = recording.answers.drop_nulls("worker").group_by("worker", maintain_order=True).len("answers")
    workers = workers.join(skills.group_by("worker").agg(**figures), "worker", "left", maintain_order="left")
    answered(recording.truth, "truth", names, notes := list(recording.notes))
    return tasks, workers, notes
