"""A check: whether an answer, or a truth, agrees with the label that leads among its task's earlier answers.

Its chance is predicted from those answers, the pool's accuracy and the mix of labels. So it does not matter which tasks
get a further answer or a truth, or in which order. Nothing comes from the model that decides tasks, which would learn a
shift and so hide it.
"""

import math
from typing import NamedTuple

from stream_app.engine.compiled import kernel
from stream_app.engine.detectors.mix import true_share
from stream_app.engine.detectors.records import LABEL_SLOTS, LEAD_BINS, PLAIN_CONTEXTS
from stream_app.engine.state.layout import ANONYMOUS, MOST_WITNESSES, NAT, NO_LABEL, TRUTH, Evidence, State
from stream_app.engine.stopping.adaptive import is_probe

UNLIKELIEST = 0.04  # nothing is certain, so no single check is strong evidence


class Check(NamedTuple):
    agreed: bool
    reference: int
    """The leading label, or the truth if that came first."""
    gold: bool
    """Whether a truth is involved."""
    fair: bool
    """Under a price of errors, which tasks get checked depends on who answered what, and moves with the price. Then
    only the random second answers and gold that came first are a fair sample."""
    context: int
    """A number for the earlier answers for and against the reference, a model's view of it, and `gold`."""
    chance: float
    slope: float
    """How the chance grows with everyone's accuracy. Each worker's part of it is in the watch's `slopes`."""


@kernel
def checked_worker(evidence: Evidence, place: int) -> int:
    """The check is about the task's earlier workers, and then about the one who answered, if any."""
    if place < evidence.witness_count:
        return int(evidence.witnesses[place].worker)
    return ANONYMOUS if evidence.kind == TRUTH else int(evidence.worker)


@kernel
def make_check(state: State, evidence: Evidence) -> Check:
    """Every worker is right with the same chance, and errs evenly: the one-coin model."""
    watch, count = state.gauges[0].watch, evidence.witness_count
    truth = evidence.before.truth + 0  # widened, as is the other reference
    accuracy, others, slopes = watch.baseline.accuracy, state.rules[0].options - 1, watch.slopes
    for place in range(len(slopes)):
        slopes[place] = 0.0
    if truth != NO_LABEL:
        slopes[count] = 1.0
        return Check(evidence.label == truth, truth, True, True, _context(evidence, 0, True, truth), accuracy, 1.0)

    wrong = (1 - accuracy) / others
    reference, votes, total, lead = NO_LABEL, 0, 1.0, 0.0
    for place in range(count):
        label = int(evidence.witnesses[place].label)
        backers, share = _votes(evidence, label), true_share(state, label)
        slopes[place] = share * (accuracy / wrong) ** backers  # for now, the weight of this worker's label
        total += (slopes[place] - share) / backers
        if backers > votes:
            reference, votes, lead = label, backers, slopes[place]

    sure, gold = lead / total, evidence.kind == TRUTH
    floor, span = (0.0, 1.0) if gold else (wrong, accuracy - wrong)
    slopes[count] = slope = 0.0 if gold else sure - (1 - sure) / others
    for place in range(count):
        backs = evidence.witnesses[place].label == reference
        slopes[place] = span * sure * (backs - slopes[place] / total) / (accuracy * (1 - accuracy))
        slope += slopes[place]
    context, fair = _context(evidence, votes, gold, reference), not state.rules[0].prices_errors
    if not fair and count == 1 and not gold and is_probe(state, evidence.after):
        sureness = min(lead_bin(evidence.predictions[0].lead), 3) if evidence.prediction_count else 0
        context, fair = LABEL_SLOTS + 2 * (1 + sureness), True  # those of no votes and some dissent are free
    return Check(evidence.label == reference, reference, gold, fair, context, floor + span * sure, slope)


@kernel
def _context(evidence: Evidence, votes: int, gold: bool, reference: int) -> int:
    dissent = evidence.witness_count - votes if votes else 0
    if evidence.prediction_count and votes:  # people do worse where a model is unsure, or disagrees with them
        prediction = evidence.predictions[0]
        backing = 2 * lead_bin(prediction.lead) + (prediction.label == reference)
        pattern = 2 * min(votes - 1, 2) + min(dissent, 1)
        return int(PLAIN_CONTEXTS + 2 * (6 * backing + pattern) + gold)
    if votes + dissent == 1 and not gold:  # some first answers get a second more often than others
        return reference % LABEL_SLOTS
    return int(LABEL_SLOTS + 2 * (MOST_WITNESSES * votes + dissent) + gold)


@kernel
def _votes(evidence: Evidence, label: int) -> int:
    votes = 0
    for place in range(evidence.witness_count):
        votes += evidence.witnesses[place].label == label
    return votes


@kernel
def log_ratio(agreed: bool, chance: float, move: float) -> float:
    """Of the check's likelihood, had its chance moved so far. No move makes a hit or a miss three times as rare."""
    chance = min(max(chance, 0.001), 1 - UNLIKELIEST) if move < 0 else min(max(chance, UNLIKELIEST), 0.999)
    moved = min(max(chance + move, chance / 3), 1 - (1 - chance) / 3)
    return math.log(moved / chance if agreed else (1 - moved) / (1 - chance))


@kernel
def lead_bin(lead: int) -> int:
    """A prediction's log-odds, in whole nats."""
    return min(lead // NAT, LEAD_BINS - 1)


@kernel
def likely(chance: float) -> float:
    return min(max(chance, UNLIKELIEST), 1 - UNLIKELIEST)
