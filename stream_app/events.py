"""The wire format: the events that come in, and the decisions, alerts and dead letters that go out."""

import math
import re
from collections.abc import Callable, Sequence
from datetime import datetime
from difflib import get_close_matches
from functools import lru_cache
from typing import Annotated, Any, ClassVar, Literal, Self, TypedDict, get_args

import msgspec
from pydantic import BaseModel, ConfigDict, Field, GetPydanticSchema, TypeAdapter, ValidationError, model_validator
from pydantic_core import core_schema, from_json

from stream_app.errors import InputError, summarize

MAX_EVENT_BYTES = 64 * 1024
MAX_ID_LENGTH = 256
MAX_PAID = 1e7  # for one event, so that the sums cannot overflow
DEFAULT_QUEUE = "default"
UNMAPPED = "unmapped"  # the type of what a mapping sends in place of a record that it cannot read
_WORKER_WORDS = {"annotator", "labeler", "labeller", "rater", "coder", "contributor", "completedby"}


def _spell(value: float) -> str:
    if not math.isfinite(value):
        raise ValueError("not a finite number")
    return str(int(value)) if value.is_integer() else str(value)


def _text_or(
    *others: core_schema.CoreSchema, usual: Sequence[core_schema.CoreSchema] = (), hint: str = ""
) -> core_schema.CoreSchema:
    """Plain text comes first, so that the usual case never leaves pydantic's core."""
    text = core_schema.str_schema(strict=True, min_length=1, max_length=MAX_ID_LENGTH)
    whole = core_schema.no_info_after_validator_function(
        str, core_schema.int_schema(strict=True, gt=-(10**38), lt=10**38)
    )
    return core_schema.union_schema(
        [text, *usual, whole, *others],
        mode="left_to_right",
        custom_error_type="text",
        custom_error_message=f"must be text of 1 to {MAX_ID_LENGTH} characters, or a whole number{hint}",
    )


_SPELT = (
    core_schema.no_info_after_validator_function(lambda flag: str(flag).lower(), core_schema.bool_schema(True)),
    core_schema.no_info_after_validator_function(_spell, core_schema.float_schema(strict=True)),
)
_TICKS = core_schema.list_schema(_text_or(*_SPELT))
_REPLIES = core_schema.dict_schema(_text_or(), core_schema.nullable_schema(_text_or(*_SPELT, _TICKS)))
_RUBRIC_HINT = "; or a list of such labels; or an object that has either for each question"

Replies = str | list[str] | dict[str, str | list[str] | None]
"""A label, several labels, or either of these by question."""
Id = Annotated[str, GetPydanticSchema(lambda *_: _text_or())]
Label = Annotated[str, GetPydanticSchema(lambda *_: _text_or(*_SPELT))]
Said = Annotated[Replies, GetPydanticSchema(lambda *_: _text_or(*_SPELT, usual=[_REPLIES, _TICKS], hint=_RUBRIC_HINT))]
Probability = Annotated[float, Field(ge=0, le=1)]
_CHANCE = core_schema.float_schema(ge=0, le=1)
_CHANCES = core_schema.union_schema(
    [_CHANCE, core_schema.dict_schema(_text_or(*_SPELT), _CHANCE)],
    mode="left_to_right",
    custom_error_type="chance",
    custom_error_message="must be a number from 0 to 1 or, for a question, an object of such numbers",
)
Chances = Annotated[float | dict[str, float], GetPydanticSchema(lambda *_: _CHANCES)]
Payment = Annotated[float, Field(ge=0, le=MAX_PAID)]


class _Event(BaseModel):
    model_config: ClassVar[ConfigDict] = ConfigDict(frozen=True, defer_build=True, use_attribute_docstrings=True)

    task: Id
    queue: Id = DEFAULT_QUEUE
    task_type: Id | None = None
    """Tasks of one type share a difficulty. The first event that names a type fixes it."""
    time: datetime | None = None
    """ISO 8601 (UTC unless it has an offset) or Unix time. An edit with an older time loses."""
    id: Id | None = None
    """A task's second event with this id is a repeat, and changes nothing."""
    paid: Payment | None = None
    """What this answer, skip, prediction or truth cost, in place of the policy's price."""


