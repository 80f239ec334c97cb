"""Several questions or labels for a task."""

import random
import weakref
from statistics import fmean

import msgspec
import numpy as np
import pytest

from stream_app import Answer, Close, Engine, InputError, Policy, Prediction, Reopen, Retract, Skip, Truth
from stream_app.engine.state.layout import MODEL
from stream_app.engine.state.memory import Memory
from stream_app.engine.state.rulebook import Rulebook
from tests.rubrics import REVIEW, noisy, play, reviews, tasks

TWO = Policy(questions={"a": {"labels": ["x", "y"]}, "b": {"labels": ["x", "y"]}}, rule="lead", lead=2, spot_checks=0)
PETS = Policy(labels=["cat", "dog", "owl"], multiple=True, rule="fixed", answers=3, spot_checks=0, audit_share=0)


def say(engine, worker, label, **more):
    return engine.observe(Answer(task="t", worker=worker, label=label, **more))


def test_a_task_goes_on_for_the_questions_that_are_open_and_each_answer_is_paid_once():
    engine = Engine(TWO.revised(price=0.25))
    assert say(engine, "ann", {"a": "x", "b": "x"}).open == ["a", "b"]
    assert say(engine, "bob", {"a": "x", "b": "y"}).open == ["b"]
    assert say(engine, "cy", {"B ": "Y"}).action == "continue"
    last = say(engine, "di", {"b": "y"})
    assert (last.action, last.reason, last.label, last.open) == ("stop", "rule_met", {"a": "x", "b": "y"}, [])
    assert last.confidence == pytest.approx(last.confidences["a"] * last.confidences["b"], abs=1e-5)
    assert (last.answers, engine.status().money_spent, engine.status().settled) == (4, 1.0, 1)


def test_a_workers_second_event_adds_to_their_replies_and_costs_only_what_it_states():
    engine = Engine(TWO)
    say(engine, "ann", {"a": "x"}, time=20)
    assert say(engine, "ann", {"a": "y", "b": "y"}, time=10, paid=0.5).label == {"a": "x", "b": "y"}
    edited = say(engine, "ann", {"a": "y"}, time=30, paid=7)
    assert (edited.label, edited.answers, engine.status().money_spent) == ({"a": "y", "b": "y"}, 1, 1.5)


def test_a_repeat_changes_nothing():
    engine = Engine(TWO)
    first = say(engine, "ann", {"a": "x"}, id="1")
    repeats = say(engine, "ann", {"a": "x"}), say(engine, "bob", {"b": "y"}, id="1")
    assert [(d.revision, d.label) for d in repeats] == [(first.revision, {"a": "x", "b": None})] * 2


def test_an_answer_is_a_list_and_the_empty_list_is_one():
    engine = Engine(PETS)
    assert engine.observe(Skip(task="t", worker="di")).label is None
    assert say(engine, "ann", []).label == []
    say(engine, "bob", ["Owl", "cat"])
    last = say(engine, "cy", "cat")
    assert (last.action, last.label, list(last.confidences)) == ("stop", ["cat"], ["cat", "dog", "owl"])
    assert last.confidences["dog"] > last.confidences["owl"]


def test_one_question_keeps_its_wire_format():
    decision = say(Engine(Policy(labels=["x", "y"])), "ann", "x")
    assert list(msgspec.to_builtins(decision))[-3:] == ["audit", "gold", "policy_version"]


def test_a_retraction_or_a_reopening_opens_the_whole_task_again():
    engine = Engine(TWO)
    for worker in ("ann", "bob"):
        say(engine, worker, {"a": "x"})
    for worker in ("cy", "di", "ed"):
        say(engine, worker, {"b": "y"})
    assert engine.observe(Retract(task="t", worker="ed")).action == "stop"
    assert engine.observe(Retract(task="t", worker="ann")).open == ["a"]
    assert engine.observe(Close(task="t")).reason == "closed"
    assert engine.observe(Reopen(task="t")).open == ["a", "b"]
    assert say(engine, "flo", {"a": "x", "b": "y"}).reason == "rule_met"


def test_a_question_applies_only_after_its_condition():
    engine = Engine(REVIEW)
    decision = say(engine, "ann", {"spam": "no"})
    assert (decision.open, decision.confidences["kind"]) == (["spam", "topics", "stars"], None)
    say(engine, "bob", {"spam": "yes", "kind": "ad"})
    decision = say(engine, "cy", {"spam": "yes"})
    assert "kind" in decision.open
    assert decision.label["kind"] == "ad"
    engine.observe(Close(task="t"))
    checked = engine.observe(Truth(task="t", label={"spam": "no", "topics": [], "stars": 2}))
    assert checked.label == {"spam": "no", "kind": None, "topics": [], "stars": "2"}
    assert (checked.gold, checked.audit) == (True, False)
    corrected = engine.observe(Truth(task="t", label={"spam": "yes"}))
    assert (corrected.label["kind"], corrected.gold) == ("ad", False)


