"""What a task's answers say about its label if workers err independently: Dawid and Skene's model."""

import math

from stream_app.engine.compiled import inlined_kernel, kernel
from stream_app.engine.model.difficulty import type_effect
from stream_app.engine.model.predictions import weigh_prediction
from stream_app.engine.model.scale import nearness, tilt
from stream_app.engine.model.skill import class_ease, class_skill, pool_skill, shifted, worker_skill
from stream_app.engine.state.layout import ANSWER, CONFUSION_BINS, HABIT_BINS, ONE, PER_BYTE, PREDICTION, State, Task

SHARE_STRENGTH = 5  # tasks of each label that even shares are worth
CLEAR_EDGE = 0.4  # of the way from a guess to certainty: with such skill on a label, its share is believed in full
CONFUSION_STRENGTH = 4  # wrong answers for each other label that an even spread of the pool's errors is worth
HABIT_STRENGTH = 4  # the same for the pool's spread, as the prior of one worker's
OWN_STRENGTH = 10  # wrong answers under one truth, that the worker's habit under all truths is worth
FOLD_EVERY = 16  # answers, whose product cannot underflow
DEEPEST = 40.0  # nats below the leader: what lies deeper is kept as a logarithm
SAFE_LEAD, GREATEST_STEP = 20.0, 14.0  # nats: where confidence stops growing, and the most that one answer is worth


@inlined_kernel
def _label_share(state: State, label: int, skill: float) -> float:
    """The share of tasks that have this label, given the pool's skill on it.

    It leads the others by much only if workers recognise the label. Consensus would otherwise give a weak crowd's tasks
    to the commonest label, and so make it commoner still.
    """
    labels, prior = state.rules[0].options, ONE * SHARE_STRENGTH
    share = (state.pool_labels[label].taught + prior) / (state.pool[0].taught + prior * labels)
    trust = (max(skill * labels - 1, 0.0) / (labels - 1) / CLEAR_EDGE) ** 3
    if trust >= 1:
        return float(share)
    believed = (1 - share) / (labels - 1) / (1 - trust) ** 2  # up to here in full, and the rest in part
    return float(min(share, believed + (share - believed) * trust))


@kernel
def weigh_answers(state: State, task: Task) -> None:
    """Fill the scratch array with each label's posterior and votes, and note the two likeliest on the task.

    A question with a condition is weighed as if it applied, which its own replies can neither show nor refute.
    """
    scratch, pool, shares = state.scratch, pool_skill(state), 0.0
    for label in range(state.rules[0].first_label, state.rules[0].labels):
        scratch[label].votes, scratch[label].excess = 0, 0.0
        scratch[label].ease = class_ease(state, label, pool)
        scratch[label].share = _label_share(state, label, shifted(pool, scratch[label].ease))
        shares += scratch[label].share
    for label in range(state.rules[0].first_label, state.rules[0].labels):
        scratch[label].posterior = scratch[label].share = scratch[label].share / shares
    pull, towards = type_effect(state, task.type, pool)
    row, answers = task.first, 0
    while row:
        entry = state.entries[row]
        if entry.kind == ANSWER:
            answers += 1
            _weigh(state, entry.worker, entry.label, pull, towards, answers == task.answers)
            if answers % FOLD_EVERY == 0:
                _fold(state)
        elif entry.kind == PREDICTION:
            weigh_prediction(state, task, entry)
        row = entry.next
    if answers >= FOLD_EVERY or task.predictions:
        _fold(state)
    _rank(state, task)


@kernel
def _weigh(state: State, worker: int, answer: int, pull: float, towards: float, is_last: bool) -> None:
    scratch, labels, overall = state.scratch, state.rules[0].labels, worker_skill(state, worker)
    rivals = rivals_after = own = own_likelihood = alone = 0.0
    for truth in range(state.rules[0].first_label, labels):
        skill = class_skill(state, worker, truth, shifted(overall, scratch[truth].ease))
        skill += pull * (towards - skill)
        likelihood = skill if truth == answer else (1 - skill) * error_share(state, worker, truth, answer)
        if truth == answer:
            own, own_likelihood = scratch[truth].posterior, likelihood
        else:
            rivals += scratch[truth].posterior
            rivals_after += scratch[truth].posterior * likelihood
        scratch[truth].posterior *= likelihood
        alone += scratch[truth].share * likelihood
    scratch[answer].votes += 1
    if is_last:
        state.progress[0].coherence = (own * own_likelihood + rivals_after) / (own + rivals) / alone
        state.progress[0].step = abs(math.log(own_likelihood * rivals / rivals_after))


