"""The options that say how to read a file of answers."""

import inspect
import logging
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

from stream_app.cli.options import with_options
from stream_app.cli.printing import notes, printable
lazy from stream_app.formats import Columns

_OPTIONS = {
    "task": "The column of task ids, several that make one (doc,line), or none if each row is a task.",
    "worker": "The column of worker ids, or none. In a wide table, the workers' columns: ann,bob or 'rater*'.",
    "label": "The column or question that holds the labels. A nested field is written as result.label.",
    "votes": "A column with a list of votes in each cell. --worker can name a list beside it.",
    "counts": "Columns that each hold the number of votes for a label: cat,dog or 'votes_*'. With --label, just one.",
    "choices": "Columns that each say whether an option was ticked, or one with a list of those that were.",
    "task_columns": "Columns that each hold the answer to another task, as in a survey: 'Q*' or Q1..Q20.",
    "gold_column": "The column of true labels among the answers.",
    "missing": "What marks a missing answer: NA,-1. With '', only an empty cell does.",
    "allow_repeats": "Count a worker's last answer to a task, however many earlier ones that leaves out.",
    "no_header": "The first row is data, and the columns are called 1, 2, 3.",
    "sheet": "The sheet of a workbook.",
    "questions": "Columns that each hold a question: spam,tone or '*'. Or the one that names each row's question.",
    "multiple": "An answer is a list of labels, such as cat + dog.",
    "ordered": "The labels' scale: 1..5 or A,tie,B. For several questions, separate scales with semicolons.",
    "tolerance": "A label within so many steps of the truth counts as right.",
    "truth_columns": "The task and label in the file of --truth: id,gold, or 1,2 if it has no header.",
}
ANSWERS_FILE = typer.Argument(help="A table of answers, or a labeling platform's export.")
PolicyFile = Annotated[
    Path | None,
    typer.Option(
        "--policy", help="A policy file with the questions or the scale.", rich_help_panel="How to read the file"
    ),
]
_FLAGS = ("allow_repeats", "no_header", "multiple")


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        notes.print(printable(record.getMessage()))


_SAYS_HOW = _Notes()


def with_columns(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command these options in place of its parameter `columns`, and has it say how it reads each file."""

    @wraps(command)
    def run(**arguments: Any) -> None:
        given = {name: value for name in _OPTIONS if (value := arguments.pop(name)) not in (None, False)}
        columns = None
        if given:  # `plan` often reads no file, and then starts faster
            columns = Columns(**given)
        log = logging.getLogger("stream_app.formats")
        log.setLevel(logging.INFO)
        log.addHandler(_SAYS_HOW)
        log.propagate = False
        command(columns=columns, **arguments)

    return with_options(run, command, "columns", map(_parameter, _OPTIONS))


def _parameter(name: str) -> inspect.Parameter:
    flag, default = "--" + name.replace("_", "-"), False if name in _FLAGS else None
    option = typer.Option(flag, help=_OPTIONS[name], rich_help_panel="How to read the file")
    annotation = Annotated[bool, option] if name in _FLAGS else Annotated[str | None, option]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)
