"""The table in a workbook."""

import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import replace

import polars as pl
lazy import fastexcel

from stream_app.errors import InputError
from stream_app.formats.columns import AmbiguousError, Columns, Reading, listed
from stream_app.formats.delimited import BLOCK, ROW, TITLE_ROWS, Pick, find_header

_MAX_EMPTY_CELLS = 10_000_000
_FAR_CELL = re.compile(rb""" r=["'](?:[A-Z]{2}|[A-Z]\d{6})""")
_FILLED_CELL = re.compile(rb""" r=["']([A-Z]{1,3})(\d{1,9})["'][^>/]*>""")


def read_excel(data: bytes, columns: Columns, pick: Pick) -> pl.DataFrame:

    try:
        _refuse_vast_sheets(data)
        book = fastexcel.read_excel(data)
        if columns.sheet not in (None, *book.sheet_names):
            raise InputError(f"--sheet: there is no sheet {columns.sheet!r}, only {listed(book.sheet_names)}")
        sheets = {
            name: book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars()
            for name in ([columns.sheet] if columns.sheet else book.sheet_names)
        }
    except fastexcel.FastExcelError, zipfile.BadZipFile, zlib.error:
        raise InputError("this is an archive or a broken workbook: unpack it, or save it again") from None
    headers = {name: find_header(sheet.head(TITLE_ROWS).rows()) for name, sheet in sheets.items() if sheet.height}
    if not headers:
        raise InputError("there are no rows")
    best = max(header.known for header in headers.values())
    names = [name for name, header in headers.items() if header.known == best]
    if len(names) > 1:
        readings = (Reading(f"the sheet {name!r}", replace(columns, sheet=name)) for name in names)
        raise AmbiguousError(f"the sheets {listed(names)} could each be the table", readings)
    sheet = sheets[names[0]]
    above = 0 if columns.no_header else headers[names[0]].row + 1
    picked = pick(sheet.row(above - 1) if above else [str(place + 1) for place in range(sheet.width)])
    texts = (pl.nth(place).cast(pl.String).alias(name) for place, name in picked.items())
    return sheet.select(texts).with_row_index(ROW, 1).slice(above)


def _refuse_vast_sheets(data: bytes) -> None:
    """The reader takes memory for every cell up to the last one that is filled, and aborts if there is too little."""
    if not data.startswith(b"PK"):
        return  # the older format has at most 256 columns of 65,536 rows
    empty = 0
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        for part in archive.namelist():
            if "sheet" not in part or not any(map(_FAR_CELL.search, _blocks(archive, part))):
                continue
            letters, row = {b"A"}, 0
            for block in _blocks(archive, part):
                cells = _FILLED_CELL.findall(block)
                letters.update(column for column, _ in cells)
                row = max(row, max((int(number) for _, number in cells), default=0))
                empty -= len(cells)
            column = max(letters, key=lambda text: (len(text), text))
            empty += row * sum((letter - 64) * 26**power for power, letter in enumerate(reversed(column)))
            if empty > _MAX_EMPTY_CELLS:
                raise InputError(
                    f"a sheet reaches to column {column.decode()} and row {row}, with over {_MAX_EMPTY_CELLS:,} empty "
                    "cells: delete stray cells far from the table, or save it as CSV"
                )


def _blocks(archive: zipfile.ZipFile, part: str) -> Iterator[bytes]:
    """They overlap, so that each cell is whole in one."""
    block = b""
    with archive.open(part) as xml:
        while more := xml.read(BLOCK):
            yield (block := block[-200:] + more)
