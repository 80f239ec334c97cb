"""What becomes of a label when its task stops: it goes to an expert, or it may be audited and certified."""

from typing import NamedTuple

from stream_app.engine.compiled import kernel
from stream_app.engine.promise import ledger
from stream_app.engine.promise.certificate import is_proven
from stream_app.engine.promise.records import ESCALATION, UNGRADED
from stream_app.engine.promise.seeking import proof_chance
from stream_app.engine.state.layout import NO_LABEL, State, Task
from stream_app.engine.stopping.launch import FALLBACK_AUDIT_SHARE
from stream_app.engine.stopping.lookahead import escalation_chance
from stream_app.engine.stopping.spend import spend_left
from stream_app.engine.tasks.chance import AUDIT_DRAW, ESCALATION_DRAW, draw
from stream_app.engine.tasks.money import money_left


class Referral(NamedTuple):
    """What is settled for a task as a whole, since one expert answers all of its questions."""

    affordable: bool
    escalated: bool
    audit_chance: float
    """In a whole job."""


@kernel
def can_pay_expert(state: State) -> bool:
    price = state.rules[0].expert_price
    return bool(not price or min(money_left(state), spend_left(state)) >= price)


@kernel
def refer(state: State, task: Task) -> Referral:
    affordable = can_pay_expert(state)
    chance = ledger.audit_chance(state, task) if state.rules[0].whole_job else 0.0
    return Referral(affordable, affordable and _is_for_expert(state, task), chance)


@kernel
def conclude(state: State, task: Task, task_grade: int, referral: Referral) -> None:
    """For a task that stops now, with a label."""
    if is_drawn(task):
        return
    rules, gold = state.rules[0], task.truth != NO_LABEL
    task.doubt, task.grade, task.drawn_from = 1 - task.confidence, task_grade, UNGRADED
    task.audit_chance = 1.0 * rules.whole_job
    if task.proposed == NO_LABEL:
        task.proposed = task.label
    if rules.whole_job and gold:
        return
    affordable = referral.affordable
    if referral.escalated and not gold:
        task.audit, task.grade = True, ESCALATION
        return

    if rules.whole_job:
        chance = referral.audit_chance if affordable else ledger.NO_CHANCE
        task.audit_chance = chance
    else:
        chance = max(rules.audit_share, FALLBACK_AUDIT_SHARE * state.controls[0].fallback)
    lot, (for_proof, lowest) = draw(task, AUDIT_DRAW), proof_chance(state, task)
    if affordable and not task.audit and lot < max(chance, for_proof):
        task.audit = True
        task.drawn_from = UNGRADED if lot < chance else lowest
    if task.audit and not task.audit_number:
        state.pool[0].audits_asked += 1
        task.audit_number = state.pool[0].audits_asked


@kernel
def is_drawn(task: Task) -> bool:
    """Whether an expert was asked at an earlier stop. What was noted of that stop then stays."""
    return bool(task.audit_number or task.grade == ESCALATION)


@kernel
def forget_stop(task: Task) -> None:
    if not is_drawn(task):
        task.proposed, task.grade, task.audit_chance = NO_LABEL, UNGRADED, 0.0


@kernel
def is_certified(state: State, task: Task, clear: bool, task_grade: int) -> bool:
    if state.rules[0].whole_job:
        return bool(clear and state.controls[0].job_on_target and not _is_for_expert(state, task))
    return is_proven(state, task, task_grade)


@kernel
def _is_for_expert(state: State, task: Task) -> bool:
    return draw(task, ESCALATION_DRAW) < escalation_chance(state, state.controls[0].error_price, 1 - task.confidence)
