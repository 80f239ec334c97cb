"""Ratings and preferences."""

from statistics import fmean

import pytest

from stream_app import Answer, Engine, InputError, Policy, Prediction, Truth
from tests.rubrics import noisy, play, tasks

STARS = Policy(labels=[1, 2, 3, 4, 5], ordered=True)
SIDES = Policy(labels=["A", "tie", "B"], ordered=True)


def after(policy, *labels):
    return Engine(policy).observe_all([Answer(task="t", worker=w, label=label) for w, label in enumerate(labels)])[-1]


def rated(count, lean=lambda worker: 0):
    def reply(rng, worker, truth):
        return min(max(round(rng.gauss(truth + lean(worker), 0.9)), 1), 5)

    return list(tasks(count, lambda rng: rng.randint(1, 5), reply))


def test_a_near_miss_is_less_of_a_disagreement_than_a_far_one():
    within_one = STARS.revised(tolerance=1)
    assert after(within_one, 4, 5).confidence > after(within_one, 1, 5).confidence + 0.2
    assert after(STARS, 2, 4, 2, 4, 3).label == "3"


def test_with_a_tolerance_a_clear_rating_at_the_end_of_the_scale_is_given_as_it_is():
    assert after(STARS.revised(tolerance=1), 5, 5, 5).label == "5"


def test_audits_count_a_label_within_the_tolerance_as_right():
    engine = Engine(STARS.revised(tolerance=1, rule="fixed", answers=1))
    for truth in (2, 3, 4, 5):
        engine.observe_all([Answer(task=truth, label=3), Truth(task=truth, label=truth)])
    assert [recall.value for recall in engine.status().recall.values()] == [None, 1, 1, 1, 0]


def test_a_tolerance_keeps_its_promise_for_less():
    some, costs = rated(3000), []
    for tolerance in (0, 1):
        engine = Engine(STARS.revised(tolerance=tolerance, expert_price=20))
        _, finals = play(engine, some)
        assert fmean(abs(int(d.label) - t.truth) <= tolerance for d, t in zip(finals, some, strict=True)) >= 0.95
        costs.append(engine.status().money_spent)
    assert costs[1] < 0.4 * costs[0]


def test_it_learns_who_rates_high_or_low():
    engine = Engine(STARS.revised(rule="fixed", answers=7))
    play(engine, rated(1000, lambda worker: {0: 0.7, 1: -0.7}.get(worker, 0)))
    leans = {worker.worker: worker.lean for worker in engine.workers()}
    assert (max(leans, key=leans.get), min(leans, key=leans.get)) == ("0", "1")
    low, high = (
        engine.observe(Answer(task=worker, worker=worker, label=3)) and engine.explain(worker).probabilities
        for worker in "01"
    )
    assert low["2"] > 2 * low["4"]
    assert high["4"] > 2 * high["2"]


def test_a_swapped_preference_is_turned_back():
    said = [Answer(task=1, label="A", swapped=True), Answer(task=2, label="tie", swapped=True)]
    said += [Prediction(task=3, probabilities={"A": 0.1, "B": 0.8}, swapped=True), Answer(task=4, label="A")]
    assert [decision.label for decision in Engine(SIDES).observe_all(said)] == ["B", "tie", "A", "A"]


def test_of_several_ordered_questions_an_event_names_the_swapped_one():
    engine = Engine(Policy(questions={name: {"labels": SIDES.labels, "ordered": True} for name in "pq"}))
    assert engine.observe(Answer(task=1, label={"p": "A", "q": "A"}, swapped=["q"])).label == {"p": "A", "q": "B"}
    with pytest.raises(InputError, match="name which"):
        engine.observe(Answer(task=1, label={"p": "A"}, swapped=True))


def test_a_worker_who_always_picks_the_first_is_found_out():
    engine = Engine(SIDES)
    some = list(tasks(1000, lambda rng: rng.choice(SIDES.labels), lambda rng, _, t: noisy(rng, t, SIDES.labels, 0.85)))
    for place, task in enumerate(some):
        shown = {"label": "A", "swapped": place % 2 == 1}
        task.answers = [one.model_copy(update=shown) if one.worker == "7" else one for one in task.answers]
    play(engine, some)
    named = [(a.evidence["worker"], a.evidence["cause"]) for a in engine.alerts() if a.kind == "worker_drop"]
    assert named == [("7", "one_label")]
    assert engine.workers(limit=1)[0].worker == "7"
