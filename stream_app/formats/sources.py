"""From a path or a frame to its table."""

import io
import logging
import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, TextIO

import chardet
import polars as pl
from chardet import EncodingEra

from stream_app.errors import InputError
from stream_app.formats.columns import Columns
from stream_app.formats.delimited import BLOCK, ROW, Pick, read_delimited
from stream_app.formats.excel import read_excel
from stream_app.formats.json_tables import read_json, read_json_lines
from stream_app.formats.tables import Table

if TYPE_CHECKING:
    import pandas

type Source = "str | os.PathLike[str] | pl.DataFrame | pandas.DataFrame"
type Opened = BinaryIO | pl.DataFrame

MAX_COLUMNS = 10_000
"""In use at once. Each costs a fraction of a millisecond however few its cells."""


@contextmanager
def reading(source: Source) -> Iterator[Opened]:
    """Something that can be read more than once, which a pipe cannot. Errors are given the file's name."""
    try:
        if isinstance(source, str | os.PathLike):
            with Path(source).open("rb") as file:
                yield file if file.seekable() else io.BytesIO(file.read())
        else:
            yield source if isinstance(source, pl.DataFrame) else _from_pandas(source)
    except (InputError, OSError) as error:
        raise InputError(f"{_name(source)}: {getattr(error, 'strerror', None) or error}") from None


def report(source: Source, how: str) -> None:
    """Commands print this line."""
    logging.getLogger(__name__).info("Read %s as %s.", _name(source), how)


def _name(source: Source) -> str:
    return str(source) if isinstance(source, str | os.PathLike) else "the frame"


def read_table(
    source: Opened, columns: Columns | None = None, needed: Callable[[list[str]], list[str]] = list
) -> Table:
    """`needed` is given the names of all columns, and says which to load."""
    columns = columns or Columns()
    unread: list[str] = []

    def pick(header: Sequence[str | None]) -> dict[int, str]:
        names = _distinct_names(header)
        kept = set(needed(names) or names)
        if len(kept) > MAX_COLUMNS:
            raise InputError(
                f"there are {len(kept):,} columns, and the limit is {MAX_COLUMNS:,}: name those in use with "
                "--task, --worker and --label, or save one answer in each row"
            )
        unread.extend(name for name in names if name not in kept)
        return {place: name for place, name in enumerate(names) if name in kept}

    if isinstance(source, pl.DataFrame):
        table = Table("frame", _as_text(source.lazy(), pick))
    else:
        table = _read_file(source, columns, pick)
    if not table.names or table.frame.is_empty():
        raise InputError("there are no rows")
    # Most columns need no trimming, and a copy of each would double the memory.
    texts = pl.exclude(ROW)
    sizes = texts.str.len_bytes()
    flags = table.frame.select((sizes.min() == 0) | (texts.str.strip_chars().str.len_bytes() < sizes).any())
    untidy = pl.col([flag.name for flag in flags if flag[0]])
    frame = table.frame.with_columns(untidy.str.strip_chars().replace("", None))
    # Empty rows, and the headers that stay behind when files are joined.
    blank = pl.all_horizontal(pl.exclude(ROW).is_null())
    header = pl.all_horizontal(pl.col(name).eq_missing(name.strip()) for name in table.names[-3:])
    frame = frame.filter(~blank if columns.no_header else ~blank & ~header)
    return replace(table, frame=frame.slice(_extra_headers(frame)), unread=tuple(unread))


def _distinct_names(header: Sequence[str | None]) -> list[str]:
    names: dict[str, None] = {}
    for number, cell in enumerate(header, 1):
        name = (cell or "").strip()
        # polars would take the last two for patterns.
        if not name or name in names or re.fullmatch(r"(?s)\*|\^.*\$", name):
            name = f"{name} (column {number})".strip()
        names[name] = None
    return list(names)


