"""With an expert's price the target is about all labels, and with a fixed spend the money is."""

from functools import cache
from statistics import fmean

import numpy as np
import pytest
from scipy.special import logit
from scipy.stats import norm

from stream_app import Answer, Close, Engine, InputError, Policy, Prediction, Retract, Truth
from stream_app.engine.replay import Predicted, replay
from stream_app.engine.state.layout import NAT
from stream_app.errors import checked
from stream_app.simulation.crowd import Crowd, simulate

EXPERT = 20
JOB = {"expert_price": EXPERT}


def model(run, accuracy, seed=0):
    """Calibrated chances of the label c1, from a signal with normal noise."""
    gap = norm.ppf(accuracy)
    signal = gap * (2 * run.truth - 1) + np.random.default_rng(seed).normal(size=len(run.truth))
    return 1 / (1 + np.exp(-2 * gap * signal))


class Job:
    """Batches go in rounds, and experts answer after each batch."""

    def __init__(self, run, models=(), batch=100, experts=True, **policy):
        self.engine, self.stops = Engine(Policy(labels=["c0", "c1"], **policy)), []
        for start in range(0, len(run.truth), batch):
            latest = dict.fromkeys(range(start, start + batch))
            for name, chances in enumerate(models):
                events = [Prediction(task=t, model=f"m{name}", probabilities=_both(chances[t])) for t in latest]
                latest = dict(zip(latest, self.engine.observe_all(events), strict=True))
            for turn in range(run.labels.shape[1] + 1):
                tasks = [task for task, last in latest.items() if not last or last.action == "continue"]
                events = [_offer(run, task, turn) for task in tasks]
                latest |= zip(tasks, self.engine.observe_all(events), strict=True)
            self.stops += latest.values()
            asked = [task for task, stop in latest.items() if stop.audit and experts]
            self.engine.observe_all([Truth(task=task, label=f"c{run.truth[task]}") for task in asked])
        self.costs = np.array([stop.answers + EXPERT * stop.audit for stop in self.stops])
        self.right = np.array([s.audit or s.label == f"c{t}" for s, t in zip(self.stops, run.truth, strict=True)])


def _offer(run, task, turn):
    if turn == run.labels.shape[1]:
        return Close(task=task)
    return Answer(task=task, worker=int(run.workers[task, turn]), label=f"c{run.labels[task, turn]}")


def no_models(run):
    return []


@cache
def mean_of_jobs(models, tasks=20_000):
    """The cost of a task, and the accuracy."""
    results = []
    for seed in range(30):
        run = simulate(Crowd(skill=0.8), tasks, 20, seed=seed)
        chances = np.array(models(run)).T.reshape(tasks, -1).clip(0.003, 0.997) if models(run) else np.zeros((tasks, 0))
        said = Predicted.zeros(*chances.shape)
        said["task"], said["worker"] = np.arange(tasks)[:, None], len(run.worker_names) + np.arange(chances.shape[1])
        said["label"], said["second"], said["lead"] = chances > 0.5, chances <= 0.5, NAT * abs(logit(chances))
        answers = np.arange(tasks).repeat(20), run.workers.ravel(), run.labels.ravel(), np.full(tasks, -1)
        policy, names = Policy(labels=["c0", "c1"], **JOB), [*run.worker_names, *(f"m{n}" for n in range(5))]
        ends = replay(policy, *answers, names, truth=run.truth, predictions=said.ravel()).tasks
        cost, right = ends["answers"] + EXPERT * ends["audit"], ends["audit"] | (ends["label"] == run.truth)
        results.append((cost.mean(), right.mean()))
    return np.mean(results, axis=0)


def _both(chance):
    return {"c0": 1 - chance, "c1": chance}


@pytest.mark.parametrize(
    "crowd", [Crowd(skill=0.8), Crowd(skill=0.8, bias=0.3), Crowd(skill=0.99, spread=0, bias=0.3)], ids=str
)
def test_all_labels_together_meet_the_target(crowd):
    jobs = [Job(simulate(crowd, 4000, 20, seed=seed), **JOB) for seed in range(5)]
    assert sum(job.right.mean() >= 0.95 for job in jobs) >= 4
    assert min(job.right.mean() for job in jobs) >= 0.94
    assert max(job.costs.mean() for job in jobs) < 0.9 * EXPERT


