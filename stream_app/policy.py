"""A queue's rules: its labels, its promise, and what it may spend."""

import math
import unicodedata
from collections import Counter
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import tomli_w
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from stream_app.errors import checked
from stream_app.events import Id, Label, Payment
from stream_app.toml_files import read_toml

MAX_LABELS = 1000
MAX_QUESTIONS = 200  # each label of a question that takes several counts as one
MAX_RUBRIC_LABELS = 2000  # over all questions: every worker has a row for each
MAX_STEPS = 101  # of an ordered scale
MAX_CAP = 200
NOT_APPLICABLE = "(does not apply)"
EXPERT_ANSWERS = 20
"""What an expert's label is taken to cost, in answers, where no price is given."""


def read_share(text: object) -> float:
    """Read `95%` or `0.95`. A bare `95` is refused rather than guessed at.

    >>> read_share("95%")
    0.95
    """
    spelt = str(text).strip()
    try:
        # 99.9 / 100 is not quite 0.999
        value = round(float(spelt[:-1]) / 100, 15) if spelt.endswith("%") else float(spelt)
    except ValueError:
        value = -1
    if not 0 <= value <= 1:
        raise ValueError(f"{spelt[:40]!r} is not a share: write one like 0.95 or 95%")
    return value


Rule = Literal["adaptive", "fixed", "lead", "k_of_n", "binomial"]
Share = Annotated[float, Field(ge=0, le=1), BeforeValidator(read_share)]
Chance = Annotated[float, Field(gt=0, le=1), BeforeValidator(read_share)]
Count = Annotated[int, Field(ge=1, le=MAX_CAP)]
Money = Annotated[float, Field(gt=0, allow_inf_nan=False)]

RULE_NEEDS = {"fixed": ["answers"], "lead": ["lead"], "k_of_n": ["k", "answers", "positive"]}


def label_key(label: str) -> str:
    """What two spellings of one label have in common.

    >>> label_key(" Cat ") == label_key("CAT")
    True
    """
    return unicodedata.normalize("NFC", label).strip().casefold()


class _Choices(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True)

    labels: list[Label] = Field(default=[], max_length=MAX_LABELS)
    """What a worker can answer. Letter case and surrounding spaces do not matter."""
    multiple: bool = False
    """An answer is a list of any number of the labels."""
    ordered: bool = False
    """The labels are the steps of a scale, as for a rating or a preference."""
    tolerance: Annotated[int, Field(ge=0)] = 0
    """A label within so many steps of the truth counts as right."""
    label_targets: dict[Label, Chance] = {}
    """A label's own target, in place of `target`."""
    recall_targets: dict[Label, Chance] = {}
    """The share of the tasks that truly have a label, which must be given it."""

    def check(self, target: float, *named: str) -> None:
        """Raises ValueError. `named` are further labels that must be among its own."""
        keys = Counter(map(label_key, self.labels))
        if len(self.labels) < 2:
            raise ValueError("labels: there must be at least 2")
        if "" in keys:
            raise ValueError("labels: a label is blank")
        if twice := [key for key, count in keys.items() if count > 1]:
            raise ValueError(f"labels: {twice[0]!r} is there twice (letter case and spaces do not matter)")
        for label in [*self.label_targets, *self.recall_targets, *named]:
            if label_key(label) not in keys:
                raise ValueError(f"{label!r} is not one of the labels")
        if self.ordered and (self.multiple or len(keys) > MAX_STEPS):
            raise ValueError(f"ordered: a scale has at most {MAX_STEPS} steps, and an answer is one of them")
        if self.tolerance and (not self.ordered or self.recall_targets):
            raise ValueError("tolerance: it needs ordered = true, and does not go with recall_targets")
        guess = 0.5 if self.multiple else min((2 * self.tolerance + 1) / len(keys), 1)
        if min([target, *(self.label_targets.values() if self.multiple else ())]) <= guess:
            raise ValueError(f"target: must be above {guess:.3g}, which a guess already reaches")


class Question(_Choices):
    """One of several that a task asks."""

    target: Chance | None = None
    """In place of the policy's."""
    when: dict[Id, Label | list[Label]] = Field(default={}, max_length=1)
    """It applies only where this earlier question has this label, or one of these."""

    @property
    def condition(self) -> tuple[str, list[str]] | None:
        return next(((name, [own] if isinstance(own, str) else own) for name, own in self.when.items()), None)


