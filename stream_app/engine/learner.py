"""The learn half: all that does not add up. It sees a queue's evidence in one order, and never a task or an entry."""

from stream_app.engine.compiled import kernel
from stream_app.engine.detectors.answers_per_task import expect_new_cost
from stream_app.engine.detectors.baseline import restart_baseline
from stream_app.engine.detectors.budget import check_budget
from stream_app.engine.detectors.target_at_risk import check_ledger, count_audit, keep_audits, reset_risk
from stream_app.engine.detectors.too_small import check_size, note_certified
from stream_app.engine.detectors.watch import watch_cost, watch_event
from stream_app.engine.model.calibration import refit, weigh_guessing
from stream_app.engine.promise.audits import log_audit, start_audits
from stream_app.engine.promise.ledger import review_ledger, update_ledger
from stream_app.engine.promise.review import keep_evidence, update_certificates
from stream_app.engine.state.layout import ANSWER, MORE_NEEDED, NO_LABEL, Evidence, State
from stream_app.engine.stopping.adaptive import note_top_skill
from stream_app.engine.stopping.error_price import keep_pace, start_pace
from stream_app.engine.stopping.launch import compare_policy
from stream_app.engine.tasks.money import book


@kernel
def prepare(state: State) -> None:
    """Before a run of events, during which the policy stays the same."""
    gauges, rules, controls = state.gauges[0], state.rules[0], state.controls[0]
    # An upgraded queue has its policy's version, and none of the controls.
    if rules.version <= gauges.policy_version and controls.calibration[0].scale:
        return
    looser, changed = compare_policy(state)
    gauges.policy_version = max(rules.version, gauges.policy_version)
    if looser:
        controls.spot_checks = rules.spot_checks
        start_audits(state)
    controls.spot_checks = min(controls.spot_checks, rules.spot_checks)
    if changed:
        keep_audits(state, 0.0)
        restart_baseline(state)
    refit(state, False)
    refit(state, True)
    reset_risk(state)
    expect_new_cost(state)
    keep_evidence(state, 0.0 if looser else 1.0)
    check_size(state)
    review_ledger(state)
    start_pace(state)


@kernel
def learn(state: State, evidence: Evidence) -> None:
    if not evidence.changed:
        return
    rules, before, after = state.rules[0], evidence.before, evidence.after
    book(state.gauges[0], evidence)
    check_budget(state)
    state.worker_gauges[evidence.worker].answers += evidence.bought
    state.controls[0].spot_checks -= after.spot_checked and not before.spot_checked
    if not rules.is_whole:
        watch_event(state, evidence)
    if before.reason == MORE_NEEDED and not (rules.prices_errors or rules.is_part):  # a price moves the cost itself
        watch_cost(state, evidence)
    if evidence.kind == ANSWER and not evidence.replaces:
        weigh_guessing(state, evidence.coherence)
    if evidence.stopped:
        note_top_skill(state, evidence)
        note_certified(state, after)
    if before.reason != MORE_NEEDED or after.reason != MORE_NEEDED:
        _keep_promise(state, evidence)
    keep_pace(state, evidence)


@kernel
def _keep_promise(state: State, evidence: Evidence) -> None:
    before, after = evidence.before, evidence.after
    if before.truth != NO_LABEL or after.truth != NO_LABEL:
        refit(state, not after.answers)
    if not state.rules[0].promises:
        return
    given_up = log_audit(state, evidence)
    update_ledger(state, evidence)
    if state.rules[0].whole_job:
        check_ledger(state)
    else:
        update_certificates(state, evidence, given_up)
        count_audit(state, before, -1)
        count_audit(state, after, 1)
