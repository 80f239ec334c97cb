"""Runs of events through the two halves. A run pauses after a signal, and returns where to go on."""

from stream_app.engine.compiled import entry_point
from stream_app.engine.detectors.alerts import word_alerts
from stream_app.engine.learner import learn, prepare
from stream_app.engine.model.fading import fade_as_asked
from stream_app.engine.record import Table
from stream_app.engine.state.layout import Event, State
from stream_app.engine.state.memory import Memory
from stream_app.engine.tasks.lifecycle import entry_kind, report, step
from stream_app.engine.tasks.restating import step_as_published
from stream_app.events import Alert


@entry_point
def decide_and_learn(
    state: State, events: Table, deliveries: Table, published: Table, outcomes: Table, evidence: Table, start: int
) -> int:
    """Each table has a row for each event, except that `published` may be empty. It fills the last two."""
    prepare(state)
    for position in range(start, len(events)):
        event: Event = events[position]
        if len(published) and published[position].revision:
            step_as_published(state, event, deliveries[position], published[position], evidence[position])
        else:
            kind = entry_kind(event, state.worker_rules[event.worker].blocked)
            step(state, event, kind, deliveries[position], evidence[position])
        report(state.tasks[event.task], outcomes[position])
        learn(state, evidence[position])
        if state.progress[0].signals:
            return position + 1
    return len(events)


@entry_point
def learn_from(state: State, evidence: Table, start: int) -> int:
    """For evidence that was decided elsewhere, once its changes to the counts have been added."""
    prepare(state)
    for position in range(start, len(evidence)):
        learn(state, evidence[position])
        if state.progress[0].signals:
            return position + 1
    return len(evidence)


def answer_signals(memory: Memory, event_id: str) -> list[Alert]:
    """Call it when a run has paused, with the id of the event at which it did."""
    alerts = []
    for member in memory.members:
        if member.state.progress["signals"][0]:
            fade_as_asked(member.state)
            alerts += word_alerts(member, event_id)
            member.state.progress["signals"] = 0
    return alerts
