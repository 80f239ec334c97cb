"""`minanswers experts`: the tasks that wait for an expert, as a sheet to fill in and send back."""

import io
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from stream_app.cli.options import Force, OutFile, Queue
from stream_app.cli.outputs import check_outputs
from stream_app.cli.printing import notes, print_bytes
from stream_app.cli.servers import open_reader, wait_for_service, with_settings
from stream_app.events import DEFAULT_QUEUE
lazy from stream_app.formats import write_csv
lazy from stream_app.formats.event_rows import expert_sheet, how_to_fill, read_expert_sheet
lazy from stream_app.formats.sources import reading
lazy from stream_app.kafka import Cluster, Publisher
lazy from stream_app.store.admission import admit_sheet

if TYPE_CHECKING:
    from stream_app.settings import Settings

app = typer.Typer(help="List the tasks that wait for an expert, and send back their truths.", no_args_is_help=True)


@app.command("list")
@with_settings()
def list_tasks(
    settings: Settings,
    output: OutFile = None,
    force: Force = False,
    queue: Queue = DEFAULT_QUEUE,
    limit: Annotated[int | None, typer.Option(help="Only so many of the oldest.", min=1, max=10**12)] = None,
) -> None:
    """Write them as CSV, oldest first, with an empty column for the truth of each question."""

    check_outputs([output], force)
    reader, printed = open_reader(settings), io.BytesIO()
    policy = reader.rulebook(queue).policy
    if behind := wait_for_service(reader, Cluster(settings)):
        notes.print(f"The service has yet to decide {behind:,} events, which this list lacks.")
    tasks = reader.for_experts(queue, limit=limit)
    write_csv(expert_sheet(queue, policy, tasks), output or printed)
    print_bytes(printed.getvalue())
    notes.print(f"Listed {len(tasks):,} tasks.", "\n".join(how_to_fill(policy)))


@app.command("send")
@with_settings()
def send_truths(
    settings: Settings,
    file: Annotated[Path, typer.Argument(help="The list with truths filled in, as CSV or Excel.")],
    queue: Annotated[str, typer.Option(help="For rows that name no queue.")] = DEFAULT_QUEUE,
) -> None:
    """Send the truths that are filled in. If one row is wrong, none is sent."""

    with reading(file) as opened:
        reader = open_reader(settings)
        truths = read_expert_sheet(opened, queue, lambda name: reader.rulebook(name).policy)
        admit_sheet(reader, truths)
    publisher = Publisher(Cluster(settings))
    publisher.send_events(truths.values())
    publisher.wait()
    notes.print(f"Sent {len(truths):,} truths.")
