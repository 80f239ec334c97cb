"""What a policy will buy and deliver on another job of the same size."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from stream_app.backtest.marking import Rate
from stream_app.backtest.scoring import FEWEST_TRUTHS, expert_tasks, score
from stream_app.backtest.tape import Tape
from stream_app.engine.views.proportion import Z, wilson_interval
from stream_app.majority import Floats
from stream_app.policy import Policy

TWO_JOBS = Z * math.sqrt(2)  # standard errors: the recorded job and the next each have their luck
STEERING = 0.02  # how close the engine keeps to a spend per task, whatever the tasks
USED_UP = 0.98  # of a budget
UNSEEN = 3  # the rule of three: what never happened in n tasks can still happen in 3 of every n, at 95%


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


class Aim(NamedTuple):
    """An accuracy that has a target: that of a rubric's part or, with no name, that over all."""

    name: str
    target: float
    accuracy: Estimate

    @property
    def lead(self) -> float:
        return self.accuracy.value - self.target


def weakest(aims: Sequence[Aim]) -> Aim:
    return min(aims, key=lambda aim: aim.lead)


def _aims(tape: Tape, accuracy: Estimate | None, parts: dict[str, Estimate]) -> list[Aim]:
    policy = tape.rulebook.policy
    if policy.all_right or not policy.is_rubric:
        return [Aim("", policy.target, accuracy)] if accuracy else []
    targets = {own.part.name: own.policy.target for own in tape.parts if own.part}
    return [Aim(name, targets[name], found) for name, found in parts.items()]


def _named_parts(tape: Tape) -> list[tuple[int, str]]:
    """Those of a rubric, if there is truth to score them on."""
    return [(place, own.part.name) for place, own in enumerate(tape.parts) if own.part and tape.truths]


@dataclass(frozen=True)
class Today:
    """What the recording cost for each task, and how often a plain vote of its answers is right."""

    answers: float
    experts: float
    cost: float
    accuracy: Estimate | None
    parts: dict[str, Rate]
    aims: list[Aim]

    @classmethod
    def of(cls, tape: Tape) -> Today:
        answers, experts = tape.recorded.mean().item(), (tape.arrivals is not None) * tape.has_truth.mean().item()
        cost = tape.cost(tape.workers) / len(tape.truth) + experts * tape.prices.expert
        accuracy = _measured(Rate.of(tape.by_task(tape.vote))) if tape.truths else None
        parts = {name: tape.vote.rate(place) for place, name in _named_parts(tape)}
        aims = _aims(tape, accuracy, {name: _measured(rate) for name, rate in parts.items() if rate.scored})
        return cls(answers, experts, cost, accuracy, parts, aims)


def _measured(rate: Rate) -> Estimate:
    return Estimate(rate.right / rate.scored, *rate.interval)


@dataclass(frozen=True)
class Forecast:
    """Each figure is for one task, from a replay in the recorded order.

    An interval allows for the luck of the recorded tasks, for that of the next job's, and for other orders.
    """

    policy: Policy
    tasks: int
    answers: Estimate
    experts: Estimate
    cost: Estimate
    accuracy: Estimate | None
    gain: Estimate | None
    """In accuracy over a plain vote of all the answers, on the same tasks. A lucky order does not raise it."""
    alarming: bool
    """The policy raised an alert by itself."""
    starved: bool = False
    """It used up its budget."""
    parts: dict[str, Estimate] = field(default_factory=dict)
    """The accuracy of each of a rubric's parts."""
    aims: list[Aim] = field(default_factory=list)
    part_loss: float = 0
    """The most accuracy that any part lost against the vote."""

    def figures(self) -> dict[str, Any]:
        named = {
            "answers_per_task": self.answers,
            "experts_per_task": self.experts,
            "cost_per_task": self.cost,
            "accuracy": self.accuracy,
        }
        by_question = {name: {"accuracy": own.value, "accuracy_interval": own[1:]} for name, own in self.parts.items()}
        return {
            key: figure
            for name, found in named.items()
            for key, figure in ((name, found and found.value), (f"{name}_interval", found and found[1:]))
        } | ({"by_question": by_question} if by_question else {})


