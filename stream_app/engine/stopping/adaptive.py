"""The adaptive rule: how many more answers a task needs for its target, or is worth at the price of an error."""

import math

from stream_app.engine.compiled import kernel
from stream_app.engine.model.calibration import confidence, log_odds
from stream_app.engine.model.difficulty import type_skill
from stream_app.engine.model.skill import pool_skill, worker_skill
from stream_app.engine.promise.certificate import certificate_of
from stream_app.engine.state.layout import ANSWER, BUDGET, ONE, UNREACHABLE, UNVERIFIED, Evidence, State, Task
from stream_app.engine.stopping.counting import OUT_OF_REACH
from stream_app.engine.stopping.forecast import drift, expected_answers, gain
from stream_app.engine.stopping.lookahead import odds_worth_reaching
from stream_app.engine.stopping.recall import recall_shortfall
from stream_app.engine.stopping.spend import spend_left
from stream_app.engine.tasks.chance import PROBE_DRAW, draw

# Doubt, as a share of the errors that a high target allows: audits can prove labels with so little, and soon with so.
PROVABLE, SOON_PROVABLE = 0.72, 0.56
LEAST_PROGRESS = 0.03  # of the allowed errors: what an answer must take off the doubt, to hasten a proof
FURTHER_ANSWERS = 4  # the most that are bought to make a label provable
AUDITED_RELIEF = 1.0  # log-odds: where audits are answered, the calibration is what holds a task back
LAUNCH_TASKS, LAUNCH_ODDS = 500, 2.0  # until audits come, a target above these log-odds is overshot, by one at most
PROBE_SHARE = 0.03  # of tasks get a second opinion in any case, or nothing would check those who settle tasks alone
PAIR_SHARE = 0.01  # of tasks get two answers even beside a prediction, or a shift of the pool would go unseen
SUSPICIOUS_PROBE_SHARE = 0.4  # while a shift of the pool is suspected
FAIR_TRY = 3  # answers before a pool that guesses is given up on, so that it can still prove itself
EVIDENCE = 20 * ONE  # the cold start alone is no reason to give up
HORIZON = 20  # a cap below this is the policy's limit, not the crowd's
TOP_SKILL_FADE = 0.999  # for each stopped task, so that a star who left is forgotten


@kernel
def is_probe(state: State, task: Task) -> bool:
    return draw(task, PROBE_DRAW) < (SUSPICIOUS_PROBE_SHARE if state.controls[0].suspicious else PROBE_SHARE)


@kernel
def adaptive_need(state: State, task: Task, tied: bool) -> tuple[int, int, int]:
    """The fewest further answers that could settle the task, how many are expected, and the reason if that is none."""
    rules, skill = state.rules[0], type_skill(state, task.type, pool_skill(state))
    step, by_price = gain(skill, rules.options), rules.whole_job or rules.spend > 0
    missing = (odds_worth_reaching(state, task) if by_price else _enough(state, task)) - task.odds
    if not by_price and _is_hopeless(state, task, missing, skill):
        return max(FAIR_TRY - task.answers, 0), OUT_OF_REACH, UNREACHABLE

    # Follow the shortest way to a stop: every further worker is typical, and agrees.
    opinions = task.answers + (task.predictions > 0)
    more = math.ceil(max(missing, recall_shortfall(state, task)) / step)
    more = max(more, int(not opinions or (tied and not by_price)))
    if task.answers < 2 <= rules.cap and is_probe(state, task) and not task.closed and spend_left(state) >= 0:
        compares_workers = state.controls[0].suspicious or draw(task, PROBE_DRAW) < PAIR_SHARE
        more = max(more, 2 - (task.answers if compares_workers else opinions))
    reason, needed = UNVERIFIED, max(more, 1)  # answers for a proof are asked for one by one, as any may end the hope
    if not by_price:
        more += _further_for_proof(state, task, more, step)
        reason = UNREACHABLE if _falls_short(state, task, step) else UNVERIFIED
        if more and opinions and rules.paced and odds_worth_reaching(state, task) <= task.odds:
            more, reason = 0, BUDGET
    # At a price, the very next answer may show that the task is not worth more.
    fewest = min(more, 1 if rules.prices_errors else 1 + math.floor((needed - 1) * step / max(step, _top_gain(state))))
    if reason == UNREACHABLE:
        return fewest, OUT_OF_REACH, reason
    expected = expected_answers(state, task, task.odds + more * step, skill) if more else 0
    return fewest, max(expected, fewest), reason


