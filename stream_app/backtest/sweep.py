"""Many policies tried on one recording, and the best of them for each of a user's three questions."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Literal

from stream_app.backtest.forecast import Aim, Estimate, Forecast, Today, forecast, weakest
from stream_app.backtest.scoring import FEWEST_TRUTHS
from stream_app.backtest.tape import Tape
from stream_app.errors import InputError
from stream_app.policy import MAX_CAP, Policy

Evidence = Literal["enough", "no truth", "too little truth", "guessing"]

OVERLAPS = (1, 2, 3, 4, 5, 7, 9, 11, 15, 20, 30, 50)
LEADS = (2, 3, 4, 5, 7)
SPENDS = (0.95, 0.85, 0.75, 0.67, 0.6, 0.53, 0.47, 0.41, 0.35, 0.3, 0.25, 0.2, 0.15, 0.1, 0.05)  # of today's cost
WITHIN_BUDGET = 0.95  # the share of a budget that a steady spend can aim for, and not run out
USUAL_CAP = Policy.model_fields["max_answers"].default
MOST_SHUFFLES = 4
SHUFFLED_ANSWERS = 100_000
"""Unless told, shuffle until about this many replies are played: a larger sample varies less."""
AS_ACCURATE, MOST_LOSS = 0.002, 0.02
"""A policy has today's accuracy if it lost no more than the first, and luck cannot be hiding more than the second."""
MOST_PART_LOSS = 0.01
"""A rubric's easy questions must not make up for a hard one."""


@dataclass(frozen=True)
class Sweep:
    tasks: int
    shuffles: int
    evidence: Evidence
    today: Today
    cap: int
    """The most answers that a task was allowed."""
    points: list[Forecast]
    same_vote: Forecast
    """It stops a task once the rest could not change its vote."""
    limited: bool
    """The given policy's budgets or cap do not allow even that."""
    cheaper: Forecast | None
    """Today's accuracy for less money. Without evidence, it is the same vote."""
    better: Forecast | None
    """The best accuracy for today's money."""
    whole_job: Forecast | None
    """The target over all tasks, with experts where they are needed."""

    @property
    def answers(self) -> tuple[Forecast | None, Forecast | None, Forecast | None]:
        """To the questions 1, 2 and 3."""
        return self.cheaper, self.better, self.whole_job

    @property
    def proposal(self) -> Forecast:
        """What is set beside today's cost."""
        return self.cheaper or self.better or self.same_vote

    @property
    def crowd_alone(self) -> Aim | None:
        """The nearest to the target that was seen without experts, in a rubric's weakest part."""
        alone = [point.aims for point in self.points if not point.experts.value] + [self.today.aims]
        return max(map(weakest, filter(None, alone)), key=lambda aim: aim.lead, default=None)