def _extra_headers(frame: pl.DataFrame) -> int:
    """Qualtrics puts the wording of each question below its name, and then its id."""
    telling = re.compile(r'\{"ImportId".*|Start ?Date|Response ?ID|Open-Ended Response')
    rows = enumerate(frame.head(2).drop(ROW).rows(), 1)
    return max((count for count, row in rows if any(telling.fullmatch(cell or "") for cell in row)), default=0)


def _read_file(file: BinaryIO, columns: Columns, pick: Pick) -> Table:
    """The content decides, since a file's ending is often wrong."""
    file.seek(0)
    signature = file.read(4)
    file.seek(0)
    if signature == b"PAR1":
        try:
            return Table("parquet", _as_text(pl.scan_parquet(file), pick))
        except pl.exceptions.PolarsError as error:
            raise InputError(f"broken Parquet: {error}") from None
    if signature in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
        return Table("excel", read_excel(file.read(), columns, pick))
    blocks = iter(lambda: file.read(BLOCK) + file.readline(), b"")
    first = next(blocks, b"")
    telling = next((block for block in blocks if not block.isascii()), first) if first.isascii() else first
    encoding = chardet.detect(telling, max_bytes=sys.maxsize, encoding_era=EncodingEra.MODERN_WEB)["encoding"]
    if encoding is None:
        raise InputError("this is not text, Excel or Parquet: unpack it, or save it as UTF-8")
    file.seek(0)
    text = io.TextIOWrapper(file, encoding)
    try:
        return replace(_read_text(text, columns, pick), encoding=encoding)
    except UnicodeError:
        raise InputError("it mixes text encodings: save it as UTF-8") from None
    finally:
        text.detach()


def _read_text(text: TextIO, columns: Columns, pick: Pick) -> Table:
    # JSON below a comment or a code fence is broken JSON, and no CSV.
    start = re.sub(r"\A(\s*(#|//|```).*)*\s*", "", text.read(1000))
    text.seek(0)
    if re.match(r'\{\s*["}]', start):
        text.readline()
        # One object on one line is a whole table, as is one that is spread over many.
        is_lines = not re.match(r"\{[ \t]*\n|.*[{\[,][ \t]*\n", start) and text.read(1000).strip()
        text.seek(0)
        return Table("jsonl", read_json_lines(text, pick)) if is_lines else Table(*read_json(text, pick))
    if re.match(r"\[\s*[{\[\]]", start):
        return Table(*read_json(text, pick))
    separator, rows = read_delimited(text, columns.no_header, pick)
    return Table("tsv" if separator == "\t" else "csv", rows)


def _from_pandas(frame: pandas.DataFrame) -> pl.DataFrame:
    """Column by column: polars' own conversion needs pyarrow, and refuses a column of mixed types."""
    if not hasattr(frame, "reset_index"):
        raise InputError("give a path, or a pandas or polars frame")
    if frame.ndim == 1 or any(frame.index.names):
        frame = frame.reset_index()
    return pl.DataFrame(
        [
            pl.Series(str(name), column.to_numpy())
            if column.dtype.kind == "f" or (column.dtype.kind in "iu" and not column.hasnans)
            else pl.Series(str(name), column.astype("string").to_numpy(object, na_value=None).tolist(), pl.String)
            for name, column in frame.items()
        ]
    )


def _as_text(frame: pl.LazyFrame, pick: Pick) -> pl.DataFrame:
    def spell(column: pl.Expr, dtype: pl.DataType) -> pl.Expr:
        if dtype.is_float():
            return column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
        if dtype.is_nested() or dtype in (pl.Binary, pl.Duration):
            encoded = pl.struct(v=column).struct.json_encode().str.slice(len('{"v":')).str.strip_suffix("}")
            return pl.when(column.is_not_null()).then(encoded)
        return column.cast(pl.String)

    schema = frame.collect_schema()
    dtypes = schema.dtypes()
    texts = [spell(pl.nth(place), dtypes[place]).alias(name) for place, name in pick(schema.names()).items()]
    return frame.select(texts).collect().with_row_index(ROW, 1)