def test_a_crowd_that_guesses_gets_one_answer_and_experts_do_nine_tenths():
    """A tenth of the labels, left to a coin, make the 5% that may be wrong."""
    job = Job(simulate(Crowd(skill=0.5, spread=0), 6000, 20), **JOB)
    assert job.right.mean() >= 0.945
    assert fmean(stop.answers for stop in job.stops[3000:]) < 1.5
    assert fmean(stop.audit for stop in job.stops[3000:]) == pytest.approx(0.9, abs=0.03)


def test_an_escalated_task_awaits_its_truth_and_is_certified_by_it():
    job = Job(simulate(Crowd(skill=0.55), 300, 20), experts=False, **JOB)
    stop = next(stop for stop in job.stops if stop.reason == "escalated")
    assert (stop.action, stop.audit, stop.gold) == ("stop", True, False)
    assert job.engine.observe(Answer(task=stop.task, worker="late", label="c0")).reason == "escalated"
    done = job.engine.observe(Truth(task=stop.task, label="c1"))
    assert (done.reason, done.label, done.audit, done.gold) == ("target_met", "c1", False, True)
    assert job.engine.observe(Truth(task=stop.task, label=None)).reason == "escalated"


def test_the_promise_is_not_claimed_while_experts_do_nothing():
    job = Job(simulate(Crowd(skill=0.9), 2000, 20), experts=False, **JOB)
    status = job.engine.status()
    assert not status.promise.holds
    assert "target_met" not in status.reasons
    assert status.awaiting_expert == sum(stop.audit for stop in job.stops)


def test_a_price_that_is_added_midway_promises_nothing_about_the_earlier_labels():
    engine = Engine(Policy(labels=["a", "b"], rule="fixed", answers=1, audit_share=1))

    def label(tasks):
        for task in tasks:
            truth = "ab"[task % 2]
            decision, worker = engine.observe(Answer(task=task, worker=0, label=truth)), 0
            while decision.action == "continue":
                decision = engine.observe(Answer(task=task, worker=(worker := worker + 1), label=truth))
            if decision.audit:
                engine.observe(Truth(task=task, label=truth))

    label(range(500))
    engine.policy = Policy(labels=["a", "b"], **JOB)
    promise = engine.status().promise
    assert (promise.holds, promise.bound, promise.covers) == (False, 0, 0)
    label(range(500, 5000))
    promise = engine.status().promise
    assert (promise.holds, promise.covers) == (True, 0.9)
    assert "of the 4,500 later labels" in promise.summary
    assert "The 500 labels that stopped without an expert_price are not covered" in promise.summary


def test_a_job_that_runs_out_of_money_claims_no_more_than_it_has():
    job = Job(simulate(Crowd(skill=0.75), 4000, 20), expert_price=5, budget=8000)
    promise = job.engine.status().promise
    assert not promise.holds
    assert promise.bound < job.right.mean() < 0.9


def test_a_paced_job_keeps_to_its_budget_and_each_task_to_its_own():
    job = Job(simulate(Crowd(skill=0.75), 1500, 20), budget=3000, expected_tasks=1500, task_budget=23, **JOB)
    assert job.costs.sum() <= 3000
    assert job.costs.max() <= 23


@pytest.mark.parametrize(
    "claim",
    [
        {"probabilities": {"a": 0.01}},
        {"label": "a", "confidence": 0},
        {"probabilities": {"b": 0.3, "B": 0.3, "a": 0.4}},
    ],
)
def test_a_prediction_speaks_for_the_label_with_the_most_of_its_probability(claim):
    assert Engine(Policy(labels=["a", "b"])).observe(Prediction(task="t", **claim)).label == "b"


def test_a_blocked_model_gives_no_label():
    assert (
        Engine(Policy(labels=["a", "b"], blocked=["m"])).observe(Prediction(task="t", model="m", label="b")).label
        is None
    )


