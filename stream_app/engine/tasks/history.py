"""A task's entries: what each worker last said, and the ids and times by which repeats and late edits are known."""

import numpy as np

from stream_app.engine.compiled import entry_point, kernel
from stream_app.engine.record import Table
from stream_app.engine.state.layout import (
    ANONYMOUS,
    ANSWER,
    BASIS_POINTS,
    BLOCKED,
    CLOSE,
    LATE,
    MORE_NEEDED,
    NO_LABEL,
    RELABELLED,
    REOPEN,
    REOPENED,
    RETRACT,
    SKIP,
    STOPPED,
    SUPERSEDED,
    Delivery,
    Entry,
    Event,
    State,
    Task,
)

REPEAT = -1
CLOCK_SKEW = 86_400_000  # milliseconds, enough for a local time that is taken as UTC


@kernel
def _subject(kind: int) -> int:
    """Entries of one worker and subject replace each other."""
    if kind == RETRACT:
        return ANSWER
    return CLOSE if kind == REOPEN else kind


@kernel
def stated_time(event: Event, delivery: Delivery) -> int:
    """0 if there is none. A time far after the event's arrival is a mistake, and would outrank every edit."""
    return 0 if 0 < delivery.arrived < event.time - CLOCK_SKEW else int(event.time)


@kernel
def find_replaced(state: State, task: Task, event: Event, kind: int, delivery: Delivery) -> int:
    """The row of the entry that this event replaces, 0 if there is none, or REPEAT if the event must be ignored."""
    replaced = find_entry(state, task, event, kind)
    return REPEAT if replaced > 0 and is_outdated(state.entries[replaced], event, delivery) else replaced


@kernel
def find_entry(state: State, task: Task, event: Event, kind: int) -> int:
    """As `find_replaced`, whatever the times."""
    stands_alone = event.worker == ANONYMOUS and kind in (ANSWER, SKIP, BLOCKED)
    if not event.id and (stands_alone or 0 < task.newcomers_from <= event.worker):
        return 0
    replaced, newest, row = 0, 0, task.first
    while row:
        entry = state.entries[row]
        newest = max(newest, entry.worker)
        if event.id and entry.id == event.id:
            return REPEAT
        if not stands_alone and entry.worker == event.worker and _subject(entry.kind) == _subject(kind):
            replaced = row
        row = entry.next
    task.newcomers_from = newest + 1
    return replaced


@kernel
def is_outdated(entry: Entry, event: Event, delivery: Delivery) -> bool:
    time, stated = entry.time, stated_time(event, delivery)
    if stated and 0 < time <= (delivery.arrived or time) + CLOCK_SKEW:  # format 1 stored any time
        return bool(stated < time or (delivery.resent and stated == time))
    return bool(delivery.resent and delivery.arrived <= abs(time))


@kernel
def write_entry(state: State, task: Task, event: Event, kind: int, delivery: Delivery, replaced: int) -> int:
    """Returns the entry's row."""
    row = replaced
    if not replaced or state.entries[replaced].id:
        row = _append(state, task, event.task)
        if replaced:
            state.entries[row].skill = state.entries[replaced].skill
            state.entries[row].confidence = state.entries[replaced].confidence
            state.entries[row].leading = state.entries[replaced].leading
            state.entries[replaced].kind = SUPERSEDED  # stays for its id
    if task.newcomers_from:
        task.newcomers_from = max(task.newcomers_from, event.worker + 1)
    entry = state.entries[row]
    entry.kind, entry.worker, entry.label, entry.id = kind, event.worker, event.label, event.id
    # A millisecond early, so that of two dead letters that first arrived together the later one still wins.
    entry.time = stated_time(event, delivery) or delivery.resent - delivery.arrived
    entry.second, entry.lead, entry.second_lead = event.second, event.lead, event.second_lead
    return row


@kernel
def note_effects(entry: Entry, before: Task, after: Task) -> None:
    """For `explain`. An edit adds to the effects of the answer whose place it takes."""
    was_open, is_open = before.reason == MORE_NEEDED, after.reason == MORE_NEEDED
    entry.confidence, entry.leading = round(BASIS_POINTS * after.confidence), after.label + 1
    if was_open != is_open:
        entry.effects |= STOPPED if was_open else REOPENED
    elif not was_open and after.answers > before.answers:
        entry.effects |= LATE
    if before.label != after.label and before.label != NO_LABEL and after.label != NO_LABEL:
        entry.effects |= RELABELLED


@kernel
def _append(state: State, task: Task, task_row: int) -> int:
    state.progress[0].entries += 1
    row: int = state.progress[0].entries
    state.entries[row].task = task_row
    if task.first:
        state.entries[task.last].next = row
    else:
        task.first = row
    task.last = row
    task.size += 1
    return row


def entry_rows(state: State, tasks: Table) -> Table:
    """Of these tasks' entries, task by task."""
    rows = np.empty(state.tasks["size"][tasks].sum(), np.int64)
    _list_entries(state, tasks, rows)
    return rows


@entry_point
def _list_entries(state: State, tasks: Table, rows: Table) -> None:
    count = 0
    for task in tasks:
        row = state.tasks[task].first
        while row:
            rows[count] = row
            count += 1
            row = state.entries[row].next
