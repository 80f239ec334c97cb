"""A recorded crowd played to the engine in a closed loop: it sees only the answers that it would have bought."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from stream_app.engine.compiled import entry_point, kernel
from stream_app.engine.learner import learn, prepare
from stream_app.engine.record import Array, Int16, Int32, Record, Table
from stream_app.engine.rubric.lifecycle import step_together
from stream_app.engine.rubric.records import SILENT, Reply
from stream_app.engine.rubric.rubric import Rubric
from stream_app.engine.rubric.runs import learn_all, prepare_all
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

SLICE = 1 << 20  # replies for which room is made at a time


class _Offer(Record):
    task: Int32
    worker: Int32


class _Said(Record):
    label: Int16
    swapped: bool


class _Plan(Record):
    """The last two mark the task's predictions that are still to be played."""

    left: Int32
    known: bool  # it has a truth that has not been sent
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


class _Script(NamedTuple):
    """`said` goes by offer and `truths` by task. They and the predictions have a column for each part."""

    offers: Array[_Offer]
    said: Array[_Said]
    plans: Array[_Plan]
    truths: Table
    predictions: Table


class _Post(NamedTuple):
    """Room for the event that is being sent."""

    event: Array[Event]
    replies: Array[Reply]
    delivery: Array[Delivery]
    evidence: Array[Evidence]


