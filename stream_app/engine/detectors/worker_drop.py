"""`worker_drop`: a worker does worse than they did, or gives one label whatever the task."""

import math

from stream_app.engine.compiled import kernel
from stream_app.engine.detectors.checks import likely
from stream_app.engine.detectors.mix import answer_share
from stream_app.engine.detectors.records import WORKER_DROP, Spell, WorkerGauges
from stream_app.engine.model.fading import fade_worker
from stream_app.engine.state.layout import State

MOST_NOISE = 0.25  # the greatest variance of a check, so that no accuracy makes false alarms likelier
TYPICAL_DROP, LEAST_DROP = 0.25, 0.15
DROP_THRESHOLD = 13.5  # nats
RUN_THRESHOLD = 18.0
RUN_MISSES = 5  # without them, the tasks themselves may all have had that label
RECOVERY_MARGIN, RECOVERY_THRESHOLD = 0.12, 7.0


@kernel
def note_label(state: State, worker: int, label: int) -> None:
    run = state.worker_gauges[worker].run
    if run.label != label:
        run.label, run.answers, run.evidence, run.checks, run.misses = label, 0.0, 0.0, 0.0, 0.0
    run.answers += 1


@kernel
def weigh_run(state: State, worker: int, label: int, agreed: bool, expected: float) -> None:
    """A first answer may be checked long after it was given, so a run cannot have more checks than answers."""
    run = state.worker_gauges[worker].run
    if run.label == label and run.checks < run.answers:
        run.checks += 1
        run.evidence -= math.log(likely(max(expected if agreed else 1 - expected, answer_share(state, label))))
        run.misses += not agreed


@kernel
def weigh_worker(state: State, worker: int, weight: float, total: float) -> None:
    """A CUSUM proposes where a slump began, and a two-sample test says whether it is one."""
    standing, pool = state.worker_gauges[worker], state.gauges[0].watch.baseline.accuracy
    past, slump = standing.past, standing.slump
    relapses = standing.turns // 2  # a worker who merely leans to one label would be named again and again
    stuck = standing.run.evidence > RUN_THRESHOLD * (1 + relapses) and standing.run.misses >= RUN_MISSES
    _extend(slump, 1.0, 1.0, weight, total, weight * pool)
    if standing.turns & 1:
        gain = 2 * RECOVERY_MARGIN * (total - weight * (standing.before - RECOVERY_MARGIN)) / MOST_NOISE
        standing.evidence = 0.0 if stuck else standing.evidence + gain
        if standing.evidence <= 0:
            _start_slump(standing)
        elif standing.evidence > RECOVERY_THRESHOLD:
            _turn(state, worker)
        return

    before, after = past.total / max(past.weight, 1e-9), slump.total / max(slump.weight, 1e-9)
    pool_drop = past.pool / max(past.weight, 1e-9) - slump.pool / max(slump.weight, 1e-9)
    drop = before - after - max(pool_drop, 0.0)  # what everyone lost is a `pool_shift`
    certainty = drop * drop * past.weight * slump.weight / max(past.weight + slump.weight, 1e-9) / (2 * MOST_NOISE)
    standing.evidence += TYPICAL_DROP * (weight * (min(before, 1.0) - TYPICAL_DROP / 2) - total) / MOST_NOISE
    if (stuck or (drop > LEAST_DROP and certainty > DROP_THRESHOLD)) and not state.worker_rules[worker].blocked:
        standing.before = pool if stuck else min(before, 1.0)
        standing.career.weight, standing.career.total = slump.weight, slump.total - slump.pool
        fade_worker(state, worker)
        _turn(state, worker)
    elif standing.evidence <= 0 or past.checks < 10:
        _extend(past, 1.0, slump.checks, slump.weight, slump.total, slump.pool)
        _start_slump(standing)


@kernel
def _turn(state: State, worker: int) -> None:
    standing = state.worker_gauges[worker]
    standing.after, standing.checks = standing.slump.total / max(standing.slump.weight, 1e-9), standing.slump.checks
    standing.unreported = 1.0
    _start_slump(standing)
    standing.turns += 1
    state.progress[0].signals |= 1 << WORKER_DROP


@kernel
def _start_slump(standing: WorkerGauges) -> None:
    standing.evidence = 0.0
    _extend(standing.slump, 0.0, 0.0, 0.0, 0.0, 0.0)


@kernel
def _extend(spell: Spell, keep: float, checks: float, weight: float, total: float, pool: float) -> None:
    spell.checks, spell.weight = keep * spell.checks + checks, keep * spell.weight + weight
    spell.total, spell.pool = keep * spell.total + total, keep * spell.pool + pool
