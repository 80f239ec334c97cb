"""The evidence in a pilot's answers."""

from dataclasses import replace

import numpy as np
import polars as pl

from stream_app.aggregation.dawid_skene import Answers
from stream_app.errors import InputError
from stream_app.fair_sample import fair_sample
from stream_app.formats import Columns, Recording, Source, read_answers, read_truth
from stream_app.formats.coded import Codes, code, places
from stream_app.formats.recording import ungiven_notes
from stream_app.majority import FOOLED_DIFFICULTY, Floats, effective_skill
from stream_app.planner.evidence import Evidence, Tally
from stream_app.planner.job import ONE_LABEL_ONLY
from stream_app.planner.pool import without_bias
from stream_app.planner.recorded_votes import find_plateau, recorded_votes
from stream_app.policy import MAX_CAP, MAX_LABELS
from stream_app.simulation.crowd import Simulation

USUAL_GOLD_TASKS = 30
BIAS_THRESHOLD = 2.71
"""The gain in log-likelihood that independent workers show by luck in one pilot of a hundred."""
ANONYMOUS = "(anonymous)"

_BIASES = np.linspace(0, 1, 101).round(2)[:, None]


def read_pilot(answers: Source, truth: Source | None = None, columns: Columns | None = None) -> Evidence:
    """Score the answers on `truth` or the file's own gold or, with neither, on their Dawid-Skene estimate."""
    recording = read_answers(answers, columns)
    if recording.is_rubric or recording.tolerance:
        raise InputError(f"pilot: {ONE_LABEL_ONLY}")
    recording = replace(recording, answers=recording.turned_back(recording.answers))
    if "queue" in recording.answers.columns and recording.answers["queue"].n_unique() > 1:
        raise InputError("pilot: the file has several queues, so keep the answers of one")
    if truth is not None:
        recording = recording.with_truth(read_truth(truth, columns))
    rows, notes = pl.DataFrame(), list(recording.notes)
    if truth is not None or not recording.truth.is_empty():
        rows = _fair_part(_gold_answers(recording), recording, notes)
    if not (has_gold := not rows.is_empty()):
        rows = _overlapping_answers(recording)
    labels = list(dict.fromkeys([*recording.labels, *(rows["truth"].unique().sort() if has_gold else [])]))
    if len(labels) > MAX_LABELS:
        raise InputError(f"pilot: the file has {len(labels):,} labels, and the limit is {MAX_LABELS:,}")

    tasks, workers = (places(rows[name], rows[name].unique(maintain_order=True)) for name in ("task", "worker"))
    said, classes = places(rows["label"], labels), max(len(labels), 2)
    confusion = np.zeros((len(labels), len(labels)))
    if has_gold:
        true = places(rows["truth"], labels)
        right = (said == true).astype(np.float64)
        np.add.at(confusion, (true, said), 1)
    else:
        posterior = (
            Answers(tasks, workers, said, classes, len(workers)).fit(np.full(tasks.max() + 1, -1)).probabilities().T
        )
        right = posterior[tasks, said]
        confusion[:] = [np.bincount(said, chances[tasks], len(labels)) for chances in posterior.T]

    rows = rows.with_columns(right=right)
    by_task = rows.group_by("task", maintain_order=True).agg(
        pl.col("right").sum(), pl.len().alias("answers"), pl.col("task_type").drop_nulls().first()
    )
    by_type = (
        by_task.drop_nulls("task_type")
        .sort("task_type", maintain_order=True)
        .group_by("task_type", maintain_order=True)
    )
    total, plateau = _tally(by_task, classes, has_gold), None
    if has_gold:
        truths = true[np.unique(tasks, return_index=True)[1]]
        votes = recorded_votes(tasks, said, truths, MAX_CAP)
        plateau = votes and find_plateau(votes, classes, err_together=bool(total.bias))
    return Evidence(
        source="gold" if has_gold else "consensus",
        total=total,
        overlap=int(np.median(np.bincount(tasks))),
        plateau=plateau,
        recorded=_first_answers(tasks, workers, said, truths, plateau.answers, classes) if plateau else None,
        workers=rows["worker"].unique(maintain_order=True).to_list(),
        worker_tallies=np.column_stack([np.bincount(workers, right), np.bincount(workers)]),
        task_types={str(name): _tally(part, classes, has_gold) for (name,), part in by_type},
        labels=labels,
        confusion=confusion,
        notes=[*notes, *ungiven_notes(labels[len(recording.labels) :]), *_cautions(by_task, has_gold)],
    )


