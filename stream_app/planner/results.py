"""What a plan says. `minanswers plan --json` prints these as they are."""

from typing import Literal

from msgspec import Struct

Cause = Literal["guessing", "certainty", "pool_size", "bias", "plateau", "max_answers"]


class Point(Struct, frozen=True, omit_defaults=True, gc=False):
    n: int
    accuracy: float
    error: float | None = None
    """One standard error, where the accuracy is sampled."""


class Unreachable(Struct, frozen=True):
    cause: Cause
    message: str
    ceiling: Point
    """The best that the cap and the pool allow."""


class Scenario(Struct, frozen=True):
    skill: float
    difficulty: float
    n_min: int | None


class Dropping(Struct, frozen=True):
    """The pool without its weakest workers."""

    dropped: int
    skill: float
    n_min: int | None
    accuracy: float | None
    """The best within the budget and the cap."""


class Remedies(Struct, frozen=True):
    """Each would close the gap by itself. None means that no value would."""

    affordable: Point | None
    """The best target within the budget and the cap."""
    skill_needed: float | None
    answers_needed: int | None
    """With the cap lifted."""
    budget_needed: float | None
    workers_needed: int | None
    """Where the pool is too small: how many such workers would do."""
    dropping: list[Dropping]
    weakest: list[str]


class KOfN(Struct, frozen=True):
    """The label is `positive` when at least k of n workers say so."""

    n: int
    k: int
    recall: float
    precision: float
    cost: float


class RareClass(Struct, frozen=True):
    positive: str
    prevalence: float
    skill: float
    recall_target: float
    precision_target: float | None
    rule: KOfN | None
    """The least n that meets the targets, with its greatest k."""
    larger_rules: list[KOfN]
    """The next few that keep the recall and gain precision."""


class TaskType(Struct, frozen=True):
    skill: float
    offset: float
    """The type's logistic difficulty against the whole pool."""
    bias: float
    n_min: int | None


ExpertUse = Literal["audits", "hard_tasks", "none"]
"""What a policy asks experts for. With their price, `audits` also sends them the hard tasks."""


class Adaptive(Struct, frozen=True):
    """Means over simulated jobs, with one standard error."""

    answers: float
    answers_error: float
    accuracy: float
    accuracy_error: float
    certified: float
    experts: float
    """The share of the tasks that asked for one."""
    recall: float | None
    """Of the rare class."""
    cost: float
    """With the experts."""
    max_answers: int
    expert_use: ExpertUse


class Plan(Struct, frozen=True, kw_only=True):
    n_min: int | None
    """None exactly when `unreachable` says why."""
    accuracy: float | None
    cost: float | None
    """Of N_min answers for all the tasks, or for one if their number is not given."""
    unreachable: Unreachable | None
    target: float
    classes: int
    labels: list[str]
    source: Literal["given", "cold_start", "gold", "consensus", "queue"]
    skill: float
    """The pool's mean or, if it was measured, its lower credible bound."""
    difficulty: float
    bias: float
    effective_skill: float
    """On a task that does not fool everyone."""
    exact: bool
    knee: int | None
    measured_answers: int | None
    """Where a pilot's accuracy levels off, its largest vote. A policy relies on no more answers than that."""
    affordable_answers: int | None
    sensitivity: list[Scenario]
    remedies: Remedies | None
    """Present when the target is out of reach or over the budget."""
    task_types: dict[str, TaskType]
    new_task_type: TaskType | None
    rare_class: RareClass | None
    adaptive: Adaptive | None = None
    notes: list[str]
    curve: list[Point]

    def curve_worth_showing(self) -> list[Point]:
        """Up to a little past N_min, the knee and the budget."""
        ceiling = self.unreachable.ceiling.n if self.unreachable else 0
        budget = self.affordable_answers or 0
        last = max(self.n_min or ceiling, self.knee or 0, budget if budget <= len(self.curve) else 0, 7)
        return self.curve[: last * 9 // 8 + 2]
