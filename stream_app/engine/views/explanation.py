"""Why a task stands where it does."""

import math
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from functools import partial

import msgspec
import numpy as np

from stream_app.engine import batch
from stream_app.engine.compiled import entry_point
from stream_app.engine.model.posterior import weigh_answers
from stream_app.engine.promise.records import ESCALATION
from stream_app.engine.record import Table
from stream_app.engine.rubric.rubric import Rubric
from stream_app.engine.state import layout
from stream_app.engine.state.layout import BASIS_POINTS
from stream_app.engine.state.memory import Memory
from stream_app.engine.tasks import lifecycle
from stream_app.errors import NotFoundError
from stream_app.events import Decision
from stream_app.parts import parts_of
from stream_app.policy import Policy
from stream_app.soft_labels import around_confidence

_KINDS = {code: name for name, code in layout.KINDS.items()} | {
    layout.BLOCKED: "blocked",
    layout.SUPERSEDED: "replaced",
}
_EFFECTS = {
    layout.LATE: "late",
    layout.RELABELLED: "changed the label",
    layout.STOPPED: "stopped",
    layout.REOPENED: "reopened",
}
_OPENINGS = {
    "more_needed": "Open: it asks for {request} more. ",
    "target_met": "Certified. ",
    "unverified": "Settled, but audits have not shown that such labels meet the target. ",
    "unreachable": "Stopped, as more answers from this crowd would not reach the target. ",
    "max_answers": "Stopped at the policy's limit of {policy.max_answers} answers. ",
    "budget": "Stopped, as its budget or the queue's is spent. ",
    "closed": "Closed before its answers settled it. ",
    "rule_met": "Stopped by the rule {policy.rule}, and not certified. ",
    "disputed": "No longer certified, as a late answer disputed it. ",
    "escalated": "Sent to an expert, which costs less than more answers or the risk of an error. ",
}
_EPOCH = datetime.fromtimestamp(0, UTC)
_LAST_MILLISECOND = 253_402_300_799_000  # an event's offset can push it past the year 9999


class Step(msgspec.Struct, frozen=True):
    """One event in a task's life, with the worker's skill and the task's confidence as they were then."""

    kind: str
    worker: str | None
    label: str | None
    time: datetime | None
    skill: float | None
    weight: float | None
    confidence: float | None
    leading: str | None
    """The label that had this confidence."""
    effects: list[str]


class Explanation(msgspec.Struct, frozen=True):
    """A task's latest decision, the reason in words, and what led to it."""

    decision: Decision
    why: str
    rule: str
    target: float
    task_type: str | None
    truth: str | None
    crowd_label: str | None
    probabilities: dict[str, float]
    steps: list[Step]
    parts: dict[str, Explanation] = {}
    """With several labels or questions, by name: each that has had an event. They have the labels of the steps."""


def latest_decisions(memory: Memory) -> list[Decision]:
    """Of every task in the memory. Their ids are empty, since an id belongs to an event."""
    return [decision for decision in _decisions(memory, 0, list(memory.tasks)) if decision.revision]


def _decisions(memory: Memory, first: int, tasks: list[str]) -> Iterator[Decision]:
    if memory.parts:
        rubric = Rubric(memory)
        return rubric.decisions(*rubric.report(first, len(tasks)), tasks, [""] * len(tasks))
    outcomes = np.empty(len(tasks), layout.Outcome.dtype)
    lifecycle.report_all(memory.state, outcomes, first)
    return batch.decisions(memory, outcomes, tasks, [""] * len(tasks))


def explain(memory: Memory, task: str, policy_at: Callable[[int], Policy]) -> Explanation:
    """`policy_at` gives the policy of a version."""
    row = memory.tasks.get(task)
    if row is None or not memory.state.tasks["revision"][row]:
        raise NotFoundError(f"the queue {memory.queue!r} holds no task {task!r}")
    (decision,) = _decisions(memory, row, [task])
    if memory.parts:
        return _explain_rubric(memory, row, decision, policy_at)
    stored, labels, policy = memory.state.tasks[row], memory.rulebook.labels, policy_at(decision.policy_version)
    truth, crowd_label = labels[stored["truth"]], labels[stored["label"]]
    code = memory.rulebook.code
    own_targets = (target for label, target in policy.label_targets.items() if code(label) == stored["label"])
    target = next(own_targets, policy.target)
    escalated = stored["grade"] == ESCALATION and decision.reason == "target_met"  # and the expert has answered
    judged = msgspec.structs.replace(decision, reason="escalated") if escalated else decision
    why = _why(judged, policy, target, float(stored["confidence"]))
    steps = list(_steps(memory, int(stored["first"]), len(policy.labels)))
    if decision.action == "stop" and (passed := _passed_target(steps, target)):
        why += f" It reached the target after {_answers(passed)}. {_why_go_on(policy, passed)}"
    if truth is not None and crowd_label not in (None, truth):
        why = f"The label {crowd_label!r} was wrong: its truth is {truth!r}. Until then: {why[0].lower()}{why[1:]}"
    elif truth is not None:
        why += f" Its truth is {truth!r}" + ", as the crowd said" * bool(crowd_label) + "."
    return Explanation(
        decision=decision,
        why=why + " It waits for an audit." * (decision.audit and decision.reason != "escalated"),
        rule=policy.rule,
        target=target,
        task_type=list(memory.task_types)[stored["type"]],
        truth=truth,
        crowd_label=crowd_label,
        probabilities=_probabilities(memory, row, decision),
        steps=steps,
    )


