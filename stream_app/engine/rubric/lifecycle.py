"""The life of a task with several parts: each takes its reply, and then all go on or stop together."""

from stream_app.engine.by_reference import get
from stream_app.engine.compiled import kernel
from stream_app.engine.promise.conclusion import Referral, can_pay_expert, forget_stop, is_drawn, refer
from stream_app.engine.promise.records import ESCALATION
from stream_app.engine.record import Array, Table
from stream_app.engine.rubric.conditions import implied_truth, label_of, mark_applying, secure_condition
from stream_app.engine.rubric.records import SILENT, Reply
from stream_app.engine.rubric.stopping import has_gap, joint_reason, judge_parts, refer_parts, verdict, weigh_parts
from stream_app.engine.state.layout import (
    ANSWER,
    CLOSE,
    CLOSED,
    CROWD,
    EXPERTS,
    MORE_NEEDED,
    NO_LABEL,
    PREDICTION,
    REOPEN,
    RETRACT,
    TRUTH,
    Delivery,
    Event,
    Evidence,
    State,
    Task,
)
from stream_app.engine.tasks.history import REPEAT, find_entry, is_outdated, note_effects, write_entry
from stream_app.engine.tasks.lifecycle import (
    apply_event,
    contribute,
    entry_kind,
    follow_expert,
    open_evidence,
    revise,
    says_nothing_new,
    set_reason,
    step,
    stop,
)
from stream_app.engine.tasks.money import book
from stream_app.engine.tasks.tally import tally


@kernel
def step_together(
    whole: State,
    parts: Table,
    opens: Table,
    event: Event,
    replies: Array[Reply],
    delivery: Delivery,
    evidence: Array[Evidence],
) -> None:
    """`evidence` has a row for each part, and a last one for the whole."""
    task, own = whole.tasks[event.task], evidence[len(parts)]
    for place in range(len(evidence)):
        evidence[place].changed = False
    for place in range(len(parts)):
        get(parts, place, whole).tasks[event.task].hash = task.hash
    kind = entry_kind(event, whole.worker_rules[event.worker].blocked)
    replaced, has_replies = find_entry(whole, task, event, kind), kind in (ANSWER, PREDICTION, TRUTH)
    if replaced == REPEAT or (task.expired and kind not in (TRUTH, REOPEN)):
        return
    # An older event may still have the newest reply to some part.
    earlier = whole.entries[replaced]
    outdated, time = replaced != 0 and is_outdated(earlier, event, delivery), earlier.time
    if outdated and (earlier.kind == RETRACT or not has_replies):
        return

    changed, added = not (has_replies or says_nothing_new(whole, task, event, kind, replaced)), False
    if has_replies or (changed and kind in (RETRACT, REOPEN)):
        replied, added = _step_parts(whole, parts, opens, event, kind, replies, delivery, evidence)
        changed |= replied
    if task.revision and not changed:
        if not outdated:
            write_entry(whole, task, event, kind, delivery, replaced)
            task.closed |= kind == CLOSE
        return

    if task.revision:
        contribute(whole, task, -1)
    if kind == TRUTH:
        event.label = verdict(whole, parts, event.task)
    entry = apply_event(whole, task, event, kind, delivery, replaced, own)
    if outdated:
        entry.time = time
    if added and event.has_paid and not (own.bought or own.paid):
        own.source, own.paid = EXPERTS if kind == TRUTH else CROWD, event.paid
        task.spent += event.paid
        book(whole.pool[0], own)
    _decide(whole, parts, opens, event, evidence)
    contribute(whole, task, 1)
    note_effects(entry, own.before, task)
    revise(whole, task, own)


@kernel
def _step_parts(
    whole: State,
    parts: Table,
    opens: Table,
    event: Event,
    kind: int,
    replies: Array[Reply],
    delivery: Delivery,
    evidence: Array[Evidence],
) -> tuple[bool, bool]:
    """Returns whether any part changed, and whether any got a reply that replaces none."""
    changed = added = False
    for place in range(len(parts)):
        part, reply = get(parts, place, whole), replies[place]
        task, event.label, condition = part.tasks[event.task], reply.label, part.rules[0].condition
        if condition >= 0 and evidence[condition].changed and part.rules[0].promises:
            earlier = get(parts, condition, whole)
            secure_condition(part, earlier, opens[place], earlier.tasks[event.task])
        if kind == TRUTH:
            event.label = implied_truth(whole, parts, opens, place, event.task, int(reply.label))
        elif kind in (RETRACT, REOPEN) and task.revision:
            event.label = NO_LABEL
        if event.label != SILENT:
            event.second, event.lead, event.second_lead = reply.second, reply.lead, reply.second_lead
            event.swapped = reply.swapped
            event.type = whole.tasks[event.task].type or event.type
            step(part, event, kind, delivery, evidence[place])
            changed |= evidence[place].changed
            added |= evidence[place].changed and not evidence[place].replaces
    event.label, event.second, event.lead, event.second_lead, event.swapped = NO_LABEL, 0, 0, 0, False
    return changed, added