@kernel
def _fold(state: State) -> None:
    """Scale the posterior to its leader. A label that fell to zero could never come back."""
    scratch, top = state.scratch, -math.inf
    for label in range(state.rules[0].first_label, state.rules[0].labels):
        scratch[label].excess += math.log(scratch[label].posterior)
        top = max(top, scratch[label].excess)
    for label in range(state.rules[0].first_label, state.rules[0].labels):
        depth = top - scratch[label].excess
        scratch[label].posterior, scratch[label].excess = math.exp(-min(depth, DEEPEST)), min(DEEPEST - depth, 0.0)


@inlined_kernel
def error_share(state: State, worker: int, truth: int, answer: int) -> float:
    """Of this worker's wrong answers under this truth, the share that is this answer."""
    labels = state.rules[0].options
    if labels == 2:
        return 1.0
    counts, slot = state.pool_labels[truth], answer % CONFUSION_BINS
    sharing, prior = _sharing(state, truth, slot, CONFUSION_BINS), ONE * CONFUSION_STRENGTH
    even = (labels - 1) * nearness(state, truth, answer) if state.rules[0].ordered else 1.0
    usual = (counts.confused_with[slot] / sharing + prior * even) / (counts.confusions + prior * (labels - 1.0))
    if state.rules[0].ordered:
        usual *= tilt(state, worker, truth, answer)
    own = state.worker_labels[worker, truth]
    wrong, prior = state.workers[worker].seen - state.workers[worker].right - own.misused, ONE * HABIT_STRENGTH
    habit = (state.worker_labels[worker, answer].misused + prior * (labels - 1) * usual) / (
        wrong + prior * (labels - 1)
    )
    if state.rules[0].ordered:  # a label is misused mostly for its neighbours
        habit = usual
    if own.seen == own.right:
        return float(habit)
    wrong, slot, prior = 0, answer % HABIT_BINS, ONE * OWN_STRENGTH
    for other in range(HABIT_BINS):
        wrong += max(own.confused_with[other], 0)  # a lesson from before a fade or an upgrade takes back too much
    return float(
        (max(own.confused_with[slot], 0) / _sharing(state, truth, slot, HABIT_BINS) + prior * habit) / (wrong + prior)
    )


@inlined_kernel
def _sharing(state: State, truth: int, slot: int, bins: int) -> int:
    """The wrong labels that fall into this bin."""
    rules = state.rules[0]
    return int(max((rules.labels - 1 - slot) // bins + (truth % bins != slot) - (slot < rules.first_label), 1))


@kernel
def _rank(state: State, task: Task) -> None:
    """Of labels that are equally likely, the first comes first."""
    scratch, lowest, labels = state.scratch, state.rules[0].first_label, state.rules[0].labels
    first, second, total = lowest, lowest + 1, scratch[lowest].posterior
    for label in range(lowest + 1, labels):
        total += scratch[label].posterior
        if beats(scratch[label].posterior, scratch[first].posterior):
            first, second = label, first
        elif beats(scratch[label].posterior, scratch[second].posterior):
            second = label
    task.leeway = 2**30
    for label in range(lowest, labels):
        scratch[label].posterior /= total
        if label != first:
            by_odds = (DEEPEST * (scratch[label].excess < 0) - scratch[label].excess - SAFE_LEAD) / GREATEST_STEP
            task.leeway = max(min(task.leeway, int(by_odds), scratch[first].votes - scratch[label].votes - 1), 0)
    task.likeliest, task.likeliest_chance = first, round(PER_BYTE * scratch[first].posterior)
    task.runner_up, task.runner_up_chance = second, round(PER_BYTE * scratch[second].posterior)


@kernel
def beats(chance: float, other: float) -> bool:
    """Whether it is greater by more than rounding."""
    return chance > other * (1 + 1e-9)