class _Labelled(_Event):
    swapped: bool | list[Id] | None = None
    """The two sides of a preference were shown the other way round. Of several ordered questions, name which."""


class Answer(_Labelled):
    """A worker's label for a task. It replaces that worker's earlier answer."""

    type: Literal["answer"] = "answer"
    worker: Id | None = None
    """Left out for an anonymous worker."""
    label: Said


class Truth(_Labelled):
    """A task's true label, before or after its answers. A later truth corrects it, and null withdraws it."""

    type: Literal["truth"] = "truth"
    label: Said | None


class Prediction(_Labelled):
    """What a model says of a task: probabilities, or a label. It replaces that model's earlier prediction."""

    type: Literal["prediction"] = "prediction"
    model: Id = "model"
    probabilities: dict[Label, Chances] | None = None
    """By label, or by question and label. Labels that are left out share what is left."""
    label: Said | None = None
    confidence: Probability | None = None
    """The probability of `label`, if the model gives one."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        _check_claim(self.probabilities, self.label)
        return self


def _check_claim(probabilities: object, label: object) -> None:
    if probabilities is None and label is None:
        raise ValueError("a prediction needs probabilities or a label")


class Skip(_Event):
    """A worker saw the task and gave no answer."""

    type: Literal["skip"] = "skip"
    worker: Id | None = None


class Retract(_Event):
    """Take a worker's answer back. The task reopens if the other answers do not settle it."""

    type: Literal["retract"] = "retract"
    worker: Id


class Close(_Event):
    """No more answers will come."""

    type: Literal["close"] = "close"


class Reopen(_Event):
    """Ask for at least one more answer to a task that has stopped."""

    type: Literal["reopen"] = "reopen"


Event = Answer | Truth | Skip | Retract | Close | Reopen | Prediction
EVENT_TYPES: dict[str, type[Event]] = {model.model_fields["type"].default: model for model in get_args(Event)}
EventFields = dict[str, Any]


def _fields_reader(model: type[Event], **overrides: Any) -> Callable[[bytes], EventFields]:
    fields = {name: Annotated[field.annotation, field] for name, field in model.model_fields.items()}
    return TypeAdapter(TypedDict("Fields", fields | overrides)).validator.validate_json  # type: ignore[operator]


_read_answer = _fields_reader(Answer)
_read_prediction = _fields_reader(Prediction, type=Literal["prediction"])  # with no type, it would be an answer


def parse_event(raw: bytes | None) -> Event:
    """Read one record of the events topic.

    >>> parse_event(b'{"task": 7, "worker": "w1", "label": "cat", "colour": "grey"}').task
    '7'
    """
    if not raw:
        raise InputError("the record has no value")
    if len(raw) > MAX_EVENT_BYTES:
        raise InputError(f"the event has {len(raw)} bytes, and the limit is {MAX_EVENT_BYTES}")
    try:
        answer = Answer.model_validate_json(raw)  # nearly every event, and so it is parsed once
    except ValidationError:
        return _parse_by_type(raw)
    if answer.worker is None:
        refuse_misnamed_worker(raw)
    return answer


def refuse_misnamed_worker(raw: bytes) -> None:
    """One worker's answers, taken as anonymous, would each count as another vote."""
    fields = from_json(raw)
    if "worker" not in fields:
        for name in fields:
            if _means_worker(name[:40]) and fields[name] is not None:
                raise InputError(f'worker: there is none, but there is {name!r}. Rename it, or add "worker": null')


@lru_cache(1000)
def _means_worker(name: str) -> bool:
    stem = re.sub(r"[^a-z]|(id|uuid|name|email)$", "", name.lower())
    return stem in _WORKER_WORDS or bool(get_close_matches(stem, ["worker"], cutoff=0.83))  # one slip of a finger


