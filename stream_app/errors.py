"""Errors that a user can mend. The command prints them as one line."""

from typing import Any

from pydantic import BaseModel, ValidationError


class InputError(ValueError):
    """An event, file, policy or option is wrong. The message says what, where, and what to do."""


class NotFoundError(InputError):
    """There is no such queue or task."""


class ServerError(RuntimeError):
    """Kafka, Redis or a labeling platform cannot be reached, or refuses. The service waits and tries again."""


class UnsafeError(RuntimeError):
    """Going on could lose events or count them twice, and waiting will not help. The service stops."""


def checked[Model: BaseModel](model: type[Model], fields: dict[str, Any]) -> Model:
    """The model with these fields, or an InputError."""
    try:
        return model(**fields)
    except ValidationError as error:
        raise InputError(summarize(error)) from None


def summarize(error: ValidationError) -> str:
    """One line that names each wrong field and never quotes its value, which may be huge or secret."""
    problems = []
    for problem in error.errors(include_url=False, include_input=False)[:5]:
        field = ".".join(map(str, problem["loc"]))
        message = problem["msg"].removeprefix("Value error, ")
        if problem["type"] == "extra_forbidden":
            message = "there is no such field"
        problems.append(f"{field}: {message}" if field else message)
    return "; ".join(problems)


def at_place(place: str, cause: object) -> InputError:
    """For one of several events that are sent together or not at all. A lone event has no place."""
    return InputError(f"{place}, so none was sent: {cause}" if place else str(cause))