@kernel
def _enough(state: State, task: Task) -> float:
    """The log-odds at which independent workers would have done."""
    label, controls = max(task.label, 0), state.controls[0]
    enough = log_odds(state.label_rules[label].target)
    if controls.experts_answer:
        return float(enough - AUDITED_RELIEF - certificate_of(state, label).slack)
    launching = state.rules[0].seeks_proof and state.gauges[0].audit_log.stops < LAUNCH_TASKS
    return enough + min(max(enough - LAUNCH_ODDS, 0.0), 1.0) if launching else enough


@kernel
def _further_for_proof(state: State, task: Task, more: int, step: float) -> int:
    """The answers beyond `more` that would make the label provable. None if no proof can come of them."""
    label = max(task.label, 0)
    if not state.controls[0].experts_answer:
        return 0
    certificate, allowed = certificate_of(state, label), 1 - state.label_rules[label].target
    provable = log_odds(1 - _doubt(PROVABLE, allowed)) - certificate.slack
    for total in range(more, min(more + FURTHER_ANSWERS, state.rules[0].cap - task.answers) + 1):
        sure = confidence(state, task.odds + total * step, float(task.answers + total))
        if log_odds(sure) >= provable:
            soon = _doubt(SOON_PROVABLE, allowed) * math.exp(certificate.slack)
            if total or not (certificate.sought or certificate.proven) or 1 - sure <= soon:
                return total - more
            surer = confidence(state, task.odds + step, task.answers + 1.0)
            return int(
                surer - sure > LEAST_PROGRESS * allowed * math.exp(certificate.slack)
                and task.answers < state.rules[0].cap
            )
    return 0


@kernel
def _doubt(share: float, allowed: float) -> float:
    """A low target takes few audits to prove, and so needs less room."""
    return allowed * (share + (1 - share) * min(3 * allowed, 1.0))


@kernel
def _falls_short(state: State, task: Task, step: float) -> bool:
    """Whether truths show, by two standard errors, that all the answers left would not reach the target."""
    checked, target = state.pool[0].checked, state.label_rules[max(task.label, 0)].target
    room = float(max(state.rules[0].cap - task.answers, 0))
    shortfall = target - confidence(state, task.odds + room * step, task.answers + room)
    return bool(shortfall * math.sqrt(checked) > 2 * math.sqrt(target * (1 - target)))


@kernel
def _is_hopeless(state: State, task: Task, missing: float, skill: float) -> bool:
    """Whether the answers that are left are expected to fall short."""
    rules = state.rules[0]
    left = max(max(rules.cap, HORIZON) - task.answers, 0)
    return bool(missing > left * drift(skill, rules.options) and state.pool[0].seen >= EVIDENCE)


@kernel
def _top_gain(state: State) -> float:
    top, labels = state.controls[0].top_skill, state.rules[0].options
    return gain(top, labels) if top > 1 / labels else 0.0


@kernel
def top_skill(state: State, task: Task) -> float:
    best, row = 0.0, task.first
    while row:
        if state.entries[row].kind == ANSWER:
            best = max(best, worker_skill(state, state.entries[row].worker))
        row = state.entries[row].next
    return best


@kernel
def note_top_skill(state: State, evidence: Evidence) -> None:
    controls = state.controls[0]
    controls.top_skill = max(controls.top_skill * TOP_SKILL_FADE, evidence.top_skill)
