"""What a manager knows and wants. The fields are the options of `minanswers plan`."""

import math
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from stream_app.errors import InputError, summarize
from stream_app.events import Label
from stream_app.majority import MAX_ANSWERS
from stream_app.policy import MAX_CAP, MAX_LABELS, Chance, Money, Policy, Share

ONE_LABEL_ONLY = (
    "a plan is for one label that is exactly right. For questions, several labels or a tolerance, "
    "run `minanswers backtest --sweep` on a pilot's answers"
)


class Job(BaseModel):
    """Everything is optional. A wrong value raises InputError.

    >>> Job(skill=0.8, price=0.1, budget=300, tasks=1000).affordable_answers
    3
    """

    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True)

    target: Chance = 0.95
    classes: int | None = Field(None, ge=2, le=MAX_LABELS)
    """As many as there are labels, or else 2."""
    labels: list[Label] | None = Field(None, min_length=2, max_length=MAX_LABELS)
    max_answers: int = Field(MAX_CAP, ge=1, le=MAX_ANSWERS)

    skill: list[Share] | None = Field(None, min_length=1)
    """One number for a large pool, or each worker's."""
    large_pool: bool = False
    """The listed workers are a sample of many more."""
    weighted: bool = False
    """Weigh each listed worker's vote by the log-odds of their skill. This has no exact form, and is sampled."""
    difficulty: Share | None = None
    offset: float | None = Field(None, ge=-20, le=20)
    """A logistic difficulty, taken from the log-odds of each skill."""
    bias: Share | None = None
    prior: Annotated[float, Field(gt=0, le=1000)] = 1
    """Both parameters of the Beta prior on a measured skill."""
    credibility: float = Field(0.95, ge=0.5, lt=1)
    """The chance that a measured skill is at least the one planned on."""

    price: Money = 1.0
    expert_price: Money | None = None
    """With it, adaptive stopping sends experts the tasks that the crowd cannot settle."""
    budget: Money | None = None
    """For all of `tasks`, or for one task if their number is not given."""
    tasks: int | None = Field(None, ge=1, le=10**15)

    positive: Label | None = None
    """A rare class."""
    prevalence: float | None = Field(None, gt=0, lt=1)
    positive_skill: Share | None = None
    """How often a worker is right on a task of the rare class."""
    recall: Chance | None = None
    """The rare class's target. It is `target` if left out."""
    precision: Chance | None = None

    adaptive: bool = False
    """Also simulate adaptive stopping."""
    seed: int = Field(0, ge=0)
    policy: Policy | None = None
    """A queue's present policy. It supplies the labels, target, cap, price and cold start that are not given."""

    def __init__(self, **fields: Any) -> None:
        if isinstance(policy := fields.get("policy"), Policy):
            if policy.is_rubric or policy.tolerance:
                raise InputError(ONE_LABEL_ONLY)
            priced = policy.model_fields_set & {"price", "expert_price"}
            fields = policy.model_dump(include={"labels", "target", "max_answers", *priced}) | fields
        try:
            super().__init__(**fields)
        except ValidationError as error:
            raise InputError(summarize(error)) from None

    @field_validator("skill", mode="before")
    @classmethod
    def _list_one_skill(cls, skill: object) -> object:
        return [skill] if isinstance(skill, int | float) else skill

    @model_validator(mode="after")
    def _check_combination(self) -> Self:
        if self.difficulty is not None and self.offset is not None:
            raise ValueError("offset: give a logistic offset or a linear difficulty, not both")
        if self.labels and self.classes not in (None, len(self.labels)):
            raise ValueError(f"classes: there are {len(self.labels)} labels")
        if self.weighted and len(self.skill or []) < 2:
            raise ValueError("weighted: needs each worker's skill")
        if self.weighted and self.max_answers > MAX_CAP:
            raise ValueError(f"max_answers: weighted votes are sampled, up to {MAX_CAP} answers")
        for name in ("prevalence", "positive_skill", "recall", "precision"):
            if getattr(self, name) is not None and self.positive is None:
                raise ValueError(f"positive: name the rare class whose {name.replace('_', ' ')} is given")
        return self

    @property
    def affordable_answers(self) -> int | None:
        """For each task."""
        if self.budget is None:
            return None
        return math.floor(min(self.budget / self.cost(1), 1e15) + 1e-9)  # 0.3 / 0.1 is just below 3

    def cost(self, answers: float) -> float:
        """Of this many answers for every task."""
        return float(f"{answers * self.price * (self.tasks or 1):.15g}")
