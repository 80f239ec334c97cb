"""Ordered labels: near misses are likelier than far ones, some workers rate high or low, and close may be enough."""

import math

from stream_app.engine.compiled import kernel
from stream_app.engine.state.layout import ONE, PER_WORD, State

DECAY = 0.35  # before any evidence, each further step makes an error this much less likely
LEAN_STRENGTH, MOST_LEAN = 3, 0.9  # wrong answers that an even hand is worth; and no direction is ruled out
EXACTNESS = 0.5  # of the allowed errors: what is given up for the exact label, or no task would get a scale's end


@kernel
def is_right(state: State, label: int, truth: int) -> bool:
    rules = state.rules[0]
    return bool(label == truth or (abs(label - truth) <= rules.tolerance and min(label, truth) >= rules.first_label))


@kernel
def mirrored(state: State, label: int) -> int:
    return int(state.rules[0].first_label + state.rules[0].labels - 1 - label)


@kernel
def _room(state: State, truth: int) -> tuple[float, float]:
    """The weight of the errors below the truth, and of those above."""
    below, above = truth - state.rules[0].first_label, state.rules[0].labels - 1 - truth
    return (1 - math.pow(DECAY, below)) / (1 - DECAY), (1 - math.pow(DECAY, above)) / (1 - DECAY)


@kernel
def nearness(state: State, truth: int, answer: int) -> float:
    """This wrong answer's share of the errors, by its distance alone."""
    below, above = _room(state, truth)
    return math.pow(DECAY, abs(answer - truth) - 1) / (below + above)


@kernel
def _upwards(state: State, truth: int) -> float:
    """The mean direction of an even-handed worker's errors: near an end, most can go only one way."""
    below, above = _room(state, truth)
    return (above - below) / (above + below)


@kernel
def lean_shown(state: State, truth: int, answer: int) -> float:
    return (1 if answer > truth else -1) - _upwards(state, truth)


@kernel
def lean(state: State, worker: int) -> float:
    """From -1, if the worker errs only downwards, to 1."""
    counts = state.workers[worker]
    return float(
        min(max(counts.lean / (max(counts.seen - counts.right, 0) + ONE * LEAN_STRENGTH), -MOST_LEAN), MOST_LEAN)
    )


@kernel
def tilt(state: State, worker: int, truth: int, answer: int) -> float:
    """How many times likelier the worker's lean makes this wrong answer."""
    own = lean(state, worker)
    return (1 + (own if answer > truth else -own)) / (1 + own * _upwards(state, truth))


@kernel
def chance_within(state: State, label: int) -> float:
    """That the label counts as right. The scratch array must hold the task's posterior, as for the next two."""
    rules, chance = state.rules[0], 0.0
    for truth in range(max(label - rules.tolerance, 0), min(label + rules.tolerance + 1, rules.labels)):
        chance += state.scratch[truth].posterior * is_right(state, label, truth)
    return chance


@kernel
def safest_label(state: State) -> int:
    rules, safest, most = state.rules[0], 0, 0.0
    for label in range(rules.labels):
        worth = chance_within(state, label) + EXACTNESS * (1 - rules.target) * state.scratch[label].posterior
        if worth > most:
            safest, most = label, worth
    return safest


@kernel
def expected_rating(state: State, credence: float) -> int:
    total = rating = 0.0
    for label in range(state.rules[0].first_label, state.rules[0].labels):
        chance = math.pow(state.scratch[label].posterior, credence)
        total, rating = total + chance, rating + chance * state.label_rules[label].rating
    return round(PER_WORD * rating / total)
