"""What a policy will buy and deliver on another job of the same size."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from stream_app.backtest.scoring import expert_tasks, final_labels, score
from stream_app.backtest.tape import Tape
from stream_app.engine.state.layout import NO_LABEL
from stream_app.engine.views.proportion import Z, wilson_interval
from stream_app.majority import Floats
from stream_app.policy import Policy

TWO_JOBS = Z * math.sqrt(2)  # standard errors: the recorded job and the next each have their luck
STEERING = 0.02  # how close the engine keeps to a spend per task, whatever the tasks
USED_UP = 0.98  # of a budget


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Today:
    """What the recording cost for each task, and how often a plain vote of its answers is right."""

    answers: float
    experts: float
    cost: float
    accuracy: Estimate | None

    @classmethod
    def of(cls, tape: Tape) -> Today:
        answers, experts = tape.recorded.mean().item(), (tape.arrivals is not None) * tape.truths / len(tape.truth)
        accuracy = None
        if tape.truths:
            right = tape.vote_right.sum().item()
            accuracy = Estimate(right / tape.truths, *wilson_interval(right, tape.truths))
        return cls(answers, experts, tape.cost(tape.workers) / len(tape.truth) + experts * tape.prices.expert, accuracy)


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

    def figures(self) -> dict[str, Any]:
        named = {
            "answers_per_task": self.answers,
            "experts_per_task": self.experts,
            "cost_per_task": self.cost,
            "accuracy": self.accuracy,
        }
        return {
            key: figure
            for name, found in named.items()
            for key, figure in ((name, found and found.value), (f"{name}_interval", found and found[1:]))
        }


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

    models = tape.cost(tape.predictions["worker"], usual=0) / tasks
    cost = estimate((scores[0].answer_price, tape.prices.expert), models, policy.spend_per_task)
    accuracy = gain = None
    if tape.truths:
        shares = np.array([found.right.value for found in scores])
        value, wobble = shares[0].item(), TWO_JOBS * _spread(shares)
        low, high = wilson_interval(value * tape.truths / 2, tape.truths / 2)
        low, high = value - math.hypot(value - low, wobble), value + math.hypot(high - value, wobble)
        accuracy = Estimate(value, max(low, 0), min(high, 1))
        right = (final_labels(tape, replays[0]) == tape.truth)[tape.truth != NO_LABEL]
        less, more = (np.sort([value, shares.mean()]) - tape.vote_right.mean()).tolist()
        margin = Z * (right - tape.vote_right).std().item() / math.sqrt(tape.truths)
        gain = Estimate(less, less - margin, more + margin)
    starved = max(found.cost for found in scores) >= USED_UP * (policy.budget or math.inf)
    alarming = any(alert.kind == "target_at_risk" for played in replays for _, alert in played.alerts)
    return Forecast(policy, tasks, estimate((1, 0)), estimate((0, 1)), cost, accuracy, gain, alarming, starved)


def _spread(figures: Floats) -> float:
    return float(figures.std(ddof=1)) if len(figures) > 1 else 0.0
