"""How many labels of a whole job are wrong, from audits that were drawn with a known chance.

A label that no expert sees adds the model's doubt. An audit adds what it shows the model to have missed, for all the
labels that it stands for. So the sum is unbiased whatever the model believes, and tight if the model is good.
"""

import math

from stream_app.engine.compiled import kernel
from stream_app.engine.model.scale import is_right
from stream_app.engine.promise.audits import is_checked, is_stale, outstanding
from stream_app.engine.promise.certificate import PROOF
from stream_app.engine.state.layout import Evidence, State, Task

SURE = 1.2816  # standard errors, for 90% confidence
RESERVE = 2.0  # standard errors that are aimed at, since steering lags
LEAST_CHANCE = 0.01
NO_CHANCE = 1e-4  # stands in where the budget allows no audit: such labels soon make the bound worthless
FIRST_AUDITS = 0.25  # the least chance while a single error is allowed; it falls as the root of their number
LEAST_DOUBT, FIRST_DOUBT = 0.15, 0.5  # of the allowed share: a model that is sure can be wrong
LEAST_RATIO = 0.7  # luck in the audits must not shrink the variance too
LEAST_NET_PRICE = 0.1
SKEW = 1 / 3
TRUSTED_DOUBT = 4.0  # expected errors among the audits, that the model's calibration is worth
LOOK_AHEAD = 1.25  # the standard error will grow, and an audit serves later moments too
COMING_VARIANCE = 18_000  # times the allowed share: a new ledger is audited as it will be after some 1,500 labels


@kernel
def _surprise(state: State) -> float:
    """The variance of a label of which the model is sure, until audits show that it can be believed."""
    allowed = 1 - state.rules[0].target
    unproven = TRUSTED_DOUBT / (TRUSTED_DOUBT + allowed * max(state.gauges[0].audit_log.returned, 0))
    return float(allowed * (LEAST_DOUBT + FIRST_DOUBT * unproven))


@kernel
def audit_chance(state: State, task: Task) -> float:
    """Balances an audit's price, less the error that it may mend, against the reserve that it spares."""
    controls, allowed = state.controls[0], 1 - state.rules[0].target
    price, doubt = state.rules[0].expert_price, 1 - task.confidence
    net_price = max(price - controls.error_price * doubt, LEAST_NET_PRICE * price)
    variance = doubt * (1 - doubt) + _surprise(state)
    coming_error = LOOK_AHEAD * math.sqrt(controls.ledger_error**2 + COMING_VARIANCE * allowed)
    spared = controls.error_price * RESERVE * variance / (2 * coming_error)
    first = FIRST_AUDITS / math.sqrt(1 + allowed * state.gauges[0].ledger.labels)
    return min(max(math.sqrt(spared / net_price), first, LEAST_CHANCE), 1.0)


@kernel
def update_ledger(state: State, evidence: Evidence) -> None:
    if evidence.before.audit_chance or evidence.after.audit_chance:
        _book(state, evidence.before, -1)
        _book(state, evidence.after, 1)
        review_ledger(state)


@kernel
def _book(state: State, task: Task, sign: int) -> None:
    if not task.audit_chance:
        return
    ledger, others = state.gauges[0].ledger, 1 / task.audit_chance - 1
    ledger.labels += sign
    ledger.doubt += sign * task.doubt * (1 - task.audit_chance)
    ledger.weight += sign * others
    ledger.weighted_doubt += sign * others * task.doubt * (1 - task.doubt)
    if others and not task.audit_number:
        ledger.errors += sign * task.doubt
    elif task.audit_number and is_checked(task):
        ledger.errors += sign * others * ((not is_right(state, task.proposed, task.truth)) - task.doubt)
        ledger.checked_doubt += sign * task.doubt


@kernel
def standard_error(state: State) -> float:
    """Where audits are still out, the model's word is all there is."""
    ledger = state.gauges[0].ledger
    unchecked = ledger.errors * outstanding(state) / max(state.gauges[0].audit_log.asked, 1)
    variance = max(errors_per_doubt(state), LEAST_RATIO) * ledger.weighted_doubt + _surprise(state) * ledger.weight
    return math.sqrt(1 + max(variance, 0.0) + unchecked * unchecked / (1 + max(ledger.checked_doubt, 0.0)))


@kernel
def margin(state: State, standard_errors: float) -> float:
    """As in Wilson's interval: where few errors were found, the next one would move the sum by much."""
    weight = state.gauges[0].ledger.weighted_doubt / max(state.gauges[0].ledger.doubt, 1.0)
    return standard_errors * standard_error(state) + SKEW * standard_errors**2 * float(weight)


@kernel
def errors_per_doubt(state: State) -> float:
    """How far the audits show the model's doubt to be off."""
    ledger = state.gauges[0].ledger
    found = max(ledger.errors, 0.0) / max(ledger.doubt, 1.0) * ledger.checked_doubt
    return float((found + TRUSTED_DOUBT) / (ledger.checked_doubt + TRUSTED_DOUBT))


@kernel
def most_errors(state: State) -> float:
    """At 90% confidence, once the experts have done what they were asked."""
    ledger, log = state.gauges[0].ledger, state.gauges[0].audit_log
    passed_over = log.passed_over * ledger.labels / max(log.asked, 1)
    return float(max(ledger.errors, 0.0) + passed_over + margin(state, SURE))


@kernel
def review_ledger(state: State) -> None:
    controls, allowed = state.controls[0], 1 - state.rules[0].target
    controls.ledger_error = standard_error(state)
    # The normal approximation needs at least the audits that a test would, had none been wrong.
    audited = state.gauges[0].audit_log.returned * allowed >= PROOF and not is_stale(state)
    controls.job_on_target = audited and most_errors(state) <= allowed * state.gauges[0].ledger.labels
