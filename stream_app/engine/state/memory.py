"""One queue's arrays, and the row that each name has in them."""

import weakref
from collections.abc import Iterable
from itertools import islice
from typing import Any, cast

import numpy as np

from stream_app.engine.record import Array, Table
from stream_app.engine.state import layout
from stream_app.engine.state.layout import State
from stream_app.engine.state.rulebook import Rulebook
from stream_app.engine.stopping.records import ODDS_BINS, STEP_SPREADS, Move, Prospect
from stream_app.engine.tasks.chance import task_hashes
from stream_app.errors import InputError
from stream_app.parts import SEPARATOR, part_queue

FIRST_ROWS = 8  # so that a chunk of one answer resizes nothing
BY_WORKER = [name for name, part in layout.MODEL.items() if part.rows.startswith("worker")]
BY_TYPE = [name for name, part in layout.MODEL.items() if part.rows == "type"]


def _zeros(shape: tuple[int, ...], record: np.dtype[Any]) -> Array[Any]:
    return cast(Array[Any], np.zeros(shape, record))


def _resized(table: Table, *shape: int) -> Array[Any]:
    larger = _zeros(shape + table.shape[len(shape) :], table.dtype)
    larger[tuple(map(slice, table.shape))] = table
    return larger


class Memory:
    """Gives each new task, worker and task type a row, and grows the arrays to fit. Parts share their whole's."""

    def __init__(self, queue: str, rulebook: Rulebook, whole: Memory | None = None) -> None:
        labels = len(rulebook.choices)
        self.queue, self.rulebook = queue, rulebook
        # Weak, so that a rubric's arrays are freed at once and do not wait for the collector of cycles.
        self.whole: Memory | None = whole and weakref.proxy(whole)
        self.parts: list[Memory] = []
        self.tasks: dict[str, int] = whole.tasks if whole else {}
        self.workers: dict[str | None, int] = whole.workers if whole else {None: layout.ANONYMOUS}
        self.task_names: list[str] = whole.task_names if whole else []  # by row, as is the next
        self.worker_names: list[str | None] = whole.worker_names if whole else [None]
        self.task_types: dict[str | None, int] = whole.task_types if whole else {None: layout.UNTYPED}
        workers, tasks = (len(whole.state.workers), len(whole.state.tasks)) if whole else (FIRST_ROWS, FIRST_ROWS)
        self.state: State = State(
            rules=rulebook.rules,
            label_rules=rulebook.label_rules,
            worker_rules=layout.WorkerRules.zeros(workers),
            least_skills=rulebook.least_skills,
            **{name: _zeros(self._shape(part, workers), part.record) for name, part in layout.MODEL.items()},
            routing=layout.Routing.zeros(1),
            tasks=layout.Task.zeros(tasks),
            entries=layout.Entry.zeros(FIRST_ROWS),
            scratch=layout.Scratch.zeros(labels),
            prospects=_zeros((2, ODDS_BINS), Prospect.dtype),
            moves=Move.zeros(ODDS_BINS, len(STEP_SPREADS)),
            progress=layout.Progress.zeros(1),
        )
        self._fitted_tasks, self._fitted_workers, self._spare_entries = 0, 1, 0
        self._apply_worker_rules(self.worker_names)
        self._follow_parts()

    @property
    def key(self) -> str:
        """Of a part."""
        return self.queue.partition(SEPARATOR)[2]

    @property
    def members(self) -> list[Memory]:
        """Its parts, and itself."""
        return [*self.parts, self]

    def _follow_parts(self) -> None:
        held, parts = {part.queue: part for part in self.parts}, []
        for rulebook in self.rulebook.parts:
            assert rulebook.part
            if (part := held.get(queue := part_queue(self.queue, rulebook.part.key))) is None:
                part = Memory(queue, rulebook, self)
            elif part.rulebook is not rulebook:
                part.adopt(rulebook)
            parts.append(part)
        self.parts = parts

    def _shape(self, part: layout.Part, workers: int) -> tuple[int, ...]:
        labels, types = len(self.rulebook.choices), len(self.task_types)
        shapes = {"label": (labels,), "worker": (workers,), "worker and label": (workers, labels), "type": (types,)}
        return shapes.get(part.rows, (1,))

    def add_tasks(self, names: Iterable[str]) -> None:
        for name in names:
            self.tasks.setdefault(name, len(self.tasks))
        self.make_room()

    def forget_tasks(self) -> None:
        self.tasks.clear()
        self.task_names.clear()
        self._fitted_tasks, self._spare_entries = 0, 0
        self.state = self.state._replace(tasks=layout.Task.zeros(FIRST_ROWS), entries=layout.Entry.zeros(FIRST_ROWS))
        self.state.progress["entries"] = 0
        for part in self.parts:
            part.forget_tasks()

    def add_workers(self, names: Iterable[str | None]) -> list[int]:
        """Returns their rows."""
        workers = self.workers
        rows = [workers.setdefault(name, len(workers)) for name in names]
        self.make_room()
        return rows

    def make_room(self) -> None:
        """For the tasks and workers that were given a row since the last call."""
        if self.whole:
            return self.whole.make_room()
        tasks, workers = len(self.tasks), len(self.workers)
        if tasks > self._fitted_tasks:
            self._fit("tasks", tasks)
            new = list(islice(reversed(self.tasks), tasks - self._fitted_tasks))[::-1]
            self.task_names += new
            self.state.tasks["hash"][self._fitted_tasks : tasks] = task_hashes(self.queue, new)
        if workers > self._fitted_workers:
            for field in (*BY_WORKER, "worker_rules"):
                self._fit(field, workers)
            self.worker_names += list(islice(reversed(self.workers), workers - self._fitted_workers))[::-1]
            for memory in self.members:
                memory._apply_worker_rules(self.worker_names[self._fitted_workers :])
        self._fitted_tasks, self._fitted_workers = tasks, workers
        return None

    @property
    def named_task_types(self) -> int:
        return len(self.task_types) - 1

    def admit_task_type(self, name: str | None) -> None:
        if self.named_task_types >= layout.MAX_TASK_TYPES:
            raise InputError(f"task_type: the queue already has {layout.MAX_TASK_TYPES} types, which is the limit")
        self.add_task_types([name])

    def add_task_types(self, names: Iterable[str | None]) -> None:
        for name in names:
            self.task_types.setdefault(name, len(self.task_types))
        for field in BY_TYPE:
            (self.whole or self)._fit(field, len(self.task_types))

    def reserve_entries(self, more: int) -> None:
        """Kernels cannot allocate, so room comes first."""
        if self._spare_entries < more:
            used = int(self.state.progress["entries"][0]) + 1
            self._grow("entries", used + more)
            self._spare_entries = len(self.state.entries) - used
        self._spare_entries -= more

    def adopt(self, rulebook: Rulebook) -> None:
        """Go on under a later version of the policy."""
        state, labels = self.state, len(rulebook.choices)
        self.rulebook = rulebook
        self.state = state._replace(
            rules=rulebook.rules,
            label_rules=rulebook.label_rules,
            least_skills=rulebook.least_skills,
            worker_rules=np.zeros_like(state.worker_rules),
            scratch=_resized(state.scratch, labels),
            **{
                name: _resized(getattr(state, name), *self._shape(part, len(state.workers)))
                for name, part in layout.MODEL.items()
                if part.rows.endswith("label")
            },
        )
        self._apply_worker_rules(self.worker_names)
        self._follow_parts()

    def _apply_worker_rules(self, names: Iterable[str | None]) -> None:
        policy, blocked = self.rulebook.policy, self.rulebook.blocked
        skills, prices = policy.worker_skills, policy.worker_prices
        if skills or prices or blocked:
            for name in filter(None, names):
                rules = skills.get(name, 0), name in blocked, prices.get(name, 0), name in prices
                self.state.worker_rules[self.workers[name]] = rules

    def _fit(self, field: str, rows: int) -> None:
        if rows > len(getattr(self.state, field)):
            for memory in self.members:
                memory._grow(field, rows)

    def _grow(self, field: str, rows: int) -> None:
        table = getattr(self.state, field)
        if rows > len(table):
            self.state = self.state._replace(**{field: _resized(table, max(rows, 2 * len(table)))})
