"""Why a task stands where it does."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import Literal

import msgspec
import numpy as np
from msgspec.structs import replace

from stream_app.engine import batch
from stream_app.engine.compiled import entry_point
from stream_app.engine.model.posterior import weigh_answers
from stream_app.engine.promise.records import ESCALATION
from stream_app.engine.record import Table
from stream_app.engine.rubric import records
from stream_app.engine.rubric.rubric import Rubric
from stream_app.engine.state import layout
from stream_app.engine.state.layout import BASIS_POINTS
from stream_app.engine.state.memory import Memory
from stream_app.engine.tasks import lifecycle
from stream_app.engine.views.replies import all_right, as_replies, counts_as_right
from stream_app.errors import NotFoundError
from stream_app.events import Decision, Replies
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

Standing = Literal["open", "enough", "certified", "does not apply"]
_STANDINGS: dict[int, Standing] = {
    records.OPEN: "open",
    records.ENOUGH: "enough",
    records.CERTIFIED: "certified",
    records.IDLE: "does not apply",
}
_MOST_NAMED = 10  # questions in one sentence
_EPOCH = datetime.fromtimestamp(0, UTC)
_LAST_MILLISECOND = 253_402_300_799_000  # an event's offset can push it past the year 9999


class Step(msgspec.Struct, frozen=True):
    """One event in a task's life, with the worker's skill and the task's confidence as they were then."""

    kind: str
    worker: str | None
    label: Replies | None
    time: datetime | None
    skill: float | None
    weight: float | None
    confidence: float | None
    leading: str | None
    """The label that had this confidence."""
    effects: list[str]
    right: bool | None
    """Whether its label is within the tolerance of the truth, if there is one."""


class Explanation(msgspec.Struct, frozen=True):
    """A task's latest decision, the reason in words, and what led to it."""

    decision: Decision
    why: str
    rule: str
    target: float
    task_type: str | None
    truth: Replies | None = None
    crowd_label: Replies | None = None
    crowd_right: bool | None = None
    """Whether that label is within the tolerance of the truth, if there is one."""
    probabilities: dict[str, float] = {}
    steps: list[Step] = []
    parts: dict[str, Explanation] = {}
    """With several questions, each by its name. Each label of a list is a part too, which is "yes" or "no"."""
    standing: Standing | None = None
    """Of a part."""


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
    return _explain_question(memory, row, decision, policy_at(decision.policy_version))


def _explain_question(memory: Memory, row: int, decision: Decision, policy: Policy) -> Explanation:
    stored, labels, code = memory.state.tasks[row], memory.rulebook.labels, memory.rulebook.code
    left_out = memory.rulebook.first_label and decision.action == "stop" and stored["proposed"] == layout.NO_LABEL
    given = layout.NO_LABEL if left_out else stored["label"]
    truth, crowd_label, right = labels[stored["truth"]], labels[given], counts_as_right(memory, given, stored["truth"])
    own_targets = (target for label, target in policy.label_targets.items() if code(label) == stored["label"])
    target = next(own_targets, policy.target)
    steps = list(_steps(memory, row, len(policy.labels) - memory.rulebook.first_label))
    if memory.rulebook.promises:
        why = _why(_as_judged(memory, row, decision), policy, target, float(stored["confidence"]))
        if decision.action == "stop" and not memory.whole and (passed := _passed_target(steps, target)):
            why += f" It reached the target after {_answers(passed)}. {_why_go_on(policy, passed)}"
    else:
        why = f"The confidence is {stored['confidence']:.1%}. The target is for the task's whole answer."
    if right is False:
        why = f"The label {crowd_label!r} was wrong: its truth is {truth!r}. Until then: {why[0].lower()}{why[1:]}"
    elif right and crowd_label != truth:
        why += f" Its truth is {truth!r}, and the crowd's {crowd_label!r} is within the tolerance."
    elif truth is not None:
        why += f" Its truth is {truth!r}" + ", as the crowd said" * bool(right) + "."
    return Explanation(
        decision=decision,
        why=why + _audit_note(decision),
        rule=policy.rule,
        target=target,
        task_type=list(memory.task_types)[stored["type"]],
        truth=truth,
        crowd_label=crowd_label,
        crowd_right=right,
        probabilities=_probabilities(memory, row, decision),
        steps=steps,
    )


def _explain_rubric(memory: Memory, row: int, decision: Decision, policy_at: Callable[[int], Policy]) -> Explanation:
    policy, stored = policy_at(decision.policy_version), memory.state.tasks[row]
    whole = Explanation(decision, "", policy.rule, policy.target, list(memory.task_types)[stored["type"]])
    explained = dict(_explain_parts(memory, row, whole, policy_at))
    parts = {part.rulebook.part.name: own for part, own in explained.items() if part.rulebook.part}
    why = _OPENINGS[_as_judged(memory, row, decision).reason].format(request=decision.request, policy=policy)
    why += f"The chance that all is right is {stored['confidence']:.1%} after {_answers(decision.answers)}."
    if decision.open:
        why += f" Still open: {_named(decision.open)}."
    if wrong := [name for name, own in parts.items() if own.crowd_right is False]:
        why = f"Its truth corrected {_named(wrong)}. Until then: {why[0].lower()}{why[1:]}"
    return replace(
        whole,
        why=why + _audit_note(decision),
        truth=as_replies((part, own.truth) for part, own in explained.items()),
        crowd_label=as_replies((part, own.crowd_label) for part, own in explained.items()),
        crowd_right=all_right(own.crowd_right for own in parts.values()),
        steps=list(_with_replies(list(_steps(memory, row)), explained)),
        parts=parts,
    )


