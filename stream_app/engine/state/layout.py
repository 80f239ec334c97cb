"""The arrays that hold one queue. Zero is every field's empty value, unless it says otherwise.

The engine has two halves. The *decide* half owns tasks and their entries, adds to the *counts*, and reads the
*controls*. It describes each event in a row of `Evidence`. The *learn* half reads those rows in order, keeps what does
not add up in *gauges*, and sets the controls. It may read the counts, which can be some events ahead of the evidence,
and changes them only through `fading`.

Records are stored with their fields' names and read back by name. So a field can be added, dropped or widened, and an
array lengthened, with no migration. A field that changes its meaning needs a new name. In an entry and in evidence,
a field named `worker` holds a worker's row, and one named `type` a task type's.
"""

from typing import Annotated, Literal, NamedTuple, get_args

import numpy as np

from stream_app.engine.detectors import records
from stream_app.engine.promise.records import AuditLog, Certificate, Ledger
from stream_app.engine.record import Array, Float32, Int8, Int16, Int32, Record, UInt8, UInt16, UInt32
from stream_app.engine.stopping.records import PLANNED_ANSWERS, Move, Pace, Prospect, Span
from stream_app.events import Reason
from stream_app.policy import Rule

ONE = 1024  # a weight of one in fixed point: float sums would depend on how events are grouped
NAT = 16  # a prediction's log-odds of one
COIN = 1e-8  # the unit in which money is counted
NO_LABEL = -1
ANONYMOUS = 0  # the row of the worker without a name
UNTYPED = 0  # the row of the task type without a name
MAX_TASK_TYPES = 1000  # every chunk reads them all
OVERLAP_BINS = 21  # answers per task are tallied exactly up to the default cap
BASIS_POINTS = 10_000
PER_BYTE = 255
PER_WORD = 65_535
CONFUSION_BINS = 16  # more labels share bins, so that memory stays linear in their number
HABIT_BINS = 8  # the same for one worker's confusions
FLOORS = (0.0, 0.02, 0.05, 0.1, 0.18, 0.3, 0.5)  # the grid of `calibration`
DISCOUNTS = (0.0, 0.1, 0.2, 0.35, 0.5, 0.7)
SCALES = (1.0, 1.4, 2.0)
GRID = len(FLOORS) * len(DISCOUNTS) * len(SCALES)

MOST_WITNESSES = records.MOST_WITNESSES
MOST_PREDICTIONS = 3  # of one task, that are checked

# These numbers are stored: a new kind or reason takes the next free one.
ANSWER, TRUTH, SKIP, RETRACT, CLOSE, REOPEN = 0, 1, 2, 3, 4, 5
BLOCKED, SUPERSEDED = 6, 7  # entries that do not count
PREDICTION = 8
KINDS = {
    "answer": ANSWER,
    "truth": TRUTH,
    "skip": SKIP,
    "retract": RETRACT,
    "close": CLOSE,
    "reopen": REOPEN,
    "prediction": PREDICTION,
}

MORE_NEEDED, TARGET_MET, UNVERIFIED, UNREACHABLE, MAX_ANSWERS, BUDGET = 0, 1, 2, 3, 4, 5
CLOSED, RULE_MET, DISPUTED, ESCALATED = 6, 7, 8, 9
_REASONS: dict[int, Reason] = {
    MORE_NEEDED: "more_needed",
    TARGET_MET: "target_met",
    UNVERIFIED: "unverified",
    UNREACHABLE: "unreachable",
    MAX_ANSWERS: "max_answers",
    BUDGET: "budget",
    CLOSED: "closed",
    RULE_MET: "rule_met",
    DISPUTED: "disputed",
    ESCALATED: "escalated",
}
REASONS = tuple(_REASONS[number] for number in range(len(_REASONS)))

# How a settled task came by its number of answers: the service chose it, it was closed or ran out of budget first,
# or the platform went on buying answers after the stop.
DECIDED, CUT_SHORT, OVERRUN = range(3)

LATE, RELABELLED, STOPPED, REOPENED = 1, 2, 4, 8  # the bits of an entry's `effects`

CROWD, MODELS, EXPERTS, ASSUMED = range(4)  # where money goes; the last is to experts whose price is not known

RULE_NAMES: tuple[Rule, ...] = get_args(Rule)
ADAPTIVE, FIXED, LEAD, K_OF_N, BINOMIAL = range(len(RULE_NAMES))


