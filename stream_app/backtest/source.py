"""From a recording to the policy and the tape that a backtest plays."""

from collections import defaultdict
from dataclasses import dataclass, replace
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from stream_app.backtest.marking import Mask
from stream_app.backtest.tape import Prices, Tape
from stream_app.engine.batch import two_likeliest
from stream_app.engine.record import Table
from stream_app.engine.replay import Predicted
from stream_app.engine.rubric.records import SILENT
from stream_app.engine.state.layout import NO_LABEL
from stream_app.engine.state.rulebook import Rulebook
from stream_app.engine.tasks.chance import task_hashes
from stream_app.events import DEFAULT_QUEUE
from stream_app.fair_sample import fair_sample
from stream_app.formats import Recording, in_parts
from stream_app.formats.coded import Coded, Codes, code, one_queue, places
from stream_app.parts import Part
from stream_app.policy import EXPERT_ANSWERS, Policy, make_policy


@dataclass(frozen=True)
class Source:
    """What is kept of a recording once it is coded. Its text would take several times the tape's memory."""

    tape: Tape
    policy: Policy
    task_names: pl.Series
    times: pl.Series | None
    format: str
    left_out: dict[str, int]
    notes: list[str]
    given_truth: pl.DataFrame
    """The tape has only as much of it as is a fair sample of the tasks."""
    checked: Mask
    """The tasks for which it lacks nothing."""


class _Said(NamedTuple):
    """About one part, in the codes of its labels."""

    places: Codes | slice
    """Of the answers that reply to it."""
    labels: Codes
    swapped: pl.Series | None
    truth: Codes
    predictions: pl.DataFrame | None
    """With the tasks' codes and the labels' names."""


def prepare(
    recording: Recording, policy: Policy | None, changes: dict[str, Any], queue: str | None, gold: float | None
) -> Source:
    recording, queue = one_queue(recording, queue)
    answers = recording.answers
    coded = code(
        _whole(recording) if recording.is_rubric else replace(recording, answers=recording.turned_back(answers))
    )
    names, notes = coded.task_names, coded.notes
    if len(names) == answers.height:
        notes.append("No task has a second answer, so nothing can be saved. Use an export with every worker's answers.")
    policy = _policy_for(recording, coded, policy, changes)
    rulebook = Rulebook(policy, version=1)
    if policy.is_rubric:
        said = [_of_part(part, own, names) for part, own in in_parts(recording, policy)]
    else:
        said = [_of_one(coded, rulebook, answers.get_column("swapped", default=None))]
    labels, swapped = (
        np.full((answers.height, len(said)), SILENT, np.int16),
        np.zeros((answers.height, len(said)), bool),
    )
    for place, own in enumerate(said):
        labels[own.places, place] = own.labels
        if own.swapped is not None:
            swapped[own.places, place] = own.swapped.fill_null(False).to_numpy()

    types = np.zeros(len(names), np.int16)
    if "task_type" in answers.columns:
        typed = answers.select("task_type", task=coded.tasks).drop_nulls().unique("task", keep="first")
        types[typed["task"].to_numpy()] = typed["task_type"].rank("dense").to_numpy()
    arrivals = None
    if "after" in recording.truth.columns:
        arrivals, at = np.zeros(len(names), np.int64), places(recording.truth["task"], names)
        arrivals[at[at >= 0]] = recording.truth["after"].to_numpy()[at >= 0]
    models = (own.predictions["model"] for own in said if own.predictions is not None)
    workers = pl.concat([coded.worker_names, *models]).unique(maintain_order=True)
    tape = Tape(
        tasks=coded.tasks,
        workers=coded.workers,
        labels=labels,
        swapped=swapped,
        truth=np.stack([own.truth for own in said], axis=1).astype(np.int16),
        types=types,
        hashes=np.array(task_hashes(queue or DEFAULT_QUEUE, names.to_list()), np.int64),
        arrivals=arrivals,
        predictions=_predicted(said, workers, rulebook),
        worker_names=workers.to_list(),
        rulebook=rulebook,
        gold_share=gold,
        prices=Prices(policy.price, policy.expert_price or EXPERT_ANSWERS * policy.price, policy.worker_prices),
    )
    times, given, checked = answers.get_column("time", default=None), recording.truth["task", "label"], tape.complete
    if tape.has_truth.any() and arrivals is None:  # truth that came as events is part of the replay
        fair, note = fair_sample(coded.tasks, coded.workers, labels, tape.has_truth)
        tape, notes = replace(tape, truth=np.where(fair[:, None], tape.truth, NO_LABEL)), notes + note
    return Source(tape, policy, names, times, recording.format, recording.left_out, notes, given, checked)