def test_an_expert_is_paid_once_and_waited_for_until_every_question_has_its_truth():
    engine = Engine(Policy(questions=TWO.questions, expert_price=3, target=0.999, max_answers=1))
    assert say(engine, "ann", {"a": "x", "b": "x"}).reason == "escalated"
    assert engine.observe(Truth(task="t", label={"a": "y"})).audit
    last = engine.observe(Truth(task="t", label={"b": "x"}))
    assert (last.audit, last.reason, last.label, last.certified) == (
        False,
        "target_met",
        {"a": "y", "b": "x"},
        ["a", "b"],
    )
    assert engine.status().spent_on == {"models": 0, "crowd": 1, "experts": 3}


@pytest.mark.parametrize(("paid", "cost"), [(None, 3), (7, 7)])
def test_gold_for_one_question_does_not_make_the_expert_free(paid, cost):
    engine = Engine(Policy(questions=TWO.questions, expert_price=3, target=0.999, max_answers=1))
    engine.observe(Truth(task="t", label={"a": "y"}))
    assert say(engine, "ann", {"a": "x", "b": "x"}).reason == "escalated"
    for label in ({"a": "x"}, {"b": "x"}):
        engine.observe(Truth(task="t", label=label, paid=paid if "a" in label else None))
    assert engine.status().spent_on["experts"] == cost


def test_a_second_experts_stated_pay_is_booked():
    engine = Engine(TWO)
    for label in ({"a": "x"}, {"b": "x"}, {"b": "y"}):
        engine.observe(Truth(task="t", label=label, paid=2))
    assert engine.status().spent_on["experts"] == 4


def test_a_question_that_only_a_truth_brings_in_goes_to_an_expert():
    engine = Engine(REVIEW.revised(max_answers=1, spot_checks=0, audit_share=0))
    engine.observe(Truth(task="t", label={"spam": "yes"}))
    stop = say(engine, "ann", {"spam": "no", "topics": [], "stars": 3})
    assert (stop.reason, stop.audit, stop.label["kind"], stop.confidence) == ("escalated", True, None, 0)
    last = engine.observe(Truth(task="t", label={"kind": "ad", "topics": [], "stars": 3}))
    assert (last.reason, last.audit, last.label["kind"]) == ("target_met", False, "ad")


def test_a_truth_for_one_question_takes_its_doubt_out_of_the_tasks():
    engine = Engine(TWO)
    say(engine, "ann", {"a": "x", "b": "x"})
    engine.observe(Close(task="t"))
    decision = engine.observe(Truth(task="t", label={"a": "y"}))
    assert decision.confidence == decision.confidences["b"] < 1


def test_a_task_that_is_closed_with_a_question_unanswered_has_not_met_its_rule():
    engine = Engine(TWO)
    for worker in ("ann", "bob"):
        say(engine, worker, {"a": "x"})
    assert engine.observe(Close(task="t")).reason == "closed"


def test_a_question_that_is_added_later_is_not_certified():
    engine = Engine(Policy(questions=TWO.questions, expert_price=3, target=0.999, max_answers=1))
    say(engine, "ann", {"a": "x", "b": "x"})
    engine.observe(Truth(task="t", label={"a": "x", "b": "x"}))
    engine.policy = engine.policy.revised(questions=TWO.questions | {"c": TWO.questions["a"]})
    assert engine.explain("t").decision.certified == ["a", "b"]


def test_predictions_give_each_label_its_own_probability():
    decision = Engine(PETS).observe(Prediction(task="t", probabilities={"cat": 0.9, "owl": 0.8}))
    assert decision.label == ["cat", "owl"]
    chances = {"spam": {"yes": 0.9}, "topics": {"dogs": 0.7}}
    label = Engine(REVIEW).observe(Prediction(task="t", probabilities=chances)).label
    assert label == {"spam": "yes", "kind": None, "topics": ["dogs"], "stars": None}


