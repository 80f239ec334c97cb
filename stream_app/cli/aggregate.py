"""`minanswers aggregate`: the best labels for answers that are all in."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from stream_app.cli.file_options import ANSWERS_FILE, PolicyFile, with_columns
from stream_app.cli.options import Force, PredictionsFile, TruthFile, panel_option
from stream_app.cli.outputs import check_outputs
from stream_app.cli.printing import notes
from stream_app.policy import read_policy
lazy from stream_app.aggregation import Aggregation
lazy from stream_app.formats import write_csv

if TYPE_CHECKING:
    from stream_app.formats import Columns


@with_columns
def aggregate(
    columns: Columns | None,
    file: Annotated[Path, ANSWERS_FILE],
    truth: TruthFile = None,
    predictions: PredictionsFile = None,
    policy: PolicyFile = None,
    queue: Annotated[str | None, typer.Option(help="The queue, if the answers are for several.")] = None,
    out: Annotated[Path | None, panel_option("Write the labels as CSV. Without it they are printed.", "Output")] = None,
    save_workers: Annotated[Path | None, panel_option("Write each worker's skill as CSV.", "Output")] = None,
    save_review: Annotated[
        Path | None, panel_option("Write the tasks most worth another answer or an expert as CSV.", "Output")
    ] = None,
    force: Force = False,
) -> None:
    """Give each task of a finished file its best label, with a probability for every label."""

    check_outputs([out, save_workers, save_review], force, others=[file, truth, predictions, policy])
    asked = read_policy(policy) if policy else None
    result = Aggregation(file, truth, predictions, columns=columns, queue=queue, policy=asked)
    labels = result.labels
    write_csv(labels, out or sys.stdout.buffer)
    if save_workers:
        write_csv(result.workers.sort("skill", "worker"), save_workers)
    if save_review:
        write_csv(result.review, save_review)
    answers, experts = ((labels["ask"] == ask).sum() for ask in ("answer", "expert"))
    notes.print(f"Tasks: {labels.height:,}. Worth another answer: {answers:,}. Worth an expert: {experts:,}.")
    if result.left_out:
        notes.print(f"Left out: {', '.join(f'{count:,} {reason}' for reason, count in result.left_out.items())}.")
    for note in [*result.notes, *(f"Wrote {path}" for path in (out, save_workers, save_review) if path)]:
        notes.print(note)
