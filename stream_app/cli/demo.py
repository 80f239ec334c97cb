import signal
import sys
import time
import webbrowser
from pathlib import Path
from threading import Thread
from typing import TYPE_CHECKING, Annotated

import typer
lazy from rich.progress import Progress
lazy from rich.table import Column, Table

from stream_app.cli.file_options import with_columns
from stream_app.cli.options import AsJson, TruthFile, share
from stream_app.cli.printing import console, notes, print_json
from stream_app.errors import InputError
from stream_app.events import DEFAULT_QUEUE
lazy from stream_app.agents.demo import (
    FIXED_OVERLAPS,
    Bill,
    Job,
    Result,
    embedded_service,
    recorded_job,
    run_job,
    simulated_job,
)
lazy from stream_app.formats import read_answers, read_truth
lazy from stream_app.kafka import Cluster
lazy from stream_app.settings import load_settings

if TYPE_CHECKING:
    from stream_app.formats import Columns

SHOW_SECONDS, LONGEST_PAUSE = 60, 0.02  # at full speed, the job would end before the dashboard's charts had moved


@with_columns
def demo(
    columns: Columns | None,
    file: Annotated[Path | None, typer.Argument(help="Recorded answers, in place of a simulated crowd.")] = None,
    truth: TruthFile = None,
    target: Annotated[float, typer.Option(parser=share, metavar="SHARE", help="The accuracy to promise.")] = 0.95,
    show: Annotated[bool, typer.Option("--open", help="Watch it on the dashboard, with audits answered.")] = False,
    live: Annotated[
        bool, typer.Option("--live", help="Play against your running service (MINANSWERS_KAFKA), in a new queue.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Run the service on embedded servers, and play a labeling platform against it."""

    if live and show:
        raise InputError("--open is for the embedded service: a running one has its own dashboard")
    if file:
        recording = read_answers(file, columns)
        job = recorded_job(recording.with_truth(read_truth(truth, columns)) if truth else recording, target)
    elif truth:
        raise InputError("--truth needs a file of answers")
    else:
        job = simulated_job(target)
        notes.print(
            f"A model, a crowd and an expert, all simulated, label {len(job.scripts):,} tasks. "
            "Halfway through, spammers join the crowd."
        )
    if live:
        job.answer_audits()
        _run(Cluster(load_settings()), time.strftime("demo-%Y%m%d-%H%M%S"), job, as_json)
        return
    with embedded_service() as service:
        if show:
            job.answer_audits()
            notes.print(f"The dashboard is at {service.web.url}")
            Thread(target=webbrowser.open, args=[service.web.url], daemon=True).start()  # some browsers do not return
        _run(
            service.servers.cluster,
            DEFAULT_QUEUE,
            job,
            as_json,
            show * min(SHOW_SECONDS / len(job.scripts), LONGEST_PAUSE),
        )
        if show:
            signal.signal(signal.SIGINT, lambda *_: service.stopping.set())
            sys.stdout.flush()
            notes.print(f"\nThe dashboard stays at {service.web.url} until you press Ctrl-C.")
            while not service.stopping.is_set():
                time.sleep(0.1)


def _run(cluster: Cluster, queue: str, job: Job, as_json: bool, pause: float = 0) -> None:
    def count_stop() -> None:
        bar.advance(counter)
        time.sleep(pause)

    with Progress(console=notes, transient=True, disable=not notes.is_terminal) as bar:
        counter = bar.add_task("Deciding", total=len(job.scripts))
        result = run_job(cluster, queue, job, count_stop)
    if as_json:
        print_json(result)
        return
    if result.bill:
        _print_bill(job, result, result.bill)
    else:
        _print_votes(job, result)
    for alert in result.alerts:
        console.print(f"\nAlert: {alert.kind} ({alert.status}). {alert.message}")


def _table(*headings: str) -> Table:

    return Table("", *(Column(heading, justify="right") for heading in headings), box=None)


def _print_bill(job: Job, result: Result, bill: Bill) -> None:
    sources = _table("bought", "tasks decided", "cost")
    for name, part in {
        "model: predictions": bill.model,
        "crowd: answers": bill.crowd,
        "expert: truths": bill.expert,
    }.items():
        sources.add_row(name, f"{part.bought:,}", f"{part.decided:,}", f"${part.cost:,.0f}")
    console.print(sources)
    console.print(f"\n{bill.expert.bought - bill.expert.decided:,} of the expert's truths were random checks.\n")

    ways, usual = _table("to the expert", "right", "cost"), bill.overlap_with_review
    name = f"minanswers, target {100 * job.policy.target:g}%"
    ways.add_row(name, f"{bill.expert.bought:,}", f"{result.accuracy:.1%}", f"${bill.cost:,.0f}")
    others = {
        f"a fixed overlap of {usual.overlap}, with review": usual,
        "the model, with review": bill.model_with_review,
    }
    for name, way in others.items():
        ways.add_row(name, f"{way.reviews:,}", f"{way.accuracy:.1%}", f"${way.cost:,.0f}")
    console.print(ways)
    console.print(
        "\nOn the same tasks, a review takes the least sure labels until as many are right. "
        f"That overlap is the cheapest in hindsight, and costs {usual.cost / bill.cost:.1f} times as much."
    )


def _print_votes(job: Job, result: Result) -> None:

    table = _table("answers", "per task", "right")
    rows = {f"minanswers, target {100 * job.policy.target:g}%": (result.answers_bought, result.accuracy)}
    rows |= {f"a fixed {overlap} answers": job.fixed(overlap) for overlap in FIXED_OVERLAPS}
    for name, (bought, accuracy) in rows.items():
        table.add_row(
            name, f"{bought:,}", f"{bought / result.tasks:.2f}", "?" if accuracy is None else f"{accuracy:.1%}"
        )
    console.print(table)
    console.print(f"\n{result.tasks:,} tasks settled, {result.certified:.0%} of them certified.")
