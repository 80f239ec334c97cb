"""A labeling platform whose workers' answers are known beforehand, for the demo and for tests."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

import msgspec
from confluent_kafka import Message

from stream_app.errors import ServerError
from stream_app.events import Answer, Close, Decision, Event, Prediction, Replies, Truth
from stream_app.kafka import Cluster, Publisher, read

IDLE_TIMEOUT = 120  # seconds without any decision

_decode = msgspec.json.Decoder(Decision).decode


@dataclass
class Script:
    """One task: the answers that its workers would give, and its truth to be sent as gold or for an audit."""

    answers: list[Answer]
    gold: Replies | None = None
    audit: Replies | None = None
    prediction: Prediction | None = None
    """It is sent first."""
    started: bool = False
    bought: int = 0

    def next_event(self) -> Event:
        started, self.started = self.started, True
        if self.prediction and not started:
            return self.prediction
        if self.bought == len(self.answers):
            return Close(task=self.answers[0].task)
        self.bought += 1
        return self.answers[self.bought - 1]


def play(cluster: Cluster, queue: str, scripts: Iterable[Script], at_once: int) -> Iterator[Decision]:
    """Send a task's next answer only after `continue`, and yield its `stop`. Gold follows the stop.

    It goes in rounds. So where the service has one shard, the same scripts always give the same decisions.
    """
    waiting, publisher = iter(scripts), Publisher(cluster)
    batches = read(cluster, "decisions", cluster.end_offsets("decisions"), None)
    routing = {"partition": 0} if cluster.shards() == 1 else {}
    playing: list[Script] = []
    truths: list[Event] = []
    revisions: dict[str, int] = {}
    while (playing := playing + list(islice(waiting, at_once - len(playing)))) or truths:
        events = [*truths, *(script.next_event() for script in playing)]
        publisher.send_events((event.model_copy(update={"queue": queue}) for event in events), **routing)
        publisher.wait()
        decisions = _await_decisions(batches, queue, [event.task for event in events], revisions)
        continuing, truths = [], []
        for script, decision in zip(playing, decisions[len(decisions) - len(playing) :], strict=True):
            if decision.action == "continue":
                continuing.append(script)
                continue
            truth = script.audit if script.gold is None and decision.audit else script.gold
            if truth is not None:  # an empty list is a truth too
                truths.append(Truth(task=decision.task, label=truth))
            yield decision
        playing = continuing


def _await_decisions(
    batches: Iterator[list[Message]], queue: str, tasks: list[str], revisions: dict[str, int]
) -> list[Decision]:
    """A new revision of each task."""
    decisions: dict[str, Decision] = {}
    deadline = time.monotonic() + IDLE_TIMEOUT
    while len(decisions) < len(tasks):
        if time.monotonic() > deadline:
            raise ServerError(f"no decision came for {IDLE_TIMEOUT} seconds: is `minanswers serve` running?")
        for record in next(batches):
            decision = _decode(record.value() or b"")
            if decision.queue == queue and decision.revision > revisions.get(decision.task, 0):
                decisions[decision.task], revisions[decision.task] = decision, decision.revision
    return [decisions[task] for task in tasks]
