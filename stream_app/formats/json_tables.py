"""JSON objects as rows of text."""

import json
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, TextIO

import msgspec
import polars as pl

from stream_app.errors import InputError
from stream_app.formats.delimited import BLOCK, MAX_CELLS, ROW, Pick
from stream_app.formats.names import is_known

MAX_FIELDS = 200
"""Objects with more keys than this between them are maps, such as from worker to label, and not records."""

_decode_object = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


def read_json(text: TextIO, pick: Pick) -> tuple[str, pl.DataFrame]:
    """The format, and the rows of one JSON value."""
    value = _parse(text.read(), 1)
    items = value if isinstance(value, list) else _rows_of(value)
    if all(isinstance(item, list) for item in items):
        items = [{str(number): cell for number, cell in enumerate(item, 1)} for item in items]
    lines = [msgspec.json.encode(item).decode() + "\n" for item in items]
    return "jsonl" if items == [value] else "json", _read_blocks(lambda: [lines], pick, "item")


def read_json_lines(text: TextIO, pick: Pick) -> pl.DataFrame:
    def blocks() -> Iterable[list[str]]:
        text.seek(0)
        return iter(lambda: text.readlines(BLOCK), [])

    return _read_blocks(blocks, pick, "line")


def _rows_of(document: dict[str, Any]) -> list[Any]:
    """One object can be keyed by task or by column, wrap an array of rows, or be the only row."""
    values = list(document.values())
    kinds = {type(value) for value in values}
    familiar = sum(map(is_known, document))
    arrays = [value for value in values if value and isinstance(value, list) and isinstance(value[0], dict)]
    if not any(values):
        return []
    if any("answerContent" in array[0] for array in arrays):
        return [document]  # SageMaker's file for one task
    if len(arrays) == 1 and familiar < 2:
        return arrays[0]
    if familiar >= 2 and kinds in ({dict}, {list}) and not arrays and len(set(map(len, values))) == 1:
        series = [value if isinstance(value, dict) else dict(enumerate(value)) for value in values]
        return [dict(zip(document, (cells.get(key) for cells in series), strict=True)) for key in series[0]]
    if familiar >= 2 or "task" in document or (len(kinds) > 1 and arrays):
        return [document]
    if kinds == {dict} and len(fields := set().union(*values)) <= MAX_FIELDS and "key" not in fields:
        return [{"key": key} | value for key, value in document.items()]
    return [{"key": key, "value": value} for key, value in document.items()]


def _read_blocks(blocks: Callable[[], Iterable[list[str]]], pick: Pick, unit: str) -> pl.DataFrame:
    """Every line is looked at first, since polars would miss a key that comes late and cannot name a broken line."""
    keys: dict[str, Any] = {}
    mended: dict[int, str] = {}
    count = 0
    for lines in blocks():
        first, count = count + 1, count + len(lines)
        for number, line in enumerate(lines, first):
            try:
                keys |= _decode_object(line)
            except msgspec.DecodeError, RecursionError:
                fields = _parse(line.rstrip(), number) if line.strip() else {}
                if not isinstance(fields, dict):
                    raise InputError(f"{unit} {number} is not a JSON object") from None
                keys |= fields
                mended[number] = msgspec.json.encode(fields).decode() + "\n"
    header = list(keys)
    names = {header[place]: name for place, name in pick(header).items()}
    if count * len(names) > MAX_CELLS and len(names) > MAX_FIELDS:
        raise InputError(f"the rows have {len(names):,} keys between them: name those in use, as with --label")
    frames, first = [], 1
    for lines in blocks() if names else ():
        block = [mended.get(at, line) for at, line in enumerate(lines, first)] if mended else lines
        try:
            frames.append(pl.read_ndjson("".join(block).encode(), schema=dict.fromkeys(names, pl.String)))
        except pl.exceptions.PolarsError as error:
            raise InputError(f"broken JSON from {unit} {first} on: {error}") from None
        frames[-1].columns = list(names.values())
        first += len(lines)
    return pl.concat(frames or [pl.DataFrame()]).with_row_index(ROW, 1)


def _parse(text: str, first_line: int) -> Any:
    """Python writes a gap as NaN, which is not JSON but is common in exports."""
    with suppress(msgspec.DecodeError, RecursionError):
        return msgspec.json.decode(text)
    try:
        value = json.loads(text, parse_constant=lambda _: None)
        msgspec.json.encode(value)
    except json.JSONDecodeError as error:
        where = f"line {first_line + error.lineno - 1}, column {error.colno}"
        raise InputError(f"broken JSON at {where}: {error.msg}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"broken JSON from line {first_line} on: {error}") from None
    return value
