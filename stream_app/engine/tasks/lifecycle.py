"""The decide half. A task's life: how each event opens, settles, revises or reopens it."""

from stream_app.engine.compiled import entry_point, kernel
from stream_app.engine.model.fading import still_holds
from stream_app.engine.model.learning import teach, teach_answer
from stream_app.engine.model.skill import worker_skill
from stream_app.engine.promise.certificate import grade
from stream_app.engine.promise.conclusion import Referral, conclude, forget_stop, is_certified, refer
from stream_app.engine.promise.records import ESCALATION
from stream_app.engine.record import Table
from stream_app.engine.state.layout import (
    ANSWER,
    BASIS_POINTS,
    BLOCKED,
    BUDGET,
    CLOSE,
    CLOSED,
    CUT_SHORT,
    DECIDED,
    DISPUTED,
    ESCALATED,
    MORE_NEEDED,
    MOST_PREDICTIONS,
    MOST_WITNESSES,
    NO_LABEL,
    OVERRUN,
    PREDICTION,
    REOPEN,
    RETRACT,
    SKIP,
    TARGET_MET,
    TRUTH,
    UNTYPED,
    Delivery,
    Entry,
    Event,
    Evidence,
    Outcome,
    State,
    Task,
)
from stream_app.engine.stopping.adaptive import top_skill
from stream_app.engine.stopping.forecast import review_forecast
from stream_app.engine.stopping.judge import judge
from stream_app.engine.stopping.launch import hold_back, spot_check
from stream_app.engine.tasks.history import REPEAT, find_replaced, note_effects, write_entry
from stream_app.engine.tasks.money import pay
from stream_app.engine.tasks.tally import tally
from stream_app.policy import MAX_CAP


@kernel
def entry_kind(event: Event, blocked: bool) -> int:
    if blocked and event.kind in (ANSWER, PREDICTION):
        return BLOCKED if event.kind == ANSWER else SKIP
    return int(event.kind)


@kernel
def step(state: State, event: Event, kind: int, delivery: Delivery, evidence: Evidence) -> None:
    """Take back what the task taught, apply the event, and teach again: edits and corrections need nothing more."""
    task = state.tasks[event.task]
    evidence.changed = False
    if task.expired and kind not in (TRUTH, REOPEN):
        return  # without the entries, a late answer cannot be told from a repeat
    replaced = find_replaced(state, task, event, kind, delivery)
    if replaced == REPEAT:
        return
    if task.revision and says_nothing_new(state, task, event, kind, replaced):
        write_entry(state, task, event, kind, delivery, replaced)
        task.closed |= kind == CLOSE
        return

    busy = not replaced and _cannot_sway(state, task, event, kind)
    if busy:
        tally(state, task, -1)
    elif task.revision:
        contribute(state, task, -1)
    entry = apply_event(state, task, event, kind, delivery, replaced, evidence)
    if busy:
        _add_to_busy(state, task, event, kind)
    else:
        _decide(state, task, event, kind, evidence)
        contribute(state, task, 1)
    note_effects(entry, evidence.before, task)
    revise(state, task, evidence)


@kernel
def apply_event(
    state: State, task: Task, event: Event, kind: int, delivery: Delivery, replaced: int, evidence: Evidence
) -> Entry:
    """Pay for the event and write it down."""
    if not task.revision:
        task.truth = task.label = task.proposed = NO_LABEL
    had_answered = replaced != 0 and state.entries[replaced].kind == ANSWER
    open_evidence(state, task, event, kind, evidence)
    evidence.replaces, evidence.bought = replaced != 0, kind in (ANSWER, BLOCKED) and not had_answered
    pay(state, task, event, evidence)
    state.workers[event.worker].answers += evidence.bought
    if evidence.bought and task.reason != MORE_NEEDED:
        task.ending = OVERRUN
    if task.type == UNTYPED:
        task.type = event.type
    if kind in (ANSWER, PREDICTION) and not replaced and task.label == NO_LABEL:
        spot_check(state, task)

    entry = state.entries[write_entry(state, task, event, kind, delivery, replaced)]
    entry.skill = round(BASIS_POINTS * worker_skill(state, event.worker))
    _apply(task, event, kind, replaced, had_answered)
    state.pool[0].changes += 1
    return entry


@kernel
def revise(state: State, task: Task, evidence: Evidence) -> None:
    # No revision in the queue is higher, so a new task outranks one of its name that format 1 let expire.
    task.revision = task.revision + 1 if task.revision else state.pool[0].changes
    task.policy_version = state.rules[0].version
    evidence.after = task


@kernel
def open_evidence(state: State, task: Task, event: Event, kind: int, evidence: Evidence) -> None:
    """Call it before the event is written to the task."""
    evidence.changed, evidence.before = True, task
    evidence.kind, evidence.worker, evidence.label = kind, event.worker, event.label
    evidence.replaces, evidence.bought, evidence.stopped = True, False, False
    evidence.paid, evidence.source, evidence.coherence, evidence.step = 0.0, 0, 1.0, 0.0
    evidence.swapped, evidence.lead, evidence.prediction_count = event.swapped, event.lead, 0
    count, row = 0, task.first
    while row and count < MOST_WITNESSES:
        entry = state.entries[row]
        if entry.kind == ANSWER:
            evidence.witnesses[count].worker, evidence.witnesses[count].label = entry.worker, entry.label
            count += 1
        elif entry.kind == PREDICTION and evidence.prediction_count < MOST_PREDICTIONS:
            prediction = evidence.predictions[evidence.prediction_count]
            prediction.worker, prediction.label, prediction.lead = entry.worker, entry.label, entry.lead
            evidence.prediction_count += 1
        row = entry.next
    evidence.witness_count = count


