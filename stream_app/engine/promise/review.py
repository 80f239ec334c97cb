"""The learn half of certificates: it counts labels and audits, and opens and closes each certificate."""

import math

from stream_app.engine.compiled import kernel
from stream_app.engine.detectors.answers_per_task import expect_new_cost
from stream_app.engine.model.scale import is_right
from stream_app.engine.promise.audits import experts_answer, forget_passed_over, is_checked, is_current, is_stale
from stream_app.engine.promise.certificate import COMFORT, PROOF, certificate_of, evidence_for, tallied, weakness
from stream_app.engine.promise.coverage import mark_familiar, note_audited, note_proven
from stream_app.engine.promise.records import ANSWER_BINS, GRADES, UNGRADED, Certificate
from stream_app.engine.promise.seeking import seek_proof
from stream_app.engine.state.layout import TARGET_MET, Evidence, State, Task

MEMORY = 100  # the errors that the target allows among the audits that count: older ones fade
RECENT = 500  # labels, over which each grade's share is measured
AMPLE, SLACK_PER_NAT, MOST_SLACK = PROOF + 2, 0.1, 1.2  # evidence beyond the first lowers the bar, in log-odds
WORSE = 3  # times the allowed errors are watched for in the latest audits: a good past must not hide a bad present
REFUTED = 4.5  # nats of such suspicion, which void the past
REVIEW_EVERY = 64  # stops, unless an audit comes first


@kernel
def update_certificates(state: State, evidence: Evidence, given_up: float) -> None:
    before, after = evidence.before, evidence.after
    if evidence.stopped:
        _count_label(state, after)
    audited = _count_audit(state, before, -1, False) | _count_audit(state, after, 1, not is_checked(before))
    if audited and after.reason == TARGET_MET and is_checked(after) and not is_checked(before):
        _watch_certified(state, after)
    if given_up or audited or (evidence.stopped and state.gauges[0].audit_log.stops % REVIEW_EVERY == 1):
        review_certificates(state, given_up)
    elif evidence.stopped and after.audit:
        _review(state, certificate_of(state, after.label))


@kernel
def _count_label(state: State, task: Task) -> None:
    certificate = certificate_of(state, task.label)
    if UNGRADED < certificate.proven <= task.grade:
        note_proven(certificate, task)
    for lowest in range(GRADES + 1):
        within = task.grade >= lowest or lowest == UNGRADED
        certificate.labels[lowest] += within - certificate.labels[lowest] / RECENT
        certificate.doubt[lowest] += within * task.doubt - certificate.doubt[lowest] / RECENT
        certificate.weakness[lowest] += within * weakness(task.grade) - certificate.weakness[lowest] / RECENT


@kernel
def _count_audit(state: State, task: Task, sign: int, is_new: bool) -> bool:
    """An audit counts only for the sets of labels that it is a fair draw from."""
    drawn = is_current(state, task)
    if not (is_checked(task) and (drawn or (state.rules[0].gold_is_random and not task.audit))):
        return False
    certificate, wrong = certificate_of(state, task.proposed), not is_right(state, task.proposed, task.truth)
    for lowest in range(task.drawn_from if drawn else UNGRADED, task.grade + 1):
        certificate.audits[lowest] = max(certificate.audits[lowest] + sign, 0)
        certificate.wrong[lowest] = min(max(certificate.wrong[lowest] + sign * wrong, 0), certificate.audits[lowest])
        certificate.audited_weakness[lowest] += sign * weakness(task.grade)
        if is_new:
            note_audited(certificate, task, lowest)
        excess = 1 - MEMORY / max(certificate.audits[lowest] * (1 - certificate.target), MEMORY)
        _fade(certificate, lowest, 1 - excess)
        if lowest == task.grade:
            forget_passed_over(state, excess)
    if not drawn:
        state.gauges[0].audit_log.stops_covered = state.gauges[0].audit_log.stops
    return True


@kernel
def _watch_certified(state: State, task: Task) -> None:
    certificate = certificate_of(state, task.proposed)
    allowed = 1 - certificate.target
    if allowed <= 0:
        return
    worse = min(WORSE * allowed, (1 + allowed) / 2)
    gain = math.log(worse / allowed if not is_right(state, task.proposed, task.truth) else (1 - worse) / (1 - allowed))
    certificate.suspicion = max(certificate.suspicion + gain, 0.0)
    if certificate.suspicion > REFUTED:
        certificate.suspicion = 0.0
        for lowest in range(GRADES + 1):
            _fade(certificate, lowest, 0.0)


@kernel
def keep_evidence(state: State, share: float) -> None:
    """After a change, earlier audits say less about the labels to come. For another target they say nothing."""
    for label in range(state.rules[0].labels):
        certificate, target = state.certificates[label], state.label_rules[label].target
        for lowest in range(GRADES + 1):
            _fade(certificate, lowest, share if certificate.target == target else 0.0)
        certificate.target = target
    review_certificates(state, 0.0)


@kernel
def _fade(certificate: Certificate, lowest: int, keep: float) -> None:
    certificate.audits[lowest] *= keep
    certificate.wrong[lowest] *= keep
    certificate.audited_weakness[lowest] *= keep
    for place in range(0 if keep else ANSWER_BINS):
        certificate.audited_answers[lowest, place] = 0


@kernel
def review_certificates(state: State, given_up: float) -> None:
    answering = experts_answer(state)
    if answering != state.controls[0].experts_answer:
        expect_new_cost(state)
    state.controls[0].experts_answer = answering
    for label in range(state.rules[0].labels):
        if state.label_rules[label].certificate == label:
            certificate = state.certificates[label]
            for lowest in range(GRADES + 1):
                certificate.audits[lowest] += given_up
                certificate.wrong[lowest] += given_up
                certificate.audited_weakness[lowest] += given_up * weakness(lowest)
            _review(state, certificate)


@kernel
def _review(state: State, certificate: Certificate) -> None:
    allowed = 1 - certificate.target
    earlier = certificate.proven or GRADES + 1
    certificate.proven, certificate.slack, certificate.audit_chance, certificate.covering = UNGRADED, 0.0, 0.0, False
    for lowest in range(1, GRADES + 1 if allowed > 0 and not is_stale(state) else 0):
        audits, wrong = tallied(state, certificate, lowest)
        evidence = evidence_for(audits, wrong, allowed)
        if evidence >= PROOF + COMFORT * (lowest < earlier):
            certificate.proven = lowest
            mark_familiar(certificate)
            certificate.slack = min(max(evidence - AMPLE, 0.0) * SLACK_PER_NAT, MOST_SLACK) * (lowest == 1)
            break
    seek_proof(state, certificate)
