"""The detectors' part of a queue's arrays."""

from typing import Annotated

from stream_app.engine.record import Array, Int32, Record

POOL_SHIFT, ANSWERS_PER_TASK, TARGET_AT_RISK, BUDGET_LOW, BUDGET_SPENT, TOO_SMALL, WORKER_DROP = range(7)
"""Each is a bit of the signals. All but the last index the gauges' `turns`."""

LABEL_SLOTS = 16  # further labels share these
COST_BINS = 41  # answers per task, up to twice the default cap
STRICTNESS = 17  # numbers, of which a lower one makes a policy looser
LEAD_BINS = 5  # degrees of a model's confidence
WATCHED_MODELS = 6
MOST_WITNESSES = 5  # further answers to one task say more about the task than about the pool
PLAIN_CONTEXTS = LABEL_SLOTS + 2 * (MOST_WITNESSES + 1) * MOST_WITNESSES  # see `checks`
CONTEXTS = PLAIN_CONTEXTS + 2 * LEAD_BINS * 2 * 6  # the rest are for tasks with a prediction

SPLIT, TURNOUT, SLIDE, FALL, RISE, GOLD_FALL, WEAK_NEWCOMERS, BOTS = range(-2, 6)
"""The ways in which a pool may have shifted. From SLIDE on they index CUSUMs. BOTS has one for each label slot."""


class Mean(Record):
    weight: float
    total: float


class Stratum(Record):
    """A `Mean` of accuracy, weighted by information."""

    checks: float
    weight: float
    total: float


Mix = Annotated[Array[float], LABEL_SLOTS]


class Cusum(Record):
    statistic: float
    start: float
    before: float  # with `since`, the accuracy on either side of its start
    excused: float
    since: Mean


class Baseline(Record):
    start: float
    checks: float
    accuracy: float
    precision: float
    common: Mean  # accuracy above the baseline, over the latest checks
    by_first: Mean  # how much of the first worker's edge shows in a second answer's check
    by_context: Annotated[Array[Stratum], CONTEXTS]
    mix: Mix


class TurnoutMeans(Record):
    answers: float  # with the next two, since the last shift
    weight: float
    wave_until: float
    regulars: float  # the share of the answers that is not from newcomers
    usual_regulars: float
    spacing: float  # the answers since the latest worker's previous one
    turnover: float  # on the clock: when newcomers last took over from most of the pool
    latest: float  # with the next two, the mean edge of those who answer
    recent: float
    usual: float
    variance: float


class Finding(Record):
    way: float
    start: float
    end: float
    before: float
    after: float
    turnover: float
    follows: float  # whether it ended an incident; the next two are that one's accuracy and checks
    first_before: float
    held: float


class Split(Record):
    statistic: float
    variance: float
    gap: float  # between a worker's checks, on the clock


class PoolWatch(Record):
    clock: float  # the clock counts checks
    suspicious_until: float
    residuals: Mean  # accuracy above the baseline, over all checks
    first_answers: float
    unsteady_until: float
    wants_gold: bool  # a task has begun since the last truth
    slopes: Annotated[Array[float], MOST_WITNESSES + 1]  # of the present check, by worker
    mix: Mix
    lasting_mix: Mix
    baseline: Baseline
    cusums: Annotated[Array[Cusum], BOTS + LABEL_SLOTS]
    split: Split
    turnout: TurnoutMeans
    finding: Finding  # the open incident's, or the last one's


class ModelTest(Record):
    start: float
    agreement: Annotated[Array[Mean], 2 * LEAD_BINS]  # the baseline: by confidence, and by whether the models dissent
    statistic: float  # a CUSUM; the next four say when it began and what came since
    began: float
    checks: float
    hits: float
    expected: float
    pool: Mean  # the pool's residuals when it began


class ModelWatch(Record):
    number: int
    less_sure: bool  # the cause of its latest incident
    predictions: float
    confidence: float
    usual_confidence: float
    tests: Annotated[Array[ModelTest], 2]  # against first answers, and against truths


class NthAnswer(Record):
    """The open tasks that got it, and those that it stopped."""

    reached: float
    stopped: float


class Cost(Record):
    tasks: float
    windows: float
    sample: float
    window: Annotated[Array[NthAnswer], COST_BINS]
    history: Annotated[Array[NthAnswer], COST_BINS]
    recent: Annotated[Array[float], COST_BINS]  # with the next three, shares of tasks
    usual: Annotated[Array[float], COST_BINS]
    before: Annotated[Array[float], COST_BINS]
    after: Annotated[Array[float], COST_BINS]


class Audits(Record):
    count: int
    wrong: int
    allowed: int  # errors, in basis points


class Risk(Record):
    count: float
    wrong: float
    allowed: float


class TypeGauges(Record):
    excess: Stratum  # accuracy above the pool's


class Spell(Record):
    """A `Mean`, beside the pool's over the same checks."""

    checks: float
    weight: float
    total: float
    pool: float


class Deviation(Record):
    """See `split`."""

    by_reference: Annotated[Array[Mean], 4]
    score: float
    variance: float
    checked: float


class Run(Record):
    """A worker's answers in a row with one label."""

    label: float
    answers: float
    evidence: float
    checks: float
    misses: float


class WorkerGauges(Record):
    answers: int  # as in the counts, up to the present evidence
    turns: int  # as the pool's
    to_fade: bool
    model_number: Int32  # among the queue's models; 0 for a person
    joined: float  # with `checked`, on the clock
    checked: float
    answered: float  # on the turnout's count of answers
    fades: float  # how many of the pool's this worker has followed
    career: Mean  # accuracy above the pool's, since the last shift
    deviation: Deviation
    lately: Mean  # accuracy itself, over the queue's latest checks
    run: Run
    past: Spell
    slump: Spell  # or, in an incident, the recovery
    evidence: float  # for the slump
    before: float  # from here on, what the latest alert says
    after: float
    checks: float
    unreported: float