def _whole(recording: Recording) -> Recording:
    """A rubric's tasks and workers, as if all had given one label."""
    answers, truth = (rows.with_columns(label=pl.lit("")) for rows in (recording.answers, recording.truth))
    return replace(recording, answers=answers, truth=truth, labels=[""], predictions=None, questions={})


def _policy_for(recording: Recording, coded: Coded, policy: Policy | None, changes: dict[str, Any]) -> Policy:
    """What the file was read as goes into a policy that does not say it."""
    if policy and (policy.is_rubric or policy.ordered or not (recording.is_rubric or recording.ordered)):
        return policy.revised(**changes)
    if recording.is_rubric or recording.ordered:
        choices: dict[str, Any] = {"labels": []} | recording.choices()
        if policy and recording.multiple:
            choices["labels"] = policy.labels
    else:
        if "labels" not in changes:
            coded.check_labels()
        choices = {"labels": coded.label_names}
    fields = (policy.model_dump(exclude_unset=True) if policy else {}) | choices | changes
    return make_policy({name: value for name, value in fields.items() if name != "labels" or value})


def _of_one(coded: Coded, rulebook: Rulebook, swapped: pl.Series | None) -> _Said:
    codes = np.array([*map(rulebook.code, coded.label_names), NO_LABEL], np.int16)
    predictions = coded.predictions.with_columns(label=pl.Series(coded.label_names)[coded.predictions["label"]])
    return _Said(slice(None), codes[coded.labels], swapped, codes[coded.truth], predictions)


def _of_part(part: Part, recording: Recording, tasks: pl.Series) -> _Said:
    def answered(rows: pl.DataFrame) -> pl.DataFrame:
        return rows.with_columns(task=places(rows["task"], tasks)).filter(pl.col("task") >= 0)

    answers, known, truth = recording.answers, answered(recording.truth), np.full(len(tasks), NO_LABEL)
    truth[known["task"].to_numpy()] = places(known["label"], part.policy.labels)
    labels = places(recording.turned_back(answers)["label"], part.policy.labels)
    predictions = None if recording.predictions is None else answered(recording.predictions)
    return _Said(answers["answer"].to_numpy(), labels, answers.get_column("swapped", default=None), truth, predictions)


def _predicted(said: list[_Said], workers: pl.Series, rulebook: Rulebook) -> Table:
    """What a model said about a task's parts is one event."""
    claims: dict[tuple[int, int], dict[int, tuple[int, ...]]] = defaultdict(dict)
    for place, (own, part) in enumerate(zip(said, rulebook.parts or [rulebook], strict=True)):
        if (rows := own.predictions) is None:
            continue
        for row in rows.with_columns(model=places(rows["model"], workers)).iter_rows(named=True):
            stated = {label: chance for label, chance in (row.get("probabilities") or {}).items() if chance is not None}
            claims[row["task"], row["model"]][place] = two_likeliest(part, row | {"probabilities": stated or None})
    predicted = Predicted.zeros(len(claims), len(said))
    for at, who in enumerate(sorted(claims, key=itemgetter(0))):
        predicted[at] = [(*who, *claims[who].get(place, (SILENT, 0, 0, 0))) for place in range(len(said))]
    return predicted
