"""Which labels are audited beyond the policy's share: those of a set whose proof is near."""

import math

from stream_app.engine.compiled import kernel
from stream_app.engine.promise.audits import ANSWERING, outstanding
from stream_app.engine.promise.certificate import BETS, COMFORT, PROOF, certificate_of, evidence_for, tallied, winnings
from stream_app.engine.promise.coverage import audits_to_cover, is_covered
from stream_app.engine.promise.records import GRADES, UNGRADED, Certificate
from stream_app.engine.state.layout import State, Task

# Numbers of audits, each as the errors that the target allows in them: 45 is 900 audits at a target of 0.95.
MOST_SOUGHT = 45  # a proof that would take more is not tried
PACE = 12  # with so many to go, every label is audited
TRUSTED = 2.5  # what the model's own guess at the error rate is worth

HOPE = 0.45  # of the allowed errors: that guess is at most this, or a wary model would never be proved wrong
LEAST_PACE = 0.15  # the chance of an audit with few to go
REFILL = 0.05  # audits for each label, that further tries at a proof may take
LEAST_GAIN = 0.1  # of all labels: fewer are not worth a proof
SUSPECTED, SUSPECTED_CHANCE = 1.5, 0.25  # nats of suspicion, and the audits that then follow


@kernel
def proof_chance(state: State, task: Task) -> tuple[float, int]:
    """The chance that a label which has just stopped is audited for a proof, and the lowest grade that shares it."""
    certificate = certificate_of(state, task.label)
    if certificate.covering and certificate.proven <= task.grade and not is_covered(certificate, task):
        return 1.0, int(certificate.proven)
    return float(certificate.audit_chance) if task.grade >= certificate.sought else 0.0, int(certificate.sought)


@kernel
def seek_proof(state: State, certificate: Certificate) -> None:
    allowed, log = 1 - certificate.target, state.gauges[0].audit_log
    if not (state.rules[0].seeks_proof and (state.controls[0].experts_answer or log.returned < ANSWERING)):
        return
    certificate.covering = certificate.proven != UNGRADED and outstanding(state) < 2 * audits_to_cover(certificate)
    certificate.sought, needed = worth_proving(state, certificate)
    affordable = (log.asked - log.asked_before - REFILL * log.stops) * allowed < MOST_SOUGHT
    if affordable and not comes_too_late(state, needed) and outstanding(state) < needed:
        least = LEAST_PACE if certificate.sought != certificate.proven else 0.0
        certificate.audit_chance = min(max(needed * allowed / PACE, least), 1.0)
    elif certificate.proven and certificate.suspicion > SUSPECTED:
        certificate.sought, certificate.audit_chance = certificate.proven, SUSPECTED_CHANCE


@kernel
def worth_proving(state: State, certificate: Certificate) -> tuple[int, float]:
    """The grade that adds the most labels for its audits, and their number. UNGRADED if there is none."""
    most, proven = MOST_SOUGHT / max(1 - certificate.target, 1e-9), certificate.proven
    best, best_needed, greatest = UNGRADED, 0.0, LEAST_GAIN * certificate.labels[UNGRADED]
    for lowest in range(1, (proven or GRADES) + 1):
        needed = audits_needed(state, certificate, lowest, PROOF + COMFORT)
        if lowest == proven and needed:
            return lowest, needed
        gain = certificate.labels[lowest] - (certificate.labels[proven] if proven else 0.0)
        if needed < most and gain * (1 - needed / most) > greatest:
            best, best_needed, greatest = lowest, needed, gain * (1 - needed / most)
    return best, best_needed


@kernel
def audits_needed(state: State, certificate: Certificate, lowest: int, goal: float) -> float:
    """How many more would bring the evidence to `goal` if they go as expected. Infinite if they would not."""
    audits, wrong = tallied(state, certificate, lowest)
    allowed = 1 - certificate.target
    if allowed <= 0:
        return math.inf
    if evidence_for(audits, wrong, allowed) >= goal:
        return 0.0
    guess = min(certificate.doubt[lowest] / max(certificate.labels[lowest], 1e-9), HOPE * allowed)
    rate, needed = (wrong + guess * TRUSTED / allowed) / (audits + TRUSTED / allowed), math.inf
    for share, stake in BETS:
        each = winnings(1.0, rate, allowed, share)
        if each > 0:
            needed = min(needed, (goal - math.log(stake) - winnings(audits, wrong, allowed, share)) / each)
    return needed


@kernel
def comes_too_late(state: State, needed: float) -> bool:
    """Whether a proof would take audits of half of the tasks that the job has left."""
    expected = state.rules[0].expected_tasks
    return bool(expected and 2 * needed >= expected - state.gauges[0].pace.tasks)
