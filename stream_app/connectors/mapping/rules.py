"""The mapping file: which records to take, and where in them each field of an event is."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from stream_app.events import EVENT_TYPES
from stream_app.toml_files import read_toml

Scalar = bool | int | float | str
KEY = "$key"  # the path of the record's own key
_SOURCES = 'must be a path such as "user.id", or a constant such as { value = "pets" }'


class Source(BaseModel):
    """Where a field comes from. A bare text is short for `{path = ...}`."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    path: list[str] | None = None
    value: Scalar | list[Scalar] | None = None
    questions: dict[str, Source] = {}
    """For a label or probabilities whose replies are in several places."""
    hash: bool = False

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, given: Any) -> Any:
        fields = given if isinstance(given, dict) else {"path": given}
        path = fields.get("path")
        if path is not None and not (path and isinstance(path, str | list)):
            raise ValueError(_SOURCES)
        return fields | {"path": path.split(".") if isinstance(path, str) else path}

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.path is not None) + (self.value is not None) + bool(self.questions) != 1:
            raise ValueError(_SOURCES)
        if any(own.path is None or own.hash for own in self.questions.values()):
            raise ValueError('questions: each must be a path, such as "result.tone"')
        return self


def _conditions(table: Any, above: str = "") -> Any:
    """TOML reads `event.kind = "x"` as a table within a table."""
    if not isinstance(table, dict):
        return table
    flat: dict[str, Any] = {}
    for name, wanted in table.items():
        if isinstance(wanted, dict):
            flat |= _conditions(wanted, f"{above}{name}.")
        else:
            flat[above + name] = wanted if isinstance(wanted, list) else [wanted]
    return flat


class Rule(BaseModel):
    """Its further keys are the fields of the event."""

    model_config = ConfigDict(frozen=True, extra="allow")
    __pydantic_extra__: dict[str, Source]

    topic: str = Field(pattern=r"^[A-Za-z0-9._-]{1,249}$")
    format: Literal["json", "avro"] = "json"
    where: Annotated[dict[str, list[Scalar]], BeforeValidator(_conditions)] = {}
    type: str = "answer"

    @property
    def sources(self) -> dict[str, Source]:
        return self.__pydantic_extra__

    @model_validator(mode="after")
    def _check_fields(self) -> Self:
        if self.type not in EVENT_TYPES:
            raise ValueError(f"type: must be one of {', '.join(EVENT_TYPES)}")
        fields = EVENT_TYPES[self.type].model_fields
        for name, source in self.sources.items():
            if name not in fields:
                raise ValueError(f"an event of type {self.type} has no field {name!r}, only {', '.join(fields)}")
            if source.questions and name not in ("label", "probabilities"):
                raise ValueError(f"{name}: only a label or probabilities can have questions")
            if source.hash and (name != "worker" or source.path is None):
                raise ValueError("only the path of a worker can be hashed")
        if missing := [name for name, field in fields.items() if field.is_required() and name not in self.sources]:
            raise ValueError(f"an event of type {self.type} needs {' and '.join(missing)}")
        return self


class Mapping(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    events: list[Rule] = Field(min_length=1)

    @property
    def topics(self) -> dict[str, str]:
        """Each with its format."""
        return {rule.topic: rule.format for rule in self.events}

    @model_validator(mode="after")
    def _check_agreement(self) -> Self:
        if mixed := [rule.topic for rule in self.events if rule.format != self.topics[rule.topic]]:
            raise ValueError(f"the rules for {mixed[0]} differ in their format")
        workers = [rule.sources["worker"] for rule in self.events if "worker" in rule.sources]
        if len({worker.hash for worker in workers if worker.path}) > 1:
            raise ValueError("hash the worker in every rule or in none, or one person would have two ids")
        return self


def read_mapping(path: Path) -> Mapping:
    return read_toml(path, Mapping)
