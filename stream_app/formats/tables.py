"""A file or frame as one table of text. Nested values are JSON text."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

import polars as pl

from stream_app.errors import InputError
from stream_app.formats.columns import fitting, listed, option_for
from stream_app.formats.delimited import ROW
from stream_app.formats.names import column_key

PLACE = "\0place"
"""A column that tells apart the answers that were unpacked from one row."""


@dataclass(frozen=True)
class Table:
    kind: str
    frame: pl.DataFrame
    """Text columns, trimmed and null where empty, and ROW: where the user will find each row."""
    encoding: str = "utf-8"
    unread: tuple[str, ...] = ()
    """The columns that were left in the file to save memory."""

    @property
    def notes(self) -> list[str]:
        if self.encoding.lower().startswith(("utf", "ascii")):
            return []
        return [f"The text was taken to be {self.encoding}. If letters look wrong, save the file as UTF-8."]

    @property
    def names(self) -> list[str]:
        return [name for name in self.frame.columns if name not in (ROW, PLACE)]

    def matching(self, pattern: str) -> list[str]:
        return matching(self.names, pattern)

    def find_all(self, patterns: Iterable[str]) -> list[str]:
        return best_matches(self.names, patterns)

    def find(self, patterns: Iterable[str]) -> str | None:
        return next(iter(self.find_all(patterns)), None)

    def named(self, option: str, value: str) -> list[str]:
        if found := fitting(self.names, value):
            return found
        hint = ". Columns are named by number with --no-header" if re.fullmatch(r"[\d,. ]+", value) else ""
        raise InputError(f"--{option}: there is no column {value!r}, only {listed(self.names)}{hint}")

    def option_for(self, *chosen: str) -> str:
        return option_for(self.names, chosen)

    def filled(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if self.frame[name].count()]

    def with_frame(self, frame: pl.DataFrame) -> Table:
        return replace(self, frame=frame)


def matching(names: Iterable[str], pattern: str) -> list[str]:
    fits = re.compile(pattern).fullmatch
    return [name for name in names if fits(column_key(name))]


def best_matches(names: list[str], patterns: Iterable[str]) -> list[str]:
    """The columns that fit the first pattern that any fits."""
    return next(filter(None, (matching(names, pattern) for pattern in patterns)), [])
