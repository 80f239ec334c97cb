"""One spelling for each label and id, and the labels in a cell that has several."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import polars as pl

from stream_app.errors import InputError
from stream_app.formats.cells import JOINED, NO_CHOICE, SEVERAL, choice_text, is_region, parse, ticked_text
from stream_app.policy import label_key

FORMULA = r"^'*(\s*[=+\-@]|[\t\r])"  # also after apostrophes, or -a and '-a would become one id
SEPARATORS = (SEVERAL, "|", ";", "\n", ",")
_NARROW = {code + 0xFEE0: code for code in range(ord("!"), ord("~") + 1)}
"""From the full-width letters and digits of East Asian keyboards."""


def spelling_key(label: str) -> str:
    """A column of whole numbers turns into 1.0, 2.0 when pandas saves it with a gap."""
    return re.sub(r"^(-?\d+)\.0+$", r"\1", " ".join(label_key(label).translate(_NARROW).split()))


def spelt(labels: Iterable[str], known: Iterable[str]) -> list[str]:
    """Each as `known` spells it, also where `write_csv` has put an apostrophe before it."""
    exact = set(known := list(known))
    guarded = {f"'{spelling_key(label)}": label for label in known if re.match(FORMULA, label)}
    spelling = guarded | {spelling_key(label): label for label in known}
    return [label if label in exact else spelling.get(spelling_key(label), label) for label in labels]


def respelt(labels: pl.Series, known: Iterable[str]) -> pl.Series:
    """The same for a column of labels, or of lists of them."""
    given = each_label(labels).unique().to_list()
    changes = {old: new for old, new in zip(given, spelt(given, known), strict=True) if old != new}
    if not changes:
        return labels
    return labels.list.eval(pl.element().replace(changes)) if labels.dtype == pl.List else labels.replace(changes)


def each_label(labels: pl.Series) -> pl.Series:
    return (labels.explode(empty_as_null=False) if labels.dtype == pl.List else labels).drop_nulls()


def one_form(ids: pl.Series) -> pl.Series:
    """An id with full-width letters, or with accents stored apart from their letters, is the same as its plain twin."""
    unusual = ids.filter(ids.str.contains(r"[\uff01-\uff5e\p{Mark}]")).unique()
    if unusual.is_empty():
        return ids
    plain = pl.Series([name.translate(_NARROW) for name in unusual]).str.normalize("NFC")
    twins = plain.is_in(ids.implode())
    return ids.replace(unusual.filter(twins), plain.filter(twins))


def _unwrap(cell: str, value: Any, text: str | None) -> str | None:
    if is_region(value):
        raise InputError(f"{cell!r:.60} is a box, span or drawing, and no label for a whole task")
    return (text or (cell if value else "")).strip() or None


def _one_label(cell: str) -> str | None:
    value = parse(cell := cell.replace(JOINED, SEVERAL))
    try:
        return _unwrap(cell, value, choice_text(value))
    except RecursionError:
        return cell


def _by_frequency(cells: pl.Series) -> pl.DataFrame:
    counts = cells.alias("cell").to_frame().group_by("cell", maintain_order=True).len().drop_nulls()
    return counts.sort("len", descending=True, maintain_order=True)


def one_spelling(labels: pl.Series) -> pl.Series:
    """Each label as it is most often spelt."""
    usual: dict[str, str] = {}
    changes: dict[str, str | None] = {}
    for cell in _by_frequency(labels)["cell"]:
        label = _one_label(cell)
        label = label and usual.setdefault(spelling_key(label), label)
        if label != cell:
            changes[cell] = label
    return labels.replace(changes) if changes else labels


def choices_in(cells: pl.Series, separators: Sequence[str], known: Sequence[str] = ()) -> pl.Series:
    """Each cell's labels in one spelling and order, with JOINED between them, or else NO_CHOICE.

    Text is split at the first of `separators` that some cell has, but never inside a label that is `known`.

    >>> choices_in(pl.Series(["dog; Cat", "cat", "cat", "[]"]), SEPARATORS).str.split(JOINED).to_list()
    [['cat', 'dog'], ['cat'], ['cat'], ['(none)']]
    """
    counts = dict(_by_frequency(cells).iter_rows())
    whole = set(map(spelling_key, known))
    values = {cell: cell if spelling_key(cell) in whole else _listed(cell) for cell in counts}
    # Where some cells keep their choices apart themselves, a comma in another is a part of its label.
    if any(isinstance(value, dict) or JOINED in cell for cell, value in values.items()):
        separators = ()
    elif any(value and isinstance(value, list) for value in values.values()):
        separators = separators[:1]
    texts = [value for value in values.values() if isinstance(value, str) and spelling_key(value) not in whole]
    mark = next((mark for mark in separators if any(mark in text for text in texts)), None)
    longest = max((label.count(mark) for label in known), default=0) + 1 if mark else 1
    chosen: dict[str, list[str]] = {}
    for cell, value in values.items():
        if mark and isinstance(value, str):
            chosen[cell] = _rejoined(value.split(mark), mark, whole, longest)
        else:
            try:
                chosen[cell] = (_unwrap(cell, value, ticked_text(value)) or "").split(JOINED)
            except RecursionError:
                chosen[cell] = [cell]
    votes = Counter[str]()
    for cell, labels in chosen.items():
        votes.update(dict.fromkeys(map(str.strip, labels), counts[cell]))
    usual = {spelling_key(label): label for label, _ in reversed(votes.most_common())} | {NO_CHOICE: NO_CHOICE}
    spelling = {label: usual[spelling_key(label)] for label in votes}
    changes = {}
    for cell, labels in chosen.items():
        own = {spelling[label.strip()] for label in labels} - {""}
        changes[cell] = JOINED.join(sorted(own - {NO_CHOICE} or own)) or None
    return cells.replace(changes) if changes else cells


def _listed(cell: str) -> Any:
    """Also a set as Python prints it, and a list without quotes as databases do."""
    if not isinstance(value := parse(cell), str):
        return value or []
    if not (inside := re.fullmatch(r"\[([^][]*)\]|\{([^{}]*)\}|set\(\)", cell)) or JOINED in cell:
        return re.sub(r"\s\+\s", SEVERAL, cell) if JOINED not in cell else cell
    items = inside[1] or inside[2] or ""
    return value if isinstance(value := parse(f"[{items}]"), list) else [item.strip(' "') for item in items.split(",")]


def _rejoined(pieces: list[str], mark: str, whole: set[str], longest: int) -> list[str]:
    labels, at = [], 0
    while at < len(pieces):
        size = next((n for n in range(longest, 1, -1) if spelling_key(mark.join(pieces[at : at + n])) in whole), 1)
        labels.append(mark.join(pieces[at : at + size]))
        at += size
    return labels


def has_several(choices: pl.Series) -> bool:
    """Whether what `choices_in` gave is ever other than one label."""
    return bool((choices.str.contains(JOINED, literal=True) | (choices == NO_CHOICE)).any())


def as_lists(choices: pl.Series) -> pl.Series:
    return choices.str.split(JOINED).list.filter(pl.element() != NO_CHOICE)