class Replay(NamedTuple):
    memory: Memory
    tasks: Table
    """By task: `reason` (an index of REASONS), the crowd's `label`, `confidence`, `answers` and `audit`.

    A rubric's labels are in the tasks of `memory.parts`.
    """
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
    swapped: ArrayLike = False,
) -> Replay:
    """Play answers in order. A task that runs out of them is closed, and its gold is revealed once it has stopped.

    `tasks`, `workers` and `labels` have a code for each answer: an index of `gold`, of `worker_names` (-1 for an
    anonymous worker) and of the policy's labels. `gold` has a label's code for each task, or -1, and `types`
    a number for each task's type. A label of -1 is no answer: it marks where the task's gold arrived, which is not
    revealed before that. With the `hashes` of the tasks' names, the random draws are those of a live queue.
    `truth` is like `gold`, but is revealed only to a task that asks for an expert. `predictions`, in the order of their
    tasks, are played just before each task's first answer. `swapped` marks the labels that have been turned back.

    For a rubric, `labels`, `gold`, `truth`, `predictions` and `swapped` have a column for each part. Where an answer or
    a prediction leaves a part out, its label is SILENT.
    """
    memory = Memory(DEFAULT_QUEUE, Rulebook(policy, version=1))
    width = len(memory.parts) or 1
    script = _script(tasks, workers, _columns(labels, width), _columns(gold, width), truth, predictions, swapped)
    memory.add_workers(worker_names)
    for member in memory.members:
        member.state = member.state._replace(tasks=layout.Task.zeros(len(script.plans)))
        member.state.tasks["label"] = NO_LABEL
    memory.state.tasks["hash"] = np.arange(len(script.plans)) if hashes is None else hashes
    memory.state.tasks["type"] = types
    memory.add_task_types(map(str, range(np.asarray(types).max())))

    rubric = Rubric(memory) if memory.parts else None
    post = _Post(Event.zeros(1), Reply.zeros(width), Delivery.zeros(1), Evidence.zeros(len(memory.members)))
    unanswered = len(script.predictions) + int(script.plans["known"].sum())
    alerts: list[tuple[int, Alert]] = []
    for done in range(0, len(script.offers), SLICE // width):
        end = min(done + SLICE // width, len(script.offers))
        for member in memory.members:
            member.reserve_entries(2 * (end - done) + unanswered)
        while done < end:
            if rubric:
                done = _play_together(*rubric.for_kernels(), script, post, done, end)
            else:
                done = _play_one(memory.state, None, None, script, post, done, end)
            alerts += [(done - 1, alert) for alert in answer_signals(memory, str(done - 1))]
        on_progress(done)
    return Replay(memory, memory.state.tasks, alerts)


def _columns(values: ArrayLike, width: int) -> Table:
    return np.reshape(values, (-1, width))


def _script(
    tasks: ArrayLike,
    workers: ArrayLike,
    labels: Table,
    gold: Table,
    truth: ArrayLike,
    predictions: Table,
    swapped: ArrayLike,
) -> _Script:
    width = labels.shape[1]
    offers, said, plans = _Offer.zeros(len(labels)), _Said.zeros(*labels.shape), _Plan.zeros(len(gold))
    offers["task"], offers["worker"] = tasks, np.add(workers, 1)
    said["label"], said["swapped"] = labels, _columns(swapped, width) if np.ndim(swapped) else swapped
    plans["gold"] = (gold != NO_LABEL).any(axis=1)
    truths = np.where(plans["gold"][:, None], gold, _columns(truth, width) if np.ndim(truth) else truth)
    plans["known"] = (truths != NO_LABEL).any(axis=1)
    plans["left"] = np.bincount(offers["task"], minlength=len(plans))
    plans["awaited"][arrivals := offers["task"][labels[:, 0] == NO_LABEL]] = True
    plans["left"][arrivals] -= 1
    predictions = _columns(predictions, width).copy()
    owners = predictions["task"][:, 0]
    plans["next"], plans["end"] = (owners.searchsorted(np.arange(len(plans)) + past) for past in (0, 1))
    return _Script(offers, said, plans, np.where(truths == NO_LABEL, SILENT, truths).astype(np.int16, "C"), predictions)


def _play(
    state: State, parts: Table | None, opens: Table | None, script: _Script, post: _Post, start: int, end: int
) -> int:
    """Returns where to go on, after a signal."""
    if parts is None:
        prepare(state)
    else:
        prepare_all(state, parts)
    for position in range(start, end):
        offer, signals = script.offers[position], False
        task, plan = state.tasks[offer.task], script.plans[offer.task]
        post.event[0].task = offer.task
        for row in range(plan.next, plan.end):
            for place, reply in enumerate(post.replies):
                predicted: Predicted = script.predictions[row, place]
                _fill(reply, predicted.label, False)
                reply.second, reply.lead, reply.second_lead = predicted.second, predicted.lead, predicted.second_lead
            signals |= _send(state, parts, opens, post, PREDICTION, script.predictions[row, 0].worker + 1)
        plan.next = plan.end
        if script.said[position, 0].label == NO_LABEL:
            plan.awaited = False
        else:
            plan.left -= 1
            if task.reason == MORE_NEEDED:
                for place, reply in enumerate(post.replies):
                    _fill(reply, script.said[position, place].label, script.said[position, place].swapped)
                signals |= _send(state, parts, opens, post, ANSWER, offer.worker)
            if task.reason == MORE_NEEDED and not plan.left:
                _fill(post.replies[0], NO_LABEL, False)
                signals |= _send(state, parts, opens, post, CLOSE, ANONYMOUS)
        if task.reason != MORE_NEEDED and plan.known and not plan.awaited and (plan.gold or task.audit):
            for place, reply in enumerate(post.replies):
                _fill(reply, script.truths[offer.task, place], False)
            signals |= _send(state, parts, opens, post, TRUTH, ANONYMOUS)
            plan.known = False
        if signals:
            return position + 1
    return end


# Where `parts` is None, numba drops the rubric's branches, so that one question neither compiles nor runs them.
_play_one, _play_together = entry_point(_play), entry_point(_play)


@kernel
def _fill(reply: Reply, label: int, swapped: bool) -> None:
    reply.label, reply.second, reply.lead, reply.second_lead, reply.swapped = label, 0, 0, 0, swapped


@kernel
def _send(state: State, parts: Table | None, opens: Any, post: _Post, kind: int, worker: int) -> bool:
    """Returns whether there is a signal."""
    event, reply = post.event[0], post.replies[0]
    event.kind, event.worker, event.type = kind, worker, layout.UNTYPED
    if parts is None:
        event.label, event.swapped = reply.label, reply.swapped
        event.second, event.lead, event.second_lead = reply.second, reply.lead, reply.second_lead
        step(state, event, entry_kind(event, state.worker_rules[worker].blocked), post.delivery[0], post.evidence[0])
        learn(state, post.evidence[0])
        return state.progress[0].signals != 0
    event.label = NO_LABEL
    step_together(state, parts, opens, event, post.replies, post.delivery[0], post.evidence)
    return learn_all(state, parts, post.evidence)