class Pool(Record):
    changes: int  # events that changed a task
    faded_at: int  # see `fading`
    bought: int  # answers paid for, also those that were retracted
    spent: Annotated[Array[int], ASSUMED + 1]
    ordered: int  # answers that open tasks have asked for
    awaited: int  # truths that were asked for and have not come
    audits_asked: int
    reasons: Annotated[Array[int], len(REASONS)]  # tasks by their latest reason
    overlaps: Annotated[Array[int], OVERLAP_BINS]  # stopped tasks by their number of answers
    settled_answers: int  # the answers of stopped tasks
    escalated: int  # stopped tasks that were sent to an expert to decide
    predicted: int  # stopped tasks with a label and no answer
    predicted_in_vain: int  # those of them that were escalated
    undecided: int  # stopped tasks with a label, whose number the service did not decide
    undecided_answers: int
    overrun: int  # those of them that got answers after their stop
    experts: int  # truths that were asked for and came
    audited: int  # certified tasks that asked for a truth and got it
    audited_right: int
    seen: int
    right: int
    taught: int  # tasks, by their weight in the labels' shares
    checked: int  # stopped tasks with a truth
    fits: Annotated[Array[int], GRID]  # their log-likelihood at each point of the grid
    model_fits: Annotated[Array[int], GRID]  # of those without an answer
    forecast: int  # answers after the first: as forecast for stopped tasks, and as taken
    taken: int


class PoolLabel(Record):
    gold: int  # stopped tasks with this truth
    gold_found: int  # those that the crowd gave this label
    taught: int
    seen: int
    right: int
    gold_seen: int  # part of `seen`, as the next is of `right`
    gold_right: int
    confusions: int  # wrong answers with this label on either side
    confused_with: Annotated[Array[int], CONFUSION_BINS]


class Worker(Record):
    answers: int
    faded_at: int
    seen: int
    right: int
    weight: int  # with `information`, for a model: see `predictions`
    information: int
    lean: int  # on a scale: errors upwards less those downwards, beyond an even-handed worker's


class WorkerLabel(Record):
    seen: int
    right: int
    gold_seen: int  # part of `seen`, as the next is of `right`
    gold_right: int
    misused: int  # this label was given when another was true
    confused_with: Annotated[Array[int], HABIT_BINS]  # the wrong answers when it was true


class TaskType(Record):
    seen: int
    right: int


class Calibration(Record):
    floor: float
    discount: float
    scale: float


class Controls(Record):
    calibration: Annotated[Array[Calibration], 2]  # with answers, and without
    guessing: float  # the evidence that answers have nothing to do with their tasks
    top_skill: float  # of the recent answers
    suspicious: float  # whether a shift of the pool is suspected
    spot_checks: int  # tasks still to come
    fallback: bool
    experts_answer: bool
    error_price: float
    first_price: float  # under a paced budget: what a task costs before it can be stopped
    worth_buying: Annotated[Array[Span], PLANNED_ANSWERS]  # by a task's answers
    ledger_error: float  # its standard error
    job_on_target: bool


class Gauges(Record):
    policy_version: int  # the newest that the learn half has seen
    bought: int  # with `spent`, as in the counts, up to the present evidence
    spent: Annotated[Array[int], ASSUMED + 1]
    audit_log: AuditLog
    ledger: Ledger
    pace: Pace
    worker_fades: int
    turns: Annotated[Array[int], records.WORKER_DROP]  # by signal: incidents opened, plus those resolved
    audits: records.Audits  # the latest
    watch: records.PoolWatch
    model_count: int
    models: Annotated[Array[records.ModelWatch], records.WATCHED_MODELS]
    cost: records.Cost
    verdict: records.Risk
    strictness: Annotated[Array[float], records.STRICTNESS]


class Routing(Record):
    """What `wants` has learnt from offers; neither half reads it."""

    least_merit: float


class Lesson(Record):
    """A label, and its weight in each."""

    label: Int16
    workers: Int16
    pool: Int16
    share: Int16


