"""The loop: annotations go to the service as events, and decisions come back as overlaps."""

import logging
import time
from collections import Counter
from contextlib import suppress
from itertools import islice
from operator import itemgetter

import redis

from stream_app.connectors.label_studio.annotations import Said, add_review, changes, read_annotations
from stream_app.connectors.label_studio.api import MARGIN, PAGE, SWEEP_SECONDS, Api, Project, Task
from stream_app.connectors.label_studio.desk import Desk
from stream_app.connectors.label_studio.ledger import Ledger, Row
from stream_app.connectors.label_studio.overlap import new_overlap
from stream_app.connectors.label_studio.queues import Queues, asked_in, current_policy, policy_for
from stream_app.connectors.label_studio.results import Results
from stream_app.errors import InputError, NotFoundError, ServerError
from stream_app.events import Close, Event
from stream_app.formats.columns import listed
from stream_app.kafka import Cluster, PolicyLog, Publisher
from stream_app.store import Store
from stream_app.store.reader import Reader

POLL_SECONDS = 2
LEASE_SECONDS = 60  # how long a killed run keeps the next one waiting; longer than any one request
DECISION_SECONDS = 30  # without any decision, the service is taken to be down

log = logging.getLogger(__name__)


class Connector:
    """It compares how things are with how they should be, so any step can fail and simply be taken again."""

    def __init__(
        self,
        api: Api,
        cluster: Cluster,
        store: Store,
        project: Project,
        queues: Queues,
        experts: frozenset[str] = frozenset(),
    ) -> None:
        """`experts` are user ids."""
        self._api, self._store, self._project, self._queues = api, store, project, queues
        self._policies, self._publisher = PolicyLog(cluster), Publisher(cluster)
        self._ledgers = [Ledger(cluster, store, project, queue) for queue in queues]
        self._experts, self._reader = experts, Reader(store, self._policies)
        self._desk = Desk(api, experts, self._lead) if experts else None
        self._results: dict[str, Results] = {}  # by queue
        self._lease = store.client.lock(
            f"{store.keys.label_studio}{project.id}:{project.created_at}", LEASE_SECONDS, thread_local=False
        )
        self._leading = False
        self._sweep_after = 0  # the last id that the sweep has read
        self._swept: float | None = None  # None while a sweep is urgent
        self._heard = time.monotonic()
        self._expired: set[int] = set()
        self.done: Counter[str] = Counter()

    def run(self) -> None:
        """Until interrupted. It waits for a server that is down, and for another run to end."""
        outage = ""
        while True:
            before = self.done.copy()
            try:
                busy, outage = self.poll(), ""
            except ServerError as error:
                if not outage:
                    log.warning("Waiting: %s", error)
                busy, outage = False, str(error)
            if self.done != before:
                log.info(summary(self.done - before))
            time.sleep(0 if busy else POLL_SECONDS)

    def run_once(self) -> None:
        """Until every task has been read, and set by its decisions."""
        self._hurry_sweep()
        while self.poll() or self._awaiting():
            self._await_decisions()

    def close(self) -> None:
        """Let another run take over at once."""
        if self._leading:
            self._leading = False
            with suppress(redis.RedisError):
                self._lease.release()

    def poll(self) -> bool:
        """Deal with the changed tasks, a page of the sweep, and a page of decisions. True if more is urgent."""
        self._lead()
        project, now = self._api.project()
        if project != self._project:
            if project.created_at != self._project.created_at:
                raise InputError(f"project {project.id} at {self._api.url} is now another one: name another --queue")
            self._project = project
            self._hurry_sweep()
        self._catch_up()
        self._update_policies()
        ledgers, sent = self._ledgers, self.done["sent"]
        if self._desk:
            ledgers[0].decided.update(self._desk.read(project))
        if times := [ledger.progress.since for ledger in ledgers if ledger.progress.since]:
            for page in self._api.pages(min(*times, now)):
                self._reconcile(page)
        for ledger in ledgers:
            ledger.progress.since = now - MARGIN
        self._advance_sweep()
        if self.done["sent"] > sent:
            self._await_decisions()
        self._act_on_decisions()
        copied = self._desk.hand_out(self._for_experts()) if self._desk else 0
        self.done += Counter({"for experts": copied})
        if self._awaiting() and time.monotonic() - self._heard > DECISION_SECONDS:
            raise ServerError("no decisions are coming: is `minanswers serve` running?")
        return self._swept is None or copied == PAGE or any(ledger.decided for ledger in ledgers)

    def _lead(self) -> None:
        """For each page, and before each write: two runs with different questions would undo each other's work."""
        with self._store.reporting():
            if self._leading:
                with suppress(redis.exceptions.LockError):
                    self._lease.reacquire()
                    return
                self._leading = False
                raise ServerError("this run's lease on the project lapsed, so it is reading the project again")
            self._leading = self._lease.acquire(blocking=False)
        self._hurry_sweep()
        if not self._leading:
            raise ServerError(
                f"another run has project {self._project.id}. One that was killed lets go in {LEASE_SECONDS} seconds"
            )

    def _catch_up(self) -> None:
        self._policies.catch_up()
        for ledger in self._ledgers:
            ledger.catch_up(self._policies.erasures)
            ledger.save()

    def _update_policies(self) -> None:
        for queue, names in self._queues.items():
            asked, current = asked_in(self._project, names), current_policy(self._policies, queue)
            if (policy := policy_for(asked, current)) != current:
                reason = f"the labels of {listed([*asked], 5)}"
                try:
                    self._policies.propose(queue, policy, "label-studio", reason)
                except NotFoundError:  # retired
                    raise
                except InputError as error:  # another version came first
                    raise ServerError(str(error)) from None
                log.info("The queue %r has %s.", queue, reason)
            self._results[queue] = Results(policy, asked)

    def _hurry_sweep(self) -> None:
        self._sweep_after, self._swept = 0, None

    def _advance_sweep(self) -> None:
        if self._swept is not None and time.monotonic() - self._swept < SWEEP_SECONDS:
            return
        page = next(self._api.pages(after=self._sweep_after), [])
        self._reconcile(page)
        self._close_deleted(self._sweep_after, page)
        if page:
            self._sweep_after = page[-1].id
        else:
            self._sweep_after, self._swept = 0, time.monotonic()

    def _close_deleted(self, after: int, page: list[Task]) -> None:
        """Their answers stay: clearing finished tasks away should not unlearn the workers' skills."""
        present = {task.id for task in page}
        events = []
        for ledger in self._ledgers:
            for number in range(after + 1, page[-1].id) if page else [n for n in ledger.rows if n > after]:
                row = ledger.rows.get(number)
                if row and row.sent and row.request and not row.awaited and number not in present:
                    events += ledger.numbered(number, [Close(task=str(number), queue=ledger.queue)])
        self._send(events)

    def _reconcile(self, tasks: list[Task]) -> None:
        self._lead()
        events: list[Event] = []
        for ledger in self._ledgers:
            news = {}
            for task in tasks:
                said = read_annotations(task, self._results[ledger.queue], self._experts)
                said.erase(self._policies.erasures)
                sent = ledger.rows.get(task.id, Row())
                add_review(said, self._review(task.id, ledger.queue), sent)
                if some := list(changes(sent, said, task=task.id, queue=ledger.queue)):
                    news[task.id] = some
            for number in ledger.expired(news):
                if number not in self._expired and {event.type for event in news[number]} - {"truth", "prediction"}:
                    log.warning("Task %s settled too long ago for its changes to count, and stays finished.", number)
                    self._expired.add(number)
                news[number] = [event for event in news[number] if event.type == "truth"]
            events += (event for number, some in news.items() for event in ledger.numbered(number, some))
        self._send(events)
        changed = {event.task for event in events}
        for task in tasks:
            if str(task.id) not in changed:
                self._steer(task)

    def _review(self, number: int, queue: str) -> Said | None:
        copy = self._desk.reviewed(number) if self._desk else None
        return read_annotations(copy, self._results[queue], self._experts) if copy else None

    def _for_experts(self) -> list[int]:
        """The project's tasks on the experts' lists, oldest first, but for those that an expert has just done."""
        waiting = []
        for ledger in self._ledgers:
            for one in self._reader.for_experts(ledger.queue):
                if one.task.isdecimal() and (row := ledger.rows.get(number := int(one.task))) and row.sent:
                    review = self._review(number, ledger.queue)
                    if not (review and self._results[ledger.queue].is_complete(review.truth)):
                        waiting.append((one.waiting_since, number))
        return list(dict.fromkeys(number for _, number in sorted(waiting, key=itemgetter(0))))

    def _send(self, events: list[Event]) -> None:
        if events:
            self._lead()
            if not self._awaiting():
                self._heard = time.monotonic()
            self._publisher.send_events(events)
            self._publisher.wait()
            self.done["sent"] += len(events)
            self._catch_up()

    def _steer(self, task: Task) -> None:
        """Only by decisions that know all of the task's annotations."""
        rows = [row for ledger in self._ledgers if (row := ledger.rows.get(task.id)) and row.sent]
        if not rows or any(row.awaited for row in rows) or (task.id in self._expired and not task.annotations):
            return
        unanswered = len(rows) < len(self._ledgers)  # a model may predict only some of the questions
        request = max(int(unanswered), *(row.request or 0 for row in rows))
        if (overlap := new_overlap(self._project, task, request)) is not None:
            self._lead()
            self._api.set_overlap(task.id, overlap, finished=not request)
            self.done["kept open" if request else "finished"] += 1

    def _awaiting(self) -> bool:
        return any(ledger.awaiting for ledger in self._ledgers)

    def _await_decisions(self) -> None:
        """They usually take a moment, which is not worth a whole poll."""
        deadline = time.monotonic() + 1
        while self._awaiting() and time.monotonic() < deadline:
            time.sleep(0.1)
            self._catch_up()

    def _act_on_decisions(self) -> None:
        for ledger in self._ledgers:
            if numbers := list(islice(ledger.decided, PAGE)):
                self._heard = time.monotonic()
                ledger.decided.difference_update(numbers)
                try:
                    self._reconcile(self._api.tasks(numbers))
                except ServerError:
                    ledger.decided.update(numbers)
                    raise


def summary(done: Counter[str]) -> str:
    text = f"Sent {done['sent']:,} events, finished {done['finished']:,} tasks and kept {done['kept open']:,} open."
    return text + f" Gave {done['for experts']:,} to the experts." * bool(done["for experts"])
