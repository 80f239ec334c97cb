"""Tables with an event in each row: the wire format as CSV, and the sheet that experts fill in."""

from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from typing import Any

import msgspec
import polars as pl

from stream_app.errors import InputError, at_place, checked
from stream_app.events import DEFAULT_QUEUE, Event, ExpertTask, Truth, parse_event
from stream_app.formats.by_question import role_of
from stream_app.formats.cells import NO_CHOICE, SEVERAL, parse
from stream_app.formats.columns import listed
from stream_app.formats.csv_output import unguarded
from stream_app.formats.delimited import ROW
from stream_app.formats.names import column_key
from stream_app.formats.rubrics import read_swapped
from stream_app.formats.sources import Opened, read_table
from stream_app.formats.spelling import SEPARATORS, as_lists, choices_in, spelt
from stream_app.formats.wire import EVENT_FIELDS, PREDICTION_FIELDS
from stream_app.policy import Policy, Question

PROBABILITY = "p_"  # before a label, as `export --probabilities` writes it

type Policies = Callable[[str], Policy]
"""Each queue's. It raises InputError for a queue that has none."""


def expert_sheet(queue: str, policy: Policy, tasks: Sequence[ExpertTask]) -> pl.DataFrame:
    rows = [(queue, task.task, f"{task.waiting_since:%Y-%m-%d %H:%M} UTC") for task in tasks]
    sheet = pl.DataFrame(rows, dict.fromkeys(("queue", "task", "waiting_since"), pl.String), orient="row")
    return sheet.with_columns(pl.lit(None, pl.String).alias(column) for column in _truth_columns(policy))


def how_to_fill(policy: Policy) -> list[str]:
    """A sentence for each empty column of the sheet."""

    def sentence(column: str, one: Policy | Question) -> str:
        labels = ", ".join(one.labels)
        wanted = (
            f"any of: {labels}. Join them with{SEVERAL}or write {NO_CHOICE}" if one.multiple else f"one of: {labels}"
        )
        other, opening = (one.condition if isinstance(one, Question) else None) or ("", [])
        start = f"Where {other} is {' or '.join(opening)}, fill" if other else "Fill"
        return f"{start} in the column {column} with {wanted}."

    return [sentence(*pair) for pair in _truth_columns(policy).items()]


def _truth_columns(policy: Policy) -> dict[str, Policy | Question]:
    return {f"truth_{name}": one for name, one in policy.questions.items()} or {"truth": policy}


def read_expert_sheet(file: Opened, queue: str, policies: Policies) -> dict[str, Truth]:
    """By place, the rows that are filled in. `queue` is for those that name none."""
    table, policies = read_table(file), cache(policies)
    task, named, truths = table.find(["task"]), table.find(["queue"]), table.matching("truth.*")
    if not (task and truths):
        raise InputError(f"the experts' sheet needs the columns task and truth, and there are {listed(table.names)}")
    queues = (pl.col(named) if named else pl.lit(None, pl.String)).fill_null(queue)
    rows = table.frame.select(ROW, *truths, queue=queues, task=task)

    def truth(cells: dict[str, str]) -> Truth | None:
        policy = policies(cells["queue"])
        filled = {name: cells[name] for name in truths if name in cells}
        label = _claim(filled, policy, "truth").get("label")
        if label is None and "truth" not in map(column_key, truths):
            raise InputError(f"the queue {cells['queue']!r} has no questions, so the sheet needs the column truth")
        return None if label is None else checked(Truth, cells | {"label": label})

    found = _by_row(unguarded(rows.filter(pl.any_horizontal(pl.col(truths).is_not_null()))), truth)
    return {place: one for place, one in found.items() if one}


def read_event_rows(file: Opened, policies: Policies) -> dict[str, Event]:
    """By place. The columns are an event's fields, and an empty cell is a field that is left out."""
    policies = cache(policies)

    def event(cells: dict[str, str]) -> Event:
        fields: dict[str, Any] = {name.lower(): cell for name, cell in cells.items()}
        said = {name: cell for name, cell in cells.items() if name.lower() not in _OTHER_FIELDS}
        fields |= _claim(said, policies(fields.get("queue", DEFAULT_QUEUE)), "label")
        if "swapped" in fields:
            fields["swapped"] = read_swapped(fields["swapped"])
        if "type" not in fields and fields.keys() & {"model", "confidence", "probabilities"}:
            raise InputError("type: say whether this is a prediction or an answer")
        return parse_event(msgspec.json.encode(fields))

    return _by_row(read_table(file).frame, event)


_OTHER_FIELDS = {*EVENT_FIELDS, *PREDICTION_FIELDS} - {"label"}


def _claim(cells: dict[str, str], policy: Policy, word: str) -> dict[str, Any]:
    """An event's label and probabilities. `word` names the label's column, and starts that of each question."""
    whole = next((cell for name, cell in cells.items() if column_key(name) == word), None)
    if not policy.questions:
        chances = {name.removeprefix(PROBABILITY): cells[name] for name in cells if name.startswith(PROBABILITY)}
        found = {"label": whole and _reply(whole, policy), "probabilities": chances or None}
        return {name: value for name, value in found.items() if value is not None}
    claim: dict[str, Any] = {} if whole is None else {"label": parse(whole)}
    names = {column_key(name): name for name in policy.questions}
    for column, cell in cells.items():
        if not (role := role_of(column, names)):
            if column_key(column) != word and column.lower().startswith((word, PROBABILITY)):
                raise InputError(f"the column {column!r} is for none of the questions {listed(list(names.values()))}")
        elif role[1].startswith(PROBABILITY):
            claim.setdefault("probabilities", {}).setdefault(role[0], {})[role[1].removeprefix(PROBABILITY)] = cell
        elif role[1] not in ("label", "truth"):
            raise InputError(f"{column}: a row has one confidence and one swapped, for all of its questions")
        elif isinstance(claim.setdefault("label", {}), dict):
            claim["label"][role[0]] = _reply(cell, policy.questions[role[0]])
    return claim


def _reply(cell: str, question: Policy | Question) -> str | list[str]:
    return _ticked(cell, tuple(question.labels)) if question.multiple else cell


@lru_cache(10_000)
def _ticked(cell: str, labels: tuple[str, ...]) -> list[str]:
    return spelt(as_lists(choices_in(pl.Series([cell]), SEPARATORS, labels)).to_list()[0] or [], labels)


def _by_row[Read](frame: pl.DataFrame, read: Callable[[dict[str, str]], Read]) -> dict[str, Read]:
    found = {}
    for cells in frame.iter_rows(named=True):
        place = f"row {cells.pop(ROW)}"
        try:
            found[place] = read({name: cell for name, cell in cells.items() if cell is not None})
        except InputError as error:
            raise at_place(place, error) from None
    return found
