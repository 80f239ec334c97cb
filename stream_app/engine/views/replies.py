"""What was said of a task: in the shape that users write, and whether it counts as right."""

from collections.abc import Iterable
from typing import Any

from stream_app.engine.compiled import entry_point
from stream_app.engine.model.scale import is_right
from stream_app.engine.state.layout import NO_LABEL, State
from stream_app.engine.state.memory import Memory
from stream_app.events import Replies
from stream_app.parts import YES
from stream_app.policy import NOT_APPLICABLE


def as_replies(said: Iterable[tuple[Memory, object]]) -> Replies | None:
    """From the label that each part was given, or that a queue without parts was."""
    replies: dict[Any, Any] = {}
    for memory, label in said:
        if label is None:
            continue
        question, tick, *_ = memory.rulebook.part or (None, None)
        if question and label == NOT_APPLICABLE:
            replies[question] = None
        elif tick:
            replies[question] = (replies.get(question) or []) + [tick] * (label == YES)
        else:
            replies[question] = label
    return replies.get(None, replies or None)


def counts_as_right(memory: Memory, label: int, truth: int) -> bool | None:
    """Within the tolerance, as audits judge it. None unless there are both."""
    return None if NO_LABEL in (label, truth) else _is_right(memory.state, int(label), int(truth))


def all_right(verdicts: Iterable[bool | None]) -> bool | None:
    """Of those that could be judged."""
    return min((verdict for verdict in verdicts if verdict is not None), default=None)


@entry_point
def _is_right(state: State, label: int, truth: int) -> bool:
    return is_right(state, label, truth)
