"""The evidence that the engine has gathered on a queue."""

import numpy as np

from stream_app.engine.record import Table
from stream_app.engine.state.layout import ONE
from stream_app.engine.state.memory import Memory
from stream_app.errors import InputError
from stream_app.majority import Floats
from stream_app.planner.evidence import Evidence, Tally
from stream_app.planner.job import ONE_LABEL_ONLY

_CAUTION = (
    "These are the service's counts, in which an answer judged by consensus weighs less than one judged by gold. "
    "Consensus flatters workers who err together, so keep some gold flowing."
)


def queue_evidence(memory: Memory) -> Evidence | None:
    """None until a whole answer's worth has been judged. The memory is an `Engine`'s, or loaded from the store."""
    state = memory.state
    if memory.parts:
        raise InputError(ONE_LABEL_ONLY)
    total = Tally(*_tallies(state.pool)[0].tolist())
    if total.answers < 1:
        return None
    workers, worker_tallies = _judged(memory.workers, state.workers)
    task_types, type_tallies = _judged(memory.task_types, state.task_types)
    return Evidence(
        source="queue",
        total=total,
        workers=workers,
        worker_tallies=worker_tallies,
        task_types={name: Tally(*tally) for name, tally in zip(task_types, type_tallies.tolist(), strict=True)},
        labels=memory.rulebook.policy.labels,
        confusion=_confusion(_tallies(state.worker_labels).sum(axis=0), total),
        notes=[_CAUTION],
    )


def _tallies(counts: Table) -> Floats:
    tallies: Floats = np.stack([counts["right"], counts["seen"]], axis=-1) / ONE
    return tallies


def _judged(rows: dict[str | None, int], counts: Table) -> tuple[list[str], Floats]:
    tallies = _tallies(counts)
    judged = {name: row for name, row in rows.items() if name is not None and tallies[row, 1] > 0}
    return list(judged), tallies[list(judged.values())]


def _confusion(by_label: Floats, total: Tally) -> Floats | None:
    """Each class's errors spread evenly, at the pool's weight of evidence."""
    if not by_label.any():
        return None
    right, answers = by_label.T * (total.answers / by_label[:, 1].sum())
    confusion = np.repeat((answers - right)[:, None] / (len(right) - 1), len(right), axis=1)
    np.fill_diagonal(confusion, right)
    return confusion
