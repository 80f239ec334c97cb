"""The options that say how to read a file, and how they name its columns."""

import csv
import io
import re
import shlex
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from itertools import takewhile
from typing import Any, NamedTuple

from stream_app.errors import InputError
from stream_app.formats.names import column_key

NONE = "none"
"""As the worker, answers are anonymous. As the task, each row is one."""


@dataclass(frozen=True)
class Columns:
    """What the user says about a file. Each field is the command-line option of its name: see docs/files.md."""

    task: str | None = None
    worker: str | None = None
    label: str | None = None
    votes: str | None = None
    counts: str | None = None
    choices: str | None = None
    task_columns: str | None = None
    gold_column: str | None = None
    missing: str | None = None
    allow_repeats: bool = False
    no_header: bool = False
    sheet: str | None = None
    truth_columns: str | None = None
    questions: str | None = None
    multiple: bool = False
    ordered: str | None = None
    tolerance: str | int | None = None

    @property
    def named(self) -> list[str]:
        """The values of the options that name columns of the answers."""
        shapes = (self.votes, self.counts, self.choices, self.task_columns)
        return [value for value in (self.task, self.worker, self.label, *shapes, self.gold_column) if value]

    def unnamed(self, names: Sequence[str]) -> list[str]:
        """The columns that no option names."""
        used = {name for option in self.named for name in fitting(names, option)}
        return [name for name in names if name not in used]

    def with_option(self, name: str, value: Any) -> Columns:
        return replace(self, **{name: value})

    def __str__(self) -> str:
        """As typed in a shell.

        >>> print(Columns(worker="rater*", missing="NA", no_header=True))
        --worker 'rater*' --missing NA --no-header
        """
        words = []
        for field in fields(self):
            if (value := getattr(self, field.name)) != field.default:
                words += ["--" + field.name.replace("_", "-")] + ([] if value is True else [str(value)])
        return shlex.join(words)


class Reading(NamedTuple):
    meaning: str
    columns: Columns
    rank: float = 0
    """The likeliest is shown first."""
    sure: bool = False


class AmbiguousError(InputError):
    """The file can be read in several ways, or in one that is not beyond doubt."""

    def __init__(self, cause: str, readings: Iterable[Reading]) -> None:
        super().__init__(cause)
        self.readings = list(readings)


def listed(names: Sequence[str], most: int = 40) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(repr(name[:60]) for name in names[:most]) + more


def split(option: str) -> list[str]:
    rows = csv.reader(io.StringIO(option, newline=None), skipinitialspace=True)
    return list(dict.fromkeys(word.strip() for row in rows for word in row))


def joined(words: Iterable[str]) -> str:
    return ",".join('"{}"'.format(word.replace('"', '""')) if re.search('[,"\n]', word) else word for word in words)


def wildcard(pattern: str) -> re.Pattern[str]:
    return re.compile("(.*)".join(map(re.escape, re.split(r"\*+", pattern))), re.IGNORECASE | re.DOTALL)


def fitting(names: Sequence[str], option: str) -> list[str]:
    """The columns that an option names, or none if a part of it fits nothing.

    >>> [fitting(["id", "Q1", "Q2", "Q3"], option) for option in ("ID, q3", "q*", "id..Q2", "id,Q4")]
    [['id', 'Q3'], ['Q1', 'Q2', 'Q3'], ['id', 'Q1', 'Q2'], []]
    """
    places, by_key = {name: place for place, name in enumerate(names)}, defaultdict(list)
    for name in names:
        by_key[column_key(name)].append(name)

    def called(word: str) -> list[str]:
        return [word] if word in places else by_key.get(column_key(word), [])[:1]

    def fit(word: str) -> list[str]:
        for dots in re.finditer(r"(?=\.\.)", word):  # a question can end in dots of its own
            if (first := called(word[: dots.start()])) and (last := called(word[dots.start() + 2 :])):
                return list(names[places[first[0]] : places[last[0]] + 1])
        as_typed, loosely = wildcard(word).fullmatch, wildcard(column_key(word)).fullmatch
        return list(filter(as_typed, names)) or [name for name in names if loosely(column_key(name))]

    parts = [called(option)] if called(option) else [called(word) or fit(word) for word in split(option)]
    return list(dict.fromkeys(name for part in parts for name in part)) if all(parts) else []


def _common_start(names: Sequence[str]) -> str:
    shared = takewhile(lambda letters: len(set(letters)) == 1, zip(*names, strict=False))
    return "".join(letters[0] for letters in shared)


def option_for(names: Sequence[str], chosen: Sequence[str]) -> str:
    """A short way to name just these columns.

    >>> [option_for(["id", "Q1", "Q2", "Q3"], chosen) for chosen in (["Q1", "Q2", "Q3"], ["Q1", "Q3"])]
    ['Q*', 'Q1,Q3']
    """
    start = _common_start(chosen)
    end = _common_start([name[len(start) :][::-1] for name in chosen])[::-1]
    # The star stands for whole words, since they can become labels.
    start = re.sub(r"[^\W_]+$", "", start) if chosen[0][len(start) :][:1].isalpha() else start
    end = re.sub(r"^[^\W_]+", "", end)
    short = [f"{start}*{end}"] * (len(chosen) > 1 and bool(start or end))
    short += [joined([f"{chosen[0]}..{chosen[-1]}"])] * (len(chosen) > 5)
    return next((option for option in short if fitting(names, option) == list(chosen)), joined(chosen))
