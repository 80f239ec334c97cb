"""`worker_drop` for a model: its predictions are right less often than they were, or it has become less sure.

A prediction is checked against its task's first answer or, where the task needed none, against its truth. Which tasks
get either depends on how sure the models were, so each degree of that has a baseline of its own.
"""

import math

from stream_app.engine.compiled import kernel
from stream_app.engine.detectors.baseline import restart_baseline
from stream_app.engine.detectors.checks import lead_bin, log_ratio
from stream_app.engine.detectors.means import add
from stream_app.engine.detectors.mix import mix_change
from stream_app.engine.detectors.pool_shift import declare_shift
from stream_app.engine.detectors.records import FALL, LEAD_BINS, WORKER_DROP, ModelTest, ModelWatch, PoolWatch
from stream_app.engine.model.fading import fade_worker
from stream_app.engine.state.layout import ANSWER, NAT, NO_LABEL, PREDICTION, Evidence, State

LOSS = 0.25  # the share of its agreement beyond chance that a model is suspected to have lost
THRESHOLD = 11.0  # nats, also for a recovery
TRUSTED_AFTER = 50  # checks: with so few in a baseline, evidence counts half
VERDICT = 4.0  # nats, for whether the pool or the model fell
POOL_SHOWN = 0.4  # of a fall that the pool causes, at least so much shows in its own checks
SURENESS_SHOWN = 0.7  # of a fall in confidence, so much shows in agreement
PROBES = 50  # checks
RECENT, LESS_SURE = 400, 0.04  # predictions, and the fall in their mean confidence


@kernel
def watch_models(state: State, evidence: Evidence) -> None:
    """For a new prediction, answer or truth."""
    task = evidence.before
    if evidence.kind == PREDICTION:
        _note_confidence(state, evidence.worker, evidence.lead)
        gold = task.truth != NO_LABEL and not task.answers
        if gold or evidence.witness_count:
            reference = task.truth if gold else evidence.witnesses[0].label
            _check(state, evidence.worker, lead_bin(evidence.lead), evidence.label == reference, gold)
    elif not task.answers and task.truth == NO_LABEL and evidence.label != NO_LABEL:
        dissent = False
        for place in range(evidence.prediction_count):
            dissent |= evidence.predictions[place].label != evidence.predictions[0].label
        for place in range(evidence.prediction_count):
            prediction = evidence.predictions[place]
            stratum = lead_bin(prediction.lead) + LEAD_BINS * dissent
            _check(state, prediction.worker, stratum, prediction.label == evidence.label, evidence.kind != ANSWER)


@kernel
def _watched(state: State, worker: int) -> ModelWatch:
    """A new model takes the place of the oldest."""
    gauges, standing = state.gauges[0], state.worker_gauges[worker]
    model = gauges.models[standing.model_number % len(gauges.models)]
    if not standing.model_number or model.number != standing.model_number:
        gauges.model_count += 1
        model = gauges.models[gauges.model_count % len(gauges.models)]
        model.number = standing.model_number = gauges.model_count
        model.predictions = 0.0
        for gold in range(2):
            _restart(model.tests[gold], 0.0)
    return model


@kernel
def _note_confidence(state: State, worker: int, lead: int) -> None:
    model, standing = _watched(state, worker), state.worker_gauges[worker]
    confidence = 1 / (1 + (state.rules[0].options - 1) * math.exp(-(lead / NAT)))
    model.predictions += 1
    model.confidence += (confidence - model.confidence) / min(model.predictions, RECENT)
    fall = model.usual_confidence - model.confidence
    if not standing.turns & 1:
        model.usual_confidence += (confidence - model.usual_confidence) / model.predictions
        if model.predictions > RECENT and fall > LESS_SURE:
            model.less_sure = True
            _turn(state, worker, model.usual_confidence, model.confidence, float(RECENT))
    elif model.less_sure and fall < LESS_SURE / 3:
        _turn(state, worker, model.usual_confidence, model.confidence, float(RECENT))


@kernel
def _check(state: State, worker: int, stratum: int, agreed: bool, gold: bool) -> None:
    """In an incident the baseline stands still, and the CUSUM looks for a return to it."""
    watch, model = state.gauges[0].watch, _watched(state, worker)
    test, fallen = model.tests[int(gold)], state.worker_gauges[worker].turns & 1
    if fallen and model.less_sure:
        return
    if not gold and not fallen and test.start < watch.finding.end:  # agreement with a pool that has since shifted
        _restart(test, watch.finding.end)
    usual = test.agreement[stratum]
    chance = (usual.total + 1) / (usual.weight + 2)
    chance += SURENESS_SHOWN * (model.usual_confidence - model.confidence)  # being less sure is no excuse
    if test.statistic <= 0:
        test.statistic = test.checks = test.hits = test.expected = 0.0
        test.began = watch.clock
        add(test.pool, 0.0, watch.residuals.weight, watch.residuals.total)
    test.checks, test.hits, test.expected = test.checks + 1, test.hits + agreed, test.expected + chance
    move = -LOSS * max(chance - 1 / state.rules[0].options, 0.0)
    gain = usual.weight / (usual.weight + TRUSTED_AFTER) * log_ratio(agreed, chance - mix_change(state), move)
    test.statistic += -gain if fallen else gain
    before, after = test.expected / test.checks, test.hits / test.checks
    if fallen:
        if test.statistic > THRESHOLD:
            _turn(state, worker, before, after, test.checks)
        return
    if test.statistic < THRESHOLD / 2:
        add(usual, 1.0, 1.0, 1.0 * agreed)
    elif not gold:  # second answers tell whether it is the pool that fell
        state.controls[0].suspicious, watch.suspicious_until = True, watch.clock + PROBES
    if test.statistic > THRESHOLD:
        against_pool = -math.inf if gold else _evidence_against_pool(watch, test, after - before)
        if against_pool > VERDICT:
            accuracy = watch.baseline.accuracy
            declare_shift(state, FALL, test.began, accuracy, accuracy + after - before)
        elif against_pool < -VERDICT:
            model.less_sure = False
            _turn(state, worker, before, after, test.checks)


@kernel
def _evidence_against_pool(watch: PoolWatch, test: ModelTest, move: float) -> float:
    """People and a model agree less if either got worse. If it was the people, they also agree less with each other."""
    information, score = watch.residuals.weight - test.pool.weight, watch.residuals.total - test.pool.total
    return float(POOL_SHOWN * move * (score - POOL_SHOWN * move * information / 2))


@kernel
def _restart(test: ModelTest, start: float) -> None:
    test.start, test.statistic = start, 0.0
    for stratum in range(len(test.agreement)):
        add(test.agreement[stratum], 0.0, 0.0, 0.0)


@kernel
def _turn(state: State, worker: int, before: float, after: float, checks: float) -> None:
    if state.worker_rules[worker].blocked:
        return
    model, standing = _watched(state, worker), state.worker_gauges[worker]
    standing.before, standing.after, standing.checks, standing.unreported = before, after, checks, 1.0
    standing.turns += 1
    model.tests[0].statistic = model.tests[1].statistic = 0.0
    fade_worker(state, worker)
    restart_baseline(state)  # the crowd now gets other tasks
    state.progress[0].signals |= 1 << WORKER_DROP
