"""`pool_shift`: one CUSUM for each way in which the pool's accuracy may have moved, and tests of split and turnout."""

import math

from stream_app.engine.compiled import kernel
from stream_app.engine.detectors.baseline import Expectation, common_move, restart_baseline, set_accuracy
from stream_app.engine.detectors.checks import Check, checked_worker, likely, log_ratio
from stream_app.engine.detectors.incidents import open_anew, set_open
from stream_app.engine.detectors.means import RECENCY, add
from stream_app.engine.detectors.mix import is_mix_steady, mix_change, slots
from stream_app.engine.detectors.records import (
    BOTS,
    FALL,
    GOLD_FALL,
    LABEL_SLOTS,
    POOL_SHIFT,
    SPLIT,
    TURNOUT,
    WEAK_NEWCOMERS,
    PoolWatch,
)
from stream_app.engine.detectors.split import LEAST_WINDOW, WINDOW_GAPS, split_deviations
from stream_app.engine.detectors.standing import newness
from stream_app.engine.detectors.turnout import (
    NEWCOMER_ANSWERS,
    RECENT,
    have_weaker_taken_over,
    is_newcomer,
    is_turnover,
    is_wave,
    restart_turnout,
)
from stream_app.engine.model.fading import fade_pool
from stream_app.engine.state.layout import ANONYMOUS, ANSWER, Evidence, State

# docs/alerts.md has the delays and the false alarms that these give.
MOVES = (-0.05, -0.09, 0.08, -0.2, -0.25)  # by way: the change of accuracy that is looked for
THRESHOLD = 13.0  # nats
WAVE_THRESHOLD, BOTS_THRESHOLD = 8.0, 10.0  # waves of newcomers are rare, so they have few chances of a false alarm
SPLIT_THRESHOLD = 4.8  # standard deviations
SPLIT_AFTER = 2000  # checks: until then the model is still changing which tasks it asks about

MIX_ALLOWANCE = 1.5  # accuracy that a change of the mix may explain, since some labels are harder than others
MIX_DELAY = 400  # checks, in which a new mix shows in full
BOT_SHARE = 0.75  # of a wave's answers
LEAST_REGULARS = 0.4  # of the answers: with fewer, bots cannot be told from a new crowd with a new mix
CALM_DRAIN = 0.02  # nats for each check outside a wave, so that a few bad newcomers are no shift
FULL_SPACING = 8  # answers: one worker's closer ones count less, as they are about that worker
SUSPICIOUS = 3.0  # nats for a fall, at which more tasks get a second answer
HINT, HINT_LASTS = 0.06, 200  # a fall in checks that are no fair sample does the same, for so many checks
SETTLED = 4000  # checks without a further shift end an incident


@kernel
def weigh_check(state: State, evidence: Evidence, check: Check, expected: Expectation) -> None:
    watch = state.gauges[0].watch
    # Only workers who were there before can show that the tasks changed, and not the pool.
    change, wave = 0.0 if is_turnover(watch) else mix_change(state), is_wave(watch.turnout)
    trust = expected.trust * min(watch.turnout.spacing / FULL_SPACING, 1.0)
    priced = state.rules[0].prices_errors
    if priced and common_move(watch.baseline) < -HINT:
        watch.suspicious_until = watch.clock + HINT_LASTS
    for way in range(BOTS + slots(state)):
        cusum = watch.cusums[way]
        if (way == GOLD_FALL and not check.gold) or (way >= WEAK_NEWCOMERS and not wave and cusum.statistic <= 0):
            continue
        if way < WEAK_NEWCOMERS and priced and not (wave or (check.fair and way == FALL)):
            continue  # the fair checks are too few for a baseline that could show a small move
        if cusum.statistic <= 0:
            cusum.statistic, cusum.excused, cusum.start, cusum.before = 0.0, 0.0, watch.clock, watch.baseline.accuracy
            add(cusum.since, 0.0, 0.0, 0.0)
        slope = 1.0 if way == GOLD_FALL else check.slope
        information, score = slope**2 / expected.variance, slope * (check.agreed - expected.chance) / expected.variance
        add(cusum.since, 1.0, information, score + information * watch.baseline.accuracy)
        if way >= WEAK_NEWCOMERS:
            gain = _newcomers_gain(state, evidence, check, expected, way)
            cusum.statistic += trust * (gain if wave else min(gain, 0.0) - CALM_DRAIN)
            continue
        # The baseline goes on learning, so less and less of a move is left to see.
        left = max(1 - (1 + RECENCY) * (watch.clock - cusum.start) / (watch.baseline.checks + 1), 0.3)
        excuse = math.copysign(MIX_ALLOWANCE * change, MOVES[way])
        cusum.statistic += trust * log_ratio(check.agreed, expected.chance + slope * excuse, slope * left * MOVES[way])
        cusum.excused += change * information
        if cusum.statistic > _threshold(watch, way):
            # A new mix shows late, so before an alert its allowance goes to all checks since the CUSUM began.
            owed = max(change * cusum.since.weight - cusum.excused, 0.0)
            cusum.excused += owed
            cusum.statistic -= MIX_ALLOWANCE * owed * abs(MOVES[way])