class Policy(_Choices):
    """Only `labels` is needed, or `questions`.

    >>> Policy(labels=["cat", "dog"], target=0.9).max_answers
    20
    """

    questions: dict[Id, Question] = {}
    """In place of `labels`, for a task that asks several things."""
    target: Chance = 0.95
    """At least this share is right: of the certified labels or, with `expert_price`, of all."""
    all_right: bool = False
    """With several labels or questions, the target is for a task's whole answer, and not for each part."""
    min_answers: Count = 1
    """A task's predictions count as one."""
    max_answers: Count = 20

    rule: Rule = "adaptive"
    answers: Count | None = None
    """The n of the rules `fixed` and `k_of_n`."""
    lead: Count | None = None
    """The rule `lead` stops when one label is this many votes ahead."""
    k: Count | None = None
    """The rule `k_of_n` gives `positive` when this many workers say so."""
    positive: Label | None = None

    skill: Chance = 0.7
    """The cold start: what a worker's accuracy is taken to be before any evidence."""
    difficulty: Share = 0.2
    """The cold start: how far tasks pull `skill` towards guessing."""
    bias: Share = 0.0
    """The share of tasks that fool everyone. It lowers the cold start, or raises the N_min of `binomial`."""
    worker_skills: dict[Id, Chance] = {}
    """A starting skill for a worker who is not like the crowd, such as a model or an expert."""
    blocked: list[Id] = []
    """Workers whose new answers do not count."""

    price: Money = 1.0
    """What one answer costs, in the unit of the budgets."""
    worker_prices: dict[Id, Payment] = {}
    """What a worker's answer or a model's prediction costs. Other workers cost `price`, and other models nothing."""
    expert_price: Money | None = None
    """What an expert's truth costs. With it, a task goes to an expert when that is cheapest."""
    spend_per_task: Money | None = None
    """Get the best accuracy for this mean cost, in place of a target."""
    task_budget: Money | None = None
    budget: Money | None = None
    """What the whole queue may spend."""
    expected_tasks: Annotated[int, Field(ge=1, le=10**12)] | None = None
    """How many tasks the job has. A budget is then spread over them."""
    baseline_answers: Count = 5
    """The fixed overlap against which savings are reported."""
    audit_share: Share = 0.02
    """The share of stopped tasks that ask for an expert's truth at the least. With 0, nothing is certified for long."""
    gold_is_random: bool = False
    """Truths that nobody asked for are a random sample of the tasks, and so count as audits."""
    spot_checks: Annotated[int, Field(ge=0, le=100_000)] = 100
    """The first tasks of a new queue or a looser policy that ask for an expert's truth."""
    stalled_minutes: Annotated[float, Field(gt=0, allow_inf_nan=False)] = 60
    """How long open tasks may go without an answer before the alert `stalled`."""
    expert_hours: Annotated[float, Field(gt=0, allow_inf_nan=False)] = 24
    """How long tasks may wait for an expert before the alert `experts_behind`."""

    @model_validator(mode="after")
    def _check_labels(self) -> Self:
        if not self.questions:
            self.check(self.target, *filter(None, [self.positive]))
        elif own := [name for name in _Choices.model_fields if getattr(self, name)]:
            raise ValueError(f"{own[0]}: with questions, each question has its own")
        earlier: dict[str, Question] = {}
        for name, question in self.questions.items():
            try:
                question.check(question.target or self.target)
                _check_place(name, question, earlier)
            except ValueError as error:
                raise ValueError(f"questions.{name}: {error}") from None
            earlier[label_key(name)] = question
        return self

    @model_validator(mode="after")
    def _check_rubric(self) -> Self:
        if not self.is_rubric:
            if self.all_right:
                raise ValueError("all_right needs multiple = true, or questions")
            return self
        if (count := sum(len(one.labels) if one.multiple else 1 for one in self._asked)) > MAX_QUESTIONS:
            raise ValueError(
                f"there are {count} questions, and the limit is {MAX_QUESTIONS}. "
                "With multiple = true, each label counts as one"
            )
        if (count := sum(len(one.labels) for one in self._asked)) > MAX_RUBRIC_LABELS:
            raise ValueError(f"the questions have {count} labels in all, and the limit is {MAX_RUBRIC_LABELS}")
        if self.rule == "k_of_n":
            raise ValueError("the rule k_of_n is for one label out of a list")
        own_targets = any(one.label_targets for one in self._asked) or any(q.target for q in self.questions.values())
        if own_targets and (self.all_right or self.spend_per_task):
            name = "all_right" if self.all_right else "spend_per_task"
            raise ValueError(f"{name} gives all errors one price, so no question or label can have its own target")
        return self

    @model_validator(mode="after")
    def _check_rule(self) -> Self:
        if missing := [name for name in RULE_NEEDS.get(self.rule, []) if getattr(self, name) is None]:
            raise ValueError(f"the rule {self.rule} needs {' and '.join(missing)}")
        if self.min_answers > self.max_answers:
            raise ValueError("min_answers is above max_answers")
        if self.rule in ("fixed", "k_of_n") and (self.answers or 0) > self.max_answers:
            raise ValueError("answers is above max_answers")
        if self.rule == "k_of_n" and (self.k or 0) > (self.answers or 0):
            raise ValueError("k is above answers")
        if self.task_budget is not None and self.task_budget < self.price:
            raise ValueError("task_budget is below the price of one answer")
        return self

    @model_validator(mode="after")
    def _check_money(self) -> Self:
        if self.all_right and self.rule != "adaptive":
            raise ValueError("all_right needs the rule adaptive")
        for name in ("expert_price", "spend_per_task"):
            if getattr(self, name) and self.rule != "adaptive":
                raise ValueError(f"{name} needs the rule adaptive, as {self.rule} does not weigh prices")
            if getattr(self, name) and any(one.label_targets and not one.multiple for one in self._asked):
                raise ValueError(f"{name} gives all errors one price, so it does not go with label_targets")
        if self.expert_price and self.expert_price + self.price > (self.task_budget or math.inf) * (1 + 1e-9):
            raise ValueError("task_budget must pay for one answer and an expert")
        return self

    @property
    def _asked(self) -> list[_Choices]:
        return [*self.questions.values()] or [self]

    @property
    def is_rubric(self) -> bool:
        """Whether an answer has several parts: questions, or labels that can each be ticked."""
        return self.multiple or bool(self.questions)

    @property
    def is_whole_job(self) -> bool:
        """Whether the target is about all labels."""
        return self.expert_price is not None and self.spend_per_task is None

    def revised(self, **changes: Any) -> Policy:
        """A checked copy with some fields changed."""
        return make_policy(self.model_dump(exclude_unset=True) | changes)

    def difference_from(self, earlier: Policy | None) -> dict[str, tuple[Any, Any]]:
        """Each field that differs, before and after. A first policy differs in what it sets."""
        before = earlier.model_dump() if earlier else {}
        after = self.model_dump(exclude_unset=earlier is None)
        return {name: (before.get(name), value) for name, value in after.items() if value != before.get(name)}

    def to_toml(self) -> str:
        return tomli_w.dumps(self.model_dump(exclude_unset=True, exclude_none=True))


def _check_place(name: str, question: Question, earlier: dict[str, Question]) -> None:
    if label_key(name) in ("", *earlier) or "/" in name or not name.isprintable():
        raise ValueError("a question needs a name of its own, without a / (letter case and spaces do not matter)")
    if question.condition:
        other, labels = question.condition
        if (asked := earlier.get(label_key(other))) is None:
            raise ValueError(f"when: {other!r} is not an earlier question")
        if not labels or (asked.multiple and len(labels) > 1):
            raise ValueError(f"when: name one label of {other!r}")
        if unknown := [label for label in labels if label_key(label) not in map(label_key, asked.labels)]:
            raise ValueError(f"when: {unknown[0]!r} is not one of the labels of {other!r}")
    if label_key(NOT_APPLICABLE) in map(label_key, question.labels):
        raise ValueError(f"labels: {NOT_APPLICABLE!r} is reserved")


def make_policy(fields: dict[str, Any]) -> Policy:
    return checked(Policy, fields)


def read_policy(path: Path) -> Policy:
    return read_toml(path, Policy)
