"""An option for each field of a policy, made from the model, so that a new field has one at once."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any, Literal, get_origin

import typer

from stream_app.cli.options import panel_option, with_options
from stream_app.errors import InputError
from stream_app.policy import Policy

_PANEL = "The policy's fields"


def with_policy_fields(command: Callable[..., None]) -> Callable[..., None]:
    """In place of the command's parameter `flags`, which gets the fields that were given, still as text."""

    @wraps(command)
    def run(**arguments: Any) -> None:
        given = {name: arguments.pop(name) for name in Policy.model_fields}
        command(flags={name: _read(name, value) for name, value in given.items() if value is not None}, **arguments)

    return with_options(run, command, "flags", map(_parameter, Policy.model_fields))


def merged(fields: dict[str, Any], flags: dict[str, Any]) -> dict[str, Any]:
    """Entries of a table or of a list of workers join those that are there.

    >>> merged({"blocked": ["ann"], "target": 0.9}, {"blocked": ["bob"], "target": "99%"})
    {'blocked': ['ann', 'bob'], 'target': '99%'}
    """
    fields = dict(fields)
    for name, value in flags.items():
        if isinstance(value, dict):
            value = _joined(fields.get(name), value)
        elif isinstance(value, list) and name != "labels":
            value = list(dict.fromkeys([*fields.get(name, []), *value]))
        fields[name] = value
    return fields


def _shape(name: str) -> Any:
    return get_origin(Policy.model_fields[name].annotation)


def _parameter(name: str) -> inspect.Parameter:
    field, shape = Policy.model_fields[name], _shape(name)
    text, kind, metavar = field.description or "", str, "VALUE"
    if name == "labels":
        option: Any = Annotated[str | None, typer.Option(help="All labels, as cat,dog. New ones go at the end.")]
    elif name == "questions":
        text = "One of several questions. A field of it is NAME.FIELD=VALUE, and a condition NAME.when.OTHER=LABELS."
        option = Annotated[list[str] | None, panel_option(text, _PANEL, metavar="NAME=LABELS")]
    elif shape is Literal or field.annotation is bool:
        option = Annotated[field.annotation | None, panel_option(text, _PANEL)]  # type: ignore[operator]
    else:
        if shape in (dict, list):
            text, kind = f"{text} Repeat it for more.", list[str]  # type: ignore[assignment]
            metavar = "NAME=VALUE" if shape is dict else "NAME"
        option = Annotated[kind | None, panel_option(text, _PANEL, metavar=metavar)]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=option)


def _read(name: str, value: Any) -> Any:
    if name == "labels":
        return _listed(value)
    if _shape(name) is not dict:
        return value
    if wrong := [entry for entry in value if "=" not in entry]:
        raise InputError(f"--{name.replace('_', '-')}: write NAME=VALUE, not {wrong[0][:40]!r}")
    return _questions(value) if name == "questions" else dict(entry.rsplit("=", 1) for entry in value)


def _listed(text: str) -> list[str]:
    return [label.strip() for label in text.split(",")]


def _questions(entries: list[str]) -> dict[str, Any]:
    """
    >>> _questions(["tone=calm,rude", "tone.target=90%", "tone.when.spam=no"])
    {'tone': {'labels': ['calm', 'rude'], 'target': '90%', 'when': {'spam': ['no']}}}
    """
    questions: dict[str, Any] = {}
    for path, text in (entry.split("=", 1) for entry in entries):
        name, field, *key = (path if "." in path else f"{path}.labels").split(".", 2)
        value = _listed(text) if field in ("labels", "when") else text
        questions = _joined(questions, {name: {field: {key[0]: value} if key else value}})
    return questions


def _joined(old: Any, new: Any) -> Any:
    if isinstance(old, dict) and isinstance(new, dict):
        return old | {name: _joined(old.get(name), value) for name, value in new.items()}
    return new