@kernel
def judge_pool(state: State) -> None:
    """Call it once the check has been learnt from."""
    watch = state.gauges[0].watch
    baseline, cusums, turnout = watch.baseline, watch.cusums, watch.turnout
    fall = max(cusums[FALL].statistic, cusums[WEAK_NEWCOMERS].statistic)
    state.controls[0].suspicious = fall > SUSPICIOUS or watch.clock < watch.suspicious_until
    for way in range(BOTS + slots(state)):
        cusum = cusums[way]
        if cusum.statistic > _threshold(watch, way) and not _awaits_mix(state, way):
            declare_shift(state, way, cusum.start, cusum.before, cusum.since.total / cusum.since.weight)
            return
    if have_weaker_taken_over(turnout):
        start = watch.clock - RECENT * baseline.checks / turnout.answers
        declare_shift(state, TURNOUT, start, baseline.accuracy, baseline.accuracy + turnout.latest - turnout.usual)
    # Workers who lean to one label do better or worse with the mix, and that is no split.
    elif split_deviations(watch.split) > SPLIT_THRESHOLD and baseline.checks > SPLIT_AFTER and is_mix_steady(state):
        start = watch.clock - LEAST_WINDOW - WINDOW_GAPS * watch.split.gap
        declare_shift(state, SPLIT, start, baseline.accuracy, baseline.accuracy + common_move(baseline))
    elif baseline.checks >= SETTLED:
        set_open(state, POOL_SHIFT, False)


@kernel
def _threshold(watch: PoolWatch, way: int) -> float:
    if way >= BOTS:
        return BOTS_THRESHOLD
    return WAVE_THRESHOLD if way == WEAK_NEWCOMERS or is_turnover(watch) else THRESHOLD


@kernel
def _awaits_mix(state: State, way: int) -> bool:
    """Whether the mix has begun to move, and may yet explain a sudden change."""
    watch = state.gauges[0].watch
    sudden = way < WEAK_NEWCOMERS and watch.clock - watch.cusums[way].start < MIX_DELAY
    return sudden and not (is_turnover(watch) or is_mix_steady(state))


@kernel
def _newcomers_gain(state: State, evidence: Evidence, check: Check, expected: Expectation, way: int) -> float:
    """A worker counts as far as they are still unknown, so that a single one cannot raise an alert."""
    if way >= BOTS:
        return _bots_gain(state, evidence, likely(expected.chance if check.agreed else 1 - expected.chance), way - BOTS)
    slope = 0.0
    for place in range(evidence.witness_count + 1):
        worker = checked_worker(evidence, place)
        if worker != ANONYMOUS and state.worker_gauges[worker].answers <= 3 * NEWCOMER_ANSWERS:
            slope += state.gauges[0].watch.slopes[place] * newness(state, worker)
    return log_ratio(check.agreed, expected.chance, slope * MOVES[way])


@kernel
def _bots_gain(state: State, evidence: Evidence, honest_chance: float, slot: int) -> float:
    """A newcomer who has never given another label may be a bot that gives this one."""
    standing = state.worker_gauges[evidence.worker]
    loyal = standing.run.answers == standing.answers - 1 and standing.run.label % LABEL_SLOTS == slot
    suspect = evidence.kind == ANSWER and is_newcomer(state, evidence.worker) and (loyal or standing.answers == 1)
    if not suspect or state.gauges[0].watch.turnout.regulars < LEAST_REGULARS:
        return 0.0
    return math.log(1 - BOT_SHARE + BOT_SHARE * (evidence.label % LABEL_SLOTS == slot) / honest_chance)


@kernel
def declare_shift(state: State, way: int, start: float, before: float, after: float) -> None:
    watch = state.gauges[0].watch
    finding = watch.finding
    finding.turnover = watch.turnout.turnover * is_turnover(watch)
    finding.first_before, finding.held = finding.before, watch.baseline.checks
    set_accuracy(state, after)
    finding.way, finding.start, finding.end = way, max(start, watch.baseline.start), watch.clock
    finding.before, finding.after = before, watch.baseline.accuracy
    restart_baseline(state)
    restart_turnout(watch.turnout)
    fade_pool(state, way != TURNOUT and way < WEAK_NEWCOMERS)
    finding.follows = open_anew(state, POOL_SHIFT)