def test_a_good_model_settles_most_tasks_with_no_answer():
    run = simulate(Crowd(skill=0.8), 6000, 20)
    job = Job(run, [model(run, 0.95)], **JOB)
    assert job.right.mean() >= 0.95
    assert fmean(stop.answers == 0 for stop in job.stops[3000:]) > 0.5
    assert job.costs.mean() < 0.6 * Job(run, **JOB).costs.mean()


@pytest.mark.slow
@pytest.mark.parametrize(
    "models",
    [
        pytest.param(lambda run: [np.random.default_rng(1).random(len(run.truth))], id="useless"),
        pytest.param(lambda run: [model(run, 0.6).round().clip(0.001, 0.999)], id="overconfident"),
        pytest.param(lambda run: [model(run, 0.65)] * 5, id="duplicated"),
    ],
)
def test_a_bad_model_costs_little_more_than_none(models):
    """One job's cost varies by a tenth with the luck of its audits, so it takes many."""
    cost, accuracy = mean_of_jobs(models)
    assert accuracy >= 0.95
    assert cost <= 1.05 * mean_of_jobs(no_models)[0]


def test_without_truths_a_model_that_is_sure_and_wrong_does_no_harm():
    run = simulate(Crowd(skill=0.8), 2000, 20)
    assert Job(run, [model(run, 0.55).round()], experts=False, audit_share=0, spot_checks=0).right.mean() >= 0.94


def test_a_prediction_is_replaced_and_can_come_late():
    engine = Engine(Policy(labels=["a", "b", "c"], **JOB))
    first = engine.observe(Prediction(task="t", label="b", confidence=0.6))
    assert (first.label, first.answers) == ("b", 0)
    assert engine.observe(Prediction(task="t", label="B", confidence=0.6)).revision == first.revision
    assert engine.observe(Prediction(task="t", probabilities={"c": 0.7, "a": 0.2})).label == "c"
    early = engine.observe(Answer(task="u", worker="w", label="a"))
    assert engine.observe(Prediction(task="u", label="a")).confidence > early.confidence


@pytest.mark.parametrize(
    ("fields", "problem"),
    [({}, "needs probabilities or a label"), ({"probabilities": {"a": 0.9, "b": 0.8}}, r"add up to 1\.7")],
)
def test_a_prediction_that_says_nothing_or_too_much_is_refused(fields, problem):
    with pytest.raises(InputError, match=problem):
        Engine(Policy(labels=["a", "b"])).observe(checked(Prediction, {"task": "t", **fields}))


@pytest.mark.parametrize("batch", [1, 100, 1000])
@pytest.mark.parametrize(
    "policy", [{"spend_per_task": 2.5, "spot_checks": 0, "audit_share": 0}, {"spend_per_task": 6, **JOB}]
)
def test_a_fixed_spend_is_kept_within_two_percent(policy, batch):
    job = Job(simulate(Crowd(skill=0.75, bias=0.1), 3000, 20), batch=batch, **policy)
    for tasks in (1000, 2000, 3000):
        assert job.costs[:tasks].mean() == pytest.approx(policy["spend_per_task"], rel=0.02)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("batch", [10, 100, 1000])
@pytest.mark.parametrize(
    ("skill", "offers", "accuracies", "policy"),
    [
        pytest.param(0.75, 20, [], {"spend_per_task": 6, **JOB}, id="experts come in lumps"),
        pytest.param(0.8, 20, [], {"spend_per_task": 1.3, **JOB}, id="audits are beyond the means"),
        pytest.param(0.85, 10, [0.9], {"spend_per_task": 3, **JOB}, id="a model gains trust"),
        pytest.param(0.85, 5, [], {"spend_per_task": 3, "spot_checks": 0, "audit_share": 0}, id="answers run out"),
    ],
)
def test_a_fixed_spend_is_kept_after_every_batch(skill, offers, accuracies, policy, batch, seed):
    run = simulate(Crowd(skill=skill), 2000, offers, seed=seed)
    costs = Job(run, [model(run, accuracy) for accuracy in accuracies], batch, **policy).costs
    means = costs.cumsum() / np.arange(1, 2001)
    assert means[999::batch] == pytest.approx(policy["spend_per_task"], rel=0.02)


