"""A plan as a queue's policy."""

from typing import Any

import numpy as np

from stream_app.errors import InputError
from stream_app.planner.job import Job
from stream_app.planner.pool import without_bias
from stream_app.planner.results import ExpertUse, Plan
from stream_app.policy import MAX_CAP, Policy, Rule, make_policy


def planned_policy(job: Job, plan: Plan, rule: Rule | None = None) -> Policy:
    """The job's policy, or a new one, with the plan's skill, difficulty and bias and with what the job asks for.

    >>> from stream_app.planner import plan
    >>> job = Job(skill=0.8, labels=["cat", "dog"])
    >>> policy = planned_policy(job, plan(job), rule="fixed")
    >>> policy.answers, policy.skill, policy.difficulty
    (7, 0.8, 0.0)
    """
    if len(plan.labels) != plan.classes:
        raise InputError(f"labels: a policy needs the names of all {plan.classes} classes, such as cat,dog")
    fields = job.policy.model_dump(exclude_unset=True) if job.policy else {}
    fields |= {"labels": plan.labels, **stopping_fields(job, plan)}
    if rule:
        fields["rule"] = rule

    if fields.get("rule", "adaptive") == "adaptive":
        uses = expert_uses(job)
        fields |= adaptive_fields(job, plan.adaptive.expert_use if plan.adaptive else uses[-1 if plan.remedies else 0])

    rare = plan.rare_class
    if fields.get("rule") == "fixed":
        fields["answers"] = _checked_answers(plan.n_min, plan, "fixed")
    elif fields.get("rule") == "k_of_n" and rare:
        fields["answers"] = _checked_answers(rare.rule.n if rare.rule else None, plan, "k_of_n")
        fields |= {"k": rare.rule and rare.rule.k, "positive": rare.positive}
    elif rule == "k_of_n":
        raise InputError("positive: the rule k_of_n needs a rare class")
    elif rare:
        fields["recall_targets"] = fields.get("recall_targets", {}) | {rare.positive: rare.recall_target}
    if fields.get("rule") in ("fixed", "k_of_n"):
        fields["max_answers"] = max(fields["max_answers"], fields["answers"])
    return make_policy(fields)


def stopping_fields(job: Job, plan: Plan) -> dict[str, Any]:
    usual_cap = max(Policy.model_fields["max_answers"].default, plan.n_min or 0)
    cap = job.max_answers if "max_answers" in job.model_fields_set else min(usual_cap, len(plan.curve))
    cap = min(cap, plan.measured_answers or cap)
    money = {"price": job.price} if "price" in job.model_fields_set else {}
    if job.budget:
        money["budget" if job.tasks else "task_budget"] = job.budget
    return {
        **money,
        "target": plan.target,
        "max_answers": min(cap, MAX_CAP),
        "skill": max(round(_policy_skill(job, plan), 4), 0.0001),
        "difficulty": plan.difficulty,
        "bias": plan.bias,
    }


def expert_uses(job: Job) -> list[ExpertUse]:
    """Those that the job's money allows, from the most use to the least."""
    if not job.budget:
        return ["audits"]
    if not job.expert_price:
        return ["audits", "none"]
    if job.tasks:
        return ["audits", "hard_tasks", "none"]
    return ["audits", "none"] if job.budget >= job.expert_price + job.price else ["none"]


def adaptive_fields(job: Job, use: ExpertUse) -> dict[str, Any]:
    fields: dict[str, Any] = {"expected_tasks": job.tasks} if job.budget and job.tasks else {}
    if use != "audits":
        fields |= {"audit_share": 0, "spot_checks": 0, "expert_price": None}
    if use != "none" and job.expert_price:
        fields["expert_price"] = job.expert_price
    if use == "hard_tasks" and job.budget and job.tasks:
        fields["spend_per_task"] = job.budget / job.tasks
    return fields


def _policy_skill(job: Job, plan: Plan) -> float:
    """A policy has no logistic offset, so one goes in. It applies the bias itself, so a measured one comes out."""
    if job.offset:
        return plan.effective_skill
    if plan.source in ("given", "cold_start"):
        return plan.skill
    return float(np.clip(without_bias(np.array(plan.skill), plan.bias, plan.classes), 0, 1))


def _checked_answers(answers: int | None, plan: Plan, rule: Rule) -> int:
    if answers is None:
        raise InputError(f"rule: {rule} needs a target that can be reached")
    if answers > MAX_CAP:
        raise InputError(f"rule: {rule} would need {answers} answers, and a policy allows {MAX_CAP}")
    if plan.affordable_answers is not None and answers > plan.affordable_answers:
        raise InputError(
            f"rule: {rule} would need {answers} answers, and the budget pays for {plan.affordable_answers}"
        )
    return answers