@kernel
def says_nothing_new(state: State, task: Task, event: Event, kind: int, replaced: int) -> bool:
    if kind == CLOSE:
        return bool(task.reason != MORE_NEEDED)
    if kind == REOPEN:
        return bool(task.reason == MORE_NEEDED)
    if kind == TRUTH:
        return bool(task.truth == event.label)
    earlier = state.entries[replaced]
    if kind == RETRACT:
        return not replaced or earlier.kind == RETRACT
    same_odds = (earlier.second, earlier.lead, earlier.second_lead) == (event.second, event.lead, event.second_lead)
    return replaced != 0 and earlier.kind == kind and earlier.label == event.label and same_odds


@kernel
def _apply(task: Task, event: Event, kind: int, replaced: int, had_answered: bool) -> None:
    if kind == ANSWER and not had_answered:
        task.answers += 1
    elif kind == PREDICTION:
        task.predictions += not replaced
    elif kind == TRUTH:
        task.truth = event.label
    elif kind == CLOSE:
        task.closed = True
    elif kind == RETRACT and had_answered:
        task.answers -= 1
        task.reason = MORE_NEEDED
        forget_stop(task)
    elif kind == REOPEN:
        if task.expired:
            task.expired, task.answers = False, 0
        task.closed = False
        task.least = task.answers + 1
        task.reason = MORE_NEEDED
        forget_stop(task)


@kernel
def _decide(state: State, task: Task, event: Event, kind: int, evidence: Evidence) -> None:
    """A stop is taken back only by a retraction or a reopening. Late answers can change its label and reason."""
    earlier, earlier_label = task.reason, task.label
    if earlier == MORE_NEEDED or kind in (ANSWER, PREDICTION):
        reason, clear = judge(state, task)
        evidence.coherence, evidence.step = state.progress[0].coherence, state.progress[0].step
        if earlier == MORE_NEEDED:
            reason = hold_back(state, task, reason)
        if state.rules[0].is_part:
            task.ready, task.clear = reason, clear
        if earlier == MORE_NEEDED:
            # A part stops only with its whole, so that audits judge the label that is delivered.
            set_reason(task, MORE_NEEDED if state.rules[0].is_part else reason or CLOSED * task.closed)
            if task.reason != MORE_NEEDED:
                stop(state, task, clear, refer(state, task), evidence)
        elif (earlier == TARGET_MET and event.label == earlier_label == task.label) or is_certified(
            state, task, clear, grade(state, task, clear)
        ):
            set_reason(task, TARGET_MET)
        else:
            set_reason(task, DISPUTED if earlier in (TARGET_MET, DISPUTED) else reason or earlier)
    follow_expert(task)


@kernel
def follow_expert(task: Task) -> None:
    if task.reason != MORE_NEEDED and task.grade == ESCALATION:
        task.reason = ESCALATED if task.truth == NO_LABEL else TARGET_MET


@kernel
def stop(state: State, task: Task, clear: bool, referral: Referral, evidence: Evidence) -> None:
    """For a task that has just got its reason."""
    if task.label == NO_LABEL:
        return
    review_forecast(state, task)
    task_grade = grade(state, task, clear)
    conclude(state, task, task_grade, referral)
    if is_certified(state, task, clear, task_grade):
        task.reason = TARGET_MET
    evidence.stopped, evidence.top_skill = True, top_skill(state, task)


@kernel
def set_reason(task: Task, reason: int) -> None:
    if task.reason == MORE_NEEDED:
        task.ending = CUT_SHORT if reason in (CLOSED, BUDGET) else DECIDED
    task.reason = reason
    task.request = max(task.request, 1) if reason == MORE_NEEDED else 0


@kernel
def _cannot_sway(state: State, task: Task, event: Event, kind: int) -> bool:
    """Whether a task is so busy, and its label so far ahead, that this event need not have it weighed again."""
    if task.answers <= MAX_CAP or task.reason == MORE_NEEDED or kind not in (ANSWER, SKIP, BLOCKED):
        return False
    holds = still_holds(state.pool[0], task) and still_holds(state.workers[event.worker], task)
    gets_type = task.type == UNTYPED and event.type != UNTYPED
    return bool(holds and task.leeway > 0 and task.label == task.likeliest and not gets_type)


@kernel
def _add_to_busy(state: State, task: Task, event: Event, kind: int) -> None:
    if kind == ANSWER:
        task.leeway -= event.label != task.label
        for place in range(len(task.lessons)):
            teach_answer(state, task, event.worker, event.label, task.lessons[place], 1)
    tally(state, task, 1)


@kernel
def contribute(state: State, task: Task, sign: int) -> None:
    """What an expired task once taught stays."""
    if not task.expired:
        teach(state, task, sign)
    tally(state, task, sign)


@entry_point
def report_all(state: State, outcomes: Table, first: int) -> None:
    for row in range(len(outcomes)):
        report(state.tasks[first + row], outcomes[row])


@kernel
def report(task: Task, outcome: Outcome) -> None:
    gold, stopped = task.truth != NO_LABEL, task.reason != MORE_NEEDED
    outcome.revision, outcome.policy_version = task.revision, task.policy_version
    outcome.reason, outcome.answers = task.reason, task.answers
    outcome.n_min, outcome.request = task.n_min, task.request
    outcome.label = task.truth if gold and stopped else task.label
    outcome.confidence = 1.0 if gold and stopped else round(task.confidence * 1e6) / 1e6
    outcome.audit = task.audit and stopped and not gold
    outcome.gold = gold