@kernel
def _decide(whole: State, parts: Table, opens: Table, event: Event, evidence: Array[Evidence]) -> None:
    row, own = event.task, evidence[len(parts)]
    task, is_open = whole.tasks[row], whole.tasks[row].reason == MORE_NEEDED
    if is_open and own.before.reason != MORE_NEEDED:
        _reopen_parts(whole, parts, event, evidence)
    mark_applying(whole, parts, opens, row, False)
    if not task.expired:
        weigh_parts(whole, parts, row)
        own.step = abs(task.odds - own.before.odds) * own.bought
    referral = Referral(False, False, 0.0)
    if is_open:
        reason, clear = judge_parts(whole, parts, row)
        set_reason(task, reason or CLOSED * task.closed)
        if task.reason == MORE_NEEDED:
            return
        referral = _refer(whole, parts, row, clear, own)
    _stop_parts(whole, parts, event, is_open, referral, evidence)
    if is_open:
        task.truth = verdict(whole, parts, row)
    if task.label != NO_LABEL:
        task.reason = joint_reason(whole, parts, row)
        if not task.audit and has_gap(whole, parts, opens, row) and can_pay_expert(whole):
            task.audit, task.grade = True, ESCALATION
    follow_expert(task)


@kernel
def _refer(whole: State, parts: Table, row: int, clear: bool, evidence: Evidence) -> Referral:
    task = whole.tasks[row]
    if task.label == NO_LABEL:
        return Referral(False, False, 0.0)
    if whole.rules[0].promises:
        stop(whole, task, clear, refer(whole, task), evidence)
        return Referral(False, task.grade == ESCALATION, 0.0)
    referral = refer_parts(whole, parts, row)
    evidence.stopped = True
    if referral.escalated:
        task.audit, task.grade = True, ESCALATION
    return referral


@kernel
def _stop_parts(
    whole: State, parts: Table, event: Event, delivers: bool, referral: Referral, evidence: Array[Evidence]
) -> None:
    """Those that are open. Unless the whole `delivers` now, they have had their first event after its stop."""
    of_whole = whole.tasks[event.task]
    for place in range(len(parts)):
        part = get(parts, place, whole)
        task = part.tasks[event.task]
        if not task.revision or task.reason != MORE_NEEDED:
            continue
        _withdraw(part, task, event, evidence[place])
        set_reason(task, task.ready or of_whole.reason)
        if delivers and part.progress[0].applies and label_of(task) != NO_LABEL:
            stop(part, task, bool(task.clear), referral, evidence[place])
            follow_expert(task)
            if part.rules[0].promises:
                of_whole.audit |= task.audit and task.truth == NO_LABEL
            else:
                task.audit = of_whole.audit
        elif not is_drawn(task):
            task.audit, task.proposed = False, NO_LABEL
        _restore(part, task, evidence[place])


@kernel
def _reopen_parts(whole: State, parts: Table, event: Event, evidence: Array[Evidence]) -> None:
    for place in range(len(parts)):
        part = get(parts, place, whole)
        task = part.tasks[event.task]
        if task.reason != MORE_NEEDED:
            _withdraw(part, task, event, evidence[place])
            set_reason(task, MORE_NEEDED)
            forget_stop(task)
            _restore(part, task, evidence[place])


@kernel
def _withdraw(part: State, task: Task, event: Event, evidence: Evidence) -> None:
    """Before a part's reason changes. Only with a truth does that change what it teaches."""
    if not evidence.changed:
        open_evidence(part, task, event, CLOSE, evidence)
        part.pool[0].changes += 1
    if task.truth == NO_LABEL:
        tally(part, task, -1)
    else:
        contribute(part, task, -1)


@kernel
def _restore(part: State, task: Task, evidence: Evidence) -> None:
    if task.truth == NO_LABEL:
        tally(part, task, 1)
    else:
        contribute(part, task, 1)
    revise(part, task, evidence)
