import polars as pl
import pytest

from stream_app.planner import Job, plan, planned_policy
from stream_app.planner.pilot import read_pilot
from stream_app.simulation import Crowd
from tests.crowds import frames

JOB = {"skill": 0.75, "labels": ["a", "b"], "adaptive": True, "tasks": 2000, "price": 0.05}


def test_a_tight_budget_is_spread_over_all_tasks_and_the_policy_is_the_one_that_was_forecast():
    job = Job(**JOB, budget=350)
    result = plan(job)
    assert result.adaptive.cost <= 350
    assert result.adaptive.accuracy > 0.844  # a vote of three, which costs 300
    policy = planned_policy(job, result)
    assert (policy.expected_tasks, policy.spot_checks, policy.audit_share, result.adaptive.experts) == (2000, 0, 0, 0)


def test_cheaper_experts_do_more_of_a_job():
    cheap, dear = (plan(Job(**JOB, bias=0.2, expert_price=price)).adaptive for price in (0.2, 2))
    assert min(cheap.accuracy, dear.accuracy) > 0.945
    assert cheap.experts > dear.experts
    assert cheap.cost == pytest.approx(2000 * (0.05 * cheap.answers + 0.2 * cheap.experts))


def test_a_rare_class_is_found_as_often_as_was_asked():
    low, high = (plan(Job(**JOB, positive="b", prevalence=0.05, recall=recall)).adaptive for recall in (0.6, 0.95))
    assert high.recall > 0.92 > low.recall
    assert high.answers > low.answers


def test_a_pilot_that_levels_off_is_replayed_and_not_simulated():
    answers, truth = frames(Crowd(0.9, spread=0), tasks=500, offers=5)
    misled = truth.with_columns(label=pl.col("label") ^ (pl.col("task") % 5 == 0).cast(int))
    adaptive = plan(Job(adaptive=True, tasks=2000), read_pilot(answers, misled)).adaptive
    assert (adaptive.max_answers, adaptive.accuracy) == (5, pytest.approx(0.79, abs=0.03))


@pytest.mark.parametrize("money", [{"tasks": 2000, "budget": 300}, {"tasks": None, "budget": 0.15}])
@pytest.mark.parametrize("expert_price", [0.1, 1])
def test_experts_on_offer_never_make_a_budget_buy_less_accuracy(money, expert_price):
    alone, job = (Job(**JOB | money | priced) for priced in ({}, {"expert_price": expert_price}))
    result = plan(job)
    assert result.adaptive.accuracy >= min(plan(alone).adaptive.accuracy, 0.95)
    assert round(result.adaptive.cost, 6) <= job.budget
    assert planned_policy(job, result).is_whole_job == (result.adaptive.expert_use == "audits")
