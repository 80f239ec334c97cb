from typing import TYPE_CHECKING

lazy from rich.progress import Progress

from stream_app.cli.printing import console, notes
from stream_app.cli.servers import with_settings
lazy from stream_app.commit import rebuild as rebuilding

if TYPE_CHECKING:
    from stream_app.settings import Settings


@with_settings("settled_days")
def rebuild(settings: Settings) -> None:
    """Restore an empty or rolled-back Redis from Kafka."""

    with Progress(console=notes, transient=True, disable=not notes.is_terminal) as bar:
        counter = bar.add_task("Restoring", total=None)
        rebuilding.rebuild(settings, lambda done, total: bar.update(counter, completed=done, total=total))
    console.print("Redis is up to date.")
