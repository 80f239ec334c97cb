"""Parts that apply only after a certain label. `opens` has, by part, the labels of its condition that do that."""

from stream_app.engine.by_reference import get
from stream_app.engine.compiled import kernel
from stream_app.engine.record import Table
from stream_app.engine.rubric.records import DOES_NOT_APPLY, SILENT
from stream_app.engine.state.layout import MORE_NEEDED, NO_LABEL, State, Task


@kernel
def label_of(task: Task) -> int:
    """A part's task is blank until its first event, as for the next."""
    return int(task.label) if task.revision else NO_LABEL


@kernel
def truth_of(task: Task) -> int:
    return int(task.truth) if task.revision else NO_LABEL


@kernel
def mark_applying(whole: State, parts: Table, opens: Table, row: int, with_truths: bool) -> None:
    """By the crowd's labels or, `with_truths`, by those that a decision shows."""
    for place in range(len(parts)):
        part, applies = get(parts, place, whole), True
        if part.rules[0].condition >= 0:
            earlier = get(parts, part.rules[0].condition, whole)
            task = earlier.tasks[row]
            known = with_truths and task.reason != MORE_NEEDED and truth_of(task) != NO_LABEL
            label = truth_of(task) if known else label_of(task)
            applies = earlier.progress[0].applies and label != NO_LABEL and opens[place, label]
        part.progress[0].applies = applies


@kernel
def implied_truth(whole: State, parts: Table, opens: Table, place: int, row: int, stated: int) -> int:
    """An expert leaves out a part that does not apply. A label that the crowd gave it is then wrong."""
    part = get(parts, place, whole)
    if part.rules[0].condition < 0:
        return stated
    condition = truth_of(get(parts, part.rules[0].condition, whole).tasks[row])
    if condition != NO_LABEL and not opens[place, condition]:
        return DOES_NOT_APPLY
    return NO_LABEL if stated == SILENT and truth_of(part.tasks[row]) == DOES_NOT_APPLY else stated