class StoredTask(Record):
    revision: int
    policy_version: Int32
    size: Int32  # entries
    answers: Int32
    truth: Int16  # or NO_LABEL
    reason: Int8
    label: Int16  # the crowd's, whatever the truth; or NO_LABEL
    odds: Float32  # the label's log-odds before calibration
    confidence: Float32
    likeliest: Int16  # with `runner_up` and their weights per byte, the consensus that the task teaches
    runner_up: Int16
    likeliest_chance: UInt8
    runner_up_chance: UInt8
    n_min: Int16  # 0 when the target is out of reach
    spent: Float32
    grade: Int8  # with `doubt`, as it was when the task stopped
    doubt: Float32
    lessons: Annotated[Array[Lesson], 2]  # as they were applied, so that they can be taken back under other constants
    taught_at: int  # see `fading`
    proposed: Int16  # the label at which the policy stopped, or would have but for a fallback; or NO_LABEL
    # Trailing zeros are not stored, so what is mostly zero comes last.
    ending: Int8  # DECIDED, CUT_SHORT or OVERRUN
    closed: bool
    request: UInt8
    ordered: UInt8  # the request, as it is in the pool's count
    forecast: UInt16  # further answers expected after the first, in hundredths
    leeway: Int32  # answers for another label that could not overturn this one
    predictions: Int32
    audit: bool
    audit_number: Int32  # among the queue's audits; 0 for none, and for an escalation
    drawn_from: Int8  # the lowest grade among the labels that had this one's chance of an audit
    spot_checked: bool
    audit_chance: Float32  # in a whole job; otherwise 0
    least: Int32  # the answers that a reopening asked for
    expired: bool  # it came back from its verdict, and its answers are gone
    rating: UInt16  # on a scale: the expected one, as a share of the way from the lowest to the highest
    ready: Int8  # for a part of a rubric: the reason for which it would stop alone, and whether its label is clear
    clear: bool
    consulted: bool  # the expert whom it asked for has been paid


_OUTLIVES = ["revision", "policy_version", "answers", "truth", "reason", "label", "confidence", "audit"]
_AUDIT = ["audit_number", "audit_chance", "drawn_from", "grade", "doubt", "spot_checked", "proposed"]
VERDICT = np.dtype([(name, StoredTask.dtype[name]) for name in (*_OUTLIVES, *_AUDIT, "ending", "rating")])
"""What is kept of a settled task for ever: at most 46 bytes. Its other fields come back as zero."""


class Task(StoredTask):
    hash: UInt32  # of queue and task, for `draw`
    type: Int16
    first: Int32  # entries are a linked list; row 0 is its end
    last: Int32
    newcomers_from: Int32  # no worker from this row on has an entry; 0 if that is not known


class StoredEntry(Record):
    kind: Int8
    label: Int16
    time: int  # milliseconds: the event's own, or minus its arrival
    skill: UInt16  # the worker's, and the task's confidence after this entry: in basis points, for `explain`
    confidence: UInt16
    leading: Int16  # the label that has this confidence, plus one
    effects: UInt8
    second: Int16  # a prediction's runner-up, and the log-odds of both labels over each of the others
    lead: UInt8
    second_lead: UInt8


class Entry(StoredEntry):
    id: int
    worker: Int32
    task: Int32
    next: Int32


class Event(Record):
    kind: int
    task: int
    worker: int
    label: int
    type: int
    time: int
    id: int
    paid: float
    has_paid: bool
    second: Int16
    lead: Int16
    second_lead: Int16
    swapped: bool  # its label has been turned back


class Delivery(Record):
    arrived: int  # milliseconds
    resent: bool  # a dead letter that came back, with its first arrival


class Witness(Record):
    worker: Int32
    label: Int16


class ModelWitness(Witness):
    lead: UInt8


class Evidence(Record):
    changed: bool  # if not, the event changed nothing, and the other fields mean nothing
    kind: Int8  # BLOCKED for a blocked worker's answer
    worker: int
    label: int
    swapped: bool
    replaces: bool  # an earlier entry of this worker's, so it says nothing new about the pool
    bought: bool  # an answer that is paid for, and no edit
    stopped: bool  # the event stopped the task, and it has a label
    paid: float
    source: Int8
    coherence: float  # see `Progress`
    step: Float32
    top_skill: float  # among the task's workers, if it stopped
    witness_count: Int8
    witnesses: Annotated[Array[Witness], MOST_WITNESSES]  # the task's first answers before this event
    lead: UInt8  # of a prediction
    prediction_count: Int8
    predictions: Annotated[Array[ModelWitness], MOST_PREDICTIONS]  # as `witnesses`
    before: Task  # a new task has the revision 0
    after: Task