def sweep(tape: Tape, policy: Policy, shuffles: int | None, on_progress: Callable[[int, int], object]) -> Sweep:
    """What is forecast is the very policy that is saved. Only a budget shrinks with a sample of the tasks."""
    today, sample = Today.of(tape), replace(tape.sample(), arrivals=None)
    if shuffles is None:
        shuffles = min(max(SHUFFLED_ANSWERS // sample.labels.size, 1), MOST_SHUFFLES)
    paid_for = min((policy.task_budget or math.inf) / policy.price + 1e-6, policy.max_answers)
    evidence, cap = _evidence(tape, today), min(tape.overlap, int(paid_for))
    base = policy.revised(
        rule="adaptive",
        **dict.fromkeys(["answers", "lead", "k", "positive", "expert_price", "spend_per_task"]),
        min_answers=min(policy.min_answers, cap),
        max_answers=cap,
        baseline_answers=min(round(today.answers), MAX_CAP),
    )
    orders = [sample, *map(sample.shuffled, range(1, shuffles + 1))]

    def run(candidate: Policy, tapes: Sequence[Tape] = orders) -> Forecast:
        share = len(tapes[0].truth) / len(tape.truth)
        budget = candidate.budget and candidate.budget * share
        expected = candidate.expected_tasks and math.ceil(candidate.expected_tasks * share)
        return replace(forecast(candidate.revised(budget=budget, expected_tasks=expected), tapes), policy=candidate)

    alone = base.revised(audit_share=0, spot_checks=0)
    for most in range(cap, alone.min_answers - 1, -1):
        if (
            same_vote := run(_counting(alone, rule="lead", lead=most // 2 + 1, max_answers=most))
        ).answers.high <= today.answers:
            break
    limited = same_vote.starved or cap < min(tape.overlap, int(today.answers), USUAL_CAP)
    found = Sweep(len(sample.truth), shuffles, evidence, today, cap, [], same_vote, limited, None, None, None)
    if evidence != "enough":
        return replace(found, cheaper=None if limited else same_vote)

    spends = [_rounded(share * today.cost) for share in SPENDS]
    if policy.budget and (allowed := WITHIN_BUDGET * policy.budget / len(tape.truth)) < spends[0]:
        spends = [_rounded(allowed), *(spend for spend in spends if spend < allowed)]
    candidates, points = list(_candidates(alone, spends, assisted=len(tape.predictions) > 0)), []
    for candidate in candidates:
        points.append(run(candidate))
        on_progress(len(points), len(candidates))
    whole_job, mixed = None, []
    for with_experts in _allowed(base, expert_price=tape.prices.expert) if tape.complete.sum() >= FEWEST_TRUTHS else ():
        known = [order.only(order.complete) for order in orders]  # only there can an expert be replayed
        whole_job, priced = run(with_experts, known), alone.revised(expert_price=tape.prices.expert)
        mixed = [run(own, known) for spend in spends[:2] for own in _allowed(priced, spend_per_task=spend)]
        if any((aim.accuracy.value if whole_job.starved else aim.accuracy.high) < aim.target for aim in whole_job.aims):
            whole_job = None
    cheaper = cheapest([same_vote, *points], today)
    if not (cheaper or limited) and same_vote.gain and same_vote.gain.high >= -AS_ACCURATE:
        cheaper = same_vote if same_vote.part_loss <= MOST_PART_LOSS else None
    # Where less money seemed to buy more accuracy, that was luck.
    least = cheaper.cost.value if cheaper else 0
    better = most_accurate([point for point in (same_vote, *points, *mixed) if point.cost.value >= least], today)
    return replace(found, points=points, cheaper=cheaper, better=better, whole_job=whole_job)


def cheapest(points: Sequence[Forecast], today: Today) -> Forecast | None:
    """Of those that are as accurate as today."""
    kept = [
        point
        for point, gain in _affordable(points, today)
        if gain.value >= -AS_ACCURATE and gain.low >= -MOST_LOSS and point.part_loss <= MOST_PART_LOSS
    ]
    return min(kept, key=lambda point: point.cost.value, default=None)


def most_accurate(points: Sequence[Forecast], today: Today) -> Forecast | None:
    """Of those that are no dearer than today, or a cheaper one that is as good as that."""
    affordable = _affordable(points, today)
    best = max((gain.value for _, gain in affordable), default=0)
    kept = [point for point, gain in affordable if gain.value >= best - AS_ACCURATE]
    return min(kept, key=lambda point: point.cost.value, default=None)


def _affordable(points: Sequence[Forecast], today: Today) -> list[tuple[Forecast, Estimate]]:
    """Each with its gain in accuracy."""
    return [
        (point, point.gain)
        for point in points
        if point.gain
        and not (point.alarming or point.starved)
        and point.cost.high <= today.cost
        and point.answers.value <= today.answers
    ]


def _evidence(tape: Tape, today: Today) -> Evidence:
    if today.accuracy is None:
        return "no truth"
    if tape.fewest_truths < FEWEST_TRUTHS:
        return "too little truth"
    guess = tape.guesses.prod() if tape.rulebook.policy.all_right else tape.guesses.mean()
    return "guessing" if today.accuracy.low <= guess else "enough"


def _candidates(policy: Policy, spends: Sequence[float], assisted: bool) -> Iterator[Policy]:
    cap = policy.max_answers
    for overlap in sorted({cap, *(n for n in OVERLAPS if policy.min_answers <= n < cap)}):
        yield _counting(policy, rule="fixed", answers=overlap, max_answers=overlap)
    yield from (_counting(policy, rule="lead", lead=lead) for lead in LEADS if lead < cap)
    least = (policy.min_answers - assisted) * policy.price
    yield from (own for spend in spends if spend > least for own in _allowed(policy, spend_per_task=spend))


def _counting(policy: Policy, **rule: Any) -> Policy:
    """A rule that counts votes has no target for a whole answer."""
    return policy.revised(**rule, **({"all_right": False} if policy.all_right else {}))


def _allowed(policy: Policy, **changes: Any) -> list[Policy]:
    """None if the policy's own targets or budget rule the changes out."""
    with suppress(InputError):
        return [policy.revised(**changes)]
    return []


def _rounded(money: float) -> float:
    return float(f"{money:.3g}")
