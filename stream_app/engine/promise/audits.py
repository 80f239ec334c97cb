"""Which audits came back. One that is merely late is no evidence. One that experts passed over counts as wrong,
since people leave the hard ones for last."""

from stream_app.engine.compiled import kernel
from stream_app.engine.state.layout import MORE_NEEDED, NO_LABEL, TRUTH, Evidence, State, Task

# The most that one audit adds to those passed over, in allowed errors: no proof survives it, and mere disorder does.
PASS_RATE = 2.5
PAUSE = 100  # audits: so many missing at once are a pause in the experts' work, and not their choice
GRACE, MOST_GRACE = 1000, 25_000  # labels that may follow the last audit: the first, plus half of those before it
ANSWERING = 10  # audits that show whether experts are at work


@kernel
def is_checked(task: Task) -> bool:
    """An audit stands though its task is reopened: people reopen the ones that were wrong."""
    stopped = task.reason != MORE_NEEDED or task.audit_number != 0
    return bool(stopped and task.truth != NO_LABEL and task.proposed != NO_LABEL)


@kernel
def is_current(state: State, task: Task) -> bool:
    """Whether the task was drawn for an audit under the present policy."""
    return bool(task.audit and task.audit_number > state.gauges[0].audit_log.asked_before)


@kernel
def log_audit(state: State, evidence: Evidence) -> float:
    """Returns how many audits that were passed over it has just stopped waiting for."""
    log, before, after = state.gauges[0].audit_log, evidence.before, evidence.after
    log.stops += evidence.stopped
    log.asked += after.audit_number != before.audit_number
    if not after.audit_number or is_checked(after) == (is_checked(before) and before.audit_number != 0):
        return 0.0
    log.returned += 1 if is_checked(after) else -1
    if evidence.kind != TRUTH or not is_checked(after):
        return 0.0  # gold that was there already says nothing about the experts
    log.newest, log.stops_covered = max(log.newest, after.audit_number), log.stops
    missing, earlier = after.audit_number - log.returned, log.passed_over
    log.passed_over = max(min(missing - log.written_off, earlier + PASS_RATE * (1 - state.rules[0].target)), 0.0)
    log.neglect += ((log.passed_over > earlier) - log.neglect) / min(max(log.returned, 1), ANSWERING)
    if abs(missing - log.written_off) <= PAUSE:
        return 0.0
    given_up, log.passed_over, log.written_off = log.passed_over, 0.0, max(missing, 0)
    return float(given_up)


@kernel
def forget_passed_over(state: State, share: float) -> None:
    log = state.gauges[0].audit_log
    log.written_off += share * log.passed_over
    log.passed_over *= 1 - share


@kernel
def start_audits(state: State) -> None:
    log = state.gauges[0].audit_log
    log.asked_before, log.stops, log.stops_covered = log.asked, 0, 0
    forget_passed_over(state, 1.0)


@kernel
def outstanding(state: State) -> int:
    log = state.gauges[0].audit_log
    return int(max(log.asked - log.newest, 0))


@kernel
def is_stale(state: State) -> bool:
    """Old audits do not speak for labels that came long after them."""
    log = state.gauges[0].audit_log
    return bool(log.stops - log.stops_covered > min(GRACE + log.stops_covered / 2, MOST_GRACE))


@kernel
def experts_answer(state: State) -> bool:
    log = state.gauges[0].audit_log
    sampled = state.rules[0].gold_is_random and state.pool[0].checked >= ANSWERING
    return bool((sampled or (log.returned >= ANSWERING and log.neglect < 0.5)) and not is_stale(state))
