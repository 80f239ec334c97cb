import logging
import os
import signal
from collections import Counter
from collections.abc import Iterable
from contextlib import closing, suppress
from typing import TYPE_CHECKING, Annotated

import typer

from stream_app.cli.printing import console
from stream_app.cli.servers import with_settings
lazy from stream_app.connectors.label_studio import Api, Connector, choose_queues, preview
lazy from stream_app.connectors.label_studio.api import TOKEN_VARIABLE, Project
lazy from stream_app.connectors.label_studio.connector import summary
lazy from stream_app.connectors.label_studio.preview import Step
lazy from stream_app.connectors.label_studio.questions import control_names
lazy from stream_app.connectors.label_studio.queues import Queues, asked_in
lazy from stream_app.formats.columns import listed
lazy from stream_app.kafka import Cluster, PolicyLog
lazy from stream_app.store import Store

if TYPE_CHECKING:
    from stream_app.settings import Settings


@with_settings()
def label_studio(
    settings: Settings,
    url: Annotated[str, typer.Option(help="Label Studio's address.", envvar="LABEL_STUDIO_URL")],
    project: Annotated[int, typer.Option(help="The project's number, as in its address.", min=1)],
    label: Annotated[
        list[str] | None, typer.Option(help="The name of a question that decides, in place of all. Repeatable.")
    ] = None,
    queue: Annotated[
        list[str] | None,
        typer.Option(
            help="One queue for all questions, or one for each --label.", show_default="project-NUMBER[-QUESTION]"
        ),
    ] = None,
    expert: Annotated[
        list[str] | None, typer.Option(help="The email or id of a user whose annotation is the truth. Repeatable.")
    ] = None,
    once: Annotated[bool, typer.Option("--once", help="Bring every task up to date, then end.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print what would be done, and change nothing.")] = False,
) -> None:
    """Give a Label Studio project an adaptive overlap. Its token is read from LABEL_STUDIO_API_KEY."""

    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("stream_app.connectors").setLevel(logging.INFO)
    with closing(Api(url, project, os.environ.get(TOKEN_VARIABLE, ""))) as api:
        found, _ = api.project()
        experts = api.user_ids(expert) if expert else frozenset()
        store, cluster = Store(settings), Cluster(settings)
        if not dry_run:
            cluster.create_topics()
        queues = choose_queues(found, label or [], queue or [], PolicyLog(cluster))
        _print_queues(found, queues)
        if dry_run:
            _print_steps(preview(api, cluster, store, found, queues, experts))
            return
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # it can end at any point
        with closing(Connector(api, cluster, store, found, queues, experts)) as connector, suppress(KeyboardInterrupt):
            if once:
                connector.run_once()
            else:
                connector.run()
        console.print(summary(connector.done), soft_wrap=True)


def _print_queues(project: Project, queues: Queues) -> None:
    others = control_names(project)
    for queue, names in queues.items():
        asked = [*asked_in(project, names)]
        subject = f"questions {listed(asked)} go" if len(asked) > 1 else f"question {listed(asked)} goes"
        console.print(f"The {subject} to the queue {queue!r}.", soft_wrap=True)
        others = [name for name in others if name not in asked]
    if others:
        console.print(f"Left out, with whatever overlap results: {listed(others)}.", soft_wrap=True)


def _print_steps(steps: Iterable[Step]) -> None:
    total: Counter[str] = Counter()
    for step in steps:
        parts = [f"send {count} {kind}" for kind, count in Counter(event.type for event in step.events).items()]
        total["events"] += len(step.events)
        if step.overlap is not None:
            action = "finish" if not step.request else "reopen" if step.task.is_labeled else "keep open"
            parts.append(f"{action} (overlap {step.task.overlap} -> {step.overlap})")
            total[action] += 1
        print(f"task {step.task.id}: {', '.join(parts)}")
    print(
        f"Would send {total['events']:,} events, finish {total['finish']:,} tasks, reopen {total['reopen']:,} "
        f"and keep {total['keep open']:,} open. Nothing was changed."
    )