def _parse_by_type(raw: bytes) -> Event:
    try:
        fields = from_json(raw)
    except ValueError as error:
        raise InputError(f"not JSON: {error}") from None
    if not isinstance(fields, dict):
        raise InputError("an event must be a JSON object")
    if fields.get("type") == UNMAPPED:
        raise InputError(str(fields.get("reason"))[:1000])
    model = EVENT_TYPES.get(str(fields.get("type", "answer")))
    if model is None:
        raise InputError(f"type: must be one of {', '.join(EVENT_TYPES)}")
    try:
        return model.model_validate_json(raw)
    except ValidationError as error:
        raise InputError(summarize(error)) from None


def parse_fields(raw: bytes | None) -> EventFields:
    """The same as `vars(parse_event(raw))`. Answers and predictions are read without making a model."""
    if raw and len(raw) <= MAX_EVENT_BYTES:
        try:
            if raw.find(b'"prediction"') > 0:
                fields = _read_prediction(raw)
                _check_claim(fields["probabilities"], fields["label"])
            elif (fields := _read_answer(raw))["worker"] is None:
                refuse_misnamed_worker(raw)
            return fields
        except ValueError:
            pass  # another type of event, or an error that `parse_event` words
    return vars(parse_event(raw))


def event_json(event: Event) -> bytes:
    """Without what is left at its default, but with the type of all that is not an answer."""
    fields = event.model_dump(mode="json", exclude_defaults=True)
    return msgspec.json.encode(fields if event.type == "answer" else {"type": event.type, **fields})


Action = Literal["stop", "continue"]
Reason = Literal[
    "more_needed",
    "target_met",
    "unverified",
    "unreachable",
    "max_answers",
    "budget",
    "closed",
    "rule_met",
    "disputed",
    "escalated",
]
AlertKind = Literal[
    "pool_shift",
    "answers_per_task",
    "worker_drop",
    "target_at_risk",
    "budget",
    "dead_letters",
    "stalled",
    "too_small",
    "experts_behind",
]
Severity = Literal["info", "warning", "critical"]
Evidence = dict[str, Any]
WorkerOrder = Literal["skill", "answers", "worker", "lean"]


class Decision(msgspec.Struct, frozen=True, gc=False, omit_defaults=True, repr_omit_defaults=True):
    """Where a task stands after one event. Of a task's decisions, the one with the highest revision holds.

    Only a queue with several labels or questions has the last three fields.
    """

    id: str
    queue: str
    task: str
    revision: int
    action: Action
    reason: Reason
    label: Replies | None
    confidence: float
    answers: int
    n_min: int | None
    request: int
    audit: bool
    gold: bool
    policy_version: int
    confidences: dict[str, float | dict[str, float] | None] | None = None
    open: list[str] | None = None
    certified: list[str] | None = None


class ExpertTask(msgspec.Struct, frozen=True):
    """A task that waits for an expert's truth. Nothing here tells a check from a task that the expert is to decide."""

    task: str
    waiting_since: datetime


class Alert(msgspec.Struct, frozen=True):
    """The start of an incident or, with the same `incident`, its resolution."""

    id: str
    queue: str
    kind: AlertKind
    incident: str
    status: Literal["firing", "resolved"]
    severity: Severity
    message: str
    evidence: Evidence

    def ended(self, message: str) -> Alert:
        """Its resolution, for when its subject is gone."""
        return msgspec.structs.replace(self, id=f"{self.id}:end", status="resolved", severity="info", message=message)


class DeadLetter(msgspec.Struct, frozen=True):
    """A record that changed nothing, with the reason. Bytes are base64 in JSON."""

    id: str
    reason: str
    topic: str
    partition: int
    offset: int
    timestamp: int
    queue: str | None
    task: str | None
    key: bytes | None
    value: bytes | None
    truncated: bool
