"""The safe launch: a new or looser policy is spot-checked, and a counting rule that misses the target falls back."""

from stream_app.engine.compiled import kernel
from stream_app.engine.state.layout import BUDGET, MORE_NEEDED, NO_LABEL, State, Task
from stream_app.engine.stopping.judge import buy

FALLBACK_ANSWERS = 3
FALLBACK_AUDIT_SHARE = 0.1  # only audits can end a fallback


@kernel
def compare_policy(state: State) -> tuple[bool, bool]:
    """Whether a new version is looser than the last in any way, and whether it decides otherwise at all."""
    known, strictness = state.gauges[0].strictness, state.rules[0].strictness
    looser, changed = state.gauges[0].policy_version == 0, False
    for place in range(len(known)):
        looser |= strictness[place] < known[place]
        changed |= strictness[place] != known[place]
        known[place] = strictness[place]
    return looser, changed


@kernel
def spot_check(state: State, task: Task) -> None:
    """Call it as a task gets its first label: the tasks that stop first are no fair sample."""
    if state.controls[0].spot_checks > 0 and task.truth == NO_LABEL:
        task.audit = task.spot_checked = True


@kernel
def hold_back(state: State, task: Task, reason: int) -> int:
    """The reason of an open task, given the policy's.

    Audits judge the label at which the policy would have stopped. Were they to judge the fallback's, it would end
    because it works, and start again.
    """
    least = min(FALLBACK_ANSWERS, state.rules[0].cap)
    if not state.controls[0].fallback or task.answers >= least:
        return reason
    if reason not in (MORE_NEEDED, BUDGET) and task.proposed == NO_LABEL:
        task.proposed = task.label
    task.request = max(task.request, least - task.answers)
    task.n_min = max(task.n_min, least) if task.n_min else 0
    return buy(state, task)
