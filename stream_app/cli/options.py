"""Options that several commands share."""

import inspect
import re
from annotationlib import Format
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Annotated, Any

import typer

from stream_app.errors import InputError
from stream_app.policy import read_share


def share(text: str | float) -> float:
    try:
        return read_share(text)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None


def panel_option(help: str, panel: str | None = None, *names: str, **settings: Any) -> Any:
    return typer.Option(*names, help=help, rich_help_panel=panel, **settings)


def share_option(help: str, panel: str | None = None) -> Any:
    return panel_option(help, panel, parser=share, metavar="SHARE")


def _moment(text: str) -> datetime:
    if ago := re.fullmatch(r"(\d{1,4})([dhm])", text):
        return datetime.now(UTC) - int(ago[1]) * timedelta(minutes={"d": 1440, "h": 60, "m": 1}[ago[2]])
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        raise typer.BadParameter(f"{text!r} is not a time like 2026-03-01T09:00 (UTC), or an age like 7d") from None


def time_option(help: str, panel: str | None = None) -> Any:
    return panel_option(help, panel, parser=_moment, metavar="TIME")


Question = Annotated[str | None, typer.Option(help="Only this question, or label of a list: spam, topics/price.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Force = Annotated[bool, typer.Option("--force", help="Replace files that exist.")]
OutFile = Annotated[Path | None, typer.Option("--out", "-o", help="A file, in place of the screen.")]
Queue = Annotated[str, typer.Option(help="The queue's name.")]
TruthFile = Annotated[Path | None, typer.Option("--truth", help="A table of tasks and their true labels.")]
PredictionsFile = Annotated[
    Path | None,
    typer.Option("--predictions", help="A table of what models said: each label's probability, or a label."),
]


@contextmanager
def naming_options(context: typer.Context) -> Iterator[None]:
    """The library's errors start with a field, which here is an option."""
    try:
        yield
    except InputError as error:
        fields = rf"(^|; )({'|'.join(context.params)})(\.\d+)?:"
        message = re.sub(fields, lambda field: f"{field[1]}--{field[2].replace('_', '-')}:", str(error))
        raise InputError(message) from None


def with_options(
    run: Callable[..., None], command: Callable[..., None], name: str, options: Iterable[inspect.Parameter]
) -> Callable[..., None]:
    """Show typer `run` as the command, with these options in place of one parameter, whose type need not be loaded."""
    own = inspect.signature(command, annotation_format=Format.FORWARDREF).parameters
    parameters = [*(parameter for parameter in own.values() if parameter.name != name), *options]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run
