"""CSV that is safe to open in a spreadsheet."""

from pathlib import Path
from typing import IO

import polars as pl
import polars.selectors as cs

_FORMULA = r"^'*(\s*[=+\-@]|[\t\r])"  # also after apostrophes, or -a and '-a would become one id
_NUMBER = r"^[+-]?[0-9]+(\.[0-9]+)?$"


def write_csv(frame: pl.DataFrame, target: Path | IO[bytes], *, header: bool = True) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe. Numbers such as -1 stay as they are."""
    frame = frame.with_columns(cs.list().list.join(" + "))
    text = (cs.string() | cs.categorical() | cs.enum()).cast(pl.String)
    runs = text.str.contains(_FORMULA) & ~text.str.contains(_NUMBER)
    frame.with_columns(pl.when(runs).then(text.str.replace("^", "'")).otherwise(text)).write_csv(
        target, include_header=header
    )


def unguarded(frame: pl.DataFrame) -> pl.DataFrame:
    """Text that `write_csv` wrote, as it was before."""
    text = cs.string()
    return frame.with_columns(pl.when(text.str.contains(_FORMULA)).then(text.str.strip_prefix("'")).otherwise(text))
