"""How many more answers a task will take. Its log-odds walk at random, with a drift towards the truth."""

import math

from stream_app.engine.compiled import kernel
from stream_app.engine.state.layout import BUDGET, CLOSED, State, Task
from stream_app.engine.tasks.chance import ROUNDING_DRAW, draw

HUNDREDTHS = 100
TRUST = 50 * HUNDREDTHS  # answers that the formula is worth, against the record of its past forecasts
LEAST_GAIN = 0.02  # keeps the forecasts for a pool that guesses finite


@kernel
def gain(skill: float, labels: int) -> float:
    """The log-odds that an answer of this skill adds to its label."""
    return max(abs(math.log(skill * (labels - 1) / (1 - skill))), LEAST_GAIN)


@kernel
def drift(skill: float, labels: int) -> float:
    """The log-odds that an answer adds to the truth, on average."""
    return gain(skill, labels) * max(abs(skill - (1 - skill) / (labels - 1)), LEAST_GAIN)


@kernel
def expected_answers(state: State, task: Task, goal: float, skill: float) -> int:
    """Further answers until the log-odds reach `goal`, by Wald's identity, corrected by what past tasks took."""
    rules, pool = state.rules[0], state.pool[0]
    expected = max((_headway(goal) - _headway(task.odds)) / drift(skill, rules.options), 1.0)
    if task.answers == 1:
        task.forecast = round(HUNDREDTHS * min(expected, rules.cap - 1))
    corrected = expected * (pool.taken + TRUST) / (pool.forecast + TRUST)
    # Rounding by the task's own draw keeps the mean, which matters where most tasks need one or two more.
    return max(math.floor(corrected + draw(task, ROUNDING_DRAW)), 1)


@kernel
def review_forecast(state: State, task: Task) -> None:
    """Record what a task took until it first stopped beside its first forecast, unless it was cut short."""
    if task.forecast and task.reason not in (CLOSED, BUDGET):
        state.pool[0].forecast += task.forecast
        state.pool[0].taken += HUNDREDTHS * max(task.answers - 1, 0)
    task.forecast = 0


@kernel
def _headway(odds: float) -> float:
    """The expected log-odds of the truth, which may be the leader's rival."""
    return odds * math.tanh(odds / 2) if odds > 0 else odds
