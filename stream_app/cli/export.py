import io
from typing import TYPE_CHECKING, Annotated

import typer

from stream_app.cli.options import Force, OutFile, Queue
from stream_app.cli.outputs import check_outputs
from stream_app.cli.printing import notes, print_bytes
from stream_app.cli.servers import has_lost_state, wait_for_service, with_settings
from stream_app.events import DEFAULT_QUEUE
lazy from stream_app.aggregation.decided import with_probabilities
lazy from stream_app.backtest import TopicRange
lazy from stream_app.commit.labels import latest_labels
lazy from stream_app.formats import write_csv
lazy from stream_app.kafka import Cluster, PolicyLog
lazy from stream_app.store import Store
lazy from stream_app.store.reader import Reader

if TYPE_CHECKING:
    from stream_app.settings import Settings


@with_settings()
def export(
    settings: Settings,
    output: OutFile = None,
    force: Force = False,
    queue: Queue = DEFAULT_QUEUE,
    with_open: Annotated[bool, typer.Option("--open", help="Also the tasks that have not stopped.")] = False,
    probabilities: Annotated[
        bool, typer.Option("--probabilities", help="Also each label's probability, for training on soft labels.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="JSON Lines, as for a file named .jsonl or .json.")] = False,
) -> None:
    """Write the final labels as CSV or JSON Lines."""

    check_outputs([output], force)
    store, cluster = Store(settings), Cluster(settings)
    reader = Reader(store, PolicyLog(cluster))
    policy = reader.policies.latest(queue).policy
    if has_lost_state(store, cluster):
        notes.print("Redis has lost state, so some events may be undecided. This export has all that were decided.")
    elif behind := wait_for_service(reader, cluster):
        notes.print(f"The service has yet to decide {behind:,} events, which this export lacks.")
    tasks = latest_labels(cluster, reader, queue)
    labels = tasks if with_open else tasks.filter(action="stop").drop("action")
    if probabilities:
        labels = with_probabilities(labels, TopicRange(settings).read(queue, policy), policy)
    printed = io.BytesIO()  # polars would report a closed pipe as an error
    target = output or printed
    if as_json or (output and output.suffix.lower() in (".jsonl", ".ndjson", ".json")):
        labels.write_ndjson(target)
    else:
        write_csv(labels, target)
    print_bytes(printed.getvalue())
    left_out = tasks.height - labels.height
    notes.print(f"Exported {labels.height:,} tasks." + f" Left out {left_out:,} that are open." * bool(left_out))
