"""A queue at a glance."""

from collections.abc import Iterable

import msgspec

from stream_app.engine.state.layout import COIN, REASONS
from stream_app.engine.state.memory import Memory
from stream_app.engine.views.promise import Promise, promises
from stream_app.engine.views.proportion import wilson_interval
from stream_app.engine.views.targets import own_targets
from stream_app.engine.views.workers import posteriors
from stream_app.events import Alert

MOST_OVERRUN = 0.2
"""If more of the settled tasks got answers after their stop, the platform is not acting on decisions, as when history
is sent. A task that stopped on its last answer then did so by chance."""


class Accuracy(msgspec.Struct, frozen=True):
    """So many labels were right of those checked against a truth, with Wilson's 95% interval."""

    right: int
    checked: int
    value: float | None
    interval: tuple[float, float]

    @classmethod
    def of(cls, right: int, checked: int) -> Accuracy:
        low, high = wilson_interval(right, checked)
        return cls(right, checked, _ratio(right, checked), (round(low, 4), round(high, 4)))

    def __str__(self) -> str:
        if self.value is None:
            return "no truth yet"
        return f"{self.value:.1%} of {self.checked:,} ({self.interval[0]:.1%} to {self.interval[1]:.1%})"


class Status(msgspec.Struct, frozen=True):
    """A queue's totals since it began. A ratio with nothing to divide by is null."""

    queue: str
    policy_version: int
    rule: str
    target: float
    events_per_second: float | None
    open: int
    settled: int
    reasons: dict[str, int]
    certified: float | None
    answers: int
    answers_per_task: float | None
    tasks_by_answers: list[int]
    baseline_answers: int
    decided: int
    experts: int
    awaiting_expert: int
    escalated: int
    settled_by_models: int
    answers_saved: int
    saving: float | None
    money_saved: float
    money_spent: float
    spent_on: dict[str, float]
    budget: float | None
    promise: Promise
    promise_target: float
    """With a promise for each question, `promise` is the weakest of them, and this is its target."""
    label_promises: dict[str, Promise]
    """Of each question, each label of a list, and each label with a target of its own."""
    label_targets: dict[str, float]
    audited: Accuracy
    recall: dict[str, Accuracy]
    pool_skill: float
    alerts: list[Alert]

    def weakest_promises(self) -> list[str]:
        """The names of `label_promises`, from the one that is furthest from its target."""
        return _by_margin(self.label_promises, self.label_targets)

    def weakest_labels(self, count: int) -> list[str]:
        """By recall, then those without a truth."""
        return sorted(self.recall, key=lambda label: (not self.recall[label].checked, self.recall[label].value))[:count]


def queue_status(memory: Memory, open_alerts: Iterable[Alert], events_per_second: float | None = None) -> Status:
    pool, policy = memory.state.pool[0], memory.rulebook.policy
    reasons = dict(zip(REASONS, pool["reasons"].tolist(), strict=True))
    overlaps, used, bought = pool["overlaps"].tolist(), int(pool["settled_answers"]), int(pool["bought"])
    answered = sum(overlaps[1:]) + int(pool["predicted"])  # a task that was closed without a label saved nothing
    decided = answered - int(pool["undecided"]) if pool["overrun"] <= MOST_OVERRUN * answered else 0
    baseline, experts = decided * policy.baseline_answers, int(pool["experts"])
    saved = baseline - (used - int(pool["undecided_answers"])) if decided else 0
    crowd, models, on_experts, assumed = (COIN * pool["spent"]).tolist()
    spent_on = {"models": round(models, 6), "crowd": round(crowd, 6), "experts": round(on_experts, 6)}
    answer_price = crowd / bought if crowd else policy.price
    net = saved * answer_price - models - on_experts - assumed
    promise, label_promises = promises(memory)
    own = own_targets(policy)
    targets = {name: own[name].share for name in label_promises}
    parts = {part.part.name for part in memory.rulebook.parts if part.part}
    weakest = (targets[name] for name in _by_margin(label_promises, targets) if name in parts)
    (alpha,), (beta,) = posteriors(memory, 1)
    promising = [one.state.pool[0] for one in memory.members if one.rulebook.promises]
    return Status(
        queue=memory.queue,
        policy_version=memory.rulebook.version,
        rule=policy.rule,
        target=policy.target,
        events_per_second=events_per_second,
        open=reasons["more_needed"],
        settled=sum(overlaps),
        reasons={reason: count for reason, count in reasons.items() if count},
        certified=_ratio(reasons["target_met"], sum(overlaps)),
        answers=bought,
        answers_per_task=_ratio(used, answered),
        tasks_by_answers=overlaps,
        baseline_answers=policy.baseline_answers,
        decided=decided,
        experts=experts,
        awaiting_expert=max(int(pool["awaited"]), 0),
        escalated=int(pool["escalated"]),
        settled_by_models=int(pool["predicted"] - pool["predicted_in_vain"]),
        answers_saved=saved,
        saving=_ratio(net, baseline * answer_price),
        money_saved=round(net, 6),
        money_spent=round(sum(spent_on.values()), 6),
        spent_on=spent_on,
        budget=policy.budget,
        promise=promise,
        promise_target=next(weakest, policy.target),
        label_promises=label_promises,
        label_targets=targets,
        audited=Accuracy.of(*(sum(int(one[name]) for one in promising) for name in ("audited_right", "audited"))),
        recall={label: recall for one in memory.parts or [memory] for label, recall in _recall(one).items()},
        pool_skill=round(float(alpha / (alpha + beta)), 4),
        alerts=sorted(open_alerts, key=lambda alert: alert.incident),
    )


def _by_margin(promises: dict[str, Promise], targets: dict[str, float]) -> list[str]:
    return sorted(promises, key=lambda name: (promises[name].holds, promises[name].bound - targets[name]))


def _recall(memory: Memory) -> dict[str, Accuracy]:
    rulebook, gold = memory.rulebook, memory.state.pool_labels[["gold_found", "gold"]].tolist()
    if rulebook.part and rulebook.part.tick:
        return {rulebook.part.name: Accuracy.of(*gold[-1])}
    recalls = [(label, Accuracy.of(*counts)) for label, counts in zip(rulebook.full_labels, gold, strict=True)]
    return dict(recalls[rulebook.first_label :])


def _ratio(part: float, whole: float) -> float | None:
    return round(part / whole, 4) if whole else None
