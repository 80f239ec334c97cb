"""CSV that is safe to open in a spreadsheet."""

from pathlib import Path
from typing import IO

import polars as pl
import polars.selectors as cs

from stream_app.formats.cells import NO_CHOICE, SEVERAL
from stream_app.formats.spelling import FORMULA

_NUMBER = r"^[+-]?[0-9]+(\.[0-9]+)?$"


def write_csv(frame: pl.DataFrame, target: Path | IO[bytes], *, header: bool = True) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe. Numbers such as -1 stay as they are."""
    frame = frame.with_columns(_joined(column) for column in frame.select(cs.list()))
    text = (cs.string() | cs.categorical() | cs.enum()).cast(pl.String)
    runs = text.str.contains(FORMULA) & ~text.str.contains(_NUMBER)
    frame.with_columns(pl.when(runs).then(text.str.replace("^", "'")).otherwise(text)).write_csv(
        target, include_header=header
    )


def _joined(lists: pl.Series) -> pl.Series:
    """As `cat + dog`, or as JSON if a label has something that would be taken for a separator or a bracket."""
    is_unclear = lists.list.eval(pl.element().str.contains(r"(^| )\+( |$)|[|;,\n]|^[\[{(]")).list.any()
    as_json = lists.to_frame("v").to_struct().struct.json_encode().str.slice(len('{"v":')).str.strip_suffix("}")
    text = pl.when(is_unclear).then(as_json).otherwise(lists.list.join(SEVERAL).replace("", NO_CHOICE))
    return pl.select(text.alias(lists.name)).to_series()


def unguarded(frame: pl.DataFrame) -> pl.DataFrame:
    """Text that `write_csv` wrote, as it was before."""
    text = cs.string()
    return frame.with_columns(pl.when(text.str.contains(FORMULA)).then(text.str.strip_prefix("'")).otherwise(text))
