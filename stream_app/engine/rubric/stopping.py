"""When a task with several parts stops, and whether an expert sees it: one answer, or one expert, serves them all."""

import math

from stream_app.engine.by_reference import get
from stream_app.engine.compiled import kernel
from stream_app.engine.model.calibration import confidence, log_odds
from stream_app.engine.model.scale import is_right
from stream_app.engine.promise import ledger
from stream_app.engine.promise.conclusion import Referral, can_pay_expert
from stream_app.engine.record import Table
from stream_app.engine.rubric.conditions import label_of, truth_of
from stream_app.engine.rubric.records import DOES_NOT_APPLY, RIGHT, WRONG
from stream_app.engine.state.layout import (
    BUDGET,
    DISPUTED,
    MORE_NEEDED,
    NO_LABEL,
    RULE_MET,
    TARGET_MET,
    UNVERIFIED,
    State,
    Task,
)
from stream_app.engine.stopping.judge import assess, buy
from stream_app.engine.stopping.lookahead import escalation_chance, odds_worth_reaching
from stream_app.engine.tasks.chance import ESCALATION_DRAW, draw


@kernel
def weigh_parts(whole: State, parts: Table, row: int) -> None:
    """Set the task's odds and confidence that every part which applies is right."""
    task, chance, calibrated = whole.tasks[row], 1.0, 1.0
    for place in range(len(parts)):
        part = get(parts, place, whole)
        if part.progress[0].applies:
            own = part.tasks[row]
            chance *= (label_of(own) != NO_LABEL) / (1 + math.exp(-own.odds))
            calibrated *= own.confidence
    task.label = RIGHT if task.answers + task.predictions else NO_LABEL
    task.odds, task.confidence = log_odds(chance), calibrated
    if (whole.rules[0].promises or whole.rules[0].paced) and task.label != NO_LABEL:
        task.confidence = confidence(whole, float(task.odds), float(task.answers))


@kernel
def judge_parts(whole: State, parts: Table, row: int) -> tuple[int, bool]:
    """As `judge` does for one question. Where the parts keep the promise, any reason for a stop is UNVERIFIED."""
    rules, task = whole.rules[0], whole.tasks[row]
    request, expected, clear, in_reach, for_expert, too_dear = 0, 0, True, True, False, False
    for place in range(len(parts)):
        part = get(parts, place, whole)
        own = part.tasks[row]
        if not part.progress[0].applies or own.reason != MORE_NEEDED:
            continue
        clear &= own.clear
        too_dear |= _error_price(whole, part) < part.controls[0].error_price
        in_reach &= own.n_min > 0 or label_of(own) == NO_LABEL
        if own.ready == MORE_NEEDED:
            request, expected = max(request, own.request, 1), max(expected, own.n_min - own.answers, 1)
        elif own.truth == NO_LABEL:
            for_expert |= _is_worth_an_expert(whole, task, _error_price(whole, part) * (1 - own.confidence))

    if rules.promises:
        reason, is_clear = assess(whole, task, False)
        task.request = min(task.request, max(request, 1))  # the parts know better what one answer is worth
        if reason in (MORE_NEEDED, BUDGET) or (clear and is_clear):
            return reason, clear and is_clear
    else:
        task.n_min = (task.answers + expected) * in_reach
        # A part that stops for an expert whom the budget cannot pay is better off with more answers.
        if not too_dear and (not request or (for_expert and can_pay_expert(whole))):
            return UNVERIFIED, clear
        # An ample budget gives errors so high a price that the whole would rather ask an expert than buy an answer.
        limited = rules.paced and (too_dear or not rules.expert_price)
        if limited and clear and odds_worth_reaching(whole, task) <= task.odds:
            return BUDGET if request else UNVERIFIED, clear
    task.request = max(min(max(request, 1), max(rules.cap, task.least) - task.answers), 0)
    return buy(whole, task) if task.request else int(rules.cap_reason), False


