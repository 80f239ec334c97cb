"""Soft labels for tasks that the service has decided."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from stream_app.aggregation.inference import infer
from stream_app.formats import Recording
from stream_app.formats.coded import code, places
from stream_app.formats.spelling import respelt
from stream_app.policy import Policy, Question
from stream_app.soft_labels import around_confidence


def with_probabilities(decisions: pl.DataFrame, recording: Recording, policy: Policy) -> pl.DataFrame:
    """A decision gives only its own label's probability. The queue's answers say how the others share the rest."""
    columns = []
    asked: dict[str, Policy | Question] = dict(policy.questions) or {"": policy}
    for name, question in asked.items():
        suffix, before = (f"_{name}", f"_{name}/") if name else ("", "_")
        labels = decisions[f"label{suffix}"]
        if question.multiple:
            sure = {tick: decisions[f"confidence{before}{tick}"] for tick in question.labels}
            chances = [pl.when(labels.list.contains(tick)).then(own).otherwise(1 - own) for tick, own in sure.items()]
        else:
            inferred = _inferred(decisions["task"], recording.questions.get(name) if name else recording, question)
            codes = places(respelt(labels, question.labels), question.labels)
            shared = around_confidence(inferred, codes, decisions[f"confidence{suffix}"].to_numpy(), question.tolerance)
            chances = [pl.lit(pl.Series(column)) for column in shared.T]
        columns += [
            pl.when(labels.is_not_null()).then(chance.round(6)).alias(f"p{before}{label}")
            for label, chance in zip(question.labels, chances, strict=True)
        ]
    return decisions.with_columns(columns)


def _inferred(tasks: pl.Series, recording: Recording | None, question: Policy | Question) -> NDArray[Any]:
    """At [task, label], and 0 for a task that the recording lacks."""
    if len(question.labels) == 2 or recording is None or recording.answers.is_empty():
        return np.zeros((len(tasks), len(question.labels)))
    answers = recording.turned_back(recording.answers)
    answers = answers.with_columns(respelt(answers["label"], question.labels))
    recording = replace(recording, answers=answers, labels=question.labels)
    coded = code(recording.with_truth(recording.truth), unanswered=True)
    rows = places(tasks, coded.task_names)
    chances: NDArray[Any] = infer(coded, question.ordered).probabilities.T[rows] * (rows >= 0)[:, None]
    return chances.astype(float)
