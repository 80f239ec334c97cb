"""Parts that apply only after a certain label. `opens` has, by part, the labels of its condition that do that."""

from stream_app.engine.by_reference import get
from stream_app.engine.compiled import kernel
from stream_app.engine.model.calibration import confidence, log_odds
from stream_app.engine.record import Table
from stream_app.engine.rubric.records import DOES_NOT_APPLY, SILENT
from stream_app.engine.state.layout import MORE_NEEDED, NO_LABEL, UNVERIFIED, State, Task

CONDITION_SHARE = 0.25  # of a part's allowed errors: those that may come from its not applying
MOST_EXCESS = 3.0  # log-odds beyond that, after which only the crowd's shared errors are left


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
def secure_condition(part: State, earlier: State, opening: Table, task: Task) -> None:
    """A label is wrong where its part does not apply, so the earlier part goes on until that is unlikely.

    The task is the earlier part's, whose scratch array must hold its posterior.
    """
    if task.reason != MORE_NEEDED or task.ready != UNVERIFIED or not opening[task.label]:
        return
    chance, wanted = 0.0, 1 - CONDITION_SHARE * (1 - part.rules[0].target)
    for label in range(earlier.rules[0].labels):
        chance += earlier.scratch[label].posterior * opening[label]
    odds = log_odds(chance)
    if odds < log_odds(wanted) + MOST_EXCESS and confidence(earlier, odds, float(task.answers)) < wanted:
        task.ready = MORE_NEEDED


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