@kernel
def _error_price(whole: State, part: State) -> float:
    """What the part's target asks for, as far as a paced budget allows."""
    price = part.controls[0].error_price
    return min(price, whole.controls[0].error_price) if whole.rules[0].paced else price


@kernel
def _is_worth_an_expert(whole: State, task: Task, loss: float) -> bool:
    if whole.rules[0].paced:
        loss = min(loss, whole.controls[0].error_price * (1 - task.confidence))
    return draw(task, ESCALATION_DRAW) < escalation_chance(whole, loss, 1.0)


@kernel
def refer_parts(whole: State, parts: Table, row: int) -> Referral:
    """The expert's price is set against the errors of all parts, each at its own price."""
    task, loss, chance = whole.tasks[row], 0.0, 0.0
    for place in range(len(parts)):
        part = get(parts, place, whole)
        own = part.tasks[row]
        if part.rules[0].whole_job and part.progress[0].applies and truth_of(own) == NO_LABEL:
            loss += _error_price(whole, part) * (1 - own.confidence)
            # Audits are of little use to a target that the budget cannot reach.
            afforded = _error_price(whole, part) / part.controls[0].error_price
            chance = max(chance, afforded * ledger.audit_chance(part, own), ledger.LEAST_CHANCE)
    affordable = can_pay_expert(whole)
    return Referral(affordable, affordable and _is_worth_an_expert(whole, task, loss), chance)


@kernel
def is_delivered(task: Task) -> bool:
    """Whether a part had a label, and applied, when its whole stopped."""
    return bool(task.revision and task.reason != MORE_NEEDED and task.proposed != NO_LABEL)


@kernel
def has_gap(whole: State, parts: Table, opens: Table, row: int) -> bool:
    """Whether a truth shows that a part applies, which the crowd left out and which has no truth of its own."""
    for place in range(len(parts)):
        part = get(parts, place, whole)
        if part.rules[0].condition >= 0 and truth_of(part.tasks[row]) == NO_LABEL and not is_delivered(part.tasks[row]):
            condition = truth_of(get(parts, part.rules[0].condition, whole).tasks[row])
            if condition != NO_LABEL and opens[place, condition]:
                return True
    return False


@kernel
def joint_reason(whole: State, parts: Table, row: int) -> int:
    """Of a task that has stopped: the first part's that says more than that a certificate is lacking."""
    task, joint = whole.tasks[row], TARGET_MET
    if whole.rules[0].promises:
        return DISPUTED if task.reason == TARGET_MET and _has_changed(whole, parts, row) else int(task.reason)
    for place in range(len(parts)):
        part = get(parts, place, whole)
        if part.progress[0].applies:
            lacking = DISPUTED if task.reason in (TARGET_MET, UNVERIFIED, RULE_MET) else task.reason
            reason = part.tasks[row].reason if is_delivered(part.tasks[row]) else lacking
            if joint == TARGET_MET or (joint in (UNVERIFIED, RULE_MET) and reason != TARGET_MET):
                joint = reason
    return joint


@kernel
def _has_changed(whole: State, parts: Table, row: int) -> bool:
    changed = False
    for place in range(len(parts)):
        own = get(parts, place, whole).tasks[row]
        changed |= is_delivered(own) and own.label != own.proposed
    return changed


@kernel
def verdict(whole: State, parts: Table, row: int) -> int:
    """The whole's truth: whether all that was delivered is right. It has none until every part has."""
    found = RIGHT
    for place in range(len(parts)):
        part = get(parts, place, whole)
        own = part.tasks[row]
        if truth_of(own) == NO_LABEL:
            return NO_LABEL
        left_out = part.rules[0].condition >= 0 and own.truth == DOES_NOT_APPLY
        if not (is_right(part, own.proposed, own.truth) if is_delivered(own) else left_out):
            found = WRONG
    return found
