import io
import sys
from datetime import datetime
from typing import TYPE_CHECKING, Annotated

import typer

from stream_app.cli.options import AsJson, Question, Queue, time_option
from stream_app.cli.printing import notes, percent, print_json, print_table, say
from stream_app.cli.servers import open_reader, wait_for_service, with_settings
from stream_app.errors import InputError
from stream_app.events import DEFAULT_QUEUE, WorkerOrder
lazy from stream_app.commit.labels import latest_labels
lazy from stream_app.formats import write_csv
lazy from stream_app.kafka import Cluster
lazy from stream_app.kafka.statement import statement
lazy from stream_app.store.reader import Reader

if TYPE_CHECKING:
    from stream_app.settings import Settings

TABLE_ROWS = 40
_PERIOD = "Answers, pay and accuracy in a period, as CSV"


@with_settings()
def pool(
    settings: Settings,
    workers: Annotated[list[str] | None, typer.Argument(help="Only these workers.", show_default=False)] = None,
    queue: Queue = DEFAULT_QUEUE,
    question: Question = None,
    sort: Annotated[WorkerOrder, typer.Option(help="Lowest first.")] = "skill",
    descending: Annotated[bool, typer.Option("--descending", help="Highest first.")] = False,
    limit: Annotated[int | None, typer.Option(min=1, show_default=f"{TABLE_ROWS}, or all with --json")] = None,
    since: Annotated[datetime | None, time_option("From this time or age: 2026-03-01, 7d.", _PERIOD)] = None,
    until: Annotated[datetime | None, time_option("Before this time or age.", _PERIOD)] = None,
    as_json: AsJson = False,
) -> None:
    """List the workers with their skill, its interval, their answers and what they confuse."""
    reader = open_reader(settings)
    if since or until:
        if limit or descending or question or sort != "skill":
            raise InputError(
                "a statement lists every worker by name: leave out --question, --sort, --descending and --limit"
            )
        _print_statement(reader, queue, workers, since, until, as_json)
        return
    if as_json:
        print_json(reader.workers(queue, sort, descending, limit, workers or None, question=question))
        return
    limit = limit or TABLE_ROWS
    listed = reader.workers(queue, sort, descending, limit + 1, workers or None, question=question)
    if not listed:
        notes.print(f"No {'such ' * bool(workers)}worker has answered in {queue!r}.")
        return
    print_table(
        ["worker", "worst confusion"],
        ["skill", "95% interval", "answers", *["lean"] * (listed[0].lean is not None)],
        [
            [
                worker.worker + " (blocked)" * worker.blocked,
                "{} as {}, {:.0%}".format(*worker.worst_confusion()),
                percent(worker.skill),
                "{:.0%} to {:.0%}".format(*worker.interval),
                f"{worker.answers:,}",
                *([] if worker.lean is None else [f"{worker.lean:+.2f}"]),
            ]
            for worker in listed[:limit]
        ],
    )
    if len(listed) > limit:
        notes.print(f"These are the first {limit:,}. --limit shows more, and --json every label's confusion.")


def _print_statement(
    reader: Reader,
    queue: str,
    workers: list[str] | None,
    since: datetime | None,
    until: datetime | None,
    as_json: bool,
) -> None:
    cluster = Cluster(reader.store.settings)
    wait_for_service(reader, cluster)
    rows = statement(cluster, reader.policies, queue, latest_labels(cluster, reader, queue), since, until)
    rows = rows.filter(rows["worker"].is_in(workers)) if workers else rows
    if as_json:
        print_json(rows.to_dicts())
        return
    write_csv(rows, printed := io.BytesIO())
    if sys.stdout.isatty():
        for line in printed.getvalue().splitlines():
            say(line.decode())
    else:
        sys.stdout.buffer.write(printed.getbuffer())
