"""`minanswers dead-letters`: the records that changed nothing, and sending them again."""

from itertools import chain
from typing import TYPE_CHECKING, Annotated

import msgspec
import typer

from stream_app.cli.options import AsJson
from stream_app.cli.printing import console, notes, print_json
from stream_app.cli.servers import with_settings
lazy from stream_app.commit.dead_letters import DeadLetters

if TYPE_CHECKING:
    from stream_app.settings import Settings

app = typer.Typer(help="List the records that were refused, and send them again.", no_args_is_help=True)

OnlyQueue = Annotated[str | None, typer.Option(help="Only this queue's.")]


@app.command("list")
@with_settings()
def list_letters(settings: Settings, queue: OnlyQueue = None, as_json: AsJson = False) -> None:
    """Print those that have not been sent again, one a line, with what still stands in the way."""

    count = ready = 0
    for letter, event, problem in chain.from_iterable(DeadLetters(settings).pending(queue)):
        count, ready = count + 1, ready + bool(event)
        if as_json:
            print_json({**msgspec.structs.asdict(letter), "problem": problem})
        else:
            task = "" if letter.task is None else f"task {letter.task!r}: "
            print(f"{letter.id}  {task}{problem or f'can be sent again (was: {letter.reason})'}")
    notes.print(f"Dead letters: {count:,}. `minanswers dead-letters resend` would send {ready:,} again.")


@app.command()
@with_settings()
def resend(settings: Settings, queue: OnlyQueue = None) -> None:
    """Send those again whose cause is fixed. Each counts once, and never replaces a newer answer."""

    letters, count, sent = DeadLetters(settings), 0, 0
    for cases in letters.pending(queue):
        count, sent = count + len(cases), sent + letters.resend(cases)
    console.print(f"Sent again: {sent:,}. Still refused: {count - sent:,}.")
