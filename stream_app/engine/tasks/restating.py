"""Events whose decisions are already published, decided again so that those decisions stand."""

from stream_app.engine.compiled import kernel
from stream_app.engine.record import Float32, Int8, Int16, Record
from stream_app.engine.state.layout import MORE_NEEDED, NO_LABEL, Delivery, Event, Evidence, State, Task
from stream_app.engine.tasks.history import find_replaced, stated_time
from stream_app.engine.tasks.lifecycle import contribute, entry_kind, open_evidence, set_reason, step


class Restated(Record):
    revision: int  # 0 if the event has no decision yet
    reason: Int8
    label: Int16
    confidence: Float32
    audit: bool
    blocked: bool  # whether the event's worker was at the time


@kernel
def step_as_published(state: State, event: Event, delivery: Delivery, published: Restated, evidence: Evidence) -> None:
    """A replay meets events in another order, and must not contradict what platforms have acted on."""
    task, kind = state.tasks[event.task], entry_kind(event, published.blocked)
    revision, reason = task.revision, task.reason
    evidence.changed = False
    if published.revision >= revision or not _is_overtaken(state, event, kind, delivery):
        step(state, event, kind, delivery, evidence)
    if published.revision <= revision and not evidence.changed:
        return
    if not evidence.changed:  # it changed the task the first time
        open_evidence(state, task, event, kind, evidence)
        state.pool[0].changes += 1
    contribute(state, task, -1)
    if published.revision > revision:
        _restate(task, published)
    else:
        set_reason(task, reason)
    contribute(state, task, 1)
    task.revision = max(published.revision, revision)
    evidence.after = task


@kernel
def _is_overtaken(state: State, event: Event, kind: int, delivery: Delivery) -> bool:
    """Whether its successor from another partition came first."""
    replaced = find_replaced(state, state.tasks[event.task], event, kind, delivery)
    if replaced <= 0:
        return False
    time = state.entries[replaced].time
    return bool(not (stated_time(event, delivery) and time > 0) and delivery.arrived < abs(time))


@kernel
def _restate(task: Task, published: Restated) -> None:
    set_reason(task, published.reason)
    if task.truth == NO_LABEL and task.reason != MORE_NEEDED:  # other decisions do not show it
        task.audit = published.audit
    if published.label != NO_LABEL:
        task.label = published.label
        if abs(task.confidence - published.confidence) > 1e-6:  # more than its rounding
            task.confidence = published.confidence
