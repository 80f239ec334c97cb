"""A table of truths or predictions for several questions, as a table for each."""

import re

import polars as pl

from stream_app.errors import InputError
from stream_app.formats import names
from stream_app.formats.cells import as_text, parse
from stream_app.formats.columns import listed
from stream_app.formats.delimited import ROW
from stream_app.formats.names import column_key
from stream_app.formats.tables import Table

_ROLES = {
    "truth": "(truth|gold|golden:?|true)(label)?",
    "label": "label|answer|prediction|pred",
    "confidence": "confidence",
    "own_swapped": "swapped",
}


def question_column(table: Table, questions: list[str]) -> str | None:
    """The one that says which of these a row is about."""
    keys = set(map(column_key, questions))
    candidates = table.matching(names.QUESTION) + table.names[:40]
    return next(
        (name for name in candidates if keys & set(map(column_key, table.frame[name].drop_nulls().unique()[:1000]))),
        None,
    )


def split_rows(table: Table, column: str) -> dict[str, Table]:
    """By the question that this column names, in its commonest spelling."""
    cells = table.frame[column]
    if cells.has_nulls():
        raise InputError(f"row {table.frame[ROW].filter(cells.is_null())[0]} has no question in {column!r}")
    usual: dict[str, str] = {}
    counts = cells.alias("cell").to_frame().group_by("cell", maintain_order=True).len()
    common = counts.sort("len", descending=True, maintain_order=True)["cell"]
    spelling = {cell: usual.setdefault(column_key(cell), cell) for cell in common}
    groups = table.frame.with_columns(cells.replace(spelling)).partition_by(column, include_key=False, as_dict=True)
    return {str(name): table.with_frame(rows) for (name,), rows in groups.items()}


def split_objects(cells: pl.Series) -> dict[str, pl.Series]:
    """Each key of the objects in these cells, with its values as text."""
    usual: dict[str, str] = {}
    found: dict[str, dict[str, str | None]] = {}
    for cell in cells.filter(cells.str.starts_with("{")).unique(maintain_order=True):
        for key, said in value.items() if isinstance(value := parse(cell), dict) else ():
            found.setdefault(usual.setdefault(column_key(key), key), {})[cell] = as_text(said)
        if len(found) > 1000:
            raise InputError(f"the objects in {cells.name!r} have over 1,000 keys, so these are no questions")
    return {key: cells.replace_strict(said, default=None, return_dtype=pl.String) for key, said in found.items()}


def tables_by_question(table: Table, questions: list[str]) -> dict[str, Table]:
    """A question has its own rows, its own columns (`tone`, `truth_tone`, `p_tone/calm`), or its key in objects."""
    named = {column_key(name): name for name in questions}
    own: dict[str, dict[str, pl.Series]] = {}
    taken = []
    for column in table.names:
        cells = table.frame[column]
        # A question can be called like a column that every export has.
        is_bare = column_key(column) in named and table.matching(f"(label|truth){re.escape(column_key(column))}")
        if not is_bare and (found := role_of(column, named)):
            own.setdefault(found[0], {})[found[1]] = cells
        elif re.fullmatch("|".join((*names.LABEL, *names.TRUTH, "probabilities|value")), column_key(column)):
            inner = {
                named[key]: said for name, said in split_objects(cells).items() if (key := column_key(name)) in named
            }
            if not inner:
                continue
            for name, said in inner.items():
                own.setdefault(name, {})[column] = said
        else:
            continue
        taken.append(column)
    if own:
        # In a rubric's export, `confidence` is the chance that all is right.
        overall = ["confidence"] * any("confidence" in columns for columns in own.values())
        rest = table.frame.drop(*taken, *overall, strict=False)
        return {
            name: table.with_frame(rest.with_columns(cells.alias(role) for role, cells in own[name].items()))
            for name in questions
            if any(cells.count() for cells in own.get(name, {}).values())
        }
    if (holder := question_column(table, questions)) is None:
        raise InputError(f"none of the questions {listed(questions, 10)} is among the columns {listed(table.names)}")
    rows = split_rows(table, holder)
    return {named[column_key(name)]: some for name, some in rows.items() if column_key(name) in named}


def role_of(column: str, questions: dict[str, str]) -> tuple[str, str] | None:
    """Its question, and what a table for only that one would call it."""
    if (key := column_key(column)) in questions:
        return questions[key], "label"
    head, slash, label = column.partition("/")
    if slash:
        key = column_key(head)
        found = questions.get(key) or questions.get(re.sub(r"^(probability|proba|prob|p):?", "", key))
        if ticked := questions.get(key.removeprefix("confidence")) if not found else None:
            return ticked, f"confidence_{label}"
        return (found, f"p_{label}") if found else None
    for role, words in _ROLES.items():
        for pattern in (f"({words})(?P<name>.+)", f"(?P<name>.+?)({words})"):
            if (match := re.fullmatch(pattern, key)) and match["name"] in questions:
                return questions[match["name"]], role
    return None
