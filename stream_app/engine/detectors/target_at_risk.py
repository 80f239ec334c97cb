"""`target_at_risk`: audits show that the labels at which the policy stops miss the target."""

import math

from stream_app.engine.compiled import kernel
from stream_app.engine.detectors.answers_per_task import expect_new_cost
from stream_app.engine.detectors.incidents import is_open, set_open
from stream_app.engine.detectors.records import TARGET_AT_RISK
from stream_app.engine.model.scale import is_right
from stream_app.engine.promise.audits import is_checked
from stream_app.engine.promise.ledger import standard_error
from stream_app.engine.promise.records import ESCALATION, UNGRADED
from stream_app.engine.state.layout import ADAPTIVE, BASIS_POINTS, CUT_SHORT, State, Task

WINDOW = 128  # audits; a full window is halved, so that a good past cannot hide a bad present
MISS_THRESHOLD = 5.0  # nats
SPOT_CHECK_THRESHOLD = 3.7  # a launch has few chances to raise a false alarm
CLEAR_THRESHOLD = 3.0
LEDGER_THRESHOLD = 3.0  # standard errors


@kernel
def count_audit(state: State, task: Task, sign: int) -> None:
    audits = state.gauges[0].audits
    fair = task.audit and task.drawn_from == UNGRADED and (task.ending != CUT_SHORT or task.spot_checked)
    fair &= task.grade != ESCALATION
    if not (fair and is_checked(task)) or audits.count + sign < 0 or state.rules[0].spend:
        return
    audits.count += sign
    audits.wrong = max(audits.wrong + sign * (not is_right(state, task.proposed, task.truth)), 0)
    audits.allowed += sign * round(BASIS_POINTS * (1 - state.label_rules[task.proposed].target))
    if sign > 0:
        _weigh_audits(state, SPOT_CHECK_THRESHOLD if task.spot_checked else MISS_THRESHOLD)


@kernel
def _weigh_audits(state: State, threshold: float) -> None:
    audits = state.gauges[0].audits
    count, wrong = max(audits.count, 1), min(audits.wrong, audits.count)
    allowed = min(max(audits.allowed / BASIS_POINTS / count, 0.001), 0.99)
    clearly_too_many = min(max(2 * allowed, allowed + 0.04), (1 + allowed) / 2)
    missed = wrong > allowed * count and _evidence(wrong, count, min(wrong / count, 0.999), allowed) > threshold
    cleared = is_open(state, TARGET_AT_RISK) and _evidence(wrong, count, allowed, clearly_too_many) > CLEAR_THRESHOLD
    if missed or cleared:
        if missed != is_open(state, TARGET_AT_RISK):
            verdict = state.gauges[0].verdict
            verdict.count, verdict.wrong, verdict.allowed = count, wrong, allowed
            set_open(state, TARGET_AT_RISK, missed)
            reset_risk(state)
            expect_new_cost(state)
        keep_audits(state, 0.0)
    elif count >= WINDOW:
        keep_audits(state, 0.5)


@kernel
def check_ledger(state: State) -> None:
    """A whole job steers itself back, unless the money runs out."""
    ledger, allowed, at_risk = state.gauges[0].ledger, 1 - state.rules[0].target, is_open(state, TARGET_AT_RISK)
    excess = ledger.errors - allowed * ledger.labels
    if at_risk != (excess > (0.0 if at_risk else LEDGER_THRESHOLD * standard_error(state))):
        verdict = state.gauges[0].verdict
        verdict.count, verdict.wrong, verdict.allowed = max(ledger.labels, 1.0), max(ledger.errors, 0.0), allowed
        set_open(state, TARGET_AT_RISK, not at_risk)


@kernel
def reset_risk(state: State) -> None:
    """The adaptive rule needs no fallback: audits steer it. A fixed spend promises no target."""
    if state.rules[0].spend:
        set_open(state, TARGET_AT_RISK, False)
    state.controls[0].fallback = is_open(state, TARGET_AT_RISK) and state.rules[0].rule != ADAPTIVE


@kernel
def keep_audits(state: State, share: float) -> None:
    audits = state.gauges[0].audits
    audits.count, audits.wrong = round(share * audits.count), round(share * audits.wrong)
    audits.allowed = round(share * audits.allowed)


@kernel
def _evidence(wrong: int, count: int, error: float, other_error: float) -> float:
    return wrong * math.log(error / other_error) + (count - wrong) * math.log((1 - error) / (1 - other_error))
