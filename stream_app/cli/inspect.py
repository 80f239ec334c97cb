"""`minanswers inspect`: how a file was understood."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from stream_app.cli.file_options import ANSWERS_FILE, PolicyFile, with_columns
from stream_app.cli.options import AsJson
from stream_app.cli.printing import console, print_json
from stream_app.policy import read_policy
lazy from stream_app.formats import Recording, read_answers
lazy from stream_app.formats.spelling import each_label

if TYPE_CHECKING:
    from stream_app.formats import Columns

_LABELS_SHOWN = 20


@with_columns
def inspect(
    columns: Columns | None,
    file: Annotated[Path, ANSWERS_FILE],
    policy: PolicyFile = None,
    as_json: AsJson = False,
) -> None:
    """Show how a file of answers is understood, and what is left out."""

    recording = read_answers(file, columns, read_policy(policy) if policy else None)
    answers = recording.answers
    totals = {
        "tasks": answers.n_unique([name for name in ("queue", "task") if name in answers.columns]),
        "workers": answers["worker"].drop_nulls().n_unique(),
        "answers": answers.height,
        "anonymous": answers["worker"].null_count(),
        "truths": recording.truth.height,
    }
    if as_json:
        questions = {name: _question(one) for name, one in recording.questions.items()}
        asked = {"labels": {}, "questions": questions} if questions else _labels(recording)
        details = {"left_out": recording.left_out, "columns": recording.columns, "notes": recording.notes}
        print_json({"format": recording.format, **totals, **asked, **details})
        return

    sections = {
        "format": [recording.format],
        "columns": [f"{role}: {name!r}" for role, name in recording.columns.items()],
        **{name: [f"{count:,}"] for name, count in totals.items() if count or name == "answers"},
        "labels": [] if recording.questions else _label_lines(recording),
        "questions": [line for name, one in recording.questions.items() for line in _question_lines(name, one)],
        "left out": [f"{count:,} {reason}" for reason, count in recording.left_out.items()] or ["nothing"],
        "note": recording.notes,
    }
    for title, lines in sections.items():
        for number, line in enumerate(lines):
            console.print(f"{'' if number else title:<10} {line}", soft_wrap=True)


def _labels(recording: Recording) -> dict[str, Any]:
    """How often each was given, and how they are asked for."""
    answers = recording.answers
    counts = dict(each_label(answers["label"]).value_counts().iter_rows())
    found = recording.choices() | {"labels": {name: counts.get(name, 0) for name in recording.labels}}
    if recording.multiple:
        found["none"] = int((answers["label"].list.len() == 0).sum())
    return found | ({"swapped": int(answers["swapped"].sum())} if "swapped" in answers.columns else {})


def _question(recording: Recording) -> dict[str, Any]:
    return {"answers": recording.answers.height, "truths": recording.truth.height} | _labels(recording)


def _label_lines(recording: Recording) -> list[str]:
    found = _labels(recording)
    counts = found["labels"]
    usual = (list(counts) if recording.ordered else sorted(counts, key=lambda name: -counts[name]))[:_LABELS_SHOWN]
    lines = [f"{counts[name]:,} {name[:60]!r}" for name in usual]
    lines += [f"and {len(counts) - len(usual):,} more"] * (len(counts) > len(usual))
    if recording.multiple:
        lines.append(f"any number in an answer, and none in {found['none']:,}")
    if recording.ordered:
        swapped = f", with {found['swapped']:,} answers swapped" if "swapped" in found else ""
        lines.append("in this order" + f", right within {recording.tolerance}" * bool(recording.tolerance) + swapped)
    return lines


def _question_lines(name: str, recording: Recording) -> list[str]:
    truths = f", {recording.truth.height:,} truths" * bool(recording.truth.height)
    return [
        f"{name!r}: {recording.answers.height:,} replies{truths}",
        *(f"  {line}" for line in _label_lines(recording)),
    ]
