"""The engine's views of the service's queues, read from Redis a slice at a time."""

import threading
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from itertools import compress, islice
from typing import Any, Literal

import msgspec
import numpy as np

from stream_app.engine import views
from stream_app.engine.engine import wanted
from stream_app.engine.state import layout
from stream_app.engine.state.memory import Memory
from stream_app.engine.state.rulebook import Rulebook
from stream_app.errors import NotFoundError
from stream_app.events import Decision, ExpertTask, WorkerOrder
from stream_app.kafka import PolicyLog
from stream_app.store import progress
from stream_app.store.keys import NOTES, shard_keys
from stream_app.store.model import CELLS_AT_A_TIME, Model, Notes, model_shard
from stream_app.store.rulebooks import Rulebooks
from stream_app.store.shard import ShardView
from stream_app.store.store import Store, paired
from stream_app.store.tasks import Tasks, load_tasks
from stream_app.store.trails import read_trail

SLICE = 5000  # tasks or workers: Redis keeps the service waiting for some milliseconds at most


class Reader:
    """For any number of threads."""

    def __init__(self, store: Store, policies: PolicyLog) -> None:
        self.store, self.policies, self._rulebooks = store, policies, Rulebooks(policies)
        self._routing = threading.Lock()

    def rulebook(self, queue: str) -> Rulebook:
        """Raises InputError if the queue has no policy."""
        if queue not in self.policies.history:
            self.policies.catch_up()  # it may be moments old
        return self._rulebooks.latest(queue)

    def load(self, queue: str, tasks: Iterable[str] = (), workers: Iterable[str] = ()) -> Memory:
        """The queue's model as it was last published, with these tasks and workers."""
        model = self._model(queue)
        model.read(workers)
        self._tasks(model, tasks)
        return model.memory

    def explain(self, queue: str, task: str, question: str | None = None) -> views.Explanation:
        views.part_named(memory := self.load(queue, [task]), question)
        try:
            whole = views.explain(memory, task, lambda version: self.policies.version(queue, version).policy)
        except NotFoundError as error:
            raise NotFoundError(f"{error}: it has had no event") from None
        return whole if question is None else whole.parts[question]

    def decisions(self, queue: str, tasks: Sequence[str]) -> list[Decision]:
        """The latest of each task that has one, in the same order."""
        found = {
            decision.task: decision
            for some in self._slices(queue, tasks)
            for decision in views.latest_decisions(self._tasks(self._model(queue), some).memory)
        }
        return [found[task] for task in tasks if task in found]

    def waiting(self, queue: str, wants: Literal["answers", "audit"], offset: int, limit: int) -> list[Decision]:
        """Those that have waited longest come first."""
        key = shard_keys(queue).open if wants == "answers" else shard_keys(queue).audits
        listed = progress.longest_waiting(self.store, key, offset, offset + limit)
        decisions = self.decisions(queue, [task for _, task in listed])
        return [d for d in decisions if (d.action == "continue" if wants == "answers" else d.audit)]

    def for_experts(self, queue: str, offset: int = 0, limit: int | None = None) -> list[ExpertTask]:
        """Checks and escalations alike, oldest first."""
        self.rulebook(queue)
        listed = progress.longest_waiting(self.store, shard_keys(queue).audits, offset, limit and offset + limit)
        return [ExpertTask(task, datetime.fromtimestamp(int(since), UTC)) for since, task in listed]

    def wants(self, queue: str, task: str, worker: str) -> bool:
        worker = self.policies.erasures.alias(worker)
        memory = self.load(queue, [task], [worker])
        key, routing, names = (
            self.store.queue_keys(queue).routing,
            memory.state.routing,
            layout.Routing.dtype.names or (),
        )
        with self._routing, self.store.reporting():
            for name, stored in zip(names, self.store.client.hmget(key, names), strict=True):
                routing[name] = float(stored or 0)
            verdict = wanted(memory, task, worker)
            self.store.client.hset(key, mapping={name: routing[name].item() for name in names})
        return verdict

    def statuses(self, queue: str | None = None) -> list[views.Status]:
        """Of one queue, or of all."""
        progress.await_learning(self.store)
        statuses = []
        for model in map(self._model, sorted(self.policies.history) if queue is None else [queue]):
            _, notes = model.read()
            speed = notes.events_per_second(time.time())
            statuses.append(views.queue_status(model.memory, notes.alerts.values(), speed))
        return statuses

    def notes(self, queue: str) -> Notes:
        return Notes.unpack(*model_shard(self.store, queue).ask(("HGET", NOTES, queue)))

    def recent_workers(self, queue: str, count: int) -> list[str]:
        progress.await_learning(self.store)
        return self._model(queue).recent_workers(count)

    def workers(
        self,
        queue: str,
        sort: WorkerOrder,
        descending: bool,
        limit: int | None,
        among: Iterable[str] | None = None,
        skip: int = 0,
        question: str | None = None,
    ) -> list[views.Worker]:
        """Of all the queue's workers, unless `among` names some. `skip` leaves out the first of the `limit`."""

        def best(names: Iterable[str], confusion: bool) -> list[views.Worker]:
            found: dict[str, views.Worker] = {}  # by name, since a scan may meet one twice
            for some in self._slices(queue, names):
                memory = views.part_named(self.load(queue, workers=some), question)
                found |= {one.worker: one for one in views.list_workers(memory, sort, descending, limit, confusion)}
            return views.ranked(found.values(), sort, descending)[:limit]

        progress.await_learning(self.store)
        if question is not None or sort == "lean":  # so that a wrong one is refused even if nobody has answered
            views.list_workers(views.part_named(self._model(queue).memory, question), sort, descending, 0)
        if among is None:
            pages = model_shard(self.store, queue).scan("ZSCAN", shard_keys(queue).recent)
            among = (name.decode() for page in pages for name in page[::2])
        if limit is not None:  # confusion is dear, so only those who are shown get it
            among = [worker.worker for worker in best(among, confusion=False)[skip:]]
        return best(among, confusion=True)

    def worker_by_part(self, queue: str, worker: str) -> dict[str, views.Worker]:
        """On each question that they have replied to, their weakest first."""
        found = [
            (part.rulebook.part.name, own)
            for part in self.load(queue, workers=[worker]).parts
            for own in views.list_workers(part, "skill", False, None, confusion=False)
            if part.rulebook.part
        ]
        return dict(sorted(found, key=lambda pair: pair[1].skill))

    def skill_shares(self, queue: str) -> list[float]:
        return self._model(queue).skill_shares()

    def recent_answers(self, queue: str, worker: str) -> tuple[datetime | None, list[views.GivenAnswer]]:
        """When the worker first answered, if that is known, and their latest answers, newest first."""
        first, tasks = read_trail(model_shard(self.store, queue), queue, worker)
        answers = {one.decision.task: one for one in views.given_answers(self.load(queue, tasks), worker)}
        newest = [answers[task] for task in dict.fromkeys(reversed(tasks)) if task in answers]
        return datetime.fromtimestamp(first, UTC) if first else None, newest

    def answered_by(self, queue: str, worker: str) -> list[str]:
        """The tasks, short of their expiry, in which an answer of this worker's counts."""
        name, found = msgspec.msgpack.encode(worker), set[str]()
        likely = (task for task, value in self._scan("HSCAN", shard_keys(queue).tasks) if name in value)
        for some in self._slices(queue, likely):
            memory = self._tasks(self._model(queue), some).memory
            entries = memory.state.entries
            own = (entries["worker"] == memory.workers.get(worker)) & (entries["kind"] == layout.ANSWER)
            found.update(memory.task_names[row] for row in np.unique(entries["task"][own]))
        return sorted(found)

    def idle(self, queue: str, seconds: float) -> list[str]:
        """The open tasks that no event has changed for so long."""
        before, found = time.time() - seconds, set[str]()
        likely = (task for task, listed in self._scan("ZSCAN", shard_keys(queue).open) if float(listed) <= before)
        for some in self._slices(queue, likely):
            tasks = self._tasks(self._model(queue), some)
            found.update(compress(tasks.memory.tasks, tasks.changed <= before))
        return sorted(found)

    def lag(self, ends: Mapping[int, int]) -> dict[int, int]:
        """By partition, how far the service is from these offsets of the events topic."""
        return progress.lag(self.store, ends)

    def _model(self, queue: str) -> Model:
        return Model(model_shard(self.store, queue), queue, self.rulebook(queue), self._rulebooks)

    def _tasks(self, model: Model, names: Iterable[str]) -> Tasks:
        return load_tasks(self.store, model.memory, names, model.reach)

    def _scan(self, command: str, key: str) -> Iterator[tuple[str, Any]]:
        for number in range(self.store.shards):
            for page in ShardView(self.store, "tasks", number).scan(command, key):
                yield from ((name.decode(), value) for name, value in paired(page).items())

    def _slice_size(self, queue: str) -> int:
        return min(SLICE, CELLS_AT_A_TIME // self.rulebook(queue).all_labels)

    def _slices(self, queue: str, names: Iterable[str]) -> Iterator[list[str]]:
        size, rest = self._slice_size(queue), iter(names)
        return iter(lambda: list(islice(rest, size)), [])