def fit_bias(right: Floats, answers: Floats, classes: int) -> float:
    """The likeliest share of fooling tasks at the measured accuracy, or 0 if luck explains the tasks' counts."""
    (right, wrong), tasks = np.unique([right, answers - right], axis=1, return_counts=True)
    skills = without_bias(right @ tasks / ((right + wrong) @ tasks), _BIASES, classes)
    possible = ((skills > 0) & (skills < 1)).ravel()
    if not possible.any():
        return 0.0
    skills, biases = skills[possible], _BIASES[possible]
    fooled = effective_skill(skills, FOOLED_DIFFICULTY, classes)
    with np.errstate(divide="ignore"):
        on_ordinary = np.log1p(-biases) + right * np.log(skills) + wrong * np.log1p(-skills)
        on_fooling = np.log(biases) + right * np.log(fooled) + wrong * np.log1p(-fooled)
    fits = np.logaddexp(on_ordinary, on_fooling) @ tasks
    return float(biases[fits.argmax(), 0]) if fits.max() - fits[0] > BIAS_THRESHOLD else 0.0


def _answers(recording: Recording) -> pl.DataFrame:
    task_type = pl.col("task_type") if "task_type" in recording.answers.columns else pl.lit(None, pl.String)
    return recording.answers.select("task", "label", pl.col("worker").fill_null(ANONYMOUS), task_type=task_type)


def _fair_part(gold: pl.DataFrame, recording: Recording, notes: list[str]) -> pl.DataFrame:
    coded = code(recording)
    fair, note = fair_sample(coded.tasks, coded.workers, coded.labels, coded.truth >= 0)
    notes += note
    return gold.filter(pl.col("task").is_in(coded.task_names.filter(fair).implode()))


def _gold_answers(recording: Recording) -> pl.DataFrame:
    truth = recording.truth.select("task", truth="label")
    rows = _answers(recording).join(truth, on="task", maintain_order="left")
    if rows.is_empty():
        raise InputError("truth: none of its tasks has an answer in the pilot, so check the task ids")
    if not rows["truth"].is_in(recording.labels).any():
        truth_label, label = rows.select("truth", "label").row(0)
        raise InputError(f"truth: its labels, such as {truth_label!r:.60}, are not the answers', such as {label!r:.60}")
    return rows


def _overlapping_answers(recording: Recording) -> pl.DataFrame:
    rows = _answers(recording).filter(pl.len().over("task") > 1)
    if rows.is_empty():
        raise InputError("pilot: with no truth, it needs tasks that have several answers")
    if len(recording.labels) < 2:
        raise InputError("pilot: every answer is the same, which without truth says nothing of the workers")
    return rows


def _first_answers(tasks: Codes, workers: Codes, labels: Codes, truth: Codes, count: int, classes: int) -> Simulation:
    """Of the tasks that have so many."""
    recorded = np.bincount(tasks)
    full = recorded >= count
    at = np.argsort(tasks, kind="stable")[(np.cumsum(recorded) - recorded)[full, None] + np.arange(count)]
    skills = np.bincount(workers, labels == truth[tasks]) / np.bincount(workers)
    workers, labels, truth = (codes.astype(np.int32) for codes in (workers[at], labels[at], truth[full]))
    return Simulation(workers, labels, truth, np.zeros(len(at), bool), skills, skills, classes)


def _tally(by_task: pl.DataFrame, classes: int, has_gold: bool) -> Tally:
    right, answers = by_task.select("right", "answers").to_numpy().T
    measurable = has_gold and answers.max() > 1
    return Tally(float(right.sum()), float(answers.sum()), fit_bias(right, answers, classes) if measurable else None)


def _cautions(by_task: pl.DataFrame, has_gold: bool) -> list[str]:
    if not has_gold:
        return [
            "There is no truth, so right and wrong are Dawid-Skene estimates. They assume that workers err "
            "independently, and are biased when tasks have few answers (here "
            f"{by_task['answers'].sum() / by_task.height:.1f} each). Workers who agree on a wrong label look skilled, "
            "so treat N_min as a floor."
        ]
    if by_task.height < USUAL_GOLD_TASKS:
        return [f"Only {by_task.height} tasks have a truth. With {USUAL_GOLD_TASKS} or more the bound is tighter."]
    return []
