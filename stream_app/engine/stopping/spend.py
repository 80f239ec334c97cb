"""A fixed spend: the price of an error stays as even as it can while the account stays near its balance.

Answers may be bought in rounds, and nothing says when a batch ends. So the account must be near its balance whenever
the open tasks have ended, and they are the only ones that can bring it there.
"""

import math

from stream_app.engine.compiled import kernel
from stream_app.engine.state.layout import State
from stream_app.engine.stopping.records import WAITING_ROWS

LEAST_TASKS = 1000  # a smaller job has the leeway of one with so many
# Shares of the job so far:
HORIZON, NEAR = 0.05, 0.002  # the tasks to come that even out the account, and those that bring it within the leeway
LEEWAY, OVERDRAFT = 0.005, 0.01  # the money by which it may be off, and the debt at which audits and probes cease
MOVE = 0.003  # the money that calls for a new price
LONGEST_HORIZON = 2000.0
# Open tasks can still be stopped, and ended ones cannot be called back. So the open ones are taken to cost only this
# share of their forecast, and less while few have ended: nothing yet shows that the crowd has more answers to give.
HOPE = 0.75


@kernel
def open_tasks(state: State) -> int:
    waiting, count = state.gauges[0].pace.waiting, 0
    for answers in range(WAITING_ROWS):
        for place in range(waiting.shape[1]):
            count += waiting[answers, place]
    return count


@kernel
def _job_money(state: State) -> float:
    return float(state.rules[0].spend * max(state.gauges[0].pace.tasks, LEAST_TASKS))


@kernel
def spend_left(state: State) -> float:
    """For what is bought whatever the price of an error. Each open task has asked for an answer."""
    if not state.rules[0].spend:
        return math.inf
    ordered = open_tasks(state) * state.rules[0].price
    return float(state.gauges[0].pace.allowance - ordered + OVERDRAFT * _job_money(state))


@kernel
def account_moved(state: State) -> bool:
    pace = state.gauges[0].pace
    return bool(state.rules[0].spend and abs(pace.allowance - pace.priced_allowance) > MOVE * _job_money(state))


@kernel
def overspending(state: State, further: float, each: float) -> float:
    """Above zero if the price is too high. Open tasks cost `further` after their next answers, and new ones `each`."""
    rules, pace, waiting = state.rules[0], state.gauges[0].pace, open_tasks(state)
    tasks, leeway = max(pace.tasks, LEAST_TASKS), LEEWAY * _job_money(state)
    debt = waiting * rules.price - pace.allowance
    horizon, near = min(HORIZON * tasks, LONGEST_HORIZON), min(NEAR * tasks, LONGEST_HORIZON)
    hope = HOPE * (1 - waiting / max(pace.tasks, waiting, 1))
    later = debt + further + horizon * (each - rules.spend)
    soon = debt + hope * further + near * (each - rules.spend)
    return float(min(max(later, soon - leeway), soon + leeway) / (further + horizon * (each + rules.spend)))
