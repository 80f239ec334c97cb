"""The `minanswers` command. Each command imports its heavy libraries lazily, so that `--help` is instant."""

import atexit
import gc
import io
import sys

import typer

from stream_app.cli import dead_letters, experts, mapping, policy
from stream_app.cli.aggregate import aggregate
from stream_app.cli.backtest import backtest
from stream_app.cli.demo import demo
from stream_app.cli.doctor import doctor
from stream_app.cli.duties import erase, retire
from stream_app.cli.explain import explain
from stream_app.cli.export import export
from stream_app.cli.inspect import inspect
from stream_app.cli.label_studio import label_studio
from stream_app.cli.plan import plan
from stream_app.cli.pool import pool
from stream_app.cli.rebuild import rebuild
from stream_app.cli.remedies import block, close_idle, unblock
from stream_app.cli.schema import schema
from stream_app.cli.send import send
from stream_app.cli.serve import serve
from stream_app.cli.simulate import simulate_app
from stream_app.cli.status import status
from stream_app.cli.tail import tail
from stream_app.errors import InputError, ServerError, UnsafeError

app = typer.Typer(
    help="Buy the fewest answers that certify each label.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

_OFFLINE, _RUNNING, _INSIDE = "Without a server", "Running a queue", "Looking inside, and mending"
for panel, commands in {
    _OFFLINE: (demo, plan, backtest, aggregate, inspect, schema),
    _RUNNING: (doctor, serve, send, tail, export, label_studio),
    _INSIDE: (status, pool, explain, block, unblock, close_idle, rebuild, erase, retire),
}.items():
    for command in commands:
        app.command(rich_help_panel=panel)(command)
app.add_typer(simulate_app, name="simulate", rich_help_panel=_OFFLINE)
app.add_typer(policy.app, name="policy", rich_help_panel=_RUNNING)
app.add_typer(experts.app, name="experts", rich_help_panel=_RUNNING)
app.add_typer(mapping.app, name="mapping", rich_help_panel=_RUNNING)
app.add_typer(dead_letters.app, name="dead-letters", rich_help_panel=_INSIDE)


def main() -> None:
    # Going through the libraries' objects as they load, and again at the exit, takes a fifth of a short command's time.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # a pipe's own encoding may lack the letters of a label
    try:
        app(prog_name="minanswers")
    except (InputError, ServerError, UnsafeError, OSError) as error:
        print(f"minanswers: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
