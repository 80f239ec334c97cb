"""The price of an error, which steers a whole job, a fixed spend and a paced budget.

It is set so that the tasks to come are forecast to use just the errors, or the money, that the accounts leave them.
"""

import math

from stream_app.engine.compiled import kernel
from stream_app.engine.promise.ledger import RESERVE, errors_per_doubt, margin
from stream_app.engine.state.layout import (
    ANSWER,
    ASSUMED,
    CLOSE,
    MORE_NEEDED,
    NO_LABEL,
    PREDICTION,
    Evidence,
    State,
    Task,
)
from stream_app.engine.stopping.lookahead import Outlook, look_ahead, odds_place
from stream_app.engine.stopping.records import PLANNED_ANSWERS, WAITING_ROWS, Forecast
from stream_app.engine.stopping.spend import account_moved, open_tasks, overspending
from stream_app.engine.tasks.money import awaits_expert, spent

LOWEST, HIGHEST = 0.1, 1e5  # times the price of an answer, and of the dearer of an answer and an expert
REPRICE_SHARE, SOONEST, LATEST = 0.02, 40, 3000  # events between prices: a share of those so far, within these
GREATEST_MOVE = 0.4  # of the price's logarithm, in a whole job
MEMORY = 1000  # tasks, over which the forecasts are compared with what came
STEP_MEMORY = 2000  # answers
# The tasks over which a surplus or a debt of errors is evened out: a share of those so far, the fewest, and the most.
HORIZON, SHORTEST_HORIZON, LONGEST_HORIZON = 0.8, 600.0, 20_000.0
FEWEST_ERRORS, MOST_ERRORS = 0.5, 1.15  # times what the target allows: the ledger is noisy, an even pace cheapest
FIRST_ERRORS, KNOWN_DOUBT = 0.85, 15.0  # the most at first; the expected errors among audits that lift it halfway
# A low price draws few audits, so an overconfident model would go unseen. The least price starts at so many times an
# expert's, and falls to nothing by the time that the audits may hold so many errors.
WARY_PRICE, WARY_ERRORS = 2.0, 15.0
TRUSTED_ERRORS, TRUSTED_ANSWERS = 2.0, 50.0  # what the forecasts are worth against their record
MOST_CORRECTION = 1.5  # more is no error of the forecast: what was learnt meanwhile has made open tasks dearer
TRUSTED_OPEN = 3.0  # answers more for each open task, since a small change in their forecast would swamp the record


@kernel
def keep_pace(state: State, evidence: Evidence) -> None:
    pace, before, after = state.gauges[0].pace, evidence.before, evidence.after
    _count_waiting(state, before, -1)
    _count_waiting(state, after, 1)
    gained = int(after.label != NO_LABEL) - int(before.label != NO_LABEL)  # a retraction can take the label away
    pace.tasks += gained
    pace.allowance += gained * state.rules[0].spend
    if gained > 0:
        pace.new_tasks += 1
        pace.unassisted += evidence.kind == ANSWER
    if not state.rules[0].prices_errors:
        return
    if evidence.kind == PREDICTION and not after.answers:
        place = odds_place(state, after.odds)  # split between two bins, as a model may say the same of every task
        pace.assisted[math.floor(place)] += (1 - place % 1) / after.predictions
        pace.assisted[math.ceil(place)] += place % 1 / after.predictions
    if evidence.kind == ANSWER and evidence.step:
        steps, keep = pace.steps, 1 - 1 / STEP_MEMORY
        steps.count, steps.total = keep * steps.count + 1, keep * steps.total + evidence.step
        steps.squares = keep * steps.squares + evidence.step**2
    if evidence.kind in (ANSWER, CLOSE) and before.reason == MORE_NEEDED and before.label != NO_LABEL:
        row = min(before.answers, PLANNED_ANSWERS - 1)
        pace.asked[row] += 1
        pace.ran_out[row] += evidence.kind == CLOSE

    awaited = int(awaits_expert(after)) - int(awaits_expert(before))
    cost = evidence.paid * (evidence.source != ASSUMED) + awaited * state.rules[0].expert_price
    pace.allowance -= cost
    pace.cost.came += cost
    pace.errors.came += evidence.stopped * after.doubt * (1 - after.audit_chance)
    pace.events += 1
    if pace.events >= pace.reprice_at or account_moved(state):
        reprice(state)


@kernel
def _count_waiting(state: State, task: Task, sign: int) -> None:
    pace = state.gauges[0].pace
    pace.awaited += sign * awaits_expert(task)
    if task.reason == MORE_NEEDED and task.label != NO_LABEL:
        row, place = min(task.answers, WAITING_ROWS - 1), round(odds_place(state, task.odds))
        pace.waiting[row, place] = max(pace.waiting[row, place] + sign, 0)  # an upgraded task was never counted


@kernel
def start_pace(state: State) -> None:
    """Under a new version of the policy."""
    pace, rules = state.gauges[0].pace, state.rules[0]
    if pace.spend != rules.spend:
        pace.spend, pace.allowance, pace.events = rules.spend, 0.0, 0
    if rules.prices_errors:
        reprice(state)
    else:
        pace.new_tasks, state.controls[0].error_price, state.controls[0].first_price = 0, 0.0, 0.0


