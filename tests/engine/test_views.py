import math
from datetime import UTC, datetime

import pytest
from scipy import stats

from stream_app import Answer, Close, Engine, InputError, Policy, Retract, Skip, Truth
from stream_app.engine.model.skill import WORKER_STRENGTH
from stream_app.engine.views import given_answers, with_target
from tests.rubrics import REVIEW

PETS = Policy(labels=["cat", "dog", "bird"], rule="fixed", answers=2, price=0.25)


def graded(engine, worker, truth, labels):
    for number, label in enumerate(labels):
        task = f"{worker}-{truth}-{number}"
        engine.observe_all([Truth(task=task, label=truth), Answer(task=task, worker=worker, label=label)])


def test_an_explanation_keeps_the_skill_and_confidence_of_the_time():
    engine = Engine(PETS.revised(worker_skills={"ann": 0.9}))
    noon = datetime(2026, 5, 1, 12, tzinfo=UTC)
    first = engine.observe(Answer(task=7, worker="ann", label="cat", time=noon))
    engine.observe(Skip(task=7, worker="cy"))
    last = engine.observe(Answer(task=7, worker="bob", label="cat"))
    graded(engine, "ann", "cat", ["dog"] * 20)

    ann, cy, bob = engine.explain(7).steps
    assert (ann.kind, ann.worker, ann.label, ann.time, ann.skill) == ("answer", "ann", "cat", noon, 0.9)
    assert ann.weight == round(math.log(0.9 / 0.05), 2)
    assert (cy.kind, cy.skill, cy.weight) == ("skip", None, None)
    assert [ann.confidence, bob.confidence] == pytest.approx([first.confidence, last.confidence], abs=1e-4)


def test_an_explanation_marks_the_stop_late_answers_and_a_change_of_label():
    engine = Engine(PETS.revised(target=0.7, worker_skills={"ann": 0.9}))
    said = {"ann": "cat", "bob": "cat", **dict.fromkeys("cdefghij", "dog")}
    labels = [engine.observe(Answer(task=1, worker=worker, label=label)).label for worker, label in said.items()]
    engine.observe(Truth(task=1, label="bird"))
    explanation, turn = engine.explain(1), labels.index("dog")
    assert [step.leading for step in explanation.steps[:-1]] == labels
    effects = [[], ["stopped"], *(["late", "changed the label"][: 1 + (at == turn)] for at in range(2, 10)), []]
    assert [step.effects for step in explanation.steps] == effects
    assert explanation.why.startswith("The label 'dog' was wrong: its truth is 'bird'.")
    assert "reached the target after 1 answer. The rule fixed counts answers" in explanation.why


def test_an_explanation_names_the_policy_under_which_the_task_stopped():
    engine = Engine(Policy(labels=["cat", "dog"], max_answers=2))
    engine.observe_all([Answer(task="t", worker="a", label="cat"), Answer(task="t", worker="b", label="dog")])
    engine.policy = engine.policy.revised(max_answers=9, target=0.8)
    explanation = engine.explain("t")
    assert (explanation.decision.policy_version, explanation.target) == (1, 0.95)
    assert "limit of 2 answers" in explanation.why


def test_an_explanation_shows_what_does_not_count():
    engine = Engine(PETS.revised(blocked=["bot"]))
    engine.observe_all(
        [
            Answer(task="t", worker="bot", label="dog"),
            Answer(task="t", worker="ann", label="cat", id="e1"),
            Retract(task="t", worker="ann"),
            Truth(task="t", label="bird"),
        ]
    )
    explanation = engine.explain("t")
    assert [step.kind for step in explanation.steps] == ["blocked", "replaced", "retract", "truth"]
    assert {step.weight for step in explanation.steps} == {None}
    assert explanation.truth == "bird"


