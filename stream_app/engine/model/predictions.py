"""How far to trust each model: the weight of its log-odds beside the crowd's, fitted to truths by Newton's method.

The fit is of all sources together, so it finds out a model that is overconfident, or that fails where people do.
"""

import math

from stream_app.engine.compiled import kernel
from stream_app.engine.model.calibration import credence, log_odds
from stream_app.engine.state.layout import NAT, ONE, PREDICTION, Entry, State, Task

USUAL_WEIGHT, PRIOR_INFORMATION = 0.8, 5
MOST_WEIGHT = 8.0
# Until truths have tried a model, a prediction is worth this many nats at most, however sure it is, or else as much
# as an answer at the skill that the policy gives it.
UNTRIED, NATS_PER_INFORMATION = 0.5, 0.4


@kernel
def model_weight(state: State, prediction: Entry) -> float:
    counts = state.workers[prediction.worker]
    information = max(counts.information, 0) / ONE
    weight = (counts.weight / ONE + USUAL_WEIGHT * PRIOR_INFORMATION) / (information + PRIOR_INFORMATION)
    stated = state.worker_rules[prediction.worker].skill
    untried = max(log_odds(stated) + math.log(state.rules[0].labels - 1), UNTRIED) if stated else UNTRIED
    most = (untried + NATS_PER_INFORMATION * information) * NAT / max(prediction.lead, 1)
    return float(min(max(weight, 0.0), MOST_WEIGHT, most))


@kernel
def weigh_prediction(state: State, task: Task, entry: Entry) -> None:
    """Several models count as their mean until truths say more, since they may be copies of one."""
    weight = model_weight(state, entry) / (task.predictions * NAT)
    state.scratch[entry.label].excess += weight * entry.lead
    state.scratch[entry.second].excess += weight * entry.second_lead


@kernel
def score_models(state: State, task: Task, sign: int) -> None:
    """Against the task's truth. The scratch array must hold its posterior."""
    scratch, real, total = state.scratch, credence(state, float(task.answers)), 0.0
    for label in range(state.rules[0].labels):
        total += math.pow(scratch[label].posterior, real)
    row = task.first
    while row:
        entry = state.entries[row]
        if entry.kind == PREDICTION:
            mean = square = shown = 0.0
            for label, lead in ((entry.label, entry.lead), (entry.second, entry.second_lead)):
                chance, nats = math.pow(scratch[label].posterior, real) / total, real * lead / NAT
                mean, square = mean + chance * nats, square + chance * nats * nats
                shown += nats * (label == task.truth)
            counts, information = state.workers[entry.worker], (square - mean * mean) / task.predictions
            step = information * model_weight(state, entry) + (shown - mean) / task.predictions
            counts.weight += sign * round(ONE * step)
            counts.information += sign * round(ONE * information)
        row = entry.next
