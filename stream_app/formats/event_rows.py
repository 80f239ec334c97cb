"""Tables with an event in each row: the wire format as CSV, and the sheet that experts fill in."""

from collections.abc import Callable, Sequence
from typing import Any

import msgspec
import polars as pl

from stream_app.errors import InputError, at_place, checked
from stream_app.events import Event, ExpertTask, Truth, parse_event
from stream_app.formats.columns import listed
from stream_app.formats.csv_output import unguarded
from stream_app.formats.delimited import ROW
from stream_app.formats.sources import Opened, read_table

PROBABILITY = "p_"  # before a label, as `export --probabilities` writes it


def expert_sheet(queue: str, tasks: Sequence[ExpertTask]) -> pl.DataFrame:
    rows = [(queue, task.task, f"{task.waiting_since:%Y-%m-%d %H:%M} UTC", None) for task in tasks]
    return pl.DataFrame(rows, dict.fromkeys(("queue", "task", "waiting_since", "truth"), pl.String), orient="row")


def read_expert_sheet(file: Opened, queue: str) -> dict[str, Truth]:
    """By place, the rows that are filled in. `queue` is for those that name none."""
    table = read_table(file)
    task, truth, named = (table.find([name]) for name in ("task", "truth", "queue"))
    if not (task and truth):
        raise InputError(f"the experts' sheet needs the columns task and truth, and there are {listed(table.names)}")
    queues = (pl.col(named) if named else pl.lit(None, pl.String)).fill_null(queue)
    rows = table.frame.select(ROW, queue=queues, task=task, label=truth).drop_nulls("label")
    return _by_row(unguarded(rows), lambda cells: checked(Truth, cells))


def read_event_rows(file: Opened) -> dict[str, Event]:
    """By place. The columns are an event's fields, and an empty cell is a field that is left out."""
    return _by_row(read_table(file).frame, _event)


def _event(cells: dict[str, str]) -> Event:
    fields: dict[str, Any] = {name.lower(): cell for name, cell in cells.items()}
    if chances := {name.removeprefix(PROBABILITY): cells[name] for name in cells if name.startswith(PROBABILITY)}:
        fields["probabilities"] = chances
    if "type" not in fields and fields.keys() & {"model", "confidence", "probabilities"}:
        raise InputError("type: say whether this is a prediction or an answer")
    return parse_event(msgspec.json.encode(fields))


def _by_row[Read](frame: pl.DataFrame, read: Callable[[dict[str, str]], Read]) -> dict[str, Read]:
    found = {}
    for cells in frame.iter_rows(named=True):
        place = f"row {cells.pop(ROW)}"
        try:
            found[place] = read({name: cell for name, cell in cells.items() if cell is not None})
        except InputError as error:
            raise at_place(place, error) from None
    return found
