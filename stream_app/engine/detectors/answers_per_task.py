"""`answers_per_task`: the latest tasks took a different number of answers than the queue is used to.

Where answers are bought in rounds, the cheap tasks of a batch all stop before its dear ones. So the distribution is
not that of the latest stops, but is made from the chance of stopping at each answer, as in a life table.
"""

from stream_app.engine.compiled import kernel
from stream_app.engine.detectors.incidents import is_open, set_open
from stream_app.engine.detectors.records import ANSWERS_PER_TASK, COST_BINS, Cost
from stream_app.engine.record import Table
from stream_app.engine.state.layout import State

WINDOW = 400  # tasks, or a multiple until every round of a batch is in
LONGEST_WINDOW = 100_000  # tasks: the later rounds may never come
MOST_MISSING = 0.1  # of a window's answers; tasks in flight leave a few missing
WARM_UP = 3  # windows in which the model is still learning what a task takes
LEAST_CHANGE = 0.25  # of the mean
SETTLED = 8  # windows without a further change end an incident
MEMORY = 10  # windows
_TRACE = 1e-9  # of a task, so that an empty count can be divided by


@kernel
def note_cost(state: State, answers: int, stopped: bool, edit: bool) -> None:
    """Call it for each answer to an open task."""
    cost = state.gauges[0].cost
    counts = cost.window[min(answers, COST_BINS - 1)]
    counts.stopped += stopped
    counts.reached = max(counts.reached + (not edit), counts.stopped)
    cost.tasks += stopped
    if stopped and cost.tasks % WINDOW == 0:
        _tabulate(cost.recent, cost.window, cost.history)
        if cost.tasks >= LONGEST_WINDOW or not _awaits_round(cost):
            _close_window(state, cost)


@kernel
def _awaits_round(cost: Cost) -> bool:
    """Whether the window lacks many of the answers that such tasks are known to get."""
    left, expected, missing = float(WINDOW), 0.0, 0.0
    for answers in range(1, COST_BINS):
        known = min(left, cost.history[answers].reached)
        expected += known
        missing += max(known - cost.window[answers].reached, 0.0)
        left -= WINDOW * cost.recent[answers]
    return missing > MOST_MISSING * expected


@kernel
def _close_window(state: State, cost: Cost) -> None:
    cost.sample = cost.tasks
    _tabulate(cost.usual, cost.history, cost.window)
    cost.windows += 1
    if is_open(state, ANSWERS_PER_TASK):
        back = _distance(cost.before, cost.recent) < 0.5
        if back or cost.windows >= SETTLED:
            _copy(cost.after, cost.recent)
            set_open(state, ANSWERS_PER_TASK, False)
        if back or _distance(cost.usual, cost.recent) > 1:
            cost.windows = 1.0
    elif cost.windows > WARM_UP and _distance(cost.usual, cost.recent) > 1:
        _copy(cost.before, cost.usual)
        _copy(cost.after, cost.recent)
        set_open(state, ANSWERS_PER_TASK, True)
        cost.windows = 1.0
    _remember(cost, 1 / min(max(cost.windows - WARM_UP + 1, 1), MEMORY))
    _empty_window(cost)


@kernel
def expect_new_cost(state: State) -> None:
    """A change of policy explains whatever comes next."""
    cost = state.gauges[0].cost
    _empty_window(cost)
    _clear(cost.history)
    cost.windows = 0.0


@kernel
def _tabulate(shares: Table, counts: Table, other: Table) -> None:
    """How a window's worth of tasks would end. Those that the counts lack are like the tasks of both tables."""
    left = float(WINDOW)
    for answers in range(1, COST_BINS - 1):
        reached, stopped = counts[answers].reached, counts[answers].stopped
        missing = max(left - reached, _TRACE)
        pooled = (stopped + other[answers].stopped + _TRACE) / (reached + other[answers].reached + _TRACE)
        shares[answers] = left / WINDOW * (stopped + missing * pooled) / (reached + missing)
        left -= WINDOW * shares[answers]
    shares[COST_BINS - 1] = left / WINDOW


@kernel
def _remember(cost: Cost, weight: float) -> None:
    """The history of an n-th answer fades only as far as the window has seen such answers."""
    left = float(WINDOW)
    for answers in range(1, COST_BINS):
        new, old = cost.window[answers], cost.history[answers]
        each = weight / max(new.reached, left, _TRACE)
        old.reached += each * (left - old.reached) * new.reached
        old.stopped += each * (left * new.stopped - old.stopped * new.reached)
        left -= WINDOW * cost.recent[answers]


@kernel
def _distance(usual: Table, recent: Table) -> float:
    """The answers per task that would have to move (Wasserstein's distance), as a multiple of what may be chance."""
    moved = gap = mean = square = 0.0
    for answers in range(COST_BINS):
        gap += usual[answers] - recent[answers]
        moved += abs(gap)
        mean += answers * usual[answers]
        square += answers * answers * usual[answers]
    return float(moved / (LEAST_CHANGE * mean + 2 * (max(square - mean * mean, 0.0) / WINDOW) ** 0.5))


@kernel
def _copy(shares: Table, other: Table) -> None:
    for answers in range(COST_BINS):
        shares[answers] = other[answers]


@kernel
def _empty_window(cost: Cost) -> None:
    cost.tasks = 0.0
    _clear(cost.window)


@kernel
def _clear(counts: Table) -> None:
    for answers in range(COST_BINS):
        counts[answers].reached = counts[answers].stopped = 0.0
