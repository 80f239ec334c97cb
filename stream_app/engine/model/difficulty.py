"""How a task's type changes the skill of everyone who answers it."""

from stream_app.engine.compiled import kernel
from stream_app.engine.model.skill import shrunk
from stream_app.engine.state.layout import ONE, UNTYPED, State

TYPE_STRENGTH = 10  # answers that a type's prior is worth
KNOWN = 30 * ONE  # the evidence at which a type stands on its own, and informs new types
NEW_TYPE_RANK = 0.25  # a new type is taken to be on the hard side: too many answers cost less than wrong labels


@kernel
def type_skill(state: State, task_type: int, pool: float) -> float:
    """The pool's skill on tasks of this type."""
    if task_type == UNTYPED:
        return pool
    counts = state.task_types[task_type]
    prior = pool
    if counts.seen < KNOWN:
        prior += (_new_type_skill(state, pool) - pool) * (1 - counts.seen / KNOWN)
    return shrunk(counts, prior, TYPE_STRENGTH)


@kernel
def type_effect(state: State, task_type: int, pool: float) -> tuple[float, float]:
    """A skill s becomes `pull * towards + (1 - pull) * s`: towards a guess on a hard type, or certainty on an easy one.

    Returns pull and towards.
    """
    skill, guess = type_skill(state, task_type, pool), 1 / state.rules[0].options
    if skill >= pool:
        return (skill - pool) / (1 - pool), 1.0
    return (pool - skill) / (pool - min(guess, skill)), min(guess, skill)


@kernel
def _new_type_skill(state: State, pool: float) -> float:
    """The percentile of the known types' skills, by bisection: a kernel has no room to sort in."""
    known = _known_up_to(state, pool, 1.0)
    if not known:
        return pool
    low, high = 0.0, 1.0
    for _ in range(12):
        middle = (low + high) / 2
        low, high = (low, middle) if _known_up_to(state, pool, middle) >= NEW_TYPE_RANK * known else (middle, high)
    return high


@kernel
def _known_up_to(state: State, pool: float, skill: float) -> int:
    count = 0
    for task_type in range(UNTYPED + 1, len(state.task_types)):
        counts = state.task_types[task_type]
        count += counts.seen >= KNOWN and shrunk(counts, pool, TYPE_STRENGTH) <= skill
    return count
