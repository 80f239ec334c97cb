"""Whether one more answer is worth its price, given the price of an error: a dynamic programme over answers and odds.

A task takes the cheapest of stopping, the expert, and one more answer with the best of what follows. An answer moves
the leader's log-odds up or down by a step, with the chances that keep its confidence a fair bet.
"""

import math
from typing import NamedTuple

from stream_app.engine.compiled import kernel
from stream_app.engine.model.calibration import chance_right, credence, floor, log_odds
from stream_app.engine.record import Array
from stream_app.engine.state.layout import COIN, CROWD, State, Task
from stream_app.engine.stopping.forecast import LEAST_GAIN, gain
from stream_app.engine.stopping.records import ODDS_BINS, PLANNED_ANSWERS, STEP_SPREADS, WAITING_ROWS, Prospect, Span

HIGHEST_ODDS = 10.0
CURIOUS_TASKS = 300  # the first answers of a whole job are worth up to twice as much, for what they teach about workers
BLUR = 0.16  # of an expert's price
COLD_ANSWERS = 20  # that the cold start's step and the policy's price are worth
COLD_SUPPLY = 2.0  # tasks that the hope of one more answer is worth, against those that were closed without it


class Outlook(NamedTuple):
    """Errors and money still to come: for one new task, and for all that are open."""

    new_errors: float
    new_cost: float
    open_errors: float
    open_cost: float


@kernel
def odds_place(state: State, odds: float) -> float:
    """In bins, from a guess up."""
    guess = -math.log(state.rules[0].choices - 1)
    return min(max((odds - guess) / (HIGHEST_ODDS - guess), 0.0), 1.0) * (ODDS_BINS - 1)


@kernel
def _odds_at(state: State, place: float) -> float:
    guess = -math.log(state.rules[0].choices - 1)
    return guess + (HIGHEST_ODDS - guess) * place / (ODDS_BINS - 1)


@kernel
def escalation_chance(state: State, error_price: float, doubt: float) -> float:
    """Near the break-even it is left to chance. Where all tasks are alike, a price could else send only all or none."""
    expert_price = state.rules[0].expert_price
    return min(max(0.5 + (error_price * doubt / expert_price - 1) / (2 * BLUR), 0.0), 1.0) if expert_price else 0.0


@kernel
def odds_worth_reaching(state: State, task: Task) -> float:
    """The log-odds up to which answers are worth buying, or the task's own if the next one is not."""
    span = state.controls[0].worth_buying[min(task.answers, PLANNED_ANSWERS - 1)]
    return float(span.high if span.low < task.odds < span.high else task.odds)


@kernel
def look_ahead(state: State, error_price: float) -> Outlook:
    """Sets the controls' `worth_buying` for this price."""
    rules, pace, gauges = state.rules[0], state.gauges[0].pace, state.gauges[0]
    answer_price = (COIN * gauges.spent[CROWD] + COLD_ANSWERS * rules.price) / (gauges.bought + COLD_ANSWERS)
    audited = 0.0 if rules.whole_job else rules.audit_share
    _lay_out_steps(state)
    new_errors = new_cost = new = open_errors = open_cost = 0.0
    for answers in range(rules.cap, -1, -1):
        here, after = state.prospects[answers % 2], state.prospects[1 - answers % 2]
        real, least = credence(state, float(answers)), floor(state, float(answers))
        next_real, next_least = credence(state, answers + 1.0), floor(state, answers + 1.0)
        row = min(answers, PLANNED_ANSWERS - 1)
        closing = pace.ran_out[row] / (pace.asked[row] + COLD_SUPPLY)
        for place in range(ODDS_BINS):
            prospect = here[place]
            prospect.confidence = chance_right(rules.choices, _odds_at(state, float(place)), real, least)
            prospect.errors, prospect.cost, prospect.saving = 1 - prospect.confidence, 0.0, -answer_price
            escalated = escalation_chance(state, error_price, prospect.errors)
            prospect.errors, prospect.cost = (
                (1 - escalated) * prospect.errors,
                (escalated + (1 - escalated) * audited) * rules.expert_price,
            )
            if answers == rules.cap:
                continue
            errors, cost = _one_more(state, after, place, prospect.confidence, next_real, next_least)
            cost += answer_price
            prospect.saving = error_price * (prospect.errors - errors) + prospect.cost - cost
            errors, cost = errors + closing * (prospect.errors - errors), cost + closing * (prospect.cost - cost)
            if prospect.saving > 0 or max(answers, 1) < rules.least:
                prospect.errors, prospect.cost = errors, cost
            if answers < WAITING_ROWS:  # those that are open have asked for their next answer
                open_errors += pace.waiting[answers, place] * errors
                open_cost += pace.waiting[answers, place] * cost
            if not answers:
                unassisted = (pace.unassisted + 0.01) * (place == 0)
                new_errors += pace.assisted[place] * prospect.errors + unassisted * errors
                new_cost += pace.assisted[place] * prospect.cost + unassisted * cost
                new += pace.assisted[place] + unassisted
        if answers < PLANNED_ANSWERS:
            _mark_span(state, here, state.controls[0].worth_buying[answers])
    return Outlook(new_errors / new, new_cost / new, open_errors, open_cost)


