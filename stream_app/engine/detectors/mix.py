"""The mix of labels. A change in it is no shift, but it changes what to expect.

A mix is kept as each label's share less an even one, so that zero is a fair start.
"""

import math

from stream_app.engine.compiled import kernel
from stream_app.engine.detectors.records import LABEL_SLOTS
from stream_app.engine.record import Table
from stream_app.engine.state.layout import State

RECENT, LASTING = 120, 400  # first answers
EVEN_STRENGTH = 10  # first answers that an even mix is worth at the start
RECENT_NOISE, LASTING_NOISE = 0.06, 0.04  # distances that these mixes seldom pass by chance
FLATTENING = 0.8  # a fall of accuracy alone makes the answers more even, by about this factor
DAMPING = 0.02  # the answers of a weak pool say little about which labels are true
ODD_RUN = 2.5  # nats: a worker on so unlikely a run of one label may be ignoring the tasks
ODD_STRIDE = 8  # of such a run, one answer in so many counts, in case all tasks do have that label


@kernel
def slots(state: State) -> int:
    return int(min(state.rules[0].labels, LABEL_SLOTS))


@kernel
def note_first_answer(state: State, worker: int, label: int) -> None:
    """Only first answers are a fair sample, as the later ones are bought where the first leaves doubt."""
    watch, run = state.gauges[0].watch, state.worker_gauges[worker].run
    if run.answers * -math.log(max(answer_share(state, int(run.label)), 1e-3)) > ODD_RUN and run.answers % ODD_STRIDE:
        return
    watch.first_answers += 1
    count = watch.first_answers + EVEN_STRENGTH
    for slot in range(slots(state)):
        excess = (slot == label % LABEL_SLOTS) - 1 / slots(state)
        watch.mix[slot] += (excess - watch.mix[slot]) / min(count, RECENT)
        watch.lasting_mix[slot] += (excess - watch.lasting_mix[slot]) / min(count, LASTING)
    if _distance(state, watch.lasting_mix, watch.baseline.mix, 1.0) > RECENT_NOISE:
        watch.unsteady_until = watch.first_answers + 2 * LASTING


@kernel
def answer_share(state: State, label: int) -> float:
    """Of the recent first answers."""
    return float((1 + state.gauges[0].watch.mix[label % LABEL_SLOTS] * slots(state)) / state.rules[0].labels)


@kernel
def true_share(state: State, label: int) -> float:
    """Of the recent tasks: wrong answers make the mix look more even than it is."""
    accuracy, labels = state.gauges[0].watch.baseline.accuracy, state.rules[0].labels
    clarity = accuracy - (1 - accuracy) / (labels - 1)
    share = 1 / labels + (answer_share(state, label) - 1 / labels) * clarity / (clarity * clarity + DAMPING)
    return float(min(max(share, 0.02 / (labels - 1)), 0.98))


@kernel
def mix_change(state: State) -> float:
    """How far the recent mix is from the baseline's, beyond what chance or a fall of accuracy would explain."""
    watch = state.gauges[0].watch
    usual, overlap, length = watch.baseline.mix, 0.0, 1e-9
    for slot in range(slots(state)):
        overlap += usual[slot] * watch.mix[slot]
        length += usual[slot] ** 2
    scale = min(max(overlap / length, FLATTENING), 1.0)
    recent, lasting = _distance(state, watch.mix, usual, scale), _distance(state, watch.lasting_mix, usual, scale)
    return max(recent - RECENT_NOISE, lasting - LASTING_NOISE, 0.0)


@kernel
def is_mix_steady(state: State) -> bool:
    """A stricter test, which also notices a small change that lasts."""
    watch = state.gauges[0].watch
    recent = _distance(state, watch.mix, watch.baseline.mix, 1.0)
    return bool(recent < RECENT_NOISE and watch.first_answers >= watch.unsteady_until)


@kernel
def _distance(state: State, mix: Table, other: Table, scale: float) -> float:
    """With two labels, it is the change in either's share."""
    square = 0.0
    for slot in range(slots(state)):
        square += (mix[slot] - scale * other[slot]) ** 2
    return math.sqrt(square / 2)