def test_each_of_a_workers_answers_is_judged_by_the_best_that_is_known_of_its_task():
    engine = Engine(PETS.revised(answers=3))
    others = {"right": "", "wrong": "cat cat", "agreed": "cat cat", "outvoted": "dog dog", "open": "dog"}
    for task, labels in (others | {"unchecked": "", "retracted": ""}).items():
        engine.observe(Answer(task=task, worker="ann", label="cat"))
        engine.observe_all([Answer(task=task, label=label) for label in labels.split()])
    truths = Truth(task="right", label="cat"), Truth(task="wrong", label="bird")
    engine.observe_all([*truths, Close(task="unchecked"), Retract(task="retracted", worker="ann")])
    engine.policy = engine.policy.revised(blocked=["ann"])
    engine.observe(Answer(task="ignored", worker="ann", label="cat"))
    answers = given_answers(engine.memory, "ann")
    assert [answer.outcome for answer in answers] == [*others, "unchecked", "retracted", "ignored"]


def test_a_task_without_events_cannot_be_explained():
    engine = Engine(PETS)
    with pytest.raises(InputError):
        engine.observe(Answer(task="t", label="fish"))
    for task in ("t", "other"):
        with pytest.raises(InputError, match="holds no task"):
            engine.explain(task)


def test_a_workers_interval_is_that_of_their_beta_posterior():
    engine = Engine(PETS.revised(worker_skills={"ann": 0.5}))
    graded(engine, "ann", "cat", ["cat"] * 30 + ["dog"] * 10)
    (ann,) = engine.workers()
    posterior = stats.beta(30 + WORKER_STRENGTH / 2, 10 + WORKER_STRENGTH / 2)
    assert ann.answers == 40
    assert [ann.skill, *ann.interval] == pytest.approx([posterior.mean(), *posterior.interval(0.95)], abs=0.01)


def test_confusion_shows_which_label_a_worker_takes_for_which():
    engine = Engine(PETS)
    for task, (truth, label) in enumerate([("cat", "cat"), ("dog", "dog"), ("bird", "dog")] * 40):
        engine.observe_all([Answer(task=task, worker="ann", label=label), Truth(task=task, label=truth)])
    (ann,) = engine.workers()
    assert ann.worst_confusion()[:2] == ("bird", "dog")
    assert ann.confusion["bird"]["dog"] > 0.7
    assert ann.confusion["cat"]["cat"] > 0.9
    assert [sum(row.values()) for row in ann.confusion.values()] == pytest.approx([1, 1, 1], abs=0.002)


def test_confusion_stays_small_among_a_thousand_labels():
    engine = Engine(Policy(labels=list(range(1000))))
    graded(engine, "ann", "777", ["778"] * 30)
    (ann,) = engine.workers()
    assert len(ann.confusion) == 20
    assert ann.worst_confusion()[:2] == ("777", "778")


def test_workers_are_sorted_and_only_those_who_answered_are_listed():
    engine = Engine(PETS)
    graded(engine, "ann", "cat", ["cat"] * 5)
    graded(engine, "bob", "cat", ["dog"] * 9)
    graded(engine, "cy", "cat", ["cat", "dog"])
    engine.observe(Answer(task="t", label="cat"))
    engine.wants("t", "visitor")
    assert [w.worker for w in engine.workers()] == ["bob", "cy", "ann"]
    assert [w.worker for w in engine.workers("answers", descending=True, limit=2)] == ["bob", "ann"]
    with pytest.raises(InputError, match="skill, answers, worker"):
        engine.workers("age")


def test_a_saving_counts_only_where_the_service_decided():
    engine = Engine(PETS.revised(spot_checks=0, audit_share=0))
    engine.observe_all([Answer(task=task, worker=w, label="cat") for task in range(9) for w in "ab"])
    engine.observe_all([Answer(task="short", worker="a", label="cat"), Close(task="short")])
    engine.observe_all([Answer(task=0, worker="late", label="cat"), Truth(task=1, label="cat")])
    status = engine.status()
    assert (status.decided, status.experts, status.answers_saved, status.money_saved) == (8, 0, 24, 6)

    engine.observe_all([Answer(task=task, worker="late", label="cat") for task in (1, 2)])
    assert (engine.status().decided, engine.status().money_saved) == (0, 0)


