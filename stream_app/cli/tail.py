import sys
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from stream_app.cli.servers import with_settings
lazy from stream_app.kafka import Cluster, PolicyLog, read

if TYPE_CHECKING:
    from stream_app.settings import Settings


@with_settings()
def tail(
    settings: Settings,
    topic: Literal["decisions", "alerts", "dead-letters"],
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on printing as more arrives.")] = False,
    new: Annotated[bool, typer.Option("--new", help="Follow from now on, without the past.")] = False,
    count: Annotated[int | None, typer.Option(min=1, help="Wait for this many records, then stop.")] = None,
) -> None:
    """Print what the service has published, as JSON Lines."""

    cluster = Cluster(settings)
    ends = cluster.end_offsets(topic)
    log = None if topic == "decisions" else PolicyLog(cluster)  # they name no worker
    starts = ends if new else cluster.first_offsets(topic)
    with suppress(KeyboardInterrupt):
        for records in read(cluster, topic, starts, None if follow or new or count else ends):
            lines = [record.value() or b"" for record in records[:count]]
            if log and lines:
                log.catch_up()
                lines = [log.erasures.in_record(topic, line) for line in lines]
            sys.stdout.buffer.write(b"\n".join([*lines, b""]))
            sys.stdout.buffer.flush()
            if count is not None and not (count := count - len(lines)):
                return
