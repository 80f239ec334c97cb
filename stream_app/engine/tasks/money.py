"""Money is booked when it is spent, by source, so that a new price does not rewrite the past."""

from stream_app.engine.compiled import kernel
from stream_app.engine.state.layout import (
    ASSUMED,
    COIN,
    CROWD,
    EXPERTS,
    MODELS,
    NO_LABEL,
    PREDICTION,
    SKIP,
    TRUTH,
    Account,
    Event,
    Evidence,
    State,
    Task,
)
from stream_app.events import MAX_PAID
from stream_app.policy import EXPERT_ANSWERS


@kernel
def pay(state: State, task: Task, event: Event, evidence: Evidence) -> None:
    """Call it before the event is applied. Editing an answer or a truth costs nothing more."""
    rules, own_price = state.rules[0], state.worker_rules[event.worker].price
    source, price = CROWD, 0.0
    if evidence.bought:
        price = own_price if state.worker_rules[event.worker].priced else rules.price
    elif evidence.kind == PREDICTION:
        source, price = MODELS, own_price
    elif evidence.kind == TRUTH and task.truth == NO_LABEL and (not evidence.replaces or task.audit > task.consulted):
        source, price, task.consulted = EXPERTS, rules.expert_price * task.audit, task.audit
        state.pool[0].experts += task.audit
        if task.audit and not (rules.expert_price or event.has_paid):
            source, price = ASSUMED, EXPERT_ANSWERS * rules.price
    elif evidence.kind != SKIP:
        return
    evidence.source, evidence.paid = source, min(event.paid if event.has_paid else price, MAX_PAID)
    book(state.pool[0], evidence)
    task.spent += evidence.paid * (source != ASSUMED)


@kernel
def book(account: Account, evidence: Evidence) -> None:
    account.spent[evidence.source] += round(evidence.paid / COIN)
    account.bought += evidence.bought


@kernel
def spent(account: Account) -> float:
    return float(COIN * (account.spent[CROWD] + account.spent[MODELS] + account.spent[EXPERTS]))


@kernel
def awaits_expert(task: Task) -> bool:
    return bool(task.audit and task.reason and task.truth == NO_LABEL)


@kernel
def money_left(state: State) -> float:
    """Of the budget, less the answers and experts that were asked for, and the first answers of the tasks to come."""
    rules, pool = state.rules[0], state.pool[0]
    ordered = pool.ordered * rules.price + max(pool.awaited, 0) * rules.expert_price
    ordered += state.controls[0].first_price * max(rules.expected_tasks - state.gauges[0].pace.tasks - 1, 0)
    return float(rules.budget - spent(pool) - ordered + COIN / 2)
