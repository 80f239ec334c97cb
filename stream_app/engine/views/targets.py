"""The questions and labels that have a promise of their own, by the names that those promises have."""

from typing import NamedTuple

from stream_app.errors import NotFoundError
from stream_app.parts import parts_of
from stream_app.policy import Policy, label_key


class Target(NamedTuple):
    question: str | None
    label: str | None
    share: float


def own_targets(policy: Policy) -> dict[str, Target]:
    """A question that takes several labels is there too, as its target holds for each of them.

    >>> own_targets(Policy(labels=["cat", "dog"], label_targets={"dog": 0.99}))
    {'dog': Target(question=None, label='dog', share=0.99)}
    """
    if not policy.is_rubric:
        return {label: Target(None, label, share) for label, share in policy.label_targets.items()}
    if policy.all_right or policy.spend_per_task:
        return {}
    targets = {}
    for part in parts_of(policy):
        if name := part.question:
            targets[name] = Target(name, None, policy.questions[name].target or policy.target)
        targets[part.name] = Target(name, part.tick, part.policy.target)
        for label, share in part.policy.label_targets.items():
            targets[f"{part.name}: {label}"] = Target(name, label, share)
    return targets


def with_target(policy: Policy, name: str | None, share: float) -> Policy:
    """Without a name, it is the queue's own target that changes."""
    if name is None:
        return policy.revised(target=share)
    if (own := own_targets(policy).get(name)) is None:
        raise NotFoundError(f"{name!r} is no question or label that has a target of its own")
    fields = policy.model_dump(exclude_unset=True)
    asked = fields["questions"][own.question] if own.question else fields
    if own.label:
        shares = asked.setdefault("label_targets", {})
        shares[next((spelt for spelt in shares if label_key(spelt) == label_key(own.label)), own.label)] = share
    else:
        asked["target"] = share
    return policy.revised(**fields)
