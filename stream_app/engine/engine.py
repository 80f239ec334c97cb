"""The engine as a Python object: events in, decisions and alerts out."""

import time
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from stream_app.engine import batch, views
from stream_app.engine.detectors.alerts import resolve_blocked
from stream_app.engine.detectors.traffic import DeadLetterWatch, ExpertWatch, StallWatch, Waits
from stream_app.engine.record import Table
from stream_app.engine.rubric.rubric import Rubric
from stream_app.engine.runs import answer_signals, decide_and_learn
from stream_app.engine.state import layout
from stream_app.engine.state.memory import Memory
from stream_app.engine.state.rulebook import Rulebook
from stream_app.engine.stopping import routing
from stream_app.engine.tasks.restating import Restated
from stream_app.errors import InputError
from stream_app.events import DEFAULT_QUEUE, Alert, Decision, Event, WorkerOrder
from stream_app.parts import check_succession
from stream_app.policy import Policy

_UNPUBLISHED = Restated.zeros(0)


class Engine:
    """Decides the tasks of one queue, in memory.

    >>> from stream_app import Answer
    >>> engine = Engine(Policy(labels=["cat", "dog"]))
    >>> decision = engine.observe(Answer(task="t1", worker="w1", label="Cat"))
    >>> decision.action, decision.label, decision.answers
    ('continue', 'cat', 1)
    """

    def __init__(self, policy: Policy, queue: str = DEFAULT_QUEUE) -> None:
        self.memory = Memory(queue, Rulebook(policy, version=1))
        self._events = 0
        self._policies = [policy]
        self._alerts: list[Alert] = []
        self._firing: dict[str, Alert] = {}  # by incident
        self._refused, self._refusal = 0, ""
        self._dead_letters, self._stall, self._experts = DeadLetterWatch(), StallWatch(), ExpertWatch()
        self._waits = Waits(self.memory)
        self._rubric = Rubric(self.memory) if policy.is_rubric else None

    @property
    def policy(self) -> Policy:
        """Assign to it to go on under a new version."""
        return self.memory.rulebook.policy

    @policy.setter
    def policy(self, policy: Policy) -> None:
        check_succession(self.policy, policy)
        self.memory.adopt(Rulebook(policy, self.memory.rulebook.version + 1))
        self._policies.append(policy)
        self._raise(resolve_blocked(self.memory))

    def observe(self, event: Event) -> Decision:
        """Apply one event. An unknown label raises InputError and changes nothing."""
        return self.observe_all((event,))[0]

    def observe_all(self, events: Sequence[Event]) -> list[Decision]:
        """The same decisions as one `observe` after another, faster."""
        memory, rubric = self.memory, self._rubric
        for event in events:
            if event.queue != memory.queue and "queue" in event.model_fields_set:
                raise InputError(f"the event is for the queue {event.queue!r}, and this engine has {memory.queue!r}")
        rows, replies, dated = bytearray(), bytearray(), False
        try:
            for event in events:
                if rubric:
                    row, own = rubric.encode(event.__dict__)
                    rows += row
                    replies += own
                else:
                    rows += batch.encode(memory, event.__dict__)
                dated = dated or event.time is not None
        except InputError as error:
            self._refused, self._refusal = self._refused + 1, str(error)
            raise
        finally:
            memory.make_room()
        ids = list(map(str, range(self._events, self._events + len(events))))
        deliveries = layout.Delivery.zeros(len(ids))
        encoded = np.frombuffer(rows, layout.Event.dtype)
        if dated:  # the clock serves only to tell a time that cannot be right
            deliveries["arrived"][encoded["time"] > 0] = 1000 * time.time()
        self._events += len(events)
        tasks = [event.task for event in events]
        if rubric:
            tables, done = rubric.tables(encoded, replies, deliveries, keep_evidence=False), 0
            while done < len(ids):
                done, paused = rubric.run(tables, done)
                if paused:
                    self._raise(answer_signals(memory, ids[done - 1]))
            return list(rubric.decisions(tables.outcomes, tables.findings, tasks, ids))
        outcomes, alerts = advance(memory, encoded, deliveries, ids.__getitem__)
        if alerts:
            self._raise(alert for _, alert in alerts)
        return list(batch.decisions(memory, outcomes, tasks, ids))

    def wants(self, task: str | int, worker: str | int) -> bool:
        """Whether this worker's answer to this task is worth buying."""
        return wanted(self.memory, str(task), str(worker))

    def tick(self, now: float) -> None:
        """Say what time it is, in Unix seconds. Only this turns `stalled`, `experts_behind` and `dead_letters`."""
        queue, minutes, hours = self.memory.queue, self.policy.stalled_minutes, self.policy.expert_hours
        stalled = self._stall.look(queue, now, minutes, *self._waits.for_answers(now, minutes))
        behind = self._experts.look(queue, now, hours, *self._waits.for_experts(now, hours))
        refused = self._dead_letters.look(queue, now, self._events + self._refused, self._refused, self._refusal)
        self._raise(filter(None, (stalled, behind, refused)))

    def alerts(self) -> list[Alert]:
        """The alerts since the last call."""
        alerts, self._alerts = self._alerts, []
        return alerts

    def explain(self, task: str | int) -> views.Explanation:
        """Each of a task's answers with what it weighed, and why the task stands where it does."""
        return views.explain(self.memory, str(task), lambda version: self._policies[version - 1])

    def workers(
        self, sort: WorkerOrder = "skill", descending: bool = False, limit: int | None = None
    ) -> list[views.Worker]:
        """Those who have answered, by default the weakest first."""
        return views.list_workers(self.memory, sort, descending, limit)

    def status(self) -> views.Status:
        """The saving, the audited accuracy, recall and the open alerts."""
        return views.queue_status(self.memory, self._firing.values())

    def _raise(self, alerts: Iterable[Alert]) -> None:
        for alert in alerts:
            self._alerts.append(alert)
            if alert.status == "firing":
                self._firing[alert.incident] = alert
            else:
                self._firing.pop(alert.incident, None)


def advance(
    memory: Memory, events: Table, deliveries: Table, event_id: Callable[[int], str], published: Table = _UNPUBLISHED
) -> tuple[Table, list[tuple[int, Alert]]]:
    """Run encoded events. Returns their outcomes, and each alert with the position of the event that raised it."""
    memory.reserve_entries(len(events))
    outcomes, evidence = np.empty(len(events), layout.Outcome.dtype), layout.Evidence.zeros(len(events))
    alerts: list[tuple[int, Alert]] = []
    done = 0
    while done < len(events):
        done = decide_and_learn(memory.state, events, deliveries, published, outcomes, evidence, done)
        if memory.state.progress.item()[1]:
            alerts += ((done - 1, alert) for alert in answer_signals(memory, event_id(done - 1)))
    return outcomes, alerts


def wanted(memory: Memory, task: str, worker: str) -> bool:
    if worker not in memory.workers:
        memory.add_workers([worker])
    row = memory.tasks.get(task)
    if row is None or not memory.state.tasks["revision"][row]:
        row = routing.NEW_TASK
    # A rubric's whole knows nothing of skills, so the worker's merit is the mean of its parts'.
    merits = [routing.merit(part.state, memory.workers[worker]) for part in memory.parts or [memory]]
    return routing.wants(memory.state, row, memory.workers[worker], sum(merits) / len(merits))
