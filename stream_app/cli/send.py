from collections import Counter
from collections.abc import Iterator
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
lazy from stream_app.formats import Recording, with_files
lazy from stream_app.formats.asking import Asking
lazy from stream_app.formats.cells import as_text, parse
lazy from stream_app.formats.outgoing import as_events, prediction_events
lazy from stream_app.formats.reader import read_for_queues
lazy from stream_app.formats.wire import as_records
lazy from stream_app.kafka import Cluster, PolicyLog, Publisher
lazy from stream_app.policy import Policy, Question, label_key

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
    cluster = Cluster(settings)
    log = PolicyLog(cluster)
    policies = {name: versions[-1].policy for name, versions in log.history.items()}
    if file:
        recordings = read_for_queues(file, columns, policies, queue)
    else:
        recordings = [Recording.like(Asking.of(columns, policies.get(queue or DEFAULT_QUEUE)))]
    if truth and len(recordings) > 1:
        raise InputError("--truth: the answers are for queues with different questions, so send one at a time")
    parts = [(one, as_events(with_files(one, truth, None, columns), bool(truth), queue)) for one in recordings if file]
    queues = [name for _, events in parts for name in events["queue"].unique(maintain_order=True)]
    if predictions:
        if len(queues) > 1:
            raise InputError("--predictions: the answers are for several queues, so name one with --queue")
        queues = queues or [queue or DEFAULT_QUEUE]
        predicted = with_files(recordings[0], None, predictions, columns)
        parts.insert(0, (predicted, prediction_events(predicted, queues[0])))
    if queues and policies.keys().isdisjoint(queues):
        log.latest(queues[0])  # it raises: the whole file would become dead letters, which Kafka keeps
    for warning in dict.fromkeys(warning for part in parts for warning in _dead_letters(*part, policies)):
        notes.print(warning)

    publisher = Publisher(cluster)
    slices = [(some, one.is_rubric) for one, events in parts for some in events.iter_slices(_SLICE)]
    for some in track(slices, "Sending", console=notes, transient=True, disable=not notes.is_terminal):
        publisher.send("events", as_records(*some))
    publisher.wait()
    tables = [one for one in recordings if one.events is None]
    left_out = sum((Counter(one.left_out) for one in tables), Counter[str]())
    remark = f" Left out: {', '.join(f'{count:,} {reason}' for reason, count in left_out.items())}." * bool(left_out)
    notes.print(f"Sent {sum(len(events) for _, events in parts):,} events to {settings.topic('events')}.{remark}")
    for note in dict.fromkeys(note for one in tables for note in one.notes):
        notes.print(note)


def _dead_letters(recording: Recording, events: pl.DataFrame, policies: dict[str, Policy]) -> Iterator[str]:
    """A warning for each queue that will refuse some of these events."""
    for (name,), some in events.select("queue", "label").unique().group_by("queue"):
        if (policy := policies.get(name)) is None:
            yield f"The queue {name!r} has no policy yet, so its events will become dead letters."
        elif recording.is_rubric and not policy.is_rubric:
            raise InputError(f"the queue {name!r} takes one label: in place of --questions or --multiple, use --label")
        elif unknown := sorted({label for cell in some["label"].drop_nulls() for label in _unknown(cell, policy)}):
            yield f"The policy of {name!r} lacks the labels {unknown[:5]}: those events will become dead letters."


def _unknown(cell: str, policy: Policy) -> Iterator[str]:
    said = parse(cell) if policy.is_rubric else cell
    asked: dict[str, Policy | Question] = {label_key(name): one for name, one in policy.questions.items()} or {
        "": policy
    }
    for name, reply in said.items() if policy.questions and isinstance(said, dict) else [("", said)]:
        known = set(map(label_key, one.labels)) if (one := asked.get(label_key(name))) else set()
        for label in filter(None, map(as_text, reply if isinstance(reply, list) else [reply])):
            if label_key(label) not in known:
                yield f"{name}/{label}" if name else label
