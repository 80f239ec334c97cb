"""The arrays that the price of an error needs."""

from typing import Annotated

from stream_app.engine.record import Array, Float32, Int32, Record

ODDS_BINS = 40
PLANNED_ANSWERS = 24  # a task with more is treated as the last of these
WAITING_ROWS = 8  # the same, in the count of open tasks
STEP_SPREADS = (-1.22, 0.0, 1.22)  # standard deviations: three equally likely workers who stand for the pool


class Span(Record):
    """The log-odds between which one more answer is worth its price."""

    low: Float32
    high: Float32


class Forecast(Record):
    """The last outlook, and how the recent ones turned out."""

    each: float
    open: float
    forecast: float
    came: float


class Moments(Record):
    count: float
    total: float
    squares: float


class Pace(Record):
    tasks: int
    new_tasks: int
    awaited: int
    events: int
    reprice_at: int
    spend: float
    allowance: float  # what that spend has given the tasks so far, less what they took
    priced_allowance: float  # when the price was last set
    errors: Forecast
    cost: Forecast
    steps: Moments  # the log-odds of recent answers
    unassisted: float  # recent tasks that began with an answer,
    assisted: Annotated[Array[Float32], ODDS_BINS]  # and those that began with predictions, by their odds
    waiting: Annotated[Array[Int32], WAITING_ROWS, ODDS_BINS]  # open tasks, by answers and odds
    asked: Annotated[Array[Float32], PLANNED_ANSWERS]  # recent tasks that wanted one more, by their answers,
    ran_out: Annotated[Array[Float32], PLANNED_ANSWERS]  # and those that were closed without it


class Prospect(Record):
    confidence: float
    errors: float  # with `cost`, at the best choice
    cost: float
    saving: float  # by one more answer


class Move(Record):
    up: float  # with `down`, the place after an answer that agrees or not
    down: float
    leader: float
    fallen: float  # the log-odds of `down`