def forecast(policy: Policy, orders: Sequence[Tape]) -> Forecast:
    """The first of `orders` is the recorded one."""
    tape, replays = orders[0], [order.play(policy) for order in orders]
    scores, tasks = list(map(score, orders, replays, strict=True)), len(tape.truth)
    answers, experts = np.array([(found.live_answers, found.experts / tasks) for found in scores]).T
    each = replays[0].tasks["answers"], expert_tasks(tape, replays[0])

    def estimate(weights: tuple[float, float], fixed: float = 0, goal: float | None = None) -> Estimate:
        means, most = np.dot(weights, (answers, experts)) + fixed, np.dot(weights, (policy.max_answers, 1)).item()
        value, luck = means[0].item(), TWO_JOBS * np.dot(weights, each).std() / math.sqrt(tasks)
        if goal and value > (1 - STEERING) * goal:
            luck = min(luck, STEERING * goal)
        margin = math.hypot(luck, TWO_JOBS * _spread(means))
        low, high = value - margin, value + margin
        if policy.is_whole_job:  # the luck of a few audits moves its cost a lot, so the dearest order is told
            value = np.dot(weights, (answers.max(), experts.max())).item() + fixed
            low, high = means.mean() - margin, max(means.mean() + margin, value)
        most = most if experts.any() else weights[0] * policy.max_answers
        return Estimate(value, float(max(low, 0)), float(min(high, most + fixed)))

    models = tape.cost(tape.predictions["worker"][:, 0], usual=0) / tasks
    cost = estimate((scores[0].answer_price, tape.prices.expert), models, policy.spend_per_task)
    accuracy = gain = None
    if tape.truths:
        rates, vote = [found.right for found in scores], tape.by_task(tape.vote)
        accuracy, (less, more) = _accuracy(rates), _gains(rates, Rate.of(vote))
        margin = Z * (tape.by_task(scores[0].marks) - vote).std().item() / math.sqrt(tape.truths)
        margin = max(margin, UNSEEN / tape.truths)
        gain = Estimate(less, less - margin, more + margin)
    parts, part_loss = {}, 0.0
    for place, name in _named_parts(tape):
        if rates := [found.parts[place].right for found in scores if found.parts[place].right.scored]:
            parts[name] = _accuracy(rates)
        if rates and (voted := tape.vote.rate(place)).scored >= FEWEST_TRUTHS:
            part_loss = max(part_loss, -_gains(rates, voted)[0])
    starved = max(found.cost for found in scores) >= USED_UP * (policy.budget or math.inf)
    alarming = any(alert.kind == "target_at_risk" for played in replays for _, alert in played.alerts)
    figures = estimate((1, 0)), estimate((0, 1)), cost, accuracy, gain
    return Forecast(policy, tasks, *figures, alarming, starved, parts, _aims(tape, accuracy, parts), part_loss)


def _accuracy(orders: Sequence[Rate]) -> Estimate:
    shares = np.array([rate.value for rate in orders])
    value, wobble = shares[0].item(), TWO_JOBS * _spread(shares)
    low, high = wilson_interval(orders[0].right / 2, orders[0].scored / 2)
    low, high = value - math.hypot(value - low, wobble), value + math.hypot(high - value, wobble)
    return Estimate(value, max(low, 0), min(high, 1))


def _gains(orders: Sequence[Rate], vote: Rate) -> list[float]:
    """In the recorded order and in the mean of all, the lesser first."""
    shares = [rate.right / rate.scored - vote.right / vote.scored for rate in orders]
    return sorted([shares[0], sum(shares) / len(shares)])


def _spread(figures: Floats) -> float:
    return float(figures.std(ddof=1)) if len(figures) > 1 else 0.0