class Outcome(Record):
    revision: int
    reason: int
    label: int
    confidence: float
    answers: int
    n_min: int
    request: int
    audit: bool
    gold: bool
    policy_version: int


class Rules(Record):
    version: int
    rule: int
    labels: int
    options: int  # the labels that a worker can give
    choices: float  # a guess is right once in so many times
    ordered: bool
    tolerance: int
    is_whole: bool  # of a rubric: it has the task's money and state, and its parts have the labels
    is_part: bool
    sharers: int  # the parts that one expert serves; 1 for a plain queue
    condition: int  # for a part that applies only after a certain label: the part that has that label; or -1
    first_label: int  # 1 for such a part, whose label 0 is the truth that it does not apply
    promises: bool  # a rubric's promise is kept either by its whole or by its parts
    target: float
    least: int
    cap: int  # the lower of the greatest number of answers and the task's budget
    cap_reason: int
    price: float  # 0 if there is none, as are the next two
    expert_price: float
    spend: float
    budget: float  # infinite if there is none, as is the next
    task_budget: float
    expected_tasks: int
    whole_job: bool  # the target is about all labels
    paced: bool  # the budget is spread over the expected tasks
    prices_errors: bool  # either of these, or a fixed spend
    seeks_proof: bool  # further audits may be asked for, to certify sooner
    gold_is_random: bool
    answers: int
    lead: int
    k: int
    positive: int
    skill: float  # the cold start, with its difficulty
    audit_share: float
    spot_checks: int
    strictness: Annotated[Array[float], records.STRICTNESS]


class LabelRules(Record):
    target: float
    recall: float
    certificate: int  # a row
    rating: float  # on a scale, from 0 to 1


class WorkerRules(Record):
    skill: float
    blocked: bool
    price: float
    priced: bool


class Scratch(Record):
    posterior: float
    excess: float
    votes: int
    ease: float
    share: float


class Progress(Record):
    entries: int
    signals: int  # bits that pause a run: to word an alert, or to fade
    coherence: float  # how many times likelier the task's other answers made the one that was last weighed
    step: float  # the log-odds that it was worth
    applies: bool  # for a part, to the present task


Counts = Pool | PoolLabel | Worker | WorkerLabel | TaskType
ClassCounts = PoolLabel | WorkerLabel
Account = Pool | Gauges


class Part(NamedTuple):
    """A table of a queue's model."""

    record: np.dtype[np.void]
    rows: Literal["one", "label", "worker", "worker and label", "type"]
    counts: bool = False
    """Its fields are 64-bit integers, which instances merge by addition. If not, only the learn half writes it."""


MODEL = {
    "pool": Part(Pool.dtype, "one", counts=True),
    "pool_labels": Part(PoolLabel.dtype, "label", counts=True),
    "workers": Part(Worker.dtype, "worker", counts=True),
    "worker_labels": Part(WorkerLabel.dtype, "worker and label", counts=True),
    "task_types": Part(TaskType.dtype, "type", counts=True),
    "controls": Part(Controls.dtype, "one"),
    "certificates": Part(Certificate.dtype, "label"),
    "gauges": Part(Gauges.dtype, "one"),
    "worker_gauges": Part(records.WorkerGauges.dtype, "worker"),
    "type_gauges": Part(records.TypeGauges.dtype, "type"),
}
"""What is allocated, stored and published. A new table needs a line here and a field in `State`."""


class State(NamedTuple):
    """What every kernel is given. A name in the singular is an array of one row."""

    rules: Array[Rules]
    label_rules: Array[LabelRules]
    worker_rules: Array[WorkerRules]
    least_skills: Array[float]  # by number of answers less one, for the binomial rule
    pool: Array[Pool]
    pool_labels: Array[PoolLabel]
    controls: Array[Controls]
    certificates: Array[Certificate]
    gauges: Array[Gauges]
    workers: Array[Worker]
    worker_labels: Array[WorkerLabel]  # by worker, then true label
    worker_gauges: Array[records.WorkerGauges]
    task_types: Array[TaskType]
    type_gauges: Array[records.TypeGauges]
    routing: Array[Routing]
    tasks: Array[Task]
    entries: Array[Entry]
    scratch: Array[Scratch]  # by label
    prospects: Array[Array[Prospect]]  # scratch for `lookahead`, as is the next
    moves: Array[Move]
    progress: Array[Progress]
