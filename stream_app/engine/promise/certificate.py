"""Which labels may be certified: a sequential test on audits, which holds however often it is looked at.

Labels are graded by the strength of their evidence. For each grade, the test bets that fewer of the labels from that
grade up are wrong than the target allows. By Ville's inequality, a bettor who is mistaken multiplies the stake by ten
with a chance of at most one in ten.
"""

import math

from stream_app.engine.compiled import kernel
from stream_app.engine.model.calibration import log_odds
from stream_app.engine.promise.coverage import is_covered
from stream_app.engine.promise.records import GRADES, UNGRADED, Certificate
from stream_app.engine.state.layout import State, Task

PROOF = math.log(10)  # nats, for 90% confidence
BETS = ((0.2, 0.15), (0.5, 0.65), (0.75, 0.15), (0.9, 0.05))  # the share of the allowed errors bet on, and the stake
COMFORT = 0.3  # nats more for a set's first pass, since several sets are tried

GRADE_STEP = 0.55  # log-odds
WEAKNESS = 0.8  # of that step: how much likelier an error is taken to be for each grade down
GRADE_DISCOUNT, GRADE_ANSWERS = 0.28, 4  # fixed, so that a grade keeps its meaning while the calibration moves


@kernel
def certificate_of(state: State, label: int) -> Certificate:
    """A label with a target of its own must meet it without help from the others."""
    return state.certificates[state.label_rules[label].certificate]


@kernel
def grade(state: State, task: Task, clear: bool) -> int:
    """Only a `clear` label can be certified."""
    if not clear:
        return UNGRADED
    guess = -math.log(state.rules[0].choices - 1)
    strength = guess + (task.odds - guess) * ((max(task.answers, 1) + 0.5) / GRADE_ANSWERS) ** -GRADE_DISCOUNT
    above = strength - log_odds(state.label_rules[task.label].target)
    if above < -certificate_of(state, task.label).slack:
        return UNGRADED
    return min(1 + math.floor(max(above, 0.0) / GRADE_STEP), GRADES)


@kernel
def weakness(of_grade: int) -> float:
    return math.exp(-WEAKNESS * GRADE_STEP * of_grade)


@kernel
def is_proven(state: State, task: Task, task_grade: int) -> bool:
    certificate = certificate_of(state, task.label)
    return bool(UNGRADED < certificate.proven <= task_grade and is_covered(certificate, task))


@kernel
def tallied(state: State, certificate: Certificate, lowest: int) -> tuple[float, float]:
    """The audits of the labels from this grade up, and how many count as wrong.

    If the latest labels are of lower grades than those that were audited, each right audit counts for less.
    """
    audits, wrong = certificate.audits[lowest], certificate.wrong[lowest]
    then, now = certificate.audited_weakness[lowest] * certificate.labels[lowest], certificate.weakness[lowest] * audits
    wrong += state.gauges[0].audit_log.passed_over
    return wrong + (audits - certificate.wrong[lowest]) * (max(then, 0.0) / now if now > then else 1.0), wrong


@kernel
def evidence_for(audits: float, wrong: float, allowed: float) -> float:
    """The log of what the bets have made of a stake of one."""
    wealth = 1e-300
    for share, stake in BETS:
        wealth += stake * math.exp(min(winnings(audits, wrong, allowed, share), 600.0))
    return math.log(wealth)


@kernel
def winnings(audits: float, wrong: float, allowed: float, share: float) -> float:
    return wrong * math.log(share) + (audits - wrong) * math.log((1 - share * allowed) / (1 - allowed))
