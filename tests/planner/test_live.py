import pytest

from stream_app import Answer, Engine, Policy, Truth
from stream_app.errors import InputError
from stream_app.planner import Job, plan
from stream_app.planner.live import queue_evidence

POLICY = Policy(labels=["ham", "spam"])


def test_a_queue_with_nothing_judged_has_no_evidence():
    engine = Engine(POLICY)
    engine.observe(Answer(task="t", worker="ann", label="ham"))
    assert queue_evidence(engine.memory) is None


def test_gold_is_counted_by_worker_type_and_class():
    engine = Engine(POLICY)
    for task, task_type, truth in [(1, "short", "ham"), (2, "short", "ham"), (3, "long", "spam")]:
        engine.observe(Truth(task=task, task_type=task_type, label=truth))
        engine.observe(Answer(task=task, worker="ann", label=truth))
        engine.observe(Answer(task=task, worker="bob", label="ham"))
    evidence = queue_evidence(engine.memory)
    assert evidence.total[:2] == (5, 6)
    assert (evidence.workers, evidence.worker_tallies.tolist()) == (["ann", "bob"], [[3, 3], [2, 3]])
    assert {name: tally[:2] for name, tally in evidence.task_types.items()} == {"short": (4, 4), "long": (1, 2)}
    assert evidence.confusion.tolist() == [[4, 0], [1, 1]]
    assert plan(Job(positive="spam"), evidence).rare_class.prevalence == pytest.approx(1 / 3)


@pytest.mark.parametrize(
    "fields",
    [
        {"labels": ["a", "b", "c"], "multiple": True},
        {"questions": {"spam": {"labels": ["no", "yes"]}}},
        {"labels": [1, 2, 3, 4, 5], "ordered": True, "tolerance": 1},
    ],
)
def test_a_rubric_is_refused_and_not_planned_as_one_label(fields):
    with pytest.raises(InputError, match="backtest"):
        Job(skill=0.7, policy=Policy(**fields))


def test_a_rubrics_queue_gives_no_evidence_about_one_label():
    with pytest.raises(InputError, match="backtest"):
        queue_evidence(Engine(Policy(labels=["a", "b"], multiple=True)).memory)
