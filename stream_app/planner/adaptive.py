"""What adaptive stopping would buy: the engine itself, under the policy that the plan would save, on simulated jobs."""

import math
from dataclasses import replace

import numpy as np

from stream_app.engine.replay import replay
from stream_app.engine.state.layout import NO_LABEL, TARGET_MET
from stream_app.planner.job import Job
from stream_app.planner.policies import adaptive_fields, expert_uses, stopping_fields
from stream_app.planner.pool import SAMPLED_TASKS, Pool
from stream_app.planner.results import Adaptive, ExpertUse, Plan
from stream_app.policy import EXPERT_ANSWERS, Policy, label_key, make_policy
from stream_app.simulation import Crowd, simulate
from stream_app.simulation.crowd import Simulation

USUAL_TASKS = 5000
FEWEST_RUNS, MOST_RUNS = 5, 50


def forecast(job: Job, pool: Pool, plan: Plan, recorded: Simulation | None) -> Adaptive:
    """Audits are worth their price only while the budget has room for them and for the target."""
    tried = []
    for use in expert_uses(job):
        found = _forecast(job, pool, plan, recorded, use)
        fits = not job.budget or round(found.cost, 6) <= job.budget
        if not job.budget or (fits and use == "audits" and (found.accuracy >= plan.target or not job.expert_price)):
            return found
        tried.append((fits, found.recall or found.accuracy, found))
    return max(tried, key=lambda entry: entry[:2])[2]


def _forecast(job: Job, pool: Pool, plan: Plan, recorded: Simulation | None, use: ExpertUse) -> Adaptive:
    """The engine learns as it goes, so each run is as long as the job, and the error is taken between runs."""
    tasks = min(job.tasks or USUAL_TASKS, SAMPLED_TASKS)
    runs = min(max(SAMPLED_TASKS // tasks, FEWEST_RUNS), MOST_RUNS)
    fields = {"labels": list(range(pool.classes)), **stopping_fields(job, plan), **adaptive_fields(job, use)}
    if job.budget and job.tasks:
        fields |= {"budget": job.budget * tasks / job.tasks, "expected_tasks": tasks}
    positive = 0
    if rare := plan.rare_class:
        positive = list(map(label_key, plan.labels)).index(label_key(rare.positive)) if recorded else 0
        fields["recall_targets"] = {positive: rare.recall_target}
    policy = make_policy(fields)
    cap = pool.cap(policy.max_answers)
    seeds = range(job.seed * MOST_RUNS, job.seed * MOST_RUNS + runs)
    jobs = (_redrawn(recorded, tasks, seed) if recorded else _simulated(pool, plan, tasks, cap, seed) for seed in seeds)
    figures = np.array([_play(policy, run, positive) for run in jobs])
    answers, accuracy, certified, experts, found, positives = figures.mean(axis=0).tolist()
    answers_error, accuracy_error, *_ = (figures.std(axis=0, ddof=1) / math.sqrt(runs)).tolist()
    cost = job.cost(answers + experts * (job.expert_price / job.price if job.expert_price else EXPERT_ANSWERS))
    recall = found / positives if rare and positives else None
    return Adaptive(answers, answers_error, accuracy, accuracy_error, certified, experts, recall, cost, cap, use)


def _simulated(pool: Pool, plan: Plan, tasks: int, cap: int, seed: int) -> Simulation:
    """A rare class is the first."""
    if not (rare := plan.rare_class):
        return simulate(pool.crowd(Crowd.workers), tasks, cap, seed=seed)
    shares = [rare.prevalence, *[(1 - rare.prevalence) / (pool.classes - 1)] * (pool.classes - 1)]
    usual, on_rare = (
        simulate(replace(workers.crowd(Crowd.workers), prevalence=shares), tasks, cap, seed=seed)
        for workers in (pool, pool.with_skill(rare.skill))
    )
    return replace(usual, labels=np.where(usual.truth[:, None] == 0, on_rare.labels, usual.labels))


def _redrawn(recorded: Simulation, tasks: int, seed: int) -> Simulation:
    drawn = np.random.default_rng(seed).integers(len(recorded.truth), size=tasks)
    return replace(
        recorded, workers=recorded.workers[drawn], labels=recorded.labels[drawn], truth=recorded.truth[drawn]
    )


def _play(policy: Policy, run: Simulation, positive: int) -> list[float]:
    """Means over the tasks. Every expert that is asked for answers, and there is no other gold."""
    count, offers = run.labels.shape
    answers = np.repeat(np.arange(count), offers), run.workers.ravel(), run.labels.ravel()
    tasks = replay(policy, *answers, np.full(count, NO_LABEL), run.worker_names, truth=run.truth).tasks
    right = (tasks["label"] == run.truth) | (tasks["audit"] & bool(policy.expert_price))
    rare = run.truth == positive
    figures = tasks["answers"], right, tasks["reason"] == TARGET_MET, tasks["audit"], right & rare, rare
    return [figure.mean() for figure in figures]
