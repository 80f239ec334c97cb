"""Runs of events through a rubric's whole and parts, and what they find."""

import math

from stream_app.engine.by_reference import get, put
from stream_app.engine.compiled import entry_point, kernel
from stream_app.engine.learner import learn, prepare
from stream_app.engine.record import Array, Table
from stream_app.engine.rubric.conditions import label_of, mark_applying, truth_of
from stream_app.engine.rubric.lifecycle import step_together
from stream_app.engine.rubric.records import CERTIFIED, ENOUGH, IDLE, OPEN, Finding
from stream_app.engine.rubric.stopping import is_delivered
from stream_app.engine.state.layout import MORE_NEEDED, NO_LABEL, TARGET_MET, Evidence, Outcome, State
from stream_app.engine.tasks.lifecycle import report

CONTESTED = 1.5  # log-odds: where the whole decides, the parts so near to the weakest are open too


@entry_point
def place_part(parts: Table, place: int, part: State) -> None:
    put(parts, place, part)


@entry_point
def decide_together(
    whole: State,
    parts: Table,
    opens: Table,
    events: Table,
    replies: Table,
    deliveries: Table,
    outcomes: Table,
    findings: Table,
    evidence: Table,
    start: int,
) -> tuple[int, bool]:
    """As `decide_and_learn`, and says whether it paused. `evidence` has a row for each event, or one for all."""
    prepare_all(whole, parts)
    for position in range(start, len(events)):
        event, own = events[position], evidence[min(position, len(evidence) - 1)]
        step_together(whole, parts, opens, event, replies[position], deliveries[position], own)
        _report(whole, parts, opens, event.task, outcomes[position], findings[position])
        if learn_all(whole, parts, own):
            return position + 1, True
    return len(events), False


@kernel
def prepare_all(whole: State, parts: Table) -> None:
    prepare(whole)
    for place in range(len(parts)):
        prepare(get(parts, place, whole))


@kernel
def learn_all(whole: State, parts: Table, evidence: Array[Evidence]) -> bool:
    """Returns whether any has a signal."""
    signals = 0
    for place in range(len(evidence)):
        state = get(parts, place, whole) if place < len(parts) else whole
        learn(state, evidence[place])
        signals |= state.progress[0].signals
    return signals != 0


@entry_point
def report_together(whole: State, parts: Table, opens: Table, outcomes: Table, findings: Table, first: int) -> None:
    for row in range(len(findings)):
        _report(whole, parts, opens, first + row, outcomes[row], findings[row])


@kernel
def _report(whole: State, parts: Table, opens: Table, row: int, outcome: Outcome, findings: Array[Finding]) -> None:
    of_whole, weakest, lacking = whole.tasks[row], math.inf, False
    stopped, promises = of_whole.reason != MORE_NEEDED, whole.rules[0].promises
    report(of_whole, outcome)
    mark_applying(whole, parts, opens, row, True)
    for place in range(len(parts)):
        part = get(parts, place, whole)
        if part.progress[0].applies:
            weakest, lacking = min(weakest, part.tasks[row].odds), lacking or part.tasks[row].ready == MORE_NEEDED
    checked, chance = False, 1.0
    for place in range(len(parts)):
        part, finding = get(parts, place, whole), findings[place]
        task, gold = part.tasks[row], stopped and truth_of(part.tasks[row]) != NO_LABEL
        finding.label = task.truth if gold else label_of(task)
        finding.confidence = 1.0 if gold else round(task.confidence * 1e6) / 1e6
        if not part.progress[0].applies:
            finding.label, finding.standing = NO_LABEL, IDLE
        elif stopped:
            checked, chance = checked or gold, chance * finding.confidence
            by_whole = of_whole.reason == TARGET_MET and (gold or is_delivered(task))
            certified = by_whole or (not promises and is_delivered(task) and task.reason == TARGET_MET)
            finding.standing = CERTIFIED if certified else ENOUGH
        else:
            contested = not task.clear or task.odds <= weakest + CONTESTED
            wanted = contested if promises or not lacking else task.ready == MORE_NEEDED
            finding.standing = OPEN if wanted else ENOUGH
    if checked:  # the task's own confidence is the crowd's
        outcome.confidence = round(chance * 1e6) / 1e6
