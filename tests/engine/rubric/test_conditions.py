"""Questions that apply only after a certain label: of another such question, of a list, or of a scale."""

import random
from statistics import fmean

import pytest

from stream_app import Answer, Close, Engine, Policy, Prediction, Reopen, Retract, Skip, Truth
from tests.rubrics import noisy

NESTED = Policy(
    questions={
        "spam": {"labels": ["no", "yes"]},
        "harms": {"labels": ["money", "health"], "multiple": True, "when": {"spam": "yes"}},
        "loss": {"labels": [1, 2, 3], "ordered": True, "when": {"harms": "money"}},
        "payee": {"labels": ["firm", "person"], "when": {"loss": [2, 3]}},
    },
    blocked=["mallory"],
)


def applying(label):
    harms = label["spam"] == "yes"
    loss = harms and "money" in (label["harms"] or ())
    return ["spam"] + ["harms"] * harms + ["loss"] * loss + ["payee"] * (loss and label["loss"] in ("2", "3"))


def shown(label):
    return {name: label[name] for name in applying(label)}


def guess(rng):
    harms = [harm for harm in ("money", "health") if rng.random() < 0.7]
    spam = noisy(rng, "yes", ["no", "yes"], 0.6)
    return {"spam": spam, "harms": harms, "loss": rng.choice("123"), "payee": rng.choice(["firm", "person"])}


def reply(rng, truth, skill=0.85):
    return {
        name: [label for label in one.labels if (label in truth[name]) == (rng.random() < skill)]
        if one.multiple
        else noisy(rng, truth[name], one.labels, skill)
        for name, one in NESTED.questions.items()
    }


@pytest.mark.parametrize("rule", [{}, {"rule": "fixed", "answers": 2}])
def test_a_question_that_applies_is_weighed_as_if_it_had_no_condition(rule):
    scale = {"labels": [1, 2, 3, 4], "ordered": True}
    questions = {"spam": {"labels": ["no", "yes"]}, "free": scale, "bound": scale | {"when": {"spam": "yes"}}}
    engine = Engine(Policy(questions=questions, **rule))
    events = [Prediction(task="t", label={"spam": "yes", "free": 2, "bound": 2}, confidence=0.7)]
    events += (Answer(task="t", worker=n, label={"spam": "yes", "free": n, "bound": n}) for n in (1, 4, 3, 2))
    for decision in engine.observe_all(events):
        assert decision.label["bound"] == decision.label["free"]
        assert decision.confidences["bound"] == pytest.approx(decision.confidences["free"], abs=1e-5)
    parts = engine.explain("t").parts
    assert parts["bound"].probabilities == pytest.approx(parts["free"].probabilities, abs=1e-5)


@pytest.mark.slow
def test_each_is_certified_and_right_where_only_open_questions_are_asked():
    engine, rng, right = Engine(NESTED), random.Random(0), {name: [] for name in NESTED.questions}
    for task in range(4000):
        truth, asked = guess(rng), ["spam"]
        for worker in rng.sample(range(40), 20):
            said = reply(rng, truth)
            decision = engine.observe(Answer(task=task, worker=worker, label={name: said[name] for name in asked}))
            if not (asked := decision.open):
                break
        for name in decision.certified:
            right[name].append(decision.label[name] == shown(truth).get(name))
        if decision.audit:
            engine.observe(Truth(task=task, label=shown(truth)))
    assert all(len(some) > 200 and fmean(some) >= 0.95 for some in right.values())


def any_event(rng, task, truth):
    worker, said = rng.choice([*"abcdefgh", "mallory"]), shown(reply(rng, truth))
    some, gold = (dict(rng.sample(list(label.items()), rng.randint(1, len(label)))) for label in (said, shown(truth)))
    answers = [Answer(task=task, worker=worker, label=label) for label in (said, said, said, said, some)]
    others = [Skip(task=task, worker=worker), Retract(task=task, worker=worker), Close(task=task), Reopen(task=task)]
    return rng.choice([*answers, *others, Prediction(task=task, label=some), Truth(task=task, label=gold)])


@pytest.mark.parametrize(
    "fields", [{}, {"expert_price": 8}, {"all_right": True}, {"rule": "fixed", "answers": 3}, {"task_budget": 4}]
)
def test_no_order_of_events_leaves_a_task_hanging(fields):
    engine, rng = Engine(NESTED.revised(**fields)), random.Random(1)
    for task in range(150):
        truth, stopped, workers = guess(rng), False, set()
        for event in (any_event(rng, task, truth) for _ in range(rng.randint(1, 20))):
            decision = engine.observe(event)
            if event.type == "answer" and event.worker != "mallory":
                workers.add(event.worker)
            elif event.type == "retract":
                workers.discard(event.worker)
            labelled = {name for name, label in decision.label.items() if label is not None}
            assert decision.answers == len(workers)
            assert (decision.action == "continue") == bool(decision.open) == bool(decision.request)
            assert set(decision.certified) <= labelled
            assert labelled | set(decision.open) <= set(applying(decision.label))
            assert decision.action == "stop" or not stopped or event.type in ("retract", "reopen")
            stopped = decision.action == "stop"
        engine.observe(Close(task=task))
        last = engine.observe(Truth(task=task, label=shown(truth)))
        assert (shown(last.label), last.confidence, last.audit) == (shown(truth), 1, False)
    assert engine.status().awaiting_expert == 0
