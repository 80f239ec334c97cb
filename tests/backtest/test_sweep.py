import polars as pl
import pytest

from stream_app import Policy
from stream_app.backtest import backtest
from stream_app.backtest.forecast import Estimate, Forecast, Today
from stream_app.backtest.sweep import cheapest, most_accurate
from stream_app.simulation.crowd import Crowd
from tests.crowds import frames

MIXED = Crowd(skill=0.75, spread=0.15, workers=30, bias=0.1)


def test_fixed_overlap_follows_the_binomial_and_the_recommendation_is_cheaper():
    result = backtest(*frames(Crowd(skill=0.8, spread=0), tasks=2000, offers=9), sweep=True, shuffles=2)
    fixed = {p.answers.value: p.accuracy.value for p in result.sweep.points if p.policy.rule == "fixed"}
    assert [fixed[n] for n in (1, 3, 5, 7)] == pytest.approx([0.8, 0.896, 0.942, 0.967], abs=0.02)
    assert result.forecast.accuracy.value > 0.97  # a vote of nine has 98.0%
    assert result.forecast.cost.value < 7


@pytest.mark.parametrize("overlap", [3, 5])
@pytest.mark.parametrize("question", [1, 2])
def test_the_forecast_holds_on_other_tasks_that_have_more_answers(overlap, question):
    answers, truth = frames(MIXED, tasks=3000, offers=20)
    past = answers.filter(pl.col("task") < 1500, pl.int_range(pl.len()).over("task") < overlap)
    result = backtest(past, truth, sweep=True, question=question, shuffles=2, price=0.05)
    live, told = backtest(answers.filter(pl.col("task") >= 1500), truth, result.recommended), result.forecast
    assert live.score.answers_per_task <= min(1.1 * told.answers.value, overlap)
    assert live.score.cost / 1500 <= min(told.cost.high, 0.05 * overlap)
    assert told.accuracy.low <= live.score.right.value <= told.accuracy.high
    assert {alert["kind"] for alert in live.summary["alerts"]} <= {"worker_drop"}


def test_a_few_truths_on_which_nothing_changed_do_not_rule_out_a_loss():
    answers, truth = frames(Crowd(skill=0.99, spread=0), tasks=200, offers=7)
    gain = backtest(answers, truth, sweep=True, shuffles=0).forecast.gain
    assert gain.value == 0
    assert gain.low == pytest.approx(0.05 ** (1 / 200) - 1, abs=0.001)  # the exact binomial bound for none of 200


def test_experts_reach_a_target_that_the_crowd_cannot():
    answers, truth = frames(Crowd(skill=0.75, bias=0.2), tasks=6000, offers=3)
    past, future = answers.head(9000), answers.tail(9000)
    result = backtest(past, truth, sweep=True, question=3, shuffles=2, price=0.05, expert_price=0.5)
    assert "answers, this crowd cannot reach 95% alone" in str(result)
    live, told = backtest(future, truth, result.recommended).summary, result.forecast
    assert result.sweep.crowd_alone.accuracy.value < told.accuracy.low <= live["accuracy"] <= told.accuracy.high
    assert told.accuracy.value == pytest.approx(0.96, abs=0.02)
    assert live["cost"] == pytest.approx(0.05 * live["answers_bought"] + 0.5 * live["experts"])
    assert told.cost.low <= live["cost"] / 3000 <= 1.1 * told.cost.value


def test_a_good_model_gives_todays_accuracy_for_far_less():
    answers, truth = frames(Crowd(skill=0.75), tasks=2000, offers=5)
    model = truth.with_columns(label=pl.col("label") ^ (pl.col("task") % 12 == 0).cast(int), confidence=0.9)
    alone, assisted = (backtest(answers, truth, predictions=given, sweep=True, shuffles=0) for given in (None, model))
    assert assisted.forecast.cost.value < 0.5 * alone.forecast.cost.value
    assert assisted.forecast.accuracy.value > assisted.today.accuracy.value - 0.005
    assert assisted.workers.height == alone.workers.height


@pytest.mark.parametrize("truths", [0, 500])
@pytest.mark.parametrize("limit", [{"budget": 700}, {"task_budget": 1}, {"max_answers": 1}])
def test_limits_that_cost_accuracy_leave_questions_1_and_3_unanswered(limit, truths):
    answers, truth = frames(MIXED, tasks=500, offers=5)
    result = backtest(answers, truth if truths else None, sweep=True, shuffles=0, **limit)
    assert result.recommended is None
    assert "is too low for today's labels" in str(result)
    assert result.sweep.whole_job is None or "max_answers" in limit  # experts can make up for a cap