def _explain_rubric(memory: Memory, row: int, decision: Decision, policy_at: Callable[[int], Policy]) -> Explanation:
    policy, parts = policy_at(decision.policy_version), {}
    for part in memory.parts:
        if part.rulebook.part and part.state.tasks["revision"][row]:
            own = explain(part, decision.task, partial(_policy_of_part, policy_at, part.key))
            if own.decision.action == "continue" and part.state.tasks["ready"][row]:
                own = msgspec.structs.replace(own, why="It has enough answers, and waits for the rest of the task.")
            parts[part.rulebook.part.name] = own
    why = _OPENINGS[decision.reason].format(request=decision.request, policy=policy)
    why += f"The chance that all is right is {decision.confidence:.1%}."
    why += f" Still open: {', '.join(decision.open or ())}." * bool(decision.open)
    stored = memory.state.tasks[row]
    return Explanation(
        decision=decision,
        why=why + " It waits for an audit." * (decision.audit and decision.reason != "escalated"),
        rule=policy.rule,
        target=policy.target,
        task_type=list(memory.task_types)[stored["type"]],
        truth=None,
        crowd_label=None,
        probabilities={},
        steps=[
            msgspec.structs.replace(step, label=None, leading=None, skill=None, weight=None)
            for step in _steps(memory, int(stored["first"]), 2)
        ],
        parts=parts,
    )


def _policy_of_part(policy_at: Callable[[int], Policy], key: str, version: int) -> Policy:
    return next(part.policy for part in parts_of(policy_at(version)) if part.key == key)


def _probabilities(memory: Memory, row: int, decision: Decision) -> dict[str, float]:
    """The decision's label has its confidence, and the others share the rest by what is known of the workers now."""
    if decision.label is None:
        return {}
    _weigh(memory.state, memory.state.tasks[row : row + 1].copy())
    labels, own = memory.rulebook.policy.labels, np.array([memory.rulebook.code(decision.label)])
    chances = around_confidence(
        memory.state.scratch["posterior"][None, : len(labels)], own, np.array([decision.confidence])
    )
    return dict(zip(labels, chances[0].tolist(), strict=True))


@entry_point
def _weigh(state: layout.State, tasks: Table) -> None:
    weigh_answers(state, tasks[0])


def _steps(memory: Memory, row: int, labels: int) -> Iterator[Step]:
    workers = list(memory.workers)
    while row:
        entry = memory.state.entries[row]
        decided = bool(entry["skill"])  # an entry that changed nothing was never weighed
        skill = int(entry["skill"]) / BASIS_POINTS if decided and entry["kind"] == layout.ANSWER else None
        yield Step(
            kind=_KINDS[int(entry["kind"])],
            worker=workers[entry["worker"]],
            label=memory.rulebook.labels[entry["label"]],
            time=entry_time(int(entry["time"])),
            skill=skill,
            weight=skill and round(math.log(skill * (labels - 1) / (1 - skill)), 2),
            confidence=int(entry["confidence"]) / BASIS_POINTS if decided else None,
            leading=memory.rulebook.labels[entry["leading"] - 1],
            effects=[name for bit, name in _EFFECTS.items() if entry["effects"] & bit],
        )
        row = entry["next"]


def entry_time(stored: int) -> datetime | None:
    return _EPOCH + timedelta(milliseconds=min(abs(stored), _LAST_MILLISECOND)) if stored else None


def _answers(count: int) -> str:
    return f"{count} answer" + "s" * (count != 1)


def _passed_target(steps: list[Step], target: float) -> int:
    """The answers after which a task went on though it was sure enough, or 0."""
    stop = next((place for place, step in enumerate(steps) if "stopped" in step.effects), 0)
    answers = [step for step in steps[:stop] if step.kind == "answer"]
    return next((count for count, step in enumerate(answers, 1) if (step.confidence or 0) >= target), 0)


def _why_go_on(policy: Policy, answers: int) -> str:
    if answers < policy.min_answers:
        return f"The policy asks for at least {_answers(policy.min_answers)}."
    if policy.rule != "adaptive":
        return f"The rule {policy.rule} counts answers, whatever the confidence."
    recall = " A recall target can ask for more too." * bool(policy.recall_targets)
    if policy.expert_price or policy.spend_per_task:
        return f"Another answer was a cheap way to fewer errors in the whole job.{recall}"
    return f"Audits prove a target sooner where labels have confidence to spare.{recall}"


def _why(decision: Decision, policy: Policy, target: float, confidence: float) -> str:
    standing = (
        f"The confidence is {confidence:.1%} after {_answers(decision.answers)}, for a target of {100 * target:g}%."
    )
    if decision.reason == "more_needed" and confidence >= target:
        standing += f" {_why_go_on(policy, decision.answers)}"
    if decision.reason in ("target_met", "unverified") and confidence < target:
        standing += " The target holds for the labels together, and others have confidence to spare."
    return _OPENINGS[decision.reason].format(request=decision.request, policy=policy) + standing
