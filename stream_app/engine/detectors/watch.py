"""Where the detectors see each event."""

from stream_app.engine.compiled import kernel
from stream_app.engine.detectors.answers_per_task import note_cost
from stream_app.engine.detectors.baseline import (
    FIRST_GUESS,
    Expectation,
    common_move,
    expect,
    learn_baseline,
    set_accuracy,
)
from stream_app.engine.detectors.checks import Check, checked_worker, make_check
from stream_app.engine.detectors.mix import mix_change, note_first_answer
from stream_app.engine.detectors.model_drop import watch_models
from stream_app.engine.detectors.pool_shift import judge_pool, weigh_check
from stream_app.engine.detectors.records import PoolWatch
from stream_app.engine.detectors.split import weigh_split
from stream_app.engine.detectors.standing import NOISE, credit, edge
from stream_app.engine.detectors.turnout import is_newcomer, is_turnover, is_wave, note_turnout
from stream_app.engine.detectors.worker_drop import note_label, weigh_run, weigh_worker
from stream_app.engine.model.scale import mirrored
from stream_app.engine.state.layout import (
    ANONYMOUS,
    ANSWER,
    BUDGET,
    ESCALATED,
    MORE_NEEDED,
    MOST_WITNESSES,
    NO_LABEL,
    PREDICTION,
    TRUTH,
    Evidence,
    State,
)

WARM_UP = 80  # checks, before the baseline is good enough to judge a worker by


@kernel
def watch_event(state: State, evidence: Evidence) -> None:
    """An edit is no new evidence."""
    watch, task, worker = state.gauges[0].watch, evidence.before, evidence.worker
    if not evidence.replaces and evidence.kind in (ANSWER, TRUTH, PREDICTION):
        watch_models(state, evidence)
    if evidence.replaces or not (
        evidence.kind == ANSWER or (evidence.kind == TRUTH and _is_fair_gold(watch, evidence))
    ):
        return
    if not watch.baseline.accuracy:
        set_accuracy(state, FIRST_GUESS)
    if evidence.kind == ANSWER:
        if state.worker_gauges[worker].answers == 1:
            state.worker_gauges[worker].joined = watch.clock
        note_turnout(state, worker)
        if not task.answers:
            watch.wants_gold = True
            # A wave of bots must not pass for a new mix of labels.
            doubtful = is_wave(watch.turnout) and is_newcomer(state, worker) and not is_turnover(watch)
            if not doubtful:
                note_first_answer(state, worker, evidence.label)
    else:
        watch.wants_gold = False
    if evidence.witness_count or task.truth != NO_LABEL:
        _check(state, evidence)
    elif worker != ANONYMOUS:
        note_label(state, worker, _picked(state, evidence))


@kernel
def watch_cost(state: State, evidence: Evidence) -> None:
    """For an event of an open task. Neither closing tasks nor an empty purse changes what they take."""
    task = evidence.after
    if evidence.kind == ANSWER and task.reason != BUDGET:
        note_cost(state, task.answers, task.reason != MORE_NEEDED, not evidence.bought)


@kernel
def _picked(state: State, evidence: Evidence) -> int:
    """The label as it was shown: whoever always picks the first side gives both, once they are turned back."""
    return mirrored(state, evidence.label) if evidence.swapped else int(evidence.label)


@kernel
def _is_fair_gold(watch: PoolWatch, evidence: Evidence) -> bool:
    """Experts get the tasks that the crowd could not settle, and a batch that nobody asked for may be corrections."""
    task = evidence.before
    first = task.truth == NO_LABEL and evidence.label != NO_LABEL and task.reason != ESCALATED
    return bool(first and evidence.witness_count and (task.audit or watch.wants_gold))


@kernel
def _check(state: State, evidence: Evidence) -> None:
    watch, check = state.gauges[0].watch, make_check(state, evidence)
    expected = expect(state, evidence, check)
    about_pool = evidence.before.answers < MOST_WITNESSES + (evidence.kind == TRUTH)
    if about_pool:
        watch.clock += 1
        weigh_check(state, evidence, check, expected)
        if check.fair:
            weigh_split(state, evidence, check, expected)
    if evidence.kind == ANSWER and evidence.worker != ANONYMOUS:
        note_label(state, evidence.worker, _picked(state, evidence))
    if watch.clock > WARM_UP:
        _check_worker(state, evidence, check, expected, int(evidence.witness_count))
        if evidence.witness_count == 1 and evidence.before.truth == NO_LABEL:
            _check_worker(state, evidence, check, expected, 0)
    if about_pool:
        # A flood of random second answers would soon outweigh the few that make their baseline.
        if not (check.fair and state.rules[0].prices_errors and state.controls[0].suspicious):
            learn_baseline(state, evidence, check, expected)
        judge_pool(state)


@kernel
def _check_worker(state: State, evidence: Evidence, check: Check, expected: Expectation, place: int) -> None:
    """A first answer is checked by the next one, and any other by those before it."""
    watch, worker = state.gauges[0].watch, checked_worker(evidence, place)
    if worker == ANONYMOUS:
        return
    slope, chance, label = watch.slopes[place], expected.chance, _picked(state, evidence)
    if place < evidence.witness_count:
        chance = expected.typical + watch.slopes[1] * edge(state, checked_worker(evidence, 1))
        label = check.reference
    weight, excess = slope * slope, slope * (check.agreed - chance)
    by_mix = slope * check.slope * common_move(watch.baseline) if mix_change(state) else 0.0
    credit(state, worker, weight * NOISE / expected.variance, (excess - by_mix) * NOISE / expected.variance)
    weigh_run(state, worker, label, check.agreed, chance)
    weigh_worker(state, worker, weight, weight * watch.baseline.accuracy + excess)
