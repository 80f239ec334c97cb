"""What checks are like while the pool is as it was.

Real crowds agree more or less than their accuracy predicts: some tasks are hard for everyone. So each context and each
task type has an accuracy of its own, at which its checks hold no evidence for a fall or a rise.
"""

from typing import NamedTuple

from stream_app.engine.compiled import kernel
from stream_app.engine.detectors.checks import Check, likely
from stream_app.engine.detectors.means import add, follow, kept
from stream_app.engine.detectors.records import Baseline, Stratum
from stream_app.engine.detectors.standing import edge
from stream_app.engine.state.layout import UNTYPED, Evidence, State

FIRST_GUESS = 0.8
GUESS_STRENGTH = 100  # the information that a guess of the accuracy is worth: about ten checks
EDGE_STRENGTH = 10  # the same, for the guess that half of a worker's measured edge is real
CONTEXT_STRENGTH = 3  # checks, that the model's own chance is worth in a context
TRUSTED_AFTER, CONTEXT_TRUSTED_AFTER = 100, 60  # checks: with so few in the baseline, evidence counts half
TYPE_TRUSTED_AFTER = 200  # a new type of task may be harder, which is no shift of the pool
COMMON_CHECKS = 200  # over which is measured how far the whole pool is off its baseline


class Expectation(NamedTuple):
    chance: float
    """Of agreement, given who answered first."""
    typical: float
    """The same among typical workers."""
    first: float
    variance: float
    by_context: float
    by_type: float
    """The accuracy that the context and the task's type add."""
    trust: float
    """How well the baseline knows such checks."""


@kernel
def expect(state: State, evidence: Evidence, check: Check) -> Expectation:
    watch = state.gauges[0].watch
    baseline = watch.baseline
    context = baseline.by_context[check.context]
    by_context = _excess(context, baseline.accuracy)
    trust = _trust(baseline.checks, TRUSTED_AFTER) * _trust(context.checks, CONTEXT_TRUSTED_AFTER)
    by_type = 0.0
    if evidence.after.type != UNTYPED:
        task_type = state.type_gauges[evidence.after.type].excess
        by_type = _excess(task_type, 0.0)
        trust *= _trust(task_type.checks, TYPE_TRUSTED_AFTER)
    typical = check.chance + check.slope * (by_context + by_type)
    shown = (baseline.by_first.total + EDGE_STRENGTH / 2) / (baseline.by_first.weight + EDGE_STRENGTH)
    first = _first_edge(state, evidence)
    chance = typical + shown * first
    return Expectation(chance, typical, first, likely(typical) * (1 - likely(typical)), by_context, by_type, trust)


@kernel
def learn_baseline(state: State, evidence: Evidence, check: Check, expected: Expectation) -> None:
    """One step of Fisher scoring for each estimate."""
    baseline = state.gauges[0].watch.baseline
    information = check.slope**2 / expected.variance
    score = check.slope * (check.agreed - expected.chance) / expected.variance
    unexplained = score + information * expected.by_context
    context = baseline.by_context[check.context]
    context.checks += 1
    add(context, kept(context.checks), information, unexplained + information * baseline.accuracy)
    if evidence.after.type != UNTYPED:
        task_type = state.type_gauges[evidence.after.type].excess
        task_type.checks += 1
        add(task_type, 1.0, information, score + information * expected.by_type)
    add(state.gauges[0].watch.residuals, 1.0, information, score)
    first, residual = expected.first, check.agreed - expected.typical
    add(
        baseline.by_first, kept(baseline.checks + 2), first**2 / expected.variance, first * residual / expected.variance
    )
    add(baseline.common, 1 - 1 / COMMON_CHECKS, information, score)
    baseline.checks += 1
    baseline.precision = kept(baseline.checks) * baseline.precision + information
    set_accuracy(state, baseline.accuracy + unexplained / (baseline.precision + GUESS_STRENGTH))
    follow(baseline.mix, state.gauges[0].watch.mix, 1 - kept(baseline.checks), state.rules[0].labels)


@kernel
def common_move(baseline: Baseline) -> float:
    """The accuracy that the latest checks show above the baseline."""
    return float(baseline.common.total / (baseline.common.weight + GUESS_STRENGTH))


@kernel
def set_accuracy(state: State, accuracy: float) -> None:
    """Kept above guessing, where agreement would say nothing."""
    state.gauges[0].watch.baseline.accuracy = min(max(accuracy, 1 / state.rules[0].options + 0.05), 0.98)


@kernel
def restart_baseline(state: State) -> None:
    """After a shift, and under a new policy, which may check quite other tasks."""
    watch = state.gauges[0].watch
    baseline = watch.baseline
    baseline.start, baseline.checks, baseline.precision = watch.clock, 0.0, 0.0
    add(baseline.common, 0.0, 0.0, 0.0)
    for context in range(len(baseline.by_context)):
        baseline.by_context[context].checks = 0.0
        add(baseline.by_context[context], 0.0, 0.0, 0.0)
    for way in range(len(watch.cusums)):
        watch.cusums[way].statistic = 0.0
    watch.split.statistic = watch.split.variance = 0.0


@kernel
def _first_edge(state: State, evidence: Evidence) -> float:
    """What the first worker adds to the chance. Tasks that get a second answer are often those of weak workers."""
    watch = state.gauges[0].watch
    if evidence.witness_count != 1:
        return 0.0
    return float(watch.slopes[0] * (edge(state, evidence.witnesses[0].worker) - watch.turnout.latest))


@kernel
def _excess(stratum: Stratum, level: float) -> float:
    shrinkage = stratum.checks / (stratum.checks + CONTEXT_STRENGTH)
    return float(shrinkage * (stratum.total - level * stratum.weight) / (stratum.weight + 0.1))


@kernel
def _trust(checks: float, half: float) -> float:
    return checks / (checks + half)
