"""Each worker's accuracy as the checks show it."""

import math

from stream_app.engine.compiled import kernel
from stream_app.engine.detectors.means import add
from stream_app.engine.detectors.records import Mean
from stream_app.engine.state.layout import State

NOISE = 0.2  # the variance of one check against a truth, which is the unit of a worker's weights
SPREAD = 0.03  # the variance of accuracy between workers: wide, since some are nothing like the rest
LATELY = 600  # the queue's checks: about as many as a clear shift needs to show


@kernel
def edge(state: State, worker: int) -> float:
    """The worker's accuracy above the pool's."""
    career = _career(state, worker)
    return float(career.total / (career.weight + NOISE / SPREAD))


@kernel
def newness(state: State, worker: int) -> float:
    """The share of a worker's edge that their checks have yet to show."""
    return float(1 / (1 + _career(state, worker).weight * SPREAD / NOISE))


@kernel
def credit(state: State, worker: int, weight: float, excess: float) -> None:
    """A check weighs as much as it says about the worker, and shows them `excess / weight` above the pool."""
    watch, standing = state.gauges[0].watch, state.worker_gauges[worker]
    add(_career(state, worker), 1.0, weight, excess)
    keep = math.exp((standing.checked - watch.clock) / LATELY)
    add(standing.lately, keep, weight, weight * watch.baseline.accuracy + excess)
    standing.checked = watch.clock


@kernel
def _career(state: State, worker: int) -> Mean:
    """A shift ends it."""
    standing = state.worker_gauges[worker]
    if standing.checked <= state.gauges[0].watch.finding.end:
        add(standing.career, 0.0, 0.0, 0.0)
    return standing.career
