"""CSV and its kin: the separator, the header below any title, and the rows."""

import csv
import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple, TextIO

import polars as pl

from stream_app.errors import InputError
from stream_app.formats.names import is_essential, is_known

ROW = "\0row"
TITLE_ROWS = 30
"""How far down a header is looked for."""
BLOCK = 1 << 22
"""Characters parsed at a time, so that a large file is never in memory beside its table."""
MAX_CELLS = 50_000_000
"""Where a small file can stand for a vast table. Each cell takes up to 50 bytes, filled or not."""
_SEPARATORS = ",\t;| "
_BATCH_CELLS = 300_000
_STRAY_QUOTE = r'(^|[\t\n])"([^"\t\n]|"")*([\t\n]|$|" *[^"\t\n ])'
"""It starts a cell, and does not end it."""
_FEW_COLUMNS = 1000
"""Beyond this, polars spends more on setting up each column than it saves."""

type Pick = Callable[[Sequence[str | None]], dict[int, str]]
"""Given a header, the positions of the columns to load, and their names."""

csv.field_size_limit(2**31 - 1)


class Header(NamedTuple):
    known: int
    """How many of its names are familiar."""
    width: int
    row: int


def find_header(rows: Sequence[Sequence[str | None]]) -> Header:
    """The first row with the most familiar names. A title is narrower than the table below it."""
    cells = [[cell for cell in row if cell and cell.strip()] for row in rows] or [[]]
    widths = sorted(len(row) for row in cells if row) or [0]
    usual = widths[len(widths) // 2]
    known = [sum(len(cell) < 80 and is_known(cell) for cell in set(row)) for row in cells]
    if len(cells) > 2 and any(cell.startswith('{"ImportId"') for cell in cells[2]):
        index = 0  # Qualtrics has three headers
    elif max(known) >= 2:
        index = known.index(max(known))
    else:
        index = next(index for index, row in enumerate(cells) if len(row) >= usual - (usual > 3))
    return Header(known[index], min(usual, len(cells[index])), index)


def read_delimited(text: TextIO, no_header: bool, pick: Pick) -> tuple[str, pl.DataFrame]:
    """The separator, and the rows below the header with their numbers."""
    head = text.readlines(BLOCK // 4)
    tops = {separator: list(islice(_records(head, separator, strict=False), TITLE_ROWS)) for separator in _SEPARATORS}
    headers = {separator: find_header(rows) for separator, rows in tops.items()}
    separator = max(headers, key=lambda mark: (headers[mark].width > 1, mark != " ", *headers[mark][:2]))
    separator = separator if headers[separator].width > 1 else ","
    if not headers[separator].width:
        raise InputError("there are no rows")
    above = 0 if no_header else headers[separator].row + 1
    numbers = [str(place + 1) for place in range(max(map(len, tops[separator])))]
    header = tops[separator][above - 1] if above else numbers
    picked = pick(header)
    # Rows may end early, as Mechanical Turk's do, but not before their task, worker and label.
    least = max((number for number, name in enumerate(header, 1) if is_essential(name)), default=1)
    quoted = separator != "\t" or not _has_quotes_as_text(text, above, len(header))
    text.seek(0)
    list(islice(_records(text, separator, strict=False), above))
    spaced_quotes = any(f'{separator} "' in line for line in head)
    irregular = spaced_quotes or not quoted or separator == " " or len(header) > _FEW_COLUMNS
    batches = None if irregular else _regular_rows(text, separator, len(header), picked, least)
    schema = dict.fromkeys(picked.values(), pl.String)
    if batches is None:
        text.seek(0)
        checked = _checked_rows(_records(text, separator, True, quoted), separator, above, least, len(header))
        rows, batches = ([row[place] for place in picked] for row in checked), []
        while batch := list(islice(rows, max(_BATCH_CELLS // len(picked), 1000))):
            batches.append(pl.DataFrame(dict(zip(schema, zip(*batch, strict=True), strict=True)), schema))
    return separator, pl.concat(batches or [pl.DataFrame(schema=schema)]).with_row_index(ROW, above + 1)


def _has_quotes_as_text(text: TextIO, above: int, width: int) -> bool:
    """Much TSV has no quoting. If every line is a whole row, a quote that opens a sentence must not join lines."""
    text.seek(0)
    blocks = iter(lambda: text.read(BLOCK) + text.readline(), "")
    if not any('"' in block and pl.Series([block]).str.contains(_STRAY_QUOTE).item() for block in blocks):
        return False
    text.seek(0)
    return all(line.count("\t") == width - 1 for line in islice(text, above, None) if line.strip())


def _regular_rows(
    text: TextIO, separator: str, width: int, picked: dict[int, str], least: int
) -> list[pl.DataFrame] | None:
    """polars is ten times as fast as `csv`, but takes only regular CSV and cannot say which row is broken."""
    batches, schema = [], {str(place): pl.String for place in range(width)}
    for block in _blocks(text):
        try:
            batch = pl.read_csv(block.encode(), has_header=False, separator=separator, schema=schema)
        except pl.exceptions.PolarsError:
            return None
        if batch[:, least - 1].has_nulls():
            rows = _records(io.StringIO(block), separator, strict=False)
            if any(len(row) < least and any(row) for row in rows):
                return None
        batches.append(pl.DataFrame({name: batch.to_series(place) for place, name in picked.items()}))
    return batches


def _blocks(text: TextIO) -> Iterator[str]:
    """Whole rows: a block never ends inside quotes."""
    while block := text.read(BLOCK) + text.readline():
        parts, quotes = [block], block.count('"')
        while quotes % 2 and (line := text.readline()):
            parts.append(line)
            quotes += line.count('"')
        yield "".join(parts)


def _records(lines: Iterable[str], separator: str, strict: bool, quoted: bool = True) -> Iterator[list[str]]:
    return csv.reader(
        lines, delimiter=separator, quotechar='"' if quoted else None, skipinitialspace=True, strict=strict
    )


def _checked_rows(rows: Iterable[list[str]], separator: str, above: int, least: int, width: int) -> Iterator[list[str]]:
    number = 0
    try:
        for number, row in enumerate(rows, 1):
            if number <= above:
                continue
            if len(row) != width:
                if len(row) < least and any(cell.strip() for cell in row):
                    raise InputError(
                        f"row {number} has {len(row)} of the header's {width} cells: complete or delete it"
                    )
                if any(cell.strip() for cell in row[width:]):
                    raise InputError(
                        f"row {number} has {len(row)} cells and the header has {width}: "
                        f"put quotes around text that holds {separator!r}"
                    )
                row = (row + [""] * width)[:width]
            yield row
    except csv.Error as error:
        raise InputError(f"row {number + 1} has a quote that is not closed, or text after it ({error})") from None
