"""How a worker's answers turned out."""

from datetime import datetime
from typing import Any, Literal, get_args

import msgspec
import numpy as np

from stream_app.engine.state import layout
from stream_app.engine.state.memory import Memory
from stream_app.engine.views.explanation import entry_time, latest_decisions
from stream_app.engine.views.replies import as_replies, counts_as_right
from stream_app.events import Decision, Replies

Outcome = Literal["wrong", "outvoted", "right", "agreed", "open", "unchecked", "ignored", "retracted", "expired"]
"""An answer with several parts has the first of these that any part has."""

_UNCOUNTED: dict[int, Outcome] = {layout.BLOCKED: "ignored", layout.RETRACT: "retracted"}


class GivenAnswer(msgspec.Struct, frozen=True):
    """Right and wrong are against a truth. Agreed and outvoted are against a label that others had a part in."""

    label: Replies | None
    time: datetime | None
    outcome: Outcome
    decision: Decision
    parts: dict[str, Outcome] = {}
    """With several labels or questions, the outcome of each that it replied to."""


def given_answers(memory: Memory, worker: str) -> list[GivenAnswer]:
    """The worker's last word on each task in the memory, where they have had one. A prediction is an answer here."""
    entries, answers = {member: _last_words(member, worker) for member in memory.members}, []
    for decision in latest_decisions(memory):
        if (entry := entries[memory].get(row := memory.tasks[decision.task])) is None:
            answers.append(GivenAnswer(None, None, "expired", decision))
            continue
        own = {one: said for one in memory.parts or [memory] if (said := entries[one].get(row)) is not None}
        label = as_replies((one, one.rulebook.labels[said["label"]]) for one, said in own.items())
        outcomes = {one: _outcome(one, said) for one, said in own.items()}
        outcome = _UNCOUNTED.get(entry["kind"]) or min(outcomes.values(), key=get_args(Outcome).index)
        parts = {one.rulebook.part.name: found for one, found in outcomes.items() if one.rulebook.part}
        answers.append(GivenAnswer(label, entry_time(int(entry["time"])), outcome, decision, parts))
    return answers


def _last_words(memory: Memory, worker: str) -> dict[int, Any]:
    """Their entries, by the row of the task."""
    entries = memory.state.entries
    counts = np.isin(entries["kind"], [layout.ANSWER, layout.PREDICTION, *_UNCOUNTED])
    return {int(entry["task"]): entry for entry in entries[counts & (entries["worker"] == memory.workers.get(worker))]}


def _outcome(memory: Memory, entry: Any) -> Outcome:
    task = memory.state.tasks[entry["task"]]
    if entry["kind"] in _UNCOUNTED:
        return _UNCOUNTED[entry["kind"]]
    if task["truth"] != layout.NO_LABEL:
        return "right" if counts_as_right(memory, entry["label"], task["truth"]) else "wrong"
    if task["reason"] == layout.MORE_NEEDED:
        return "open"
    if task["answers"] + task["predictions"] < 2:
        return "unchecked"
    return "agreed" if counts_as_right(memory, entry["label"], task["label"]) else "outvoted"