def test_status_counts_the_saving_of_settled_tasks_that_have_a_label_less_the_experts():
    engine = Engine(PETS)
    for task, label in enumerate(["cat", "cat", "dog"]):
        engine.observe_all([Answer(task=task, worker=w, label=label) for w in "ab"] + [Truth(task=task, label="cat")])
    engine.observe_all([Answer(task="open", worker="a", label="cat"), Close(task="empty")])
    status = engine.status()
    assert (status.settled, status.open, status.answers, status.answers_per_task) == (4, 1, 7, 2)
    assert (status.answers_saved, status.saving, status.money_saved, status.money_spent) == (9, -3.4, -12.75, 1.75)
    cat, dog = status.recall["cat"], status.recall["dog"]
    assert (cat.right, cat.checked, dog.value) == (2, 3, None)
    assert cat.interval == pytest.approx(stats.binomtest(2, 3).proportion_ci(method="wilson"), abs=1e-3)


def test_audited_accuracy_is_that_of_the_certified_labels_that_asked_for_an_audit():
    engine, verdicts = Engine(Policy(labels=["cat", "dog"], target=0.8, audit_share=0.2)), []
    for task in range(600):
        said, other = ("cat", "dog") if task % 2 else ("dog", "cat")
        for worker in range(20):
            if (decision := engine.observe(Answer(task=task, worker=worker, label=said))).action == "stop":
                break
        engine.observe(Truth(task=task, label=said if task % 15 else other))
        if decision.audit and decision.reason == "target_met":
            verdicts.append(task % 15 > 0)
    audited = engine.status().audited
    assert 0 < sum(verdicts) < len(verdicts)
    assert (audited.right, audited.checked) == (sum(verdicts), len(verdicts))


def test_status_lists_an_alert_until_it_is_resolved():
    engine = Engine(PETS.revised(budget=1))
    engine.observe_all([Answer(task=task, worker="a", label="cat") for task in range(4)])
    engine.alerts()
    assert {alert.kind for alert in engine.status().alerts} == {"budget"}
    engine.policy = engine.policy.revised(budget=100)
    engine.observe(Answer(task=9, worker="a", label="cat"))
    assert engine.status().alerts == []


def test_an_empty_queue_has_a_status():
    status = Engine(PETS).status()
    assert (status.settled, status.saving, status.certified, status.audited.value) == (0, None, None, None)


STARS = Policy(labels=[1, 2, 3, 4, 5], ordered=True, tolerance=1, rule="fixed", answers=3)
HAM = {"spam": "no", "topics": ["cats"], "stars": "4"}
SCAM = {"spam": "yes", "kind": "scam", "topics": [], "stars": "1"}


def reviewed(policy=REVIEW, **replies):
    engine = Engine(policy)
    engine.observe_all([Answer(task="t", worker=worker, label=label) for worker, label in replies.items()])
    return engine


def test_a_rating_within_the_tolerance_is_right():
    engine = Engine(STARS)
    for truth in (3, 4, 5):
        engine.observe_all([Answer(task=truth, worker=worker, label=3) for worker in ("ann", "bob", "cy")])
        engine.observe(Truth(task=truth, label=truth))
    for own in (2, 1):
        engine.observe_all([Answer(task=own, worker="ann", label=own), *[Answer(task=own, label=3)] * 9])
    outcomes = [answer.outcome for answer in given_answers(engine.memory, "ann")]
    assert outcomes == ["right", "right", "wrong", "agreed", "outvoted"]
    near, far = engine.explain(4), engine.explain(5)
    assert (near.crowd_right, near.steps[0].right, far.crowd_right, far.steps[0].right) == (True, True, False, False)
    assert near.why.count("'3' is within the tolerance") == far.why.count("'3' was wrong") == 1


