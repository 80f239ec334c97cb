"""Whether a worker's answer to a task is worth its price."""

import math

from stream_app.engine.compiled import entry_point, kernel
from stream_app.engine.model.skill import class_ease, class_skill, pool_skill, shifted, worker_skill
from stream_app.engine.state.layout import ANONYMOUS, MORE_NEEDED, PREDICTION, RETRACT, SUPERSEDED, State
from stream_app.engine.stopping.adaptive import is_probe
from stream_app.engine.tasks.money import money_left

NEW_TASK = -1

DECLINED_SHARE = 0.48  # of offers, at most: a queue that turns most workers away starves
PACE = 0.003  # how far one offer moves the least merit
TOLERANCE = 0.02  # a worker this close to the pool's skill is always wanted, and so is a newcomer
TRIAL = 2  # answers before a worker can be declined


@entry_point
def wants(state: State, task_row: int, worker: int, own_merit: float) -> bool:
    if state.worker_rules[worker].blocked:
        return False
    if task_row == NEW_TASK:
        return money_left(state) >= state.rules[0].price and _is_worth(state, worker, own_merit)
    task = state.tasks[task_row]
    row = task.first
    while row:
        entry = state.entries[row]
        if worker != ANONYMOUS and entry.worker == worker and entry.kind not in (RETRACT, SUPERSEDED, PREDICTION):
            return False
        row = entry.next
    # A probe takes anyone, so that a declined worker can recover from a bad start.
    return bool(task.reason == MORE_NEEDED) and (is_probe(state, task) or _is_worth(state, worker, own_merit))


@kernel
def _is_worth(state: State, worker: int, own_merit: float) -> bool:
    """Declines the weakest offers, by a moving quantile."""
    routing = state.routing[0]
    worth = state.workers[worker].answers < TRIAL or own_merit >= routing.least_merit - TOLERANCE
    routing.least_merit = min(routing.least_merit + PACE * (DECLINED_SHARE - (not worth)), 0.0)
    return bool(worth)


@entry_point
def merit(state: State, worker: int) -> float:
    """Skill above the pool's. Each class counts the same, so always giving the commonest label earns nothing."""
    pool, overall, labels = pool_skill(state), worker_skill(state, worker), state.rules[0].options
    own = usual = -1.0  # above a guess
    for label in range(state.rules[0].first_label, state.rules[0].labels):
        ease = class_ease(state, label, pool)
        own += class_skill(state, worker, label, shifted(overall, ease))
        usual += shifted(pool, ease)
    if state.worker_rules[worker].priced:  # what an answer tells grows about as the square of that
        own = min(own * math.sqrt(state.rules[0].price / max(state.worker_rules[worker].price, 1e-12)), labels)
    return float((own - usual) / labels)
