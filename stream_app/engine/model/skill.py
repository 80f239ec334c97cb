"""How often answers are right: the pool's, a class's, a worker's, and a worker's on one class.

Each estimate is a Beta posterior whose prior is the estimate above it. A strength is the number of answers that the
prior is worth; they were fitted together on recorded crowds (docs/model.md).
"""

from stream_app.engine.compiled import entry_point, inlined_kernel, kernel
from stream_app.engine.record import Table
from stream_app.engine.state.layout import ONE, ClassCounts, Counts, State

POOL_STRENGTH = 100
CLASS_STRENGTH = 45
WORKER_STRENGTH = 8
WORKER_CLASS_STRENGTH = 6
# The most answers that consensus is worth on one class. Workers who share a bias agree on it, so gold must outgrow it.
CLASS_CONSENSUS = 100
WORKER_CLASS_CONSENSUS = 10
SUREST = 0.999  # no answer is proof, whatever the policy says


@kernel
def shrunk(counts: Counts, prior: float, strength: float) -> float:
    return float((counts.right + ONE * strength * prior) / (counts.seen + ONE * strength))


@inlined_kernel
def _shrunk_warily(counts: ClassCounts, prior: float, strength: float, most_consensus: float) -> float:
    if not counts.seen:  # as for most of a worker's classes, where there are many
        return _bounded(prior)
    agreed, compared = counts.right - counts.gold_right, counts.seen - counts.gold_seen
    weight = ONE * most_consensus / (ONE * most_consensus + compared)
    right = counts.gold_right + weight * agreed + ONE * strength * prior
    return _bounded(right / (counts.gold_seen + weight * compared + ONE * strength))


@kernel
def shifted(skill: float, ease: float) -> float:
    """The skill whose odds are `ease` times as high."""
    return skill * ease / (skill * ease + 1 - skill)


@kernel
def _bounded(skill: float) -> float:
    return min(max(skill, 1 - SUREST), SUREST)


@kernel
def pool_skill(state: State) -> float:
    return _bounded(shrunk(state.pool[0], state.rules[0].skill, POOL_STRENGTH))


@inlined_kernel
def class_ease(state: State, label: int, pool: float) -> float:
    """The odds of a right answer when this label is true, over the odds at the pool's skill."""
    skill = _shrunk_warily(state.pool_labels[label], pool, CLASS_STRENGTH, CLASS_CONSENSUS)
    return skill * (1 - pool) / (pool * (1 - skill))


@kernel
def worker_posterior(state: State, worker: int) -> tuple[float, float]:
    """Alpha and beta."""
    counts = state.workers[worker]
    prior = _bounded(state.worker_rules[worker].skill or pool_skill(state))
    return (
        counts.right / ONE + WORKER_STRENGTH * prior,
        (counts.seen - counts.right) / ONE + WORKER_STRENGTH * (1 - prior),
    )


@kernel
def worker_skill(state: State, worker: int) -> float:
    alpha, beta = worker_posterior(state, worker)
    return _bounded(alpha / (alpha + beta))


@inlined_kernel
def class_skill(state: State, worker: int, label: int, prior: float) -> float:
    """The worker's skill when this label is true. The prior is the worker's skill, shifted by the class's ease."""
    return _shrunk_warily(state.worker_labels[worker, label], prior, WORKER_CLASS_STRENGTH, WORKER_CLASS_CONSENSUS)


@entry_point
def worker_posteriors(state: State, posteriors: Table) -> None:
    for worker in range(len(posteriors)):
        posteriors[worker, 0], posteriors[worker, 1] = worker_posterior(state, worker)
