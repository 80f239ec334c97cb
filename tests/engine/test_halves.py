"""The learn half needs nothing of the decide half but its evidence."""

import numpy as np

from stream_app import Answer, Engine, Policy, Reopen, Skip, Truth
from stream_app.engine import batch, runs
from stream_app.engine.state import layout
from stream_app.engine.tasks.restating import Restated
from stream_app.events import EVENT_TYPES
from stream_app.simulation import Crowd, Shift, simulate


def test_evidence_alone_gives_the_same_alerts():
    run = simulate(Crowd(skill=0.9, workers=40), 3000, 3, shift=Shift("skill_loss", 2000, 0.25))
    policy = Policy(labels=run.label_names, rule="fixed", answers=3)
    decider, learner = Engine(policy).memory, Engine(policy).memory
    rows = bytearray().join(
        batch.encode(decider, vars(Answer(task=task, worker=worker, label=run.label_names[label])))
        for task, offers in enumerate(zip(run.workers.tolist(), run.labels.tolist(), strict=True))
        for worker, label in zip(*offers, strict=True)
    )
    events = np.frombuffer(rows, layout.Event.dtype)
    decider.make_room()
    decider.reserve_entries(len(events))
    learner.add_workers(decider.workers)
    deliveries, outcomes, evidence = (
        np.zeros(len(events), r) for r in (layout.Delivery.dtype, layout.Outcome.dtype, layout.Evidence.dtype)
    )

    def alerts(memory, go_on, *tables):
        done, raised = 0, []
        while done < len(events):
            done = go_on(memory.state, *tables, done)
            raised += runs.answer_signals(memory, str(done))
        return raised

    together = alerts(decider, runs.decide_and_learn, events, deliveries, Restated.zeros(0), outcomes, evidence)
    assert "pool_shift" in {alert.kind for alert in together}
    assert alerts(learner, runs.learn_from, evidence) == together


def test_counts_are_whole_numbers_and_a_verdict_is_small():
    for part in layout.MODEL.values():
        assert not part.counts or {part.record[name].base for name in part.record.names} == {np.dtype("<i8")}
    assert layout.VERDICT.itemsize <= 46
    assert layout.KINDS.keys() == EVENT_TYPES.keys()


def expired_engine():
    engine = Engine(Policy(labels=["cat", "dog"], rule="fixed", answers=2))
    *_, stop = engine.observe_all([Answer(task="t", worker=worker, label="cat") for worker in "ab"])
    tasks = engine.memory.state.tasks
    for name in set(layout.Task.dtype.names) - {*layout.VERDICT.names, "hash"}:
        tasks[name] = name == "expired"
    return engine, stop


def test_a_verdict_stands_against_late_answers_and_takes_a_late_truth():
    engine, stop = expired_engine()
    for late in engine.observe_all([Answer(task="t", worker="c", label="dog"), Skip(task="t")]):
        assert (late.action, late.label, late.answers, late.revision) == ("stop", "cat", 2, stop.revision)
    gold = engine.observe(Truth(task="t", label="dog"))
    assert (gold.action, gold.label, gold.revision) == ("stop", "dog", stop.revision + 1)
    assert (engine.status().settled, engine.status().recall["dog"].checked) == (1, 1)


def test_an_expired_task_that_is_reopened_collects_new_answers():
    engine, _ = expired_engine()
    decisions = engine.observe_all([Reopen(task="t"), *(Answer(task="t", worker=w, label="dog") for w in "ab")])
    assert [(d.action, d.answers) for d in decisions] == [("continue", 0), ("continue", 1), ("stop", 2)]
    assert (decisions[-1].label, engine.status().settled, engine.status().open) == ("dog", 1, 0)
