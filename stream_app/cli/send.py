from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
lazy import polars as pl
lazy from rich.progress import track

from stream_app.cli.file_options import with_columns
from stream_app.cli.options import PredictionsFile, TruthFile
from stream_app.cli.printing import notes
from stream_app.cli.servers import with_settings
from stream_app.errors import InputError
from stream_app.events import DEFAULT_QUEUE
lazy from stream_app.formats import read_answers, read_truth
lazy from stream_app.formats.predictions import read_predictions
lazy from stream_app.formats.wire import as_events, as_records
lazy from stream_app.kafka import Cluster, PolicyLog, Publisher
lazy from stream_app.policy import label_key

if TYPE_CHECKING:
    from stream_app.formats import Columns
    from stream_app.settings import Settings

_SLICE = 50_000


@with_settings()
@with_columns
def send(
    settings: Settings,
    columns: Columns | None,
    file: Annotated[
        Path | None, typer.Argument(help="Answers as a table or a platform's export, or events as JSON Lines.")
    ] = None,
    truth: TruthFile = None,
    predictions: PredictionsFile = None,
    queue: Annotated[str | None, typer.Option(help="Send everything to this queue.")] = None,
) -> None:
    """Send a file's answers to the service, after any predictions, and then its truth as gold."""

    if not (file or predictions) or (truth and not file):
        raise InputError("give a FILE of answers, with any --truth, or --predictions, or both")
    recording = read_answers(file, columns) if file else None
    parts = [as_events(recording, read_truth(truth, columns) if truth else None, queue)] if recording else []
    queues = parts[0]["queue"].unique(maintain_order=True).to_list() if parts else []
    if predictions:
        if len(queues) > 1:
            raise InputError("--predictions: the answers are for several queues, so name one with --queue")
        queues = queues or [queue or DEFAULT_QUEUE]
        parts.insert(0, read_predictions(predictions).with_columns(type=pl.lit("prediction"), queue=pl.lit(queues[0])))
    cluster = Cluster(settings)
    log = PolicyLog(cluster)
    policies = log.history
    if queues and policies.keys().isdisjoint(queues):
        log.latest(queues[0])  # it raises: the whole file would become dead letters, which Kafka keeps
    for (name,), some in pl.concat(part.select("queue", "label") for part in parts).unique().group_by("queue"):
        known = set(map(label_key, policies[name][-1].policy.labels)) if name in policies else None
        if known is None:
            notes.print(f"The queue {name!r} has no policy yet, so its events will become dead letters.")
        elif unknown := sorted(text for text in some["label"].drop_nulls() if label_key(text) not in known):
            notes.print(
                f"The policy of {name!r} lacks the labels {unknown[:5]}: those events will become dead letters."
            )

    publisher = Publisher(cluster)
    slices = [some for part in parts for some in part.iter_slices(_SLICE)]
    for some in track(slices, "Sending", console=notes, transient=True, disable=not notes.is_terminal):
        publisher.send("events", as_records(some))
    publisher.wait()
    left_out = recording.left_out if recording and recording.events is None else {}
    remark = f" Left out: {', '.join(f'{count:,} {reason}' for reason, count in left_out.items())}." * bool(left_out)
    notes.print(f"Sent {sum(map(len, parts)):,} events to {settings.topic('events')}.{remark}")
