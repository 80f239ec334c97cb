from typing import TYPE_CHECKING, Annotated

import typer

from stream_app.cli.options import AsJson, Queue
from stream_app.cli.printing import percent, print_json, print_table, say
from stream_app.cli.servers import open_reader, with_settings
from stream_app.events import DEFAULT_QUEUE

if TYPE_CHECKING:
    from stream_app.settings import Settings

LABELS_SHOWN = 5


@with_settings()
def explain(
    settings: Settings,
    task: Annotated[str, typer.Argument(help="The task's id.")],
    queue: Queue = DEFAULT_QUEUE,
    as_json: AsJson = False,
) -> None:
    """Show a task's answers, what each weighed, and why the task stopped."""
    explanation = open_reader(settings).explain(queue, task)
    if as_json:
        print_json(explanation)
        return
    decision = explanation.decision
    say(f"Task {task!r}: {decision.action} ({decision.reason}), label {decision.label!r}")
    say(explanation.why)
    if likeliest := sorted(explanation.probabilities.items(), key=lambda pair: -pair[1])[:LABELS_SHOWN]:
        say(f"Probabilities: {', '.join(f'{label!r} {percent(chance)}' for label, chance in likeliest)}.")
    say(f"Policy version {decision.policy_version}, rule {explanation.rule}.")
    say("")
    print_table(
        ["time (UTC)", "event", "worker", "label", "effect"],
        ["skill", "weight", "confidence"],
        [
            [
                f"{step.time:%Y-%m-%d %H:%M:%S}" if step.time else "",
                step.kind,
                step.worker or "",
                step.label or "",
                ", ".join(step.effects),
                percent(step.skill, ""),
                "" if step.weight is None else f"{step.weight:+.2f}",
                percent(step.confidence, ""),
            ]
            for step in explanation.steps
        ],
    )
