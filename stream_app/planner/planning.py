"""From a job to its plan."""

import math
from dataclasses import replace

import numpy as np
from msgspec import structs

from stream_app.majority import Floats
from stream_app.planner.basis import find_basis, measured_pool
from stream_app.planner.evidence import Evidence
from stream_app.planner.job import Job
from stream_app.planner.pool import SAMPLED_TASKS, Pool, least_answers
from stream_app.planner.rare_class import plan_rare_class
from stream_app.planner.recorded_votes import KNEE_GAIN
from stream_app.planner.results import Plan, Point, Scenario, TaskType
from stream_app.planner.shortfall import explain, find_remedies
lazy from stream_app.planner.adaptive import forecast  # loads the engine

NEW_TYPE_PERCENTILE = 25


def plan(job: Job, evidence: Evidence | None = None) -> Plan:
    """Plan on the job's skill, on the evidence, or with neither on the cold start.

    >>> result = plan(Job(skill=0.8, target=0.95, price=0.05, tasks=10_000))
    >>> result.n_min, round(result.accuracy, 3), result.cost
    (7, 0.967, 3500.0)
    >>> plan(Job(skill=0.5)).unreachable.cause
    'guessing'
    """
    basis = find_basis(job, evidence)
    pool, notes, affordable = basis.pool, basis.notes, job.affordable_answers
    accuracies = pool.accuracies(job.max_answers)
    curve = _points(accuracies, sampled=pool.weighted)
    n_min = least_answers(accuracies, job.target)
    falls_short = n_min is None or (affordable is not None and affordable < n_min)
    if evidence and n_min and 1 < len(evidence.workers) < n_min:
        notes.append(f"Each task needs {n_min} different workers, and only {len(evidence.workers)} were measured.")
    if evidence and n_min and 0 < 2 * evidence.overlap < n_min:
        notes.append(
            f"The pilot had {evidence.overlap} answers a task, too few to show whether accuracy levels off before "
            f"{n_min}. Real crowds mostly do, so try {n_min} answers on some gold tasks before you buy them for all."
        )
    task_types, new_task_type = _plan_task_types(job, pool, evidence) if evidence else ({}, None)
    result = Plan(
        n_min=n_min,
        accuracy=n_min and curve[n_min - 1].accuracy,
        cost=n_min and job.cost(n_min),
        unreachable=None if n_min else explain(job, pool, curve),
        target=job.target,
        classes=pool.classes,
        labels=basis.labels,
        source=evidence.source if evidence else "given" if job.skill else "cold_start",
        skill=pool.skill,
        difficulty=pool.difficulty,
        bias=pool.bias,
        effective_skill=pool.effective_skill,
        exact=not pool.weighted,
        knee=find_knee(accuracies),
        measured_answers=pool.plateau.answers if pool.plateau else None,
        affordable_answers=affordable,
        sensitivity=[
            Scenario(other.skill, other.difficulty, n_min if other is pool else other.n_min(job.target, len(curve)))
            for other in basis.plausible
        ],
        remedies=find_remedies(job, pool, evidence, curve, n_min) if falls_short else None,
        task_types=task_types,
        new_task_type=new_task_type,
        rare_class=plan_rare_class(job, basis, evidence) if job.positive else None,
        notes=notes,
        curve=curve,
    )
    if job.adaptive:
        return structs.replace(result, adaptive=forecast(job, pool, result, evidence.recorded if evidence else None))
    return result


def find_knee(accuracies: Floats) -> int | None:
    """The odd n from which on no answer adds much, or None if the curve still climbs at its end."""
    gains = np.diff(accuracies[::2]) / 2
    steep = np.flatnonzero(gains >= KNEE_GAIN)
    steps = int(steep[-1]) + 1 if len(steep) else 0
    return 2 * steps + 1 if steps < len(gains) else None


def _points(accuracies: Floats, sampled: bool) -> list[Point]:
    columns = [accuracies.tolist()]
    if sampled:  # as if one more task had failed, so that a sample with no failure still shows an error
        columns.append(np.sqrt((accuracies * (1 - accuracies) + 1 / SAMPLED_TASKS) / SAMPLED_TASKS).tolist())
    return list(map(Point, range(1, len(accuracies) + 1), *columns, strict=False))


def _plan_task_types(job: Job, pool: Pool, evidence: Evidence) -> tuple[dict[str, TaskType], TaskType | None]:
    """Each known type on its own bound, and a type that is yet to come."""

    def plan_type(typed: Pool, mean: float) -> TaskType:
        offset = _logit(evidence.total.mean(job.prior)) - _logit(mean)
        return TaskType(typed.skill, offset, typed.bias, typed.n_min(job.target, job.max_answers))

    tallies = evidence.task_types
    if not tallies:
        return {}, None
    known = {name: plan_type(measured_pool(job, pool, tally), tally.mean(job.prior)) for name, tally in tallies.items()}
    pairs = [(known[name].skill, tally.mean(job.prior)) for name, tally in tallies.items()]
    bound, mean = np.percentile(pairs, NEW_TYPE_PERCENTILE, axis=0)
    return known, plan_type(replace(pool, skills=np.array([bound])), mean)


def _logit(chance: float) -> float:
    return math.log(chance / max(1 - chance, 1e-16))
