"""One question's labels as columns, named as in the service's exports."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from stream_app.aggregation.inference import infer
from stream_app.formats import Recording
from stream_app.formats.coded import Coded, code
from stream_app.parts import YES, Part
from stream_app.policy import EXPERT_ANSWERS, NOT_APPLICABLE, Policy
from stream_app.soft_labels import within
lazy from stream_app.engine.state.rulebook import ratings_of

SURE = 0.9  # a label with this confidence is not worth another look
_TIE = 1e-4  # of two labels that are as likely to be near the truth, the likelier wins


def judged(coded: Coded, scale: list[str], tolerance: int) -> tuple[pl.DataFrame, pl.DataFrame]:
    """For a question with one label, the tables of tasks and of workers."""
    inference = infer(coded, bool(scale))
    chances, names = inference.probabilities, coded.label_names
    near = within(chances, tolerance)
    labels = (near + _TIE * chances if tolerance else chances).argmax(axis=0)
    confidence = near[labels, np.arange(len(labels))].astype(float)
    doubtful, ask = np.flatnonzero(confidence < SURE), np.zeros(len(confidence), int)
    gains = inference.answer_gains(doubtful, tolerance)
    ask[doubtful] = 1 + (gains * EXPERT_ANSWERS < 1 - confidence[doubtful])
    tasks = {
        "task": coded.task_names,
        "label": pl.Series(names)[labels],
        "confidence": confidence.round(6),
        **({"rating": (np.array(ratings_of(scale)) @ chances).round(3)} if scale else {}),
        "answers": np.bincount(coded.tasks, minlength=len(confidence)),
        "ask": pl.Series([None, "answer", "expert"])[ask],
        **{f"p_{name}": row.astype(float).round(6) for name, row in zip(names, chances, strict=True)},
    }

    def by_worker(weights: NDArray[Any] | None) -> NDArray[Any]:
        return np.bincount(coded.workers + 1, weights, len(coded.worker_names) + 1)[1:]

    answers = by_worker(None)
    skill, weight = by_worker(near[coded.labels, coded.tasks]) / answers, inference.fit.weights[1 : len(answers) + 1]
    workers = {"worker": coded.worker_names, "answers": answers, "skill": skill.round(4), "weight": weight.round(4)}
    return pl.DataFrame(tasks), pl.DataFrame(workers)


def judged_parts(parts: list[tuple[Part, Recording]], tasks: pl.Series) -> tuple[list[pl.DataFrame], pl.DataFrame]:
    """For each part a table with a row for each of these tasks, and for all a table of workers by question.

    The column `applies` is false, and the rest is null, where a condition rules the part out.
    """
    tables: list[pl.DataFrame] = []
    workers = []
    for part, recording in parts:
        own, theirs = _judged_part(part.policy, recording)
        own = tasks.to_frame("task").join(own, "task", "left", maintain_order="left").drop("task")
        workers.append(theirs.select("worker", "skill", "weight", of=pl.lit(part.question or "")))
        applies = pl.repeat(True, len(tasks), eager=True)
        if part.condition:
            earlier, opening = part.condition
            applies = tables[earlier]["label"].is_in(parts[earlier][1].spelt(opening)).fill_null(False)
        tables.append(
            own.select(pl.when(applies).then(own[name]).alias(name) for name in own.columns).with_columns(
                applies=applies
            )
        )
    return tables, pl.concat(workers)


def _judged_part(policy: Policy, recording: Recording) -> tuple[pl.DataFrame, pl.DataFrame]:
    """A truth stands even where no worker replied to this part."""
    labels = [label for label in policy.labels if label != NOT_APPLICABLE]
    truth = recording.truth.filter(pl.col("label") != NOT_APPLICABLE).select("task", "label")
    rating = {"rating": pl.col("label").replace_strict(labels, ratings_of(labels))} if policy.ordered else {}
    certain = {f"p_{label}": (pl.col("label") == label).cast(pl.Float64) for label in labels}
    known = truth.with_columns(confidence=1.0, **rating, ask=pl.lit(None, pl.String), **certain)
    answers, predictions = recording.turned_back(recording.answers), recording.predictions
    if answers.is_empty() and predictions is not None:
        answers, predictions = predictions.select("task", "label", worker=pl.lit(None, pl.String)), None
    if answers.is_empty():
        return known, pl.DataFrame(schema={"worker": pl.String, "skill": pl.Float64, "weight": pl.Float64})
    truth = truth.join(answers, "task", "semi")
    coded = code(replace(recording, answers=answers, labels=labels, truth=truth, predictions=predictions), None, True)
    tasks, workers = judged(coded, labels * policy.ordered, policy.tolerance)
    tasks = pl.concat([known, tasks.drop("answers")], how="vertical_relaxed")
    return tasks.unique("task", keep="first"), workers


def columns_of(question: str | None, parts: list[tuple[Part, pl.DataFrame]]) -> list[pl.Series]:
    """From the tables of its parts."""
    suffix, before = (f"_{question}", f"_{question}/") if question else ("", "_")
    if not parts[0][0].tick:
        return [
            column.alias(f"p{before}{column.name[2:]}" if column.name.startswith("p_") else column.name + suffix)
            for column in parts[0][1].drop("ask", "applies")
        ]
    ticked = pl.concat_list(pl.when(own["label"] == YES).then(pl.lit(part.tick)) for part, own in parts)
    label = pl.select(pl.when(parts[0][1]["label"].is_not_null()).then(ticked.list.drop_nulls())).to_series()
    named = (("confidence", "confidence"), ("p", f"p_{YES}"))
    return [
        label.alias(f"label{suffix}"),
        *(own[old].alias(f"{new}{before}{part.tick}") for new, old in named for part, own in parts),
    ]
