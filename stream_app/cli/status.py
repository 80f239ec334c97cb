from typing import TYPE_CHECKING, Annotated

import typer

from stream_app.cli.options import AsJson
from stream_app.cli.printing import notes, percent, print_json, say
from stream_app.cli.servers import open_reader, with_settings
lazy from stream_app.engine.views import Status
lazy from stream_app.kafka import Cluster

if TYPE_CHECKING:
    from stream_app.settings import Settings

LABELS_SHOWN, ALERTS_SHOWN = 10, 30


@with_settings()
def status(
    settings: Settings,
    queue: Annotated[str | None, typer.Option(help="Only this queue.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show each queue's throughput, saving, accuracy and open alerts."""
    reader = open_reader(settings)
    statuses = reader.statuses(queue)
    if behind := sum(reader.lag(Cluster(settings).end_offsets("events")).values()):
        notes.print(f"The service has yet to decide {behind:,} events. If that lasts, see that it is running.")
    if as_json:
        print_json(statuses)
    elif not statuses:
        notes.print("There is no queue yet: create one with `minanswers policy set`.")
    else:
        for place, one in enumerate(statuses):
            if place:
                say("")
            _print(one)


def _print(status: Status) -> None:
    say(f"{status.queue!r}: policy version {status.policy_version}, {status.rule}, target {100 * status.target:g}%")
    each = "" if status.answers_per_task is None else f", {status.answers_per_task:.2f} per settled task"
    saved = f"{status.answers_saved:,} answers against {status.baseline_answers} a task"
    net = f"{status.money_saved:z,.2f} saved after experts ({percent(status.saving)})"
    budget = f" of a budget of {status.budget:,.2f}" if status.budget else ""
    promises = [
        f"{name}, target {100 * status.label_targets[name]:g}%: {status.label_promises[name].summary}"
        for name in status.weakest_promises()
    ]
    recalls = [f"{label}: {status.recall[label]}" for label in status.weakest_labels(len(status.recall))]
    gravest = sorted(status.alerts, key=lambda alert: (alert.severity != "critical", alert.kind == "worker_drop"))
    alerts = [f"{alert.kind} ({alert.severity}): {alert.message}" for alert in gravest]
    lines = [
        ("throughput", f"{status.events_per_second:,.1f} events a second in the last minute"),
        ("tasks", f"{status.settled:,} settled, {status.open:,} open"),
        ("certified", f"{percent(status.certified)} of the settled"),
        ("promise", status.promise.summary),
        *_first("promise", promises, LABELS_SHOWN),
        ("answers", f"{status.answers:,}{each}"),
        (
            "experts",
            f"{status.experts:,} truths that were asked for, and {status.awaiting_expert:,} still to come",
        ),
        ("saved", f"{saved}, on the {status.decided:,} tasks that the service decided"),
        ("money", f"{net}, {status.money_spent:,.2f} spent{budget}"),
        ("spent on", ", ".join(f"{source} {money:,.2f}" for source, money in status.spent_on.items())),
        ("audited", str(status.audited)),
        *_first("recall", recalls, LABELS_SHOWN),
        ("pool skill", percent(status.pool_skill)),
        *(_first("alert", alerts, ALERTS_SHOWN) or [("alerts", "none open")]),
    ]
    for name, text in lines:
        say(f"  {name:<11} {text}")


def _first(name: str, texts: list[str], most: int) -> list[tuple[str, str]]:
    rest = [f"and {len(texts) - most:,} more, which --json lists"] * (len(texts) > most)
    return [(name, text) for text in texts[:most] + rest]