@pytest.mark.parametrize(
    ("policy", "event", "cause"),
    [
        (Policy(labels=["x", "y"]), Answer(task="t", label=["x"]), "A list needs multiple = true"),
        (Policy(labels=["x", "y"]), Prediction(task="t", probabilities={"x": 0.9, "y": 0.8}), "add up to 1.7"),
        (Policy(labels=["x", "y"]), Prediction(task="t", probabilities={"a": {"x": 1}}), "a number for each label"),
        (PETS, Answer(task="t", label=["cat", "fox"]), "unknown label 'fox'"),
        (PETS, Answer(task="t", label={"cat": "yes"}), "a list of labels"),
        (REVIEW, Answer(task="t", label="yes"), "this queue has questions"),
        (REVIEW, Answer(task="t", label={}), "send a skip"),
        (REVIEW, Answer(task="t", label={"spam": "no", "tone": "rude"}), "unknown question 'tone'"),
        (REVIEW, Answer(task="t", label={"spam": ["no"]}), "question 'spam': label: one label"),
        (REVIEW, Answer(task="t", label={"kind": "(does not apply)"}), "unknown label"),
        (REVIEW, Prediction(task="t", probabilities={"kind": {"(does not apply)": 0.9}}), "unknown label"),
        (REVIEW, Answer(task="t", label={"spam": "no"}, swapped=["spam"]), "'spam' is not ordered"),
        (REVIEW, Prediction(task="t", probabilities={"spam": 0.5}), "a number for each label"),
    ],
)
def test_a_reply_of_the_wrong_shape_is_refused_whole(policy, event, cause):
    engine = Engine(policy)
    with pytest.raises(InputError, match=cause):
        engine.observe(event)
    assert not engine.memory.tasks


def test_a_question_or_a_label_can_be_added_to_a_live_queue():
    engine = Engine(TWO.revised(questions={"tags": {"labels": ["p", "q"], "multiple": True}, "a": TWO.questions["a"]}))
    say(engine, "ann", {"tags": ["q"], "a": "y"})
    engine.policy = TWO.revised(questions={"tags": {"labels": ["p", "q", "r"], "multiple": True}, **TWO.questions})
    decision = say(engine, "bob", {"tags": ["q", "r"], "a": "y"})
    assert (decision.label, decision.open) == ({"tags": ["q", "r"], "a": "y", "b": None}, ["tags", "b"])


def test_a_rubrics_arrays_are_freed_without_the_collector():
    memory = Memory("q", Rulebook(REVIEW, 1))
    part = weakref.ref(memory.parts[0])
    del memory
    assert part() is None


def test_the_budget_is_the_whole_tasks():
    engine = Engine(REVIEW.revised(budget=50, task_budget=3))
    stops, _ = play(engine, reviews(16), experts=False)
    assert {(stop.answers, stop.reason) for stop in stops} == {(3, "budget")}


@pytest.mark.parametrize("seed", range(4))
def test_taking_every_event_back_leaves_nothing_learnt(seed):
    rng, some = random.Random(seed), reviews(12, seed, offers=6)
    engine = Engine(REVIEW.revised(**[{}, {"expert_price": 5}, {"all_right": True}, {"max_answers": 2}][seed]))
    events = [answer for task in some for answer in task.answers]
    events += [Truth(task=task.name, label=task.truth) for task in some[::2]]
    events += [kind(task=task.name) for task in some[::3] for kind in (Close, Reopen)]
    engine.observe_all(rng.sample(events, len(events)))
    assert all(part.state.pool["seen"][0] for part in engine.memory.parts)
    undoing = [Retract(task=task.name, worker=answer.worker) for task in some for answer in task.answers]
    undoing += [Truth(task=task.name, label=None) for task in some]
    engine.observe_all(rng.sample(undoing, len(undoing)))
    for memory in engine.memory.members:
        for table in (getattr(memory.state, name) for name, part in MODEL.items() if part.counts):
            for field in {"seen", "right", "lean", "checked", "gold", "audited", "fits"} & set(table.dtype.names):
                assert not np.any(table[field]), (memory.queue, field)


def accuracy(finals, some, right):
    return fmean(right(final.label, task.truth) for final, task in zip(finals, some, strict=True))


@pytest.mark.slow
def test_a_whole_job_keeps_each_questions_own_target():
    kind = REVIEW.questions["kind"].model_copy(update={"target": 0.9})
    spam = REVIEW.questions["spam"].model_copy(update={"target": 0.99})
    engine = Engine(REVIEW.revised(expert_price=20, questions=REVIEW.questions | {"spam": spam, "kind": kind}))
    _, finals = play(engine, some := reviews(4000))
    assert accuracy(finals, some, lambda label, truth: label["spam"] == truth["spam"]) >= 0.99
    assert accuracy(finals, some, lambda label, truth: abs(int(label["stars"]) - int(truth["stars"])) <= 1) >= 0.95
    given = [(final.label["kind"], task.truth["kind"]) for final, task in zip(finals, some, strict=True)]
    assert fmean(label == truth for label, truth in given if label) >= 0.9
    status = engine.status()
    assert list(status.label_promises) == ["spam", "kind", "topics/cats", "topics/dogs", "topics/owls", "stars"]
    assert (status.awaiting_expert, status.label_promises["stars"].holds) == (0, True)


