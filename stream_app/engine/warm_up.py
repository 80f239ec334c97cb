"""Compilation ahead of the first event: at the service's start, and when an image is built."""

import numpy as np

from stream_app.engine.engine import Engine
from stream_app.engine.model import fading
from stream_app.engine.runs import learn_from
from stream_app.engine.state import changes
from stream_app.engine.state.layout import Evidence
from stream_app.engine.state.sharding import shards_of
from stream_app.engine.tasks.history import entry_rows
from stream_app.events import Answer, Close, Truth
from stream_app.policy import Policy


def compile_rubrics() -> None:
    engine = Engine(Policy(labels=["a", "b"], multiple=True))
    engine.observe(Answer(task="task", label=[]))
    engine.explain("task")


def compile_engine() -> None:
    engine = Engine(Policy(labels=["no", "yes"], ordered=True))
    engine.observe(Answer(task="task", worker="worker", label="yes"))
    engine.observe(Truth(task="task", label="yes"))
    engine.wants("task", "worker")
    engine.explain("task")
    engine.workers()
    engine.status()
    engine.policy = engine.policy.revised(expert_price=20, target=1)  # a whole job has a status of its own
    engine.observe_all([Answer(task="other", label="yes"), Close(task="other")])
    engine.status()
    state, rows = engine.memory.state, np.arange(1)
    learn_from(state, Evidence.zeros(1), 0)
    fading.fade_as_asked(state)
    fading.catch_up(state, rows)
    fading.mend_counts(state, rows)
    entry_rows(state, rows)
    cells, places = np.zeros((1, 1), np.int64), np.zeros(1, np.uint32)
    changes.list_changes(cells, rows, cells, places, rows)
    changes.add_changes(cells, rows, rows, places, rows)
    shards_of(["task"], 1)


if __name__ == "__main__":
    compile_engine()
    compile_rubrics()
