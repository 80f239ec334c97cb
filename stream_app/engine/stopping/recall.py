"""Recall targets: a label that must not be missed is ruled out before a task gets another."""

import math

from stream_app.engine.compiled import kernel
from stream_app.engine.model.calibration import credence
from stream_app.engine.model.posterior import beats
from stream_app.engine.state.layout import State, Task

LEAST_MISS = 1e-9  # keeps a recall target of 1 finite


@kernel
def cautious_label(state: State, likeliest: int) -> int:
    """The label with a recall target that the answers speak for most, though it may be too rare to be likeliest."""
    chosen, most = likeliest, 1.0
    for label in range(state.rules[0].labels):
        if state.label_rules[label].recall and beats(_support(state, label), most):
            chosen, most = label, _support(state, label)
    return chosen


@kernel
def recall_shortfall(state: State, task: Task) -> float:
    """The log-odds that the task's label must still gain.

    By Wald's bound, tasks that stop only at a support below m for a label miss at most the share m of that label.
    """
    shortfall = 0.0
    for label in range(state.rules[0].labels):
        recall = state.label_rules[label].recall
        if recall and label != task.label:
            real = credence(state, float(task.answers)) if state.pool[0].checked else 1.0  # as for `unverified`
            allowed = math.log(max(1 - recall, LEAST_MISS)) / real
            shortfall = max(shortfall, math.log(_support(state, label)) - allowed)
    return shortfall


@kernel
def _support(state: State, label: int) -> float:
    """How many times likelier the answers make the label."""
    return float(state.scratch[label].posterior / state.scratch[label].share)
