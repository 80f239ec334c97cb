"""A recorded crowd played to the engine in a closed loop: it sees only the answers that it would have bought."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from stream_app.engine.compiled import entry_point, kernel
from stream_app.engine.learner import learn, prepare
from stream_app.engine.record import Array, Int16, Int32, Record, Table
from stream_app.engine.runs import answer_signals
from stream_app.engine.state import layout
from stream_app.engine.state.layout import (
    ANONYMOUS,
    ANSWER,
    CLOSE,
    MORE_NEEDED,
    NO_LABEL,
    PREDICTION,
    TRUTH,
    Delivery,
    Event,
    Evidence,
    State,
)
from stream_app.engine.state.memory import Memory
from stream_app.engine.state.rulebook import Rulebook
from stream_app.engine.tasks.lifecycle import entry_kind, step
from stream_app.events import DEFAULT_QUEUE, Alert
from stream_app.policy import Policy

SLICE = 1 << 20  # answers for which room is made at a time


class _Offer(Record):
    task: Int32
    worker: Int32
    label: Int16


class _Plan(Record):
    """The last two mark the task's predictions that are still to be played."""

    left: Int32
    truth: Int16
    gold: bool
    awaited: bool
    next: Int32
    end: Int32


class Predicted(Record):
    """`worker` is the model, and the rest is what `batch.two_likeliest` gives."""

    task: Int32
    worker: Int32
    label: Int32
    second: Int32
    lead: Int32
    second_lead: Int32


NO_PREDICTIONS = Predicted.zeros(0)


class Replay(NamedTuple):
    memory: Memory
    tasks: Table
    """By task: `reason` (an index of REASONS), the crowd's `label`, `confidence`, `answers` and `audit`."""
    alerts: list[tuple[int, Alert]]
    """Each with the position of the recorded answer at which it was raised."""


def replay(
    policy: Policy,
    tasks: ArrayLike,
    workers: ArrayLike,
    labels: ArrayLike,
    gold: ArrayLike,
    worker_names: Sequence[str],
    types: ArrayLike = layout.UNTYPED,
    on_progress: Callable[[int], object] = lambda played: None,
    hashes: ArrayLike | None = None,
    truth: ArrayLike = NO_LABEL,
    predictions: Table = NO_PREDICTIONS,
) -> Replay:
    """Play answers in order. A task that runs out of them is closed, and its gold is revealed once it has stopped.

    `tasks`, `workers` and `labels` have a code for each answer: an index of `gold`, of `worker_names` (-1 for an
    anonymous worker) and of the policy's labels. `gold` has a label's code for each task, or -1, and `types`
    a number for each task's type. A label of -1 is no answer: it marks where the task's gold arrived, which is not
    revealed before that. With the `hashes` of the tasks' names, the random draws are those of a live queue.
    `truth` is like `gold`, but is revealed only to a task that asks for an expert. `predictions`, in the order of their
    tasks, are played just before each task's first answer.
    """
    offers, plans = _Offer.zeros(np.size(tasks)), _Plan.zeros(np.size(gold))
    offers["task"], offers["worker"], offers["label"] = tasks, workers, labels
    plans["gold"] = np.not_equal(gold, NO_LABEL)
    plans["truth"] = np.where(plans["gold"], gold, truth)
    offers["worker"] += 1
    plans["left"] = np.bincount(offers["task"], minlength=len(plans))
    plans["awaited"][arrivals := offers["task"][offers["label"] == NO_LABEL]] = True
    plans["left"][arrivals] -= 1
    plans["next"], plans["end"] = (predictions["task"].searchsorted(np.arange(len(plans)) + past) for past in (0, 1))
    memory = Memory(DEFAULT_QUEUE, Rulebook(policy, version=1))
    memory.add_workers(worker_names)
    memory.state = memory.state._replace(tasks=layout.Task.zeros(len(plans)))
    memory.state.tasks["hash"] = np.arange(len(plans)) if hashes is None else hashes
    memory.state.tasks["label"], memory.state.tasks["type"] = NO_LABEL, types
    memory.add_task_types(map(str, range(np.asarray(types).max())))

    event, delivery, evidence = Event.zeros(1), Delivery.zeros(1), Evidence.zeros(1)
    alerts: list[tuple[int, Alert]] = []
    for done in range(0, len(offers), SLICE):
        end = min(done + SLICE, len(offers))
        memory.reserve_entries(2 * (end - done) + len(predictions) + int((plans["truth"] != NO_LABEL).sum()))
        while done < end:
            done = _play(memory.state, offers, plans, predictions, event, delivery, evidence, done, end)
            if memory.state.progress["signals"][0]:
                alerts += [(done - 1, alert) for alert in answer_signals(memory, str(done - 1))]
        on_progress(done)
    return Replay(memory, memory.state.tasks, alerts)


@entry_point
def _play(
    state: State,
    offers: Array[_Offer],
    plans: Array[_Plan],
    predictions: Table,
    events: Array[Event],
    deliveries: Array[Delivery],
    evidence: Array[Evidence],
    start: int,
    end: int,
) -> int:
    event = events[0]
    prepare(state)
    for position in range(start, end):
        offer = offers[position]
        task, plan = state.tasks[offer.task], plans[offer.task]
        event.task = offer.task
        for row in range(plan.next, plan.end):
            said: Predicted = predictions[row]
            event.second, event.lead, event.second_lead = said.second, said.lead, said.second_lead
            event.kind, event.worker, event.label = PREDICTION, said.worker + 1, said.label
            _send(state, event, deliveries[0], evidence[0])
        plan.next = plan.end
        event.second = event.lead = event.second_lead = 0
        if offer.label == NO_LABEL:
            plan.awaited = False
        else:
            plan.left -= 1
            if task.reason == MORE_NEEDED:
                event.kind, event.worker, event.label = ANSWER, offer.worker, offer.label
                _send(state, event, deliveries[0], evidence[0])
            if task.reason == MORE_NEEDED and not plan.left:
                event.kind, event.worker, event.label = CLOSE, ANONYMOUS, NO_LABEL
                _send(state, event, deliveries[0], evidence[0])
        if task.reason != MORE_NEEDED and plan.truth != NO_LABEL and not plan.awaited and (plan.gold or task.audit):
            event.kind, event.worker, event.label = TRUTH, ANONYMOUS, plan.truth
            _send(state, event, deliveries[0], evidence[0])
            plan.truth = NO_LABEL
        if state.progress[0].signals:
            return position + 1
    return end


@kernel
def _send(state: State, event: Event, delivery: Delivery, evidence: Evidence) -> None:
    step(state, event, entry_kind(event, state.worker_rules[event.worker].blocked), delivery, evidence)
    learn(state, evidence)
