"""A queue's running totals. They add up, so a task that changes is taken out and put in again."""

from stream_app.engine.compiled import kernel
from stream_app.engine.model.scale import is_right
from stream_app.engine.promise.records import ESCALATION
from stream_app.engine.state.layout import (
    DECIDED,
    MORE_NEEDED,
    NO_LABEL,
    OVERLAP_BINS,
    OVERRUN,
    TARGET_MET,
    State,
    Task,
)
from stream_app.engine.tasks.money import awaits_expert


@kernel
def tally(state: State, task: Task, sign: int) -> None:
    pool = state.pool[0]
    if sign > 0:  # gold that was sent ahead may never be handed out
        task.ordered = task.request * (task.label != NO_LABEL)
    pool.ordered += sign * task.ordered
    pool.awaited += sign * awaits_expert(task)
    pool.reasons[task.reason] += sign
    if task.reason == MORE_NEEDED:
        return
    pool.overlaps[min(task.answers, OVERLAP_BINS - 1)] += sign
    pool.settled_answers += sign * task.answers
    pool.escalated += sign * (task.grade == ESCALATION)
    pool.predicted += sign * (task.label != NO_LABEL and not task.answers)
    pool.predicted_in_vain += sign * (task.grade == ESCALATION and not task.answers)
    if task.ending != DECIDED and task.label != NO_LABEL:
        pool.undecided += sign
        pool.undecided_answers += sign * task.answers
        pool.overrun += sign * (task.ending == OVERRUN)
    if task.truth == NO_LABEL or task.label == NO_LABEL:
        return
    right = is_right(state, task.label, task.truth)
    state.pool_labels[task.truth].gold += sign
    state.pool_labels[task.truth].gold_found += sign * right
    if task.audit and task.reason == TARGET_MET and task.grade != ESCALATION:
        pool.audited += sign
        pool.audited_right += sign * right