TAGS = list("abcdefgh")


def tagged(count, share=lambda tag: 0.2, skill=0.9):
    def reply(rng, worker, truth):
        return [tag for tag in TAGS if noisy(rng, tag in truth, [False, True], skill)]

    return list(tasks(count, lambda rng: [tag for tag in TAGS if rng.random() < share(tag)], reply))


@pytest.mark.slow
@pytest.mark.parametrize("prices", [{"expert_price": 20}, {}])
def test_the_target_can_be_for_the_whole_set(prices):
    some, policy = tagged(3000), Policy(labels=TAGS, multiple=True, target=0.9, **prices)
    each, whole = (play(Engine(policy.revised(all_right=all_right)), some)[1] for all_right in (False, True))
    certified = [
        d.label == task.truth for d, task in zip(whole, some, strict=True) if prices or d.reason == "target_met"
    ]
    assert len(certified) > 1500
    assert fmean(certified) >= 0.9
    assert fmean(d.answers for d in whole) > fmean(d.answers for d in each) or not prices


@pytest.mark.slow
@pytest.mark.parametrize("budget", [{}, {"budget": 1e6, "expected_tasks": 3000}])
def test_easy_labels_are_left_to_the_crowd_however_ample_the_budget(budget):
    """Three answers make each label 97% right, so experts should be needed only for audits."""
    engine = Engine(Policy(labels=TAGS, multiple=True, expert_price=20, **budget))
    stops, finals = play(engine, some := tagged(3000))
    assert all(accuracy(finals, some, lambda given, true, t=tag: (t in given) == (t in true)) >= 0.95 for tag in TAGS)
    assert fmean(stop.reason == "escalated" for stop in stops) < 0.02
    assert engine.status().money_spent / len(some) < 6


@pytest.mark.slow
def test_a_recall_target_finds_a_rare_label():
    some = tagged(4000, lambda tag: 0.03 if tag == "a" else 0.3, skill=0.85)
    policy = Policy(labels=TAGS, multiple=True, target=0.85)

    def recall(**more):
        stops, _ = play(Engine(policy.revised(**more)), some)
        return fmean("a" in stop.label for stop, task in zip(stops, some, strict=True) if "a" in task.truth)

    assert recall(recall_targets={"a": 0.95}) >= 0.95 > recall()


@pytest.mark.slow
@pytest.mark.parametrize("money", [{"spend_per_task": 4}, {"budget": 8000, "expected_tasks": 2000, "target": 0.995}])
@pytest.mark.parametrize("expert_price", [None, 20])
def test_money_is_spread_over_the_job(money, expert_price):
    engine = Engine(Policy(labels=TAGS, multiple=True, expert_price=expert_price, **money))
    stops, finals = play(engine, some := tagged(2000))
    # Three answers give 80% of the sets, as each of 8 labels is then right in 0.9**3 + 3 * 0.9**2 * 0.1 of the tasks.
    assert accuracy(finals, some, list.__eq__) > 0.85
    assert engine.status().money_spent == pytest.approx(8000, rel=0.02)
    assert fmean(stop.answers for stop in stops[-200:]) > 2


def test_an_alert_names_its_queue_and_question():
    engine = Engine(TWO.revised(lead=3), "q")

    def reply(rng, worker, truth):
        return {"a": noisy(rng, truth, "xy", 0.9), "b": "x" if worker == 0 else noisy(rng, truth, "xy", 0.9)}

    play(engine, tasks(900, lambda rng: rng.choice("xy"), reply), experts=False)
    (alert,) = (alert for alert in engine.alerts() if alert.kind == "worker_drop")
    assert (alert.queue, alert.evidence["question"], alert.evidence["worker"]) == ("q", "b", "0")
    assert engine.workers(limit=1)[0].worst_confusion()[:2] == ("b: y", "b: x")
    engine.policy = engine.policy.revised(blocked=["0"])
    assert [(one.incident, one.status) for one in engine.alerts()] == [(alert.incident, "resolved")]


def test_explain_gives_each_part():
    engine = Engine(TWO)
    say(engine, "ann", {"a": "x", "b": "x"})
    say(engine, "bob", {"a": "x"})
    explanation = engine.explain("t")
    assert "Still open: b." in explanation.why
    assert {name: [step.worker for step in part.steps] for name, part in explanation.parts.items()} == {
        "a": ["ann", "bob"],
        "b": ["ann"],
    }
    assert (engine.wants("t", "bob"), engine.wants("t", "cy")) == (False, True)
