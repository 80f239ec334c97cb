"""`block`, `unblock` and `close-idle`. They only send ordinary events or a version of the policy."""

import re
import time
from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated

import typer

from stream_app.cli.options import Queue
from stream_app.cli.policy import Author, Reason, apply_policy
from stream_app.cli.printing import say
from stream_app.cli.servers import open_reader, wait_for_service, with_settings
from stream_app.errors import ServerError
from stream_app.events import DEFAULT_QUEUE, Close, Event, Retract
lazy from stream_app.kafka import Cluster, PolicyLog, Publisher

if TYPE_CHECKING:
    from stream_app.settings import Settings

SPREAD_SECONDS = 2  # in which a new policy reaches every instance
_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}

Worker = Annotated[str, typer.Argument(help="The worker's id.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Only say what would happen.")]


def duration(text: str) -> float:
    """In seconds. A bare number is refused rather than guessed at.

    >>> duration("1.5h")
    5400.0
    """
    if not (match := re.fullmatch(r"([0-9]+(?:\.[0-9]+)?) ?([smhd])", text.strip())):
        raise typer.BadParameter(f"{text!r} is not a duration: write one like 90s, 30m, 12h or 7d")
    return float(match[1]) * _UNITS[match[2]]


@with_settings()
def block(
    settings: Settings,
    worker: Worker,
    queue: Queue = DEFAULT_QUEUE,
    retract: Annotated[bool, typer.Option("--retract", help="Also take back their earlier answers.")] = False,
    dry_run: DryRun = False,
    reason: Reason = "",
    author: Author = None,
) -> None:
    """Stop counting a worker's answers."""
    reader = open_reader(settings)
    if not reader.workers(queue, "worker", False, 1, [worker]):
        say(f"Note: {worker!r} has given no answer in {queue!r} so far.")
    policy = reader.policies.latest(queue).policy  # only now: the look at the worker may have read a newer one
    if dry_run:
        say(f"Would block {worker!r}.")
    else:
        blocked = list(dict.fromkeys([*policy.blocked, worker]))
        apply_policy(reader.policies, queue, policy.revised(blocked=blocked), reason or f"block {worker}", author)
    if retract:
        time.sleep(0 if dry_run else SPREAD_SECONDS)  # or an answer could still be counted behind the search
        tasks = reader.answered_by(queue, worker)
        if not dry_run:
            _send(settings, (Retract(task=task, queue=queue, worker=worker) for task in tasks))
        say(f"{'Would retract' if dry_run else 'Retracted'} their answers to {_counted(tasks)}.")


@with_settings()
def unblock(
    settings: Settings, worker: Worker, queue: Queue = DEFAULT_QUEUE, reason: Reason = "", author: Author = None
) -> None:
    """Count a worker's answers again, from now on."""
    log = PolicyLog(Cluster(settings))
    policy = log.latest(queue).policy
    blocked = [name for name in policy.blocked if name != worker]
    apply_policy(log, queue, policy.revised(blocked=blocked), reason or f"unblock {worker}", author)


@with_settings()
def close_idle(
    settings: Settings,
    idle: Annotated[float, typer.Argument(parser=duration, metavar="DURATION", help="Such as 30m, 12h or 7d.")],
    queue: Queue = DEFAULT_QUEUE,
    dry_run: DryRun = False,
) -> None:
    """Close the open tasks that have had no event for so long. Each keeps its best label."""
    reader = open_reader(settings)
    reader.policies.latest(queue)
    if behind := wait_for_service(reader, Cluster(settings)):
        raise ServerError(f"the service is {behind:,} events behind, so tasks may only seem idle: let it catch up")
    tasks = reader.idle(queue, idle)
    if not dry_run:
        _send(settings, (Close(task=task, queue=queue) for task in tasks))
    say(f"{'Would close' if dry_run else 'Closed'} {_counted(tasks)}.")


def _counted(tasks: list[str]) -> str:
    return f"{len(tasks):,} task" + "s" * (len(tasks) != 1)


def _send(settings: Settings, events: Iterable[Event]) -> None:
    publisher = Publisher(Cluster(settings))
    publisher.send_events(events)
    publisher.wait()
