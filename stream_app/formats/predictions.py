"""What models said of tasks: a probability for each label, or a label with or without a confidence."""

import re

import polars as pl

from stream_app.errors import InputError
from stream_app.formats import names
from stream_app.formats.asking import Asking
from stream_app.formats.by_question import split_objects, tables_by_question
from stream_app.formats.columns import listed
from stream_app.formats.delimited import ROW
from stream_app.formats.recording import Recording, cleaner
from stream_app.formats.rubrics import with_swaps
from stream_app.formats.sources import Source, read_table, reading, report
from stream_app.formats.spelling import as_lists, each_label, respelt
from stream_app.formats.tables import Table
from stream_app.policy import label_key

DEFAULT_MODEL = "model"
ROUNDING = 0.03  # how far from 1 a row of probabilities may add up
_MODEL = ("model", "model(name|id|version)")
_LABEL = ("predict(ion|ed|edlabel)", "pred(label)?", *names.LABEL)
_CONFIDENCE = ("confidence", "(conf|score|prob|probability)")
_PREFIX = re.compile(r"(?i)^(p|prob|proba|probability)[_:]\s*(?=.)")


def read_predictions(source: Source) -> pl.DataFrame:
    """The columns task, model, label and confidence, and where the file has them a struct of probabilities.

    A model's later row for a task replaces its earlier one.

    >>> read_predictions(pl.DataFrame({"task": [7], "cat": [0.2], "dog": [0.8]})).row(0)
    ('7', 'model', 'dog', 0.8, {'cat': 0.2, 'dog': 0.8})
    """
    return read_predictions_for(source, {"": Recording.like(Asking())})[""]


def read_predictions_for(source: Source, questions: dict[str, Recording]) -> dict[str, pl.DataFrame]:
    """Those of each question that has any, in its shape. The only question has an empty name."""
    with reading(source) as file:
        table, found = read_table(file), {}
        for name, own in ({"": table} if "" in questions else tables_by_question(table, list(questions))).items():
            rows = with_swaps(_predictions(own, questions[name]), own, name, questions).drop(ROW)
            found[name] = questions[name].turned_back(rows).unique(["task", "model"], keep="last", maintain_order=True)
        if not found:
            raise InputError("there are no predictions")
    report(source, f"{table.kind}: {sum(map(len, found.values())):,} predictions")
    return found


def _predictions(table: Table, question: Recording) -> pl.DataFrame:
    if holder := table.find(["probabilities"]):
        inner = (cells.alias(f"p_{label}") for label, cells in split_objects(table.frame[holder]).items())
        table = table.with_frame(table.frame.with_columns(inner))
    table = table.with_frame(table.frame.drop(table.matching("(own)?swapped")))
    task, model, label, confidence = map(table.find, (names.TASK, _MODEL, _LABEL, _CONFIDENCE))
    others = [name for name in table.names if name not in (task, model, label, confidence)]
    numeric = [name for name in others if not name.startswith("(column ") and _numbers(table.frame[name]).count()]
    numeric = [name for name in numeric if _PREFIX.match(name)] or numeric
    classes = [_PREFIX.sub("", name).strip() for name in numeric]
    labels = table.frame[label] if label else pl.Series(dtype=pl.String)
    if question.multiple:
        labels = as_lists(cleaner(labels, question.asking)(labels))
        if not any(map(_PREFIX.match, numeric)) and label:  # such as an export's count of answers
            classes = numeric = [name for name in numeric if question.spelt([name])[0] in question.labels]
    labels = respelt(labels, question.labels)
    given = set(map(label_key, each_label(labels).unique()))
    if label:
        table = table.with_frame(table.frame.with_columns(labels))
    has_probabilities = len(classes) > (not question.multiple) and given <= set(map(label_key, classes))
    if task is None or not (label or has_probabilities):
        raise InputError(
            "predictions need a task column, and a label column or a column of probabilities for each label, "
            f"and there are {listed(table.names)}"
        )
    frame = table.frame.filter(pl.any_horizontal(pl.col(numeric if has_probabilities else [str(label)]).is_not_null()))
    if frame.is_empty():
        raise InputError("there are no predictions")
    _refuse(frame, frame[task].is_null(), "has no task: fill it in, or delete the row")
    ids = frame.select(
        ROW, task=pl.col(task), model=(pl.col(model) if model else pl.lit(None)).fill_null(DEFAULT_MODEL)
    )
    if not has_probabilities:
        sure = _shares(frame, confidence) if confidence else pl.lit(None, pl.Float64)
        return ids.with_columns(label=frame[str(label)], confidence=sure)

    if len(set(map(label_key, classes))) < len(classes):
        raise InputError(f"a label has two columns among {listed(numeric)}: keep one")
    chances = pl.DataFrame([_shares(frame, name).fill_null(0) for name in numeric])
    chances.columns = classes
    if question.multiple:
        ticked = pl.concat_list(pl.when(chances[name] > 0.5).then(pl.lit(name)) for name in classes).list.drop_nulls()
        return ids.with_columns(label=ticked, confidence=pl.lit(None, pl.Float64), probabilities=chances.to_struct())
    totals = chances.sum_horizontal()
    _refuse(frame, (totals - 1).abs() > ROUNDING, f"has probabilities that do not add up to 1, in {listed(numeric)}")
    chances = chances / totals
    return ids.with_columns(
        label=pl.Series(classes)[chances.to_numpy().argmax(axis=1)],
        confidence=chances.max_horizontal(),
        probabilities=chances.to_struct(),
    )


def _numbers(cells: pl.Series) -> pl.Series:
    """0.9, 0,9 or 90%."""
    numbers = cells.str.strip_chars_end("% ").str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    return numbers / (1 + 99 * cells.str.ends_with("%").cast(pl.Int8))


def _shares(frame: pl.DataFrame, name: str) -> pl.Series:
    shares = _numbers(frame[name])
    wrong = frame[name].is_not_null() & ~shares.is_between(0, 1).fill_null(False)
    _refuse(frame, wrong, f"has no probability like 0.9 or 90% in the column {name!r:.60}")
    return shares


def _refuse(frame: pl.DataFrame, wrong: pl.Series, problem: str) -> None:
    if wrong.any():
        raise InputError(f"row {frame[ROW].filter(wrong)[0]} {problem}")
