"""The rules that count votes: `fixed`, `lead`, `k_of_n` and `binomial`. They read the scratch array."""

from stream_app.engine.compiled import kernel
from stream_app.engine.model.skill import worker_skill
from stream_app.engine.state.layout import ANSWER, FIXED, K_OF_N, LEAD, NO_LABEL, State, Task

OUT_OF_REACH = -1


@kernel
def counted_label(state: State, task: Task) -> tuple[int, bool]:
    """The rule's label, and whether another has as many votes."""
    rules = state.rules[0]
    if rules.rule == K_OF_N and state.scratch[rules.positive].votes >= rules.k:
        return rules.positive, False
    leader, lead = _leader(state, rules.positive if rules.rule == K_OF_N else NO_LABEL)
    return leader, lead == 0


@kernel
def counted_need(state: State, task: Task) -> tuple[int, int]:
    """The fewest further answers that could meet the rule, and how many are expected (or OUT_OF_REACH)."""
    rules = state.rules[0]
    leader, lead = _leader(state, NO_LABEL)
    left = max(rules.answers - task.answers, 0)
    if rules.rule == FIXED:
        return left, left
    if rules.rule == LEAD:
        return max(rules.lead - lead, 0), max(rules.lead - lead, 0)
    if rules.rule == K_OF_N:
        to_accept = rules.k - state.scratch[rules.positive].votes
        fewest = max(min(to_accept, left - to_accept + 1), 0)
        return fewest, left if fewest else 0
    n_min = _binomial_n_min(state, task)
    if n_min == OUT_OF_REACH:
        return 1, OUT_OF_REACH
    fewest = max(n_min - task.answers, task.answers + 1 - 2 * state.scratch[leader].votes, 0)
    return min(fewest, 1), fewest  # the next worker's skill can lower N_min


@kernel
def _leader(state: State, excluded: int) -> tuple[int, int]:
    """The label with the most votes, the more probable one in a tie, and its lead."""
    scratch = state.scratch
    leader, second = 1 if excluded == 0 else 0, 0
    for label in range(leader + 1, state.rules[0].labels):
        if label == excluded:
            continue
        second = max(second, min(scratch[label].votes, scratch[leader].votes))
        gap = scratch[label].votes - scratch[leader].votes
        if gap > 0 or (gap == 0 and scratch[label].posterior > scratch[leader].posterior):
            leader = label
    return leader, scratch[leader].votes - second


@kernel
def _binomial_n_min(state: State, task: Task) -> int:
    """The planner's N_min at the mean skill of this task's workers."""
    total, count = 0.0, 0
    row = task.first
    while row:
        if state.entries[row].kind == ANSWER:
            total += worker_skill(state, state.entries[row].worker)
            count += 1
        row = state.entries[row].next
    skill = total / count if count else state.rules[0].skill
    for index in range(len(state.least_skills)):
        if skill >= state.least_skills[index]:
            return index + 1
    return OUT_OF_REACH