def _explain_parts(
    memory: Memory, row: int, whole: Explanation, policy_at: Callable[[int], Policy]
) -> Iterator[tuple[Memory, Explanation]]:
    policies_at = cache(lambda version: {part.key: part.policy for part in parts_of(policy_at(version))})
    blank = replace(
        whole.decision, label=None, confidence=0.0, answers=0, gold=False, confidences=None, open=None, certified=None
    )
    (findings,) = Rubric(memory).report(row, 1)[1]
    for part, finding in zip(memory.parts, findings, strict=True):
        if part.state.tasks["revision"][row]:
            (decision,) = _decisions(part, row, [blank.task])
            decision = replace(decision, queue=memory.queue)
            own = _explain_question(part, row, decision, policies_at(decision.policy_version)[part.key])
        else:
            own = replace(whole, decision=blank, why="It has had no reply.", target=part.rulebook.policy.target)
        standing = _STANDINGS[finding["standing"]]
        if standing == "does not apply" and own.crowd_right is not False:
            own = replace(own, why="It does not apply, given the label of the question that it depends on.")
        elif standing == "enough" and blank.action == "continue":
            own = replace(own, why="It has enough answers, and waits for the rest of the task.")
        if standing == "does not apply":
            own = replace(own, decision=replace(own.decision, label=None), probabilities={})
        yield part, replace(own, standing=standing)


def _with_replies(steps: list[Step], parts: dict[Memory, Explanation]) -> Iterator[Step]:
    """A whole's entries have no labels, so each is matched with its parts' by its kind and worker.

    Anonymous answers are told apart only by their order, which is of no use where some left a question out.
    """
    alike: dict[tuple[str, str | None], dict[Memory, list[Step]]] = defaultdict(lambda: defaultdict(list))
    for part, own in parts.items():
        for step in own.steps:
            alike[step.kind, step.worker][part].append(step)
    keys, seen = [(step.kind, step.worker) for step in steps], Counter[tuple[str, str | None]]()
    counts = Counter(keys)
    for step, key in zip(steps, keys, strict=True):
        matched = all(len(own) == counts[key] for own in alike[key].values())
        said = {part: own[seen[key]] for part, own in alike[key].items() if matched}
        seen[key] += 1
        label = as_replies((part, own.label) for part, own in said.items())
        right = all_right(own.right for own in said.values())
        yield replace(step, label=label, right=right, leading=None, skill=None, weight=None)


def _as_judged(memory: Memory, row: int, decision: Decision) -> Decision:
    """Before the expert to whom it was sent had answered."""
    escalated = memory.state.tasks["grade"][row] == ESCALATION and decision.reason == "target_met"
    return replace(decision, reason="escalated") if escalated else decision


def _audit_note(decision: Decision) -> str:
    return " It waits for an audit." * (decision.audit and decision.reason != "escalated")


def _named(names: list[str]) -> str:
    more = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + f" and {more} more" * (more > 0)


def _probabilities(memory: Memory, row: int, decision: Decision) -> dict[str, float]:
    """The decision's label has its confidence, and the others share the rest by what is known of the workers now."""
    if decision.label is None:
        return {}
    _weigh(memory.state, memory.state.tasks[row : row + 1].copy())
    labels, own = memory.rulebook.policy.labels, np.array([memory.rulebook.code(decision.label)])
    chances = around_confidence(
        memory.state.scratch["posterior"][None, : len(labels)], own, np.array([decision.confidence])
    )
    return dict([*zip(labels, chances[0].tolist(), strict=True)][memory.rulebook.first_label :])


@entry_point
def _weigh(state: layout.State, tasks: Table) -> None:
    weigh_answers(state, tasks[0])


def _steps(memory: Memory, task: int, labels: int = 2) -> Iterator[Step]:
    row, truth = memory.state.tasks[["first", "truth"]][task].item()
    while row:
        entry = memory.state.entries[row]
        decided = bool(entry["skill"])  # an entry that changed nothing was never weighed
        skill = int(entry["skill"]) / BASIS_POINTS if decided and entry["kind"] == layout.ANSWER else None
        yield Step(
            kind=_KINDS[int(entry["kind"])],
            worker=memory.worker_names[entry["worker"]],
            label=memory.rulebook.labels[entry["label"]],
            time=entry_time(int(entry["time"])),
            skill=skill,
            weight=skill and round(math.log(skill * (labels - 1) / (1 - skill)), 2),
            confidence=int(entry["confidence"]) / BASIS_POINTS if decided else None,
            leading=memory.rulebook.labels[entry["leading"] - 1],
            effects=[name for bit, name in _EFFECTS.items() if entry["effects"] & bit],
            right=counts_as_right(memory, entry["label"], truth),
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