def test_a_task_whose_only_answer_was_retracted_gets_its_money_once():
    engine, run = Engine(Policy(labels=["c0", "c1"], spend_per_task=4)), simulate(Crowd(skill=0.75), 1000, 20)
    bought = 0
    for task in range(1000):
        engine.observe_all([Answer(task=task, worker="hasty", label="c0"), Retract(task=task, worker="hasty")])
        turn = 0
        while engine.observe(_offer(run, task, turn)).action == "continue":
            turn += 1
        bought += 2 + turn
    assert bought == pytest.approx(4000, rel=0.02)


def test_an_untried_model_is_trusted_as_far_as_the_policy_says():
    def confidence(**skills):
        engine = Engine(Policy(labels=["a", "b"], worker_skills=skills))
        return engine.observe(Prediction(task="t", label="a", confidence=0.999)).confidence

    assert confidence() < 0.65 < confidence(model=0.8) < 0.8 < 0.9 < confidence(model=0.99)


def test_a_task_that_goes_from_a_model_to_an_expert_was_not_settled_by_the_model():
    engine = Engine(Policy(labels=["a", "b"], expert_price=0.5))
    assert engine.observe(Prediction(task="t", label="a")).reason == "escalated"
    assert (engine.status().escalated, engine.status().settled_by_models) == (1, 0)


def test_a_fixed_spend_beats_the_majority_of_as_many_answers():
    run = simulate(Crowd(skill=0.75), 5000, 20)
    majority = (run.labels[:, :3].sum(axis=1) >= 2) == run.truth
    assert Job(run, spend_per_task=3, spot_checks=0, audit_share=0).right.mean() > majority.mean() + 0.03


def test_a_budget_is_paced_so_that_the_last_tasks_do_not_starve():
    job = Job(simulate(Crowd(skill=0.75), 2000, 20), budget=5000, expected_tasks=2000, spot_checks=0, audit_share=0)
    assert 4900 <= job.costs.sum() <= 5000
    assert job.costs[-200:].mean() == pytest.approx(2.5, rel=0.15)


def test_answers_that_are_already_ordered_count_against_the_budget():
    """A platform orders each decision's request at once, and the answers come in later."""
    run, engine = simulate(Crowd(skill=0.7), 1500, 20), Engine(Policy(labels=["c0", "c1"], budget=5000))
    orders, ordered = [(task, 0) for task in range(1500)], dict.fromkeys(range(1500), 1)
    for task, turn in orders:
        decision = engine.observe(Answer(task=task, worker=turn, label=f"c{run.labels[task, turn]}"))
        if (task, turn) == (1499, 0):
            engine.policy = engine.policy.revised(budget=8000)
        wanted = decision.answers + decision.request
        orders += [(task, later) for later in range(ordered[task], wanted)]
        ordered[task] = max(ordered[task], wanted)
    assert 7500 <= len(orders) <= 8000


def test_money_is_booked_by_source_at_the_price_of_its_time():
    prices = {"price": 0.05, "worker_prices": {"pro": 0.2, "llm": 0.001}}
    engine = Engine(Policy(labels=["a", "b"], **prices, audit_share=0, spot_checks=0))
    engine.observe_all(
        [
            Prediction(task="t", model="llm", label="a"),
            Answer(task="t", worker="ann", label="a"),
            Answer(task="t", worker="ann", label="b"),
            Answer(task="t", worker="pro", label="b"),
            Answer(task="t", worker="bob", label="a", paid=0.07),
            Truth(task="t", label="a", paid=1.5),
            Truth(task="t", label=None),
            Truth(task="t", label="b", paid=1.5),
        ]
    )
    engine.policy = engine.policy.revised(price=9)
    assert engine.status().spent_on == {"models": 0.001, "crowd": 0.32, "experts": 1.5}


def test_of_two_equal_workers_the_dear_one_is_declined():
    engine = Engine(Policy(labels=["a", "b"], worker_prices={"dear": 4}))
    engine.observe_all(
        [Answer(task=task, worker=worker, label="a") for task in range(3) for worker in ("dear", "fair")]
    )
    assert (engine.wants("new", "fair"), engine.wants("new", "dear")) == (True, False)
