"""How a worker's answers turned out."""

from datetime import datetime
from typing import Literal

import msgspec
import numpy as np

from stream_app.engine.state import layout
from stream_app.engine.state.memory import Memory
from stream_app.engine.views.explanation import entry_time, latest_decisions
from stream_app.events import Decision

Outcome = Literal["right", "wrong", "agreed", "outvoted", "unchecked", "open", "ignored", "retracted", "expired"]

_UNCOUNTED: dict[int, Outcome] = {layout.BLOCKED: "ignored", layout.RETRACT: "retracted"}


class GivenAnswer(msgspec.Struct, frozen=True):
    """Right and wrong are against a truth. Agreed and outvoted are against a label that others had a part in."""

    label: str | None
    time: datetime | None
    outcome: Outcome
    decision: Decision


def given_answers(memory: Memory, worker: str) -> list[GivenAnswer]:
    """The worker's last word on each task in the memory, where they have had one. A prediction is an answer here."""
    state, labels = memory.state, memory.rulebook.labels
    counts = np.isin(state.entries["kind"], [layout.ANSWER, layout.PREDICTION, *_UNCOUNTED])
    own = {int(e["task"]): e for e in state.entries[counts & (state.entries["worker"] == memory.workers.get(worker))]}
    answers = []
    for decision in latest_decisions(memory):
        task = state.tasks[row := memory.tasks[decision.task]]
        if (entry := own.get(row)) is None:
            answers.append(GivenAnswer(None, None, "expired", decision))
            continue
        outcome: Outcome
        if entry["kind"] in _UNCOUNTED:
            outcome = _UNCOUNTED[entry["kind"]]
        elif task["truth"] != layout.NO_LABEL:
            outcome = "right" if entry["label"] == task["truth"] else "wrong"
        elif task["reason"] == layout.MORE_NEEDED:
            outcome = "open"
        elif task["answers"] + task["predictions"] < 2:
            outcome = "unchecked"
        else:
            outcome = "agreed" if entry["label"] == task["label"] else "outvoted"
        answers.append(GivenAnswer(labels[entry["label"]], entry_time(int(entry["time"])), outcome, decision))
    return answers