@kernel
def _lay_out_steps(state: State) -> None:
    rules, steps = state.rules[0], state.gauges[0].pace.steps
    cold, count = gain(rules.skill, rules.options), steps.count + COLD_ANSWERS
    mean = (steps.total + COLD_ANSWERS * cold) / count
    spread = math.sqrt(max((steps.squares + COLD_ANSWERS * 1.2 * cold * cold) / count - mean * mean, 0.0))
    mean *= 1 + CURIOUS_TASKS / (CURIOUS_TASKS + state.gauges[0].pace.tasks) * rules.whole_job
    rival = 1 / math.sqrt(rules.choices - 1)  # the runner-up's share of the chance that the leader is wrong
    for place in range(ODDS_BINS):
        odds = _odds_at(state, float(place))
        for size in range(len(STEP_SPREADS)):
            step = max(mean + STEP_SPREADS[size] * spread, LEAST_GAIN)
            move, fallen = state.moves[place, size], odds - math.log(1 - rival + rival * math.exp(step))
            move.up, move.fallen, move.down = odds_place(state, odds + step), fallen, odds_place(state, fallen)
            move.leader = odds_place(state, max(fallen, log_odds(rival / (1 + math.exp(odds))) + step))


@kernel
def _one_more(
    state: State, after: Array[Prospect], place: int, now: float, real: float, least: float
) -> tuple[float, float]:
    """The errors and the cost to expect once the next answer is in."""
    errors = cost = 0.0
    for size in range(len(STEP_SPREADS)):
        move = state.moves[place, size]
        up, up_errors, up_cost = _between(after, move.up)
        _, down_errors, down_cost = _between(after, move.leader)
        down = _between(after, move.down)[0]
        if not move.down:
            down = chance_right(state.rules[0].choices, move.fallen, real, least)
        agrees = min(max((now - down) / max(up - down, 1e-12), 0.0), 1.0) if place else 1.0
        errors += agrees * up_errors + (1 - agrees) * down_errors
        cost += agrees * up_cost + (1 - agrees) * down_cost
    return errors / len(STEP_SPREADS), cost / len(STEP_SPREADS)


@kernel
def _between(prospects: Array[Prospect], place: float) -> tuple[float, float, float]:
    below = min(int(place), ODDS_BINS - 2)
    low, high, part = prospects[below], prospects[below + 1], place - below
    return (
        low.confidence + part * (high.confidence - low.confidence),
        low.errors + part * (high.errors - low.errors),
        low.cost + part * (high.cost - low.cost),
    )


@kernel
def _mark_span(state: State, prospects: Array[Prospect], span: Span) -> None:
    span.low, span.high = math.inf, -math.inf
    for place in range(ODDS_BINS):
        saving = prospects[place].saving
        if saving <= 0:
            continue
        below = saving / (saving - min(prospects[place - 1].saving, 0.0)) if place else math.inf
        above = saving / (saving - min(prospects[place + 1].saving, 0.0)) if place < ODDS_BINS - 1 else 0.0
        span.low, span.high = min(span.low, _odds_at(state, place - below)), _odds_at(state, place + above)
