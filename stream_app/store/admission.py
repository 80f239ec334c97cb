"""Refuses events that would go wrong, while there is still someone to tell."""

from collections.abc import Mapping

from stream_app.engine.rubric.form import claim_reader
from stream_app.errors import InputError, at_place
from stream_app.events import Event, Truth
from stream_app.store.reader import Reader


def admit(reader: Reader, events: Mapping[str, Event]) -> None:
    """None may become a dead letter. Each is named by its place, such as "row 2"."""
    try:
        _check_labels(reader, events)
    except InputError:
        reader.policies.catch_up()  # a label may be moments old
        _check_labels(reader, events)


def _check_labels(reader: Reader, events: Mapping[str, Event]) -> None:
    readers = {}
    for place, event in events.items():
        try:
            if event.queue not in readers:
                readers[event.queue] = claim_reader(reader.rulebook(event.queue))
            readers[event.queue](vars(event))
        except InputError as error:
            raise at_place(place, error) from None


def admit_sheet(reader: Reader, truths: Mapping[str, Truth]) -> None:
    """A truth for an id that a spreadsheet has rewritten would pass for gold, and its own task would still wait."""
    admit(reader, truths)
    readers = {queue: claim_reader(reader.rulebook(queue)) for queue in {truth.queue for truth in truths.values()}}
    known = {
        (queue, decision.task)
        for queue in readers
        for decision in reader.decisions(queue, list({t.task for t in truths.values() if t.queue == queue}))
    }
    codes: dict[tuple[str, str], object] = {}
    for place, truth in truths.items():
        task, code = (truth.queue, truth.task), readers[truth.queue](vars(truth))
        if task not in known:
            cause = f"the queue {truth.queue!r} has no task {truth.task!r}. Did a spreadsheet take its id for a number?"
            raise at_place(place, cause)
        if codes.setdefault(task, code) != code:
            raise at_place(place, f"the task {truth.task!r} has a second truth: keep one")
