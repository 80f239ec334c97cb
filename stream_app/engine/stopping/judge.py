"""Whether a task has enough answers: what every rule shares."""

import math

from stream_app.engine.compiled import kernel
from stream_app.engine.model.calibration import confidence, credence, log_odds
from stream_app.engine.model.posterior import beats, weigh_answers
from stream_app.engine.model.scale import chance_within, expected_rating, safest_label
from stream_app.engine.state.layout import ADAPTIVE, BUDGET, MORE_NEEDED, NO_LABEL, RULE_MET, UNREACHABLE, State, Task
from stream_app.engine.stopping.adaptive import adaptive_need
from stream_app.engine.stopping.counting import counted_label, counted_need
from stream_app.engine.stopping.recall import cautious_label, recall_shortfall
from stream_app.engine.tasks.money import money_left


@kernel
def judge(state: State, task: Task) -> tuple[int, bool]:
    """Set the task's label, confidence, n_min and request.

    Returns the reason that the policy gives, and whether the label is *clear*: nothing but audits keeps it from being
    certified.
    """
    rules, scratch = state.rules[0], state.scratch
    weigh_answers(state, task)
    if rules.rule == ADAPTIVE and rules.tolerance:
        label, tied = safest_label(state), False
    elif rules.rule == ADAPTIVE:
        label = cautious_label(state, task.likeliest)
        tied = not beats(scratch[task.likeliest].posterior, scratch[task.runner_up].posterior)
    else:
        label, tied = counted_label(state, task)
    task.label = label if task.answers + task.predictions else NO_LABEL
    task.odds = log_odds(chance_within(state, label))
    if rules.ordered:
        task.rating = expected_rating(state, credence(state, float(task.answers)))
    return assess(state, task, tied)


@kernel
def assess(state: State, task: Task, tied: bool) -> tuple[int, bool]:
    """The rest of `judge`, for a task whose label and odds are set."""
    rules, labelled = state.rules[0], task.label != NO_LABEL
    task.confidence = confidence(state, float(task.odds), float(task.answers)) if labelled else 0.0
    if rules.rule == ADAPTIVE:
        fewest, expected, reason = adaptive_need(state, task, tied)
    else:
        (fewest, expected), reason = counted_need(state, task), RULE_MET
    short = max(rules.least - (task.predictions > 0), task.least) - task.answers
    room = max(rules.cap, task.least) - task.answers
    task.n_min = min(task.answers + max(expected, short), 2**15 - 1) if expected >= 0 else 0
    task.request = max(min(max(fewest, short), room), 0)

    clear = labelled and not tied and short <= 0 and (rules.rule != ADAPTIVE or recall_shortfall(state, task) <= 0)
    if fewest == 0 and short <= 0 and (reason != UNREACHABLE or room > 0):
        return reason, clear
    return int(rules.cap_reason) if room <= 0 else buy(state, task), clear


@kernel
def buy(state: State, task: Task) -> int:
    """Cut the task's request to what the budgets allow, and return its reason."""
    rules = state.rules[0]
    money = money_left(state)
    if task.answers >= task.least:  # a reopening overrides the task's own budget
        money = min(money, rules.task_budget * (1 + 1e-6) - task.spent)
    task.request = math.floor(min(max(money / rules.price, 0.0), max(task.request, 1)))
    return MORE_NEEDED if task.request else BUDGET
