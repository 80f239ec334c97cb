"""The options that say where the servers are."""

import inspect
import time
from collections.abc import Callable
from functools import wraps
from typing import TYPE_CHECKING, Annotated, Any, get_args

import typer

lazy from stream_app.cli.options import with_options
lazy from stream_app.kafka import Cluster, PolicyLog
lazy from stream_app.settings import load_settings
lazy from stream_app.store import Store
lazy from stream_app.store.keys import Kind
lazy from stream_app.store.reader import Reader
lazy from stream_app.store.shard import read_heads, unrestored

if TYPE_CHECKING:
    from stream_app.settings import Settings

CATCH_UP_SECONDS = 20
PAUSE = 0.5  # in which what was just committed is published too

_FLAGS = {
    "kafka": (str, "Kafka's brokers, as host:port,host:port.", "127.0.0.1:9092"),
    "redis": (str, "Redis's URL.", "redis://127.0.0.1:6379/0"),
    "namespace": (str, "The prefix of topics and keys, and the consumer group.", "minanswers"),
    "partitions": (int, "For the topics that are created.", "8"),
    "replication": (int, "For the topics that are created.", "the broker's"),
    "retention_days": (float, "For the events and output topics that are created.", "unlimited"),
    "settled_days": (float, "How long a settled task keeps its answers.", "14"),
    "mapping": (str, "A TOML file that says how to read your platform's own topics.", "none"),
    "receivers": (str, "A TOML file that says who is paged with alerts.", "none"),
    "http_host": (str, "Where the dashboard and HTTP listen. Beyond loopback needs a token.", "127.0.0.1"),
    "http_port": (int, "0 takes any free one. The log says which.", "8742, or a free one"),
    "http_token": (str, "At least 16 characters. Prefer the variable: other users can see flags.", "none"),
}


def with_settings(*more: str, on_demand: bool = False) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Gives a command flags for the servers, and for `more` settings, in place of its parameter `settings`.

    With `on_demand`, that is a function which loads them, for a command that mostly needs no server.
    """
    names = ("kafka", "redis", "namespace", *more)

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @wraps(command)
        def run(**arguments: Any) -> None:
            flags = {name: arguments.pop(name) for name in names}
            command(settings=(lambda: load_settings(**flags)) if on_demand else load_settings(**flags), **arguments)

        return with_options(run, command, "settings", map(_parameter, names))

    return decorate


def open_reader(settings: Settings) -> Reader:
    """Refuses a Redis that has lost state, which would pass for queues with no tasks."""
    store, cluster = Store(settings), Cluster(settings)
    reader = Reader(store, PolicyLog(cluster))
    if has_lost_state(store, cluster):
        raise unrestored(store)
    return reader


def has_lost_state(store: Store, cluster: Cluster) -> bool:
    """Whether Redis lacks a shard that has a journal."""
    for kind in get_args(Kind):
        if not all(read_heads(store, kind)):
            ends = cluster.end_offsets(kind)  # before the heads, which a new shard writes first
            if any(ends.get(number) and not head for number, head in enumerate(read_heads(store, kind))):
                return True
    return False


def wait_for_service(reader: Reader, cluster: Cluster) -> int:
    """Until it has decided what was sent so far. Returns how many of those events are left when time is up."""
    ends, deadline = cluster.end_offsets("events"), time.monotonic() + CATCH_UP_SECONDS
    while (behind := sum(reader.lag(ends).values())) and time.monotonic() < deadline:
        time.sleep(PAUSE)
    time.sleep(PAUSE)
    return behind


def _parameter(name: str) -> inspect.Parameter:
    kind, text, default = _FLAGS[name]
    option = typer.Option(
        help=text, show_default=default, envvar=f"MINANSWERS_{name.upper()}", rich_help_panel="Servers"
    )
    annotation = Annotated[kind | None, option]  # type: ignore[valid-type]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
