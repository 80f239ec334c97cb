"""`minanswers inspect`: how a file was understood."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from stream_app.cli.file_options import with_columns
from stream_app.cli.options import AsJson
from stream_app.cli.printing import console, print_json
lazy from stream_app.formats import read_answers

if TYPE_CHECKING:
    from stream_app.formats import Columns

_LABELS_SHOWN = 20


@with_columns
def inspect(
    columns: Columns | None,
    file: Annotated[Path, typer.Argument(help="A table of answers, or a labeling platform's export.")],
    as_json: AsJson = False,
) -> None:
    """Show how a file of answers is understood, and what is left out."""

    recording = read_answers(file, columns)
    answers = recording.answers
    counts = dict(answers["label"].value_counts().iter_rows())
    totals = {
        "tasks": answers.n_unique([name for name in ("queue", "task") if name in answers.columns]),
        "workers": answers["worker"].drop_nulls().n_unique(),
        "answers": answers.height,
        "anonymous": answers["worker"].null_count(),
        "truths": recording.truth.height,
    }
    if as_json:
        labels = {name: counts[name] for name in recording.labels}
        details = {"left_out": recording.left_out, "columns": recording.columns, "notes": recording.notes}
        print_json({"format": recording.format, **totals, "labels": labels, **details})
        return

    usual = sorted(recording.labels, key=lambda name: -counts[name])[:_LABELS_SHOWN]
    sections = {
        "format": [recording.format],
        "columns": [f"{role}: {name!r}" for role, name in recording.columns.items()],
        **{name: [f"{count:,}"] for name, count in totals.items() if count or name == "answers"},
        "labels": [f"{counts[name]:,} {name[:60]!r}" for name in usual]
        + ([f"and {len(counts) - len(usual):,} more"] if len(counts) > len(usual) else []),
        "left out": [f"{count:,} {reason}" for reason, count in recording.left_out.items()] or ["nothing"],
        "note": recording.notes,
    }
    for title, lines in sections.items():
        for number, line in enumerate(lines):
            console.print(f"{'' if number else title:<10} {line}", soft_wrap=True)
