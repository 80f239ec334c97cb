"""Old evidence about workers fades after a shift, so that the model catches up.

What a task taught before a row faded is no longer there to take back. Both are dated by the pool's `changes`.
The learn half asks for a fade, which is done while the run is paused, apart from the changes that add up.
"""

from stream_app.engine.compiled import entry_point, kernel
from stream_app.engine.promise.review import keep_evidence
from stream_app.engine.record import Table
from stream_app.engine.state.layout import (
    CONFUSION_BINS,
    HABIT_BINS,
    ONE,
    ClassCounts,
    Counts,
    Pool,
    State,
    Task,
    Worker,
)

POOL_KEEPS = 150 * ONE  # about 200 tasks; each task type keeps as much
WORKER_KEEPS = 10 * ONE  # enough to remember who is good, and little enough to change that in a day's work
AUDITS_KEPT = 0.5
_POOL, _ALL_WORKERS, _SOME_WORKERS = 1 << 60, 1 << 61, 1 << 62  # signals, far from the alerts'


@kernel
def still_holds(counts: Pool | Worker, task: Task) -> bool:
    """Whether the task's lesson is in these counts at its full weight."""
    return bool(task.taught_at > counts.faded_at)


@kernel
def fade_pool(state: State, with_workers: bool) -> None:
    keep_evidence(state, AUDITS_KEPT)
    state.gauges[0].worker_fades += with_workers
    state.progress[0].signals |= _POOL | _ALL_WORKERS * with_workers


@kernel
def fade_worker(state: State, worker: int) -> None:
    state.worker_gauges[worker].to_fade = True
    state.progress[0].signals |= _SOME_WORKERS


@entry_point
def fade_as_asked(state: State) -> None:
    signals = state.progress[0].signals
    if signals & _POOL:
        _fade_pool(state)
    for worker in range(len(state.workers) if signals & (_ALL_WORKERS | _SOME_WORKERS) else 0):
        if signals & _ALL_WORKERS or state.worker_gauges[worker].to_fade:
            _fade_worker(state, worker)


@entry_point
def catch_up(state: State, workers: Table) -> None:
    """For workers who were just loaded: they may have been away when everyone faded."""
    for worker in workers:
        if state.worker_gauges[worker].fades < state.gauges[0].worker_fades:
            _fade_worker(state, worker)


@entry_point
def mend_counts(state: State, workers: Table) -> None:
    """An instance that has yet to hear of a fade takes a lesson back at its full weight, which may be too much."""
    _mend(state.pool[0])
    for task_type in range(len(state.task_types)):
        _mend(state.task_types[task_type])
    for label in range(state.rules[0].labels if state.pool[0].faded_at else 0):
        counts = state.pool_labels[label]
        _mend_class(counts)
        counts.confusions = max(counts.confusions, 0)
        for other in range(CONFUSION_BINS):
            counts.confused_with[other] = max(counts.confused_with[other], 0)
    for worker in workers:
        _mend(state.workers[worker])
        for label in range(state.rules[0].labels if state.workers[worker].faded_at else 0):
            row = state.worker_labels[worker, label]
            _mend_class(row)
            row.misused = max(row.misused, 0)


@kernel
def _mend(counts: Counts) -> None:
    counts.right = max(counts.right, 0)
    counts.seen = max(counts.seen, counts.right)


@kernel
def _mend_class(counts: ClassCounts) -> None:
    _mend(counts)
    counts.gold_right = max(counts.gold_right, 0)
    counts.gold_seen = max(counts.gold_seen, counts.gold_right)


@kernel
def _fade_pool(state: State) -> None:
    """Calibration stays: it is about how tasks fool workers, and gold is dear."""
    pool = state.pool[0]
    if pool.seen <= POOL_KEEPS:
        return
    share, pool.faded_at = POOL_KEEPS / pool.seen, pool.changes
    _scale(pool, share)
    for label in range(state.rules[0].labels):
        counts = state.pool_labels[label]
        _scale_class(counts, share)
        counts.confusions = round(share * counts.confusions)
        for other in range(CONFUSION_BINS):
            counts.confused_with[other] = round(share * counts.confused_with[other])
    for task_type in range(len(state.task_types)):
        _scale(state.task_types[task_type], POOL_KEEPS / max(state.task_types[task_type].seen, POOL_KEEPS))


@kernel
def _fade_worker(state: State, worker: int) -> None:
    counts, gauges = state.workers[worker], state.worker_gauges[worker]
    gauges.fades, gauges.to_fade = state.gauges[0].worker_fades, False
    if counts.seen <= WORKER_KEEPS:
        return
    share, counts.faded_at = WORKER_KEEPS / counts.seen, state.pool[0].changes
    _scale(counts, share)
    counts.lean = round(share * counts.lean)
    for label in range(state.rules[0].labels):
        row = state.worker_labels[worker, label]
        _scale_class(row, share)
        row.misused = round(share * row.misused)
        for other in range(HABIT_BINS):
            row.confused_with[other] = round(share * row.confused_with[other])


@kernel
def _scale(counts: Counts, share: float) -> None:
    counts.seen, counts.right = round(share * counts.seen), round(share * counts.right)


@kernel
def _scale_class(counts: ClassCounts, share: float) -> None:
    _scale(counts, share)
    counts.gold_seen, counts.gold_right = round(share * counts.gold_seen), round(share * counts.gold_right)
