"""Questions that were read one by one, as a recording of whole answers, and the parts of that for the engine."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

import polars as pl

from stream_app.errors import InputError
from stream_app.formats.asking import Asking
from stream_app.formats.cells import parse
from stream_app.formats.columns import listed
from stream_app.formats.delimited import ROW
from stream_app.formats.names import column_key
from stream_app.formats.recording import Recording, by_question, task_key
from stream_app.formats.spelling import respelt, spelling_key, spelt
from stream_app.formats.tables import Table
from stream_app.policy import MAX_QUESTIONS

_YES, _NO = re.compile(r"(?i)true|yes|[yt]|1(\.0)?"), re.compile(r"(?i)false|no|[nf]|0(\.0)?|\[\]")


def check_names(questions: list[str]) -> None:
    if not questions:
        raise InputError("no answer replies to any question")
    if len(questions) > MAX_QUESTIONS:
        raise InputError(f"there are {len(questions):,} questions, and the limit is {MAX_QUESTIONS}: see --questions")


def unasked_notes(questions: list[str]) -> list[str]:
    return [f"The policy does not ask {listed(questions, 5)}, so those replies are not used."] * bool(questions)


def finished(questions: Mapping[str, Recording], asking: Asking, by_place: bool = False) -> Recording:
    """`questions` still have ROW, and the only one is called "".

    An anonymous answer is a row of the file or, `by_place`, a task's first, second and so on reply to each question.
    """
    some = next(iter(questions.values()))  # a file of truths can be about a question that no worker replied to
    questions = {
        name: questions.get(name) or some.emptied(bool(one.multiple)) for name, one in asking.questions.items()
    } or questions
    scaled = {name: _on_scale(one, asking.question(name) if name else asking) for name, one in questions.items()}
    ordered = [name for name, one in scaled.items() if one.ordered]
    if not asking.is_certain:
        _check_scales(scaled, asking.scales)
    if asking.tolerance and not any(one.tolerance for one in scaled.values()):
        raise InputError(f"--tolerance: within {asking.tolerance} of its middle is the whole scale")
    scaled = {name: _with_flags(one, name, ordered) for name, one in scaled.items()}
    if "" in scaled:
        return replace(scaled[""], answers=scaled[""].answers.drop(ROW))
    return _together(scaled, by_place)


def _check_scales(questions: dict[str, Recording], scales: list[list[str]]) -> None:
    """One stray label must not quietly cost a question its order."""
    for scale in scales:
        for name, one in questions.items():
            if not (one.ordered or one.multiple):
                others = [label for label in one.labels if spelt([label], scale)[0] not in scale]
                is_near = (
                    len(one.labels) - len(others) > 1
                    and one.answers["label"].is_in(others).sum() < len(one.answers) / 2
                )
                if is_near or not name:
                    owner = f"the question {name!r}" if name else "the file"
                    raise InputError(
                        f"--ordered: {owner} has the labels {listed(others, 10)}, which are not on the scale"
                    )
        if not any(one.scale == scale for one in questions.values()):
            raise InputError(f"--ordered: no question has just the labels {listed(scale, 10)}")


def _on_scale(recording: Recording, asking: Asking) -> Recording:
    """Also spelt as the policy has it, whose labels come first."""
    given = set(map(spelling_key, recording.labels))
    fitting = [steps for steps in asking.scales if asking.is_certain or given <= set(map(spelling_key, steps))]
    scale = [] if recording.multiple else min(fitting, key=len, default=[])
    if not (known := scale or asking.labels):
        return recording
    labels = list(dict.fromkeys([*known, *respelt(pl.Series(recording.labels, dtype=pl.String), known)]))
    answers = recording.answers.with_columns(respelt(recording.answers["label"], known))
    tolerance = asking.tolerance * (2 * asking.tolerance + 1 < len(scale))
    recording = replace(recording, answers=answers, labels=labels, scale=scale, tolerance=tolerance)
    return recording.with_truth(recording.truth)


def read_swapped(cell: str) -> bool | list[str]:
    """True or false, however it is spelt, or else the names of questions."""
    if _YES.fullmatch(cell) or _NO.fullmatch(cell):
        return bool(_YES.fullmatch(cell))
    value = parse(cell)
    return [str(name).strip() for name in (value if isinstance(value, list) else re.split(r" \+ |[,;|]", cell))]


def swaps(rows: pl.DataFrame, question: str, ordered: list[str]) -> pl.Series:
    """The text column `swapped` as flags for one of the ordered questions."""

    def is_swapped(cell: str) -> bool:
        said = read_swapped(cell)
        if said is False or (said is True and len(ordered) == 1):
            return said
        if said is not True and (named := set(map(column_key, said))) <= set(map(column_key, ordered)):
            return column_key(question) in named
        wanted = f"the name of one of the ordered questions {listed(ordered, 5)}" if ordered[1:] else "true or false"
        raise InputError(f"swapped: {cell!r:.40} is not {wanted}")

    cells = rows["swapped"].cast(pl.String)
    return cells.is_in([cell for cell in cells.drop_nulls().unique() if is_swapped(cell)]).fill_null(False)


def asking_for(questions: dict[str, Recording]) -> Asking:
    own = {name: one.asking for name, one in questions.items()}
    return own.get("") or Asking(is_certain=True, questions=own)


def with_swaps(rows: pl.DataFrame, table: Table, name: str, questions: dict[str, Recording]) -> pl.DataFrame:
    """Rows from a table of truths or predictions, with its column `swapped` as flags if their question has a scale."""
    if not questions[name].ordered or not (column := table.find(["ownswapped", "swapped"])):
        return rows
    ordered = [name] if column == "own_swapped" else [other for other, one in questions.items() if one.ordered]
    flags = table.frame.select(ROW, swapped=swaps(table.frame.select(swapped=pl.col(column)), name, ordered))
    return rows.join(flags, ROW, "left", maintain_order="left")


def _with_flags(recording: Recording, question: str, ordered: list[str]) -> Recording:
    def flagged(rows: pl.DataFrame) -> pl.DataFrame:
        if "swapped" not in rows.columns:
            return rows
        own = column_key(recording.columns.get("swapped", "swapped")).rpartition(".")[2].rpartition(":")[2] != "swapped"
        among = [question] if own else ordered
        return rows.with_columns(swaps(rows, question, among)) if recording.ordered else rows.drop("swapped")

    truth, predictions, columns, notes = recording.truth, recording.predictions, recording.columns, recording.notes
    if not recording.ordered:
        columns = {role: name for role, name in columns.items() if role != "swapped"}
        if "swapped" in recording.answers.columns and not ordered:
            notes = [*notes, "The column swapped is not used, since the labels have no order: see --ordered."]
    return replace(
        recording,
        answers=flagged(recording.answers),
        truth=recording.turned_back(flagged(truth)),
        predictions=None if predictions is None else recording.turned_back(flagged(predictions)),
        columns=columns,
        notes=notes,
    )


def _together(questions: dict[str, Recording], by_place: bool) -> Recording:
    """An answer stands where its last reply does."""
    first = next((one for one in questions.values() if one.columns), next(iter(questions.values())))
    key = task_key(first.answers)
    among = pl.int_range(pl.len(), dtype=pl.UInt32).over(*key, "worker") if by_place else pl.col(ROW)
    replies = [
        one.answers.drop("label", "swapped", strict=False).with_columns(
            among=pl.when(pl.col("worker").is_null()).then(among)
        )
        for one in questions.values()
    ]
    who = [*key, "worker", "among"]
    stacked = pl.concat(replies, how="diagonal")
    is_table = all(one.events is None for one in questions.values())
    if "time" in stacked.columns and is_table and stacked["time"].has_nulls():
        stacked = stacked.drop("time")
    order = ["time", ROW] if "time" in stacked.columns and is_table else [ROW]
    answers = stacked.sort(order, maintain_order=True).unique(who, keep="last", maintain_order=True)
    numbered = answers.select(who).with_row_index("answer")
    placed, labels = {}, []
    for (name, one), own in zip(questions.items(), replies, strict=True):
        places = own.join(numbered, who, "left", nulls_equal=True, maintain_order="left")["answer"]
        rows = one.answers.drop(ROW).with_columns(places).sort("answer")
        truth = one.truth
        if "row" in truth.columns:
            truth = truth.with_columns(after=answers[ROW].search_sorted(truth["row"])).drop("row")
        placed[name] = replace(one, answers=rows, truth=truth, events=None)
        labels.append(numbered.select("answer").join(rows, "answer", "left", maintain_order="left")["label"])
    answers = answers.drop(ROW, "among").with_columns(label=by_question(dict(zip(questions, labels, strict=True))))
    if flags := [rows.filter("swapped").select("answer", swapped=pl.lit(name)) for name, rows in _swappable(placed)]:
        names = pl.concat(flags).group_by("answer").agg("swapped")
        answers = answers.with_columns(numbered.join(names, "answer", "left", maintain_order="left")["swapped"])
    left_out = sum((Counter(one.left_out) for one in questions.values()), Counter[str]())
    columns = {role: name for role, name in first.columns.items() if role not in ("label", "truth", "swapped")}
    for role in ("label", "truth", "swapped"):
        if found := dict.fromkeys(one.columns[role] for one in questions.values() if role in one.columns):
            columns[role] = ", ".join(found)
    notes = list(dict.fromkeys(note for one in questions.values() for note in one.notes))
    whole = Recording(first.format, answers, [], first.truth, dict(left_out), columns, notes)
    return whole.with_questions(placed)


def _swappable(questions: dict[str, Recording]) -> list[tuple[str, pl.DataFrame]]:
    return [(name, one.answers) for name, one in questions.items() if "swapped" in one.answers.columns]
