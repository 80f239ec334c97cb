"""From a recording to the policy and the tape that a backtest plays."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from stream_app.backtest.tape import Prices, Tape
from stream_app.engine.batch import two_likeliest
from stream_app.engine.record import Table
from stream_app.engine.replay import Predicted
from stream_app.engine.state.layout import NO_LABEL
from stream_app.engine.state.rulebook import Rulebook
from stream_app.engine.tasks.chance import task_hashes
from stream_app.events import DEFAULT_QUEUE
from stream_app.fair_sample import fair_sample
from stream_app.formats import Recording
from stream_app.formats.coded import Coded, Codes, code, one_queue, places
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
    given_truth: Codes
    """The tape has only as much of it as is a fair sample of the tasks."""


def prepare(
    recording: Recording,
    predictions: pl.DataFrame | None,
    policy: Policy | None,
    changes: dict[str, Any],
    queue: str | None,
    gold: float | None,
) -> Source:
    recording, queue = one_queue(recording, queue)
    coded, answers = code(recording, predictions), recording.answers
    names, notes = coded.task_names, coded.notes
    if len(names) == answers.height:
        notes.append("No task has a second answer, so nothing can be saved. Use an export with every worker's answers.")
    if policy is None and "labels" not in changes:
        coded.check_labels()
    policy = policy.revised(**changes) if policy else make_policy({"labels": coded.label_names} | changes)
    rulebook = Rulebook(policy, version=1)
    codes = np.array([*map(rulebook.code, coded.label_names), -1], np.int16)

    types = np.zeros(len(names), np.int16)
    if "task_type" in answers.columns:
        typed = answers.select("task_type", task=coded.tasks).drop_nulls().unique("task", keep="first")
        types[typed["task"].to_numpy()] = typed["task_type"].rank("dense").to_numpy()
    arrivals = None
    if "after" in recording.truth.columns:
        arrivals, at = np.zeros(len(names), np.int64), places(recording.truth["task"], names)
        arrivals[at[at >= 0]] = recording.truth["after"].to_numpy()[at >= 0]
    workers = pl.concat([coded.worker_names, coded.predictions["model"]]).unique(maintain_order=True)
    tape = Tape(
        tasks=coded.tasks,
        workers=coded.workers,
        labels=codes[coded.labels],
        truth=codes[coded.truth],
        types=types,
        hashes=np.array(task_hashes(queue or DEFAULT_QUEUE, names.to_list()), np.int64),
        arrivals=arrivals,
        predictions=_predicted(coded, workers, rulebook),
        worker_names=workers.to_list(),
        classes=len(policy.labels),
        gold_share=gold,
        prices=Prices(policy.price, policy.expert_price or EXPERT_ANSWERS * policy.price, policy.worker_prices),
    )
    times, given = answers.get_column("time", default=None), tape.truth
    if tape.truths and arrivals is None:  # truth that came as events is part of the replay
        fair, note = fair_sample(coded.tasks, coded.workers, coded.labels, given != NO_LABEL)
        tape, notes = replace(tape, truth=np.where(fair, given, NO_LABEL)), notes + note
    return Source(tape, policy, names, times, recording.format, recording.left_out, notes, given)


def _predicted(coded: Coded, workers: pl.Series, rulebook: Rulebook) -> Table:
    rows = coded.predictions.sort("task", maintain_order=True)
    rows = rows.with_columns(model=places(rows["model"], workers), label=pl.Series(coded.label_names)[rows["label"]])
    predicted = Predicted.zeros(rows.height)
    for place, row in enumerate(rows.iter_rows(named=True)):
        stated = {label: chance for label, chance in (row.get("probabilities") or {}).items() if chance is not None}
        predicted[place] = row["task"], row["model"], *two_likeliest(rulebook, row | {"probabilities": stated or None})
    return predicted