def test_workers_can_be_ranked_by_their_lean():
    engine = Engine(STARS)
    for worker, label in {"kind": 4, "harsh": 2, "fair": 3}.items():
        graded(engine, worker, 3, [label] * 10)
    assert [worker.worker for worker in engine.workers("lean")] == ["harsh", "fair", "kind"]
    with pytest.raises(InputError, match="only ordered labels"):
        Engine(PETS).workers("lean")


def test_an_explanation_has_each_questions_standing_and_each_workers_replies():
    agreeing = {worker: {"spam": "no", "topics": ["cats"]} for worker in "abcdef"}
    explanation = reviewed(**agreeing).explain("t")
    assert [step.label for step in explanation.steps] == list(agreeing.values())
    assert {name: (part.decision.label, part.standing) for name, part in explanation.parts.items()} == {
        "spam": ("no", "enough"),
        "kind": (None, "does not apply"),
        "topics/cats": ("yes", "enough"),
        "topics/dogs": ("no", "enough"),
        "topics/owls": ("no", "enough"),
        "stars": (None, "open"),
    }
    assert explanation.parts["spam"].decision.confidence == explanation.decision.confidences["spam"]
    assert {part.decision.queue for part in explanation.parts.values()} == {"default"}


@pytest.mark.parametrize(("stars", "right"), [("5", True), ("2", False)])
def test_a_rubrics_answers_are_judged_part_by_part(stars, right):
    engine = reviewed(REVIEW.revised(rule="fixed", answers=5), ann=SCAM, **dict.fromkeys("bcde", HAM))
    engine.observe(Truth(task="t", label=HAM | {"stars": stars}))
    explanation = engine.explain("t")
    assert (explanation.crowd_label, explanation.truth) == (HAM, HAM | {"kind": None, "stars": stars})
    assert (explanation.crowd_right, "corrected stars." in explanation.why) == (right, not right)
    assert [step.right for step in explanation.steps] == [False, *[right] * 4, True]
    (ann,), (bob,) = (given_answers(engine.memory, worker) for worker in ("ann", "b"))
    assert (ann.label, ann.outcome, bob.label, bob.outcome) == (SCAM, "wrong", HAM, "right" if right else "wrong")
    assert [name for name, outcome in ann.parts.items() if outcome == "right"][:2] == ["topics/dogs", "topics/owls"]


def test_anonymous_replies_are_never_shown_beside_anothers_event():
    engine = Engine(REVIEW)
    engine.observe_all([Answer(task="whole", label=label) for label in (HAM, HAM | {"topics": []})])
    engine.observe_all([Answer(task="split", label=label) for label in ({"spam": "no"}, {"stars": 1})])
    assert [step.label for step in engine.explain("whole").steps] == [HAM, HAM | {"topics": []}]
    assert [step.label for step in engine.explain("split").steps] == [None, None]


def test_the_weakest_promise_is_shown_with_its_own_target():
    policy = with_target(with_target(REVIEW, "topics", 0.8), "topics/owls", 0.99)
    assert (policy.questions["topics"].target, policy.questions["topics"].label_targets) == (0.8, {"owls": 0.99})
    status = Engine(policy).status()
    assert list(status.label_targets.values()) == [0.95, 0.95, 0.8, 0.8, 0.99, 0.95]
    assert (status.target, status.promise_target, status.weakest_promises()[0]) == (0.95, 0.99, "topics/owls")
    tags = Policy(labels=["Cat", "dog"], multiple=True, label_targets={"cat": 0.9})
    assert with_target(tags, "Cat", 0.8).label_targets == {"cat": 0.8}


def test_a_policy_without_audits_does_not_ask_for_them():
    engine = Engine(Policy(labels=["a", "b"], rule="fixed", answers=1, audit_share=0, spot_checks=0))
    engine.observe_all([Answer(task=task, label="a") for task in range(2000)])
    assert "asks for no more audits" in engine.status().promise.summary
