from collections import Counter
from typing import TYPE_CHECKING, Annotated

import typer

from stream_app.cli.options import AsJson, Question, Queue
from stream_app.cli.printing import percent, print_json, print_table, say
from stream_app.cli.servers import open_reader, with_settings
from stream_app.events import DEFAULT_QUEUE
from stream_app.parts import in_words
lazy from stream_app.engine.views import Explanation

if TYPE_CHECKING:
    from stream_app.settings import Settings

LABELS_SHOWN = 5


@with_settings()
def explain(
    settings: Settings,
    task: Annotated[str, typer.Argument(help="The task's id.")],
    queue: Queue = DEFAULT_QUEUE,
    question: Question = None,
    as_json: AsJson = False,
) -> None:
    """Show a task's answers, what each weighed, and why the task stopped."""
    explanation = open_reader(settings).explain(queue, task, question)
    if as_json:
        print_json(explanation)
        return
    decision = explanation.decision
    label = in_words(decision.label) if explanation.parts and decision.label is not None else decision.label
    if explanation.standing:
        say(f"Task {task!r}, question {question!r}: {explanation.standing}, label {label!r}")
    else:
        say(f"Task {task!r}: {decision.action} ({decision.reason}), label {label!r}")
    say(explanation.why)
    if likeliest := sorted(explanation.probabilities.items(), key=lambda pair: -pair[1])[:LABELS_SHOWN]:
        say(f"Probabilities: {', '.join(f'{label!r} {percent(chance)}' for label, chance in likeliest)}.")
    say(f"Policy version {decision.policy_version}, rule {explanation.rule}.")
    say("")
    if explanation.parts:
        rows = [_part_row(name, part) for name, part in explanation.parts.items()]
        print_table(["question", "label", "standing", "replies"], ["confidence", "target"], rows)
        say("")
    numbers = ["confidence"] if explanation.parts else ["skill", "weight", "confidence"]
    rows = [
        [
            f"{step.time:%Y-%m-%d %H:%M:%S}" if step.time else "",
            step.kind,
            step.worker or "",
            in_words(step.label),
            ", ".join(step.effects),
            *[percent(step.skill, ""), "" if step.weight is None else f"{step.weight:+.2f}"] * (not explanation.parts),
            percent(step.confidence, ""),
        ]
        for step in explanation.steps
    ]
    print_table(["time (UTC)", "event", "worker", "label", "effect"], numbers, rows)


def _part_row(name: str, part: Explanation) -> list[str]:
    replies = Counter(step.label for step in part.steps if step.kind in ("answer", "prediction"))
    return [
        name,
        in_words(part.decision.label),
        f"corrected from {part.crowd_label}" if part.crowd_right is False else part.standing or "",
        ", ".join(f"{label} ({count})" for label, count in replies.most_common()),
        percent(part.decision.confidence) if part.decision.label else "",
        f"{100 * part.target:g}%",
    ]
