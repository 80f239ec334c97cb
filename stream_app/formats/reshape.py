"""Steps that bring a table nearer to one answer in each row."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import polars as pl

from stream_app.errors import InputError
from stream_app.formats.cells import JOINED, NO_CHOICE, as_text, parse
from stream_app.formats.columns import fitting, split, wildcard
from stream_app.formats.delimited import ROW
from stream_app.formats.json_tables import MAX_FIELDS
from stream_app.formats.names import column_key
from stream_app.formats.tables import Table

UNTICKED = ("0", "0.0", "false", "no", "n", "unchecked", "off", "na", "nan")
_DEPTH = 4


def with_rows(frame: pl.DataFrame, rows: Iterable[tuple[int, Mapping[str, str | None]]]) -> pl.DataFrame:
    """New rows, each given as the position of the row that it came from and the cells that it adds."""
    found: defaultdict[str, dict[int, str | None]] = defaultdict(dict)
    parents: list[int] = []
    for parent, cells in rows:
        for name, value in cells.items():
            found[name][len(parents)] = value
        parents.append(parent)
        if len(found) > 10 * MAX_FIELDS:
            raise InputError(f"its nested objects have over {10 * MAX_FIELDS:,} different keys, which is the limit")
    places = range(len(parents))
    added = [pl.Series(name, list(map(values.get, places)), pl.String) for name, values in found.items()]
    return frame[pl.Series(parents, dtype=pl.UInt32)].with_columns(added)


def _fields(path: str, value: Any, depth: int = _DEPTH) -> dict[str, str | None]:
    """An object's fields at every depth, by their paths."""
    cells = {path: as_text(value)}
    if isinstance(value, dict) and depth:
        for key, inner in value.items():
            cells |= _fields(f"{path}.{key}", parse(inner) if isinstance(inner, str) else inner, depth - 1)
    return cells


def with_fields(table: Table, names: Iterable[str], positions: bool = False) -> Table:
    """Adds `meta.user` for the field `user` of the objects in `meta`, and `meta.0` for the first item of a list."""
    starts = pl.col(list(names)).str.contains(r"^[{\[]" if positions else r"^\{").any()
    for name, nested in table.frame.select(starts).to_dict(as_series=False).items():
        if nested[0]:
            values = list(map(parse, table.frame[name]))
            if positions:
                values = [dict(enumerate(value)) if isinstance(value, list) else value for value in values]
            if len(set().union(*(value for value in values if isinstance(value, dict)))) <= MAX_FIELDS:
                added = with_rows(table.frame.select(ROW), enumerate(_fields(name, value) for value in values))
                table = table.with_frame(table.frame.hstack(added.drop(table.frame.columns, strict=False)))
    return table


def holders(names: Sequence[str], options: Iterable[str]) -> list[str]:
    """The columns whose nested fields these options name."""
    paths = [column_key(word) for option in options if not fitting(names, option) for word in split(option)]
    return [name for name in names if any(path.startswith(column_key(name) + ".") for path in paths)]


def lists_in(cells: Sequence[str | None]) -> list[Any]:
    """Each cell as a list or a dict. Text is split at a bar or semicolon, or else a comma, hash, line end or space."""
    values = list(map(parse, cells))
    texts = [value for value in values if isinstance(value, str)]
    hashes = sum(bool(re.search(r"\w#\w", text)) for text in texts) > sum("," in text for text in texts)
    mark = next((mark for mark in "|;" + "#" * hashes + ",\n" if any(mark in text for text in texts)), None)
    return [
        re.sub(r"(?s)^\[(.*)\]$", r"\1", value).split(mark) if isinstance(value, str) else value or []
        for value in values
    ]


def one_row_per_vote(table: Table, votes: str, beside: Sequence[str], positions: bool, by_label: bool) -> Table:
    """The lists in the columns `beside` are taken apart in step. A map gives `votes.key`, a worker or else a label."""
    lists = lists_in(table.frame[votes].to_list())
    quoted = table.frame.filter(pl.col(votes).str.contains(r"""[\[{]\s*["']""")).unique(votes, maintain_order=True)
    for row, cell in quoted.select(ROW, pl.col(votes)).iter_rows():
        if isinstance(parse(cell), str):
            raise InputError(f"row {row} has a broken list in {votes!r}: mend or empty the cell")
    partners = {name: lists_in(table.frame[name].to_list()) for name in beside}

    def rows() -> Iterator[tuple[int, dict[str, str | None]]]:
        for at, items in enumerate(lists):
            for name, others in partners.items():
                if items and len(others[at]) != len(items):
                    counts = f"{len(items)} in {votes!r} and {len(others[at])} in {name!r}"
                    raise InputError(f"row {table.frame[ROW][at]} has lists of different lengths: {counts}")
            keyed = list(items.items()) if isinstance(items, dict) else [(None, item) for item in items]
            if by_label:
                keyed = [(key, who) for key, all_who in keyed if isinstance(all_who, list) for who in all_who] or keyed
            for place, (key, vote) in enumerate(keyed):
                cells = _fields(votes, dict(enumerate(vote)) if positions and isinstance(vote, list) else vote)
                if key is not None:
                    cells[f"{votes}.key"] = key
                for name, others in partners.items():
                    cells[name] = as_text(list(others[at])[place])
                yield at, cells

    return table.with_frame(with_rows(table.frame, rows()))


def starred(names: Sequence[str], option: str) -> list[str]:
    """The label that each column stands for: what the star matched, or else its name."""
    found = [wildcard(option).fullmatch(name) for name in names] if "*" in option else [None] * len(names)
    return [(match and match[1]) or name for match, name in zip(found, names, strict=True)]


def ticked(options: Mapping[str, str]) -> pl.Expr:
    """One label from a column for each option, given as column and label. A row of blanks is no answer."""
    chosen = [
        pl.when(~pl.col(name).str.to_lowercase().is_in(UNTICKED)).then(pl.lit(label))
        for name, label in sorted(options.items(), key=lambda option: option[1])
    ]
    label = pl.concat_str(chosen, separator=JOINED, ignore_nulls=True).replace("", NO_CHOICE)
    return pl.when(pl.any_horizontal(pl.col(name).is_not_null() for name in options)).then(label)


def is_tick_box(values: Iterable[str | None]) -> bool:
    return len({value.lower() for value in values if value}.difference(UNTICKED)) <= 1


def with_ticks_joined(table: Table) -> Table:
    """REDCap calls the boxes of one question `pet___1` and `pet___2`, and Potato `pet:::cat` and `pet:::dog`."""
    questions: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for name in table.names:
        if match := re.fullmatch("(.+?)(?:___|:::)(.+)", name):
            questions[match[1]][name] = match[2]
    joined = {
        question: ticked(options)
        for question, options in questions.items()
        if len(options) > 1 and all(is_tick_box(table.frame[name].unique().head(20)) for name in options)
    }
    boxes = [name for question in joined for name in questions[question]]
    return table.with_frame(table.frame.with_columns(label.alias(name) for name, label in joined.items()).drop(boxes))
