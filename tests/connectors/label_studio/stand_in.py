"""A project in memory, with the methods of `Api`. test_closed_loop.py has the real server."""

from collections import defaultdict
from datetime import UTC, datetime, timedelta
from itertools import count

from msgspec.structs import replace

from stream_app.connectors.label_studio.api import Project, Task
from tests.servers.label_studio import PETS, choices, configuration

_ticks = count()


def _now():
    """A minute passes between any two looks at this clock."""
    return datetime(2020, 1, 1, tzinfo=UTC) + timedelta(minutes=next(_ticks))


def _result(label):
    return choices(**label) if isinstance(label, dict) else choices(pet=label)


def annotation(worker, label, **fields):
    stamp = {"id": next(_ticks), "updated_at": _now().isoformat(), "completed_by": worker}
    return {**stamp, "result": _result(label), "was_cancelled": False, "ground_truth": False, **fields}


def prediction(version, label, score=None):
    return {"updated_at": _now().isoformat(), "model_version": version, "result": _result(label), "score": score}


class StandIn:
    url = "http://127.0.0.1"

    def __init__(self, created="2020"):
        self._project = Project(7, created, configuration(PETS), "REQUEUE_FOR_OTHERS", 1)
        self.annotations, self._changed = defaultdict(list), {}
        self._overlaps = defaultdict(lambda: 1)
        self.predictions = defaultdict(list)
        self.listed = 0

    def ask(self, *questions):
        self._project = replace(self._project, label_config=configuration(*questions))

    def annotate(self, task, worker, label, **fields):
        self.annotations[task].append(annotation(worker, label, **fields))
        self._changed[task] = _now()

    def predict(self, task, *fields):
        self.predictions[task].append(prediction(*fields))
        self.annotations.setdefault(task, [])
        self._changed[task] = _now()

    def is_finished(self, task):
        return sum(not one["was_cancelled"] for one in self.annotations[task]) >= self._overlaps[task]

    def project(self):
        return self._project, _now()

    def pages(self, since=None, after=0):
        ids = [task for task in sorted(self.annotations) if task > after and (not since or self._changed[task] > since)]
        return (self.tasks(ids[start : start + 2]) for start in range(0, len(ids), 2))

    def tasks(self, ids):
        self.listed += len(ids)
        found = sorted(self.annotations.keys() & ids)
        return [
            Task(
                task, self._overlaps[task], self.is_finished(task), self.annotations[task][:], self.predictions[task][:]
            )
            for task in found
        ]

    def set_overlap(self, task, overlap, finished):
        self._overlaps[task], self._changed[task] = overlap, _now()
        assert self.is_finished(task) == finished