def test_question_2_spreads_a_tight_budget_over_all_tasks():
    answers, truth = frames(MIXED, tasks=1000, offers=5)
    result = backtest(answers, truth, sweep=True, question=2, shuffles=0, budget=2500)
    live = backtest(answers, truth, result.recommended)
    assert (result.recommended.budget, live.score.right.value) == (2500, result.forecast.accuracy.value)
    assert live.labels["answers"].min() >= 1
    assert live.score.right.value > backtest(answers, truth, rule="fixed", answers=2).score.right.value


def test_a_budget_with_room_changes_no_answer():
    answers, truth = frames(MIXED, tasks=500, offers=5)
    free = backtest(answers, truth, sweep=True, shuffles=0).forecast
    bound = backtest(answers, truth, sweep=True, shuffles=0, budget=1.15 * 500 * free.cost.value).forecast
    assert bound.cost.value <= free.cost.value


def test_the_next_step_names_only_a_question_that_gains_accuracy():
    text = str(backtest(*frames(Crowd(skill=0.8, spread=0), tasks=500, offers=1), sweep=True, shuffles=0))
    assert "No policy that was tried is more accurate than that of question 1" in text
    assert "Keep what you do now, or get more accuracy with question 3." in text


def test_gold_that_every_worker_gets_is_all_scored():
    answers, truth = frames(Crowd(skill=0.8, spread=0), tasks=2000, offers=9)
    answers = answers.filter((pl.col("task") < 300) | (pl.int_range(pl.len()).over("task") < 2))
    assert backtest(answers, truth.head(300)).score.right.scored == 300


def test_the_truth_of_disputed_tasks_is_not_taken_for_that_of_all():
    answers, truth = frames(Crowd(skill=0.8, spread=0), tasks=6000, offers=3)
    disputed = answers.filter(pl.col("label").n_unique().over("task") > 1)["task"].unique().implode()
    result = backtest(answers, truth.filter(pl.col("task").is_in(disputed)), sweep=True, shuffles=0)
    assert (result.sweep.evidence, result.today.accuracy) == ("no truth", None)
    filled = truth.join(result.review.cast({"task": int}), on="task", how="semi")
    assert backtest(answers, filled).today.accuracy.value == pytest.approx(0.896, abs=0.03)  # the disputed have 80%


@pytest.mark.parametrize(
    ("crowd", "truths", "evidence"),
    [(MIXED, 0, "no truth"), (MIXED, 10, "too little truth"), (Crowd(0.5, spread=0), 600, "guessing")],
)
def test_without_evidence_it_only_stops_where_the_vote_is_decided(crowd, truths, evidence):
    answers, truth = frames(crowd, tasks=600, offers=5)
    result = backtest(answers, truth.head(truths) if truths else None, sweep=True, shuffles=0)
    assert (result.sweep.evidence, result.sweep.answers[1:]) == (evidence, (None, None))
    assert "keep today's accuracy" not in str(result)
    again = backtest(answers, policy=result.recommended).summary
    assert (again["agreement"], again["experts"]) == (1, 0)
    assert again["answers_bought"] < answers.height


def point(cost, gain, margin=0.01, alarming=False):
    money, gained = Estimate(cost, cost - 0.1, cost + 0.1), Estimate(gain, gain - margin, gain + margin)
    return Forecast(Policy(labels=["a", "b"]), 1000, money, Estimate(0, 0, 0), money, None, gained, alarming)


@pytest.mark.parametrize(
    ("best", "other"),
    [
        pytest.param(point(3, 0), point(4, 0.02), id="cheapest that is as accurate"),
        pytest.param(point(4, 0), point(2, -0.01), id="no loss"),
        pytest.param(point(4, 0), point(2, 0, margin=0.05), id="no loss that luck may hide"),
        pytest.param(point(4, 0), point(2, 0.01, alarming=True), id="no alert"),
    ],
)
def test_what_is_recommended(best, other):
    dearer = point(4.95, 0.05)
    points, today = [other, best, dearer, point(4.5, 0.03)], Today(5, 0, 5, None, {}, [])
    assert (cheapest(points, today), most_accurate(points, today).cost.value) == (best, 4.5)