@kernel
def reprice(state: State) -> None:
    rules, pace, controls = state.rules[0], state.gauges[0].pace, state.controls[0]
    lowest, highest = math.log(LOWEST * rules.price), math.log(HIGHEST * max(rules.price, rules.expert_price))
    price = min(max(math.log(controls.error_price or 100 * rules.price), lowest), highest)
    outlook = look_ahead(state, math.exp(price))
    pace.priced_allowance = pace.allowance
    _review_forecasts(state, outlook)

    # Widen the stride until the excess changes its sign, then close in by the secant.
    room = _room_for_errors(state) if rules.whole_job else 0.0
    excess, stride = _excess(state, outlook, math.exp(price), room), 0.1
    if pace.tasks >= SOONEST and rules.whole_job:
        lowest, highest = max(lowest, price - GREATEST_MOVE), min(highest, price + GREATEST_MOVE)
    while excess and (price > lowest if excess > 0 else price < highest):
        last_price, last_excess = price, excess
        price = min(max(price - math.copysign(stride, excess), lowest), highest)
        outlook = look_ahead(state, math.exp(price))
        excess, stride = _excess(state, outlook, math.exp(price), room), 1.6 * stride
        if excess * last_excess < 0:
            price += (last_price - price) * excess / (excess - last_excess)
            outlook = look_ahead(state, math.exp(price))
            break

    controls.error_price = math.exp(price)
    assisted = 0.0
    for place in range(len(pace.assisted)):
        assisted += pace.assisted[place]
    controls.first_price = rules.paced * rules.price * pace.unassisted / max(pace.unassisted + assisted, 1e-9)
    pace.errors.each, pace.errors.open = outlook.new_errors, outlook.open_errors
    pace.cost.each, pace.cost.open = outlook.new_cost, outlook.open_cost
    pace.reprice_at = pace.events + round(min(max(REPRICE_SHARE * pace.events, SOONEST), LATEST))


@kernel
def _review_forecasts(state: State, outlook: Outlook) -> None:
    """What was forecast for the time since the last price: for the new tasks, and what the open ones have used up."""
    pace = state.gauges[0].pace
    keep = math.exp(-pace.new_tasks / MEMORY)
    for record, still_open in ((pace.errors, outlook.open_errors), (pace.cost, outlook.open_cost)):
        forecast = pace.new_tasks * record.each + record.open - still_open if state.controls[0].error_price else 0.0
        record.forecast, record.came = keep * (record.forecast + forecast), keep * record.came
    for place in range(len(pace.assisted)):
        pace.assisted[place] *= keep
    for row in range(PLANNED_ANSWERS):
        pace.asked[row] *= keep
        pace.ran_out[row] *= keep
    pace.unassisted *= keep
    pace.new_tasks = 0


@kernel
def _room_for_errors(state: State) -> float:
    """For the open tasks and those of the horizon: their share and the ledger's surplus, at a nearly even pace."""
    ledger, allowed = state.gauges[0].ledger, 1 - state.rules[0].target
    share = allowed * (_horizon(state) + open_tasks(state))
    surplus = allowed * ledger.labels - ledger.errors - margin(state, RESERVE)
    known = ledger.checked_doubt / (ledger.checked_doubt + KNOWN_DOUBT)
    most = FIRST_ERRORS + (MOST_ERRORS - FIRST_ERRORS) * known
    return min(max(share + surplus, FEWEST_ERRORS * share), most * share)


@kernel
def _excess(state: State, outlook: Outlook, price: float, room_for_errors: float) -> float:
    """Above zero if the price is higher than the target needs or the money allows."""
    rules, gauges, excess = state.rules[0], state.gauges[0], -1.0
    pace = gauges.pace
    if rules.whole_job:
        doubt = _corrected(pace.errors, TRUSTED_ERRORS) * (outlook.open_errors + _horizon(state) * outlook.new_errors)
        wary = WARY_PRICE * rules.expert_price * (1 - (1 - rules.target) * gauges.audit_log.returned / WARY_ERRORS)
        excess = min(_gap(room_for_errors, doubt * errors_per_doubt(state)), _gap(price, wary / rules.sharers))
    waiting = open_tasks(state)
    correction = min(_corrected(pace.cost, (TRUSTED_ANSWERS + TRUSTED_OPEN * waiting) * rules.price), MOST_CORRECTION)
    further, each = correction * max(outlook.open_cost - waiting * rules.price, 0.0), correction * outlook.new_cost
    if rules.spend:
        excess = max(excess, overspending(state, further, each))
    if rules.paced:
        new = max(rules.expected_tasks - pace.tasks, 0)
        room = rules.budget - spent(gauges) - max(pace.awaited, 0) * rules.expert_price
        excess = max(excess, _gap(waiting * rules.price + further + new * each, room))
    return excess


@kernel
def _horizon(state: State) -> float:
    return float(min(max(HORIZON * state.gauges[0].ledger.labels, SHORTEST_HORIZON), LONGEST_HORIZON))


@kernel
def _corrected(record: Forecast, trusted: float) -> float:
    """What came, for each unit that was forecast."""
    return float((max(record.came, 0.0) + trusted) / (max(record.forecast, 0.0) + trusted))


@kernel
def _gap(one: float, other: float) -> float:
    """From -1 to 1."""
    return (one - other) / max(abs(one) + abs(other), 1e-12)
