"""A rubric as the simple questions that it is made of, and what a later version of a policy may change in them."""

from typing import Any, NamedTuple

from stream_app.errors import InputError
from stream_app.events import Replies
from stream_app.policy import NOT_APPLICABLE, Policy, Question, label_key

NO, YES = "no", "yes"
SEPARATOR = "\x1f"  # between a queue's name and a part's key: no policy is taken for a name that has it

_CHOICES = {"labels", "multiple", "ordered", "tolerance", "label_targets", "recall_targets"}
_OF_THE_TASK = {"questions", "all_right", "budget", "task_budget", "spend_per_task"}


class Part(NamedTuple):
    """A question with one label for its answer, or one label of a question that takes several."""

    question: str | None
    """None where the policy has only labels."""
    tick: str | None
    """The label to which this part says NO or YES."""
    policy: Policy
    """As for a queue that asks only this. With a condition, its first label is NOT_APPLICABLE."""
    condition: tuple[int, list[str]] | None
    """The place of an earlier part, and the labels of that one under which this one applies."""

    @property
    def name(self) -> str:
        return "/".join(filter(None, (self.question, self.tick)))

    @property
    def key(self) -> str:
        return _key(self.question, self.tick)


def _key(*names: str | None) -> str:
    return "/".join(map(label_key, filter(None, names)))


def parts_of(policy: Policy) -> list[Part]:
    """None unless the policy is a rubric.

    >>> [part.name for part in parts_of(Policy(labels=["cat", "dog"], multiple=True))]
    ['cat', 'dog']
    """
    if not policy.is_rubric:
        return []
    shared = {name: getattr(policy, name) for name in policy.model_fields_set - _CHOICES - _OF_THE_TASK}
    asked: dict[Any, Question] = policy.questions or {None: Question(**policy.model_dump(include=_CHOICES))}
    parts: list[Part] = []
    for name, question in asked.items():
        condition, hidden = _condition(question, parts), [NOT_APPLICABLE] * bool(question.when)
        for tick, own in _choices(question, question.target or policy.target).items():
            own["labels"] = [*hidden, *own["labels"]]
            parts.append(Part(name, tick, Policy.model_construct(**shared | own), condition))
    return parts


def _choices(question: Question, target: float) -> dict[str | None, dict[str, Any]]:
    if not question.multiple:
        return {None: question.model_dump(include=_CHOICES) | {"target": target}}
    targets, recalls = (
        {label_key(label): share for label, share in shares.items()}
        for shares in (question.label_targets, question.recall_targets)
    )
    return {
        label: {
            "labels": [NO, YES],
            "target": targets.get(key := label_key(label), target),
            "recall_targets": {YES: recalls[key]} if key in recalls else {},
        }
        for label in question.labels
    }


def _condition(question: Question, earlier: list[Part]) -> tuple[int, list[str]] | None:
    if not question.condition:
        return None
    (name, labels), keys = question.condition, [part.key for part in earlier]
    return (keys.index(_key(name)), labels) if _key(name) in keys else (keys.index(_key(name, labels[0])), [YES])


def in_words(label: Replies | None, most: int = 8) -> str:
    """For people to read.

    >>> in_words({"spam": "no", "kind": None, "topics": [], "pets": ["cat", "dog", "owl", "rat"]}, most=3)
    'spam: no; topics: none; pets: cat, dog, owl and 1 more'
    """
    if not isinstance(label, dict | list):
        return label or ""
    if isinstance(label, dict):
        label, comma = [f"{name}: {in_words(own, most)}" for name, own in label.items() if own is not None], "; "
    else:
        label, comma = label or ["none"], ", "
    return comma.join(label[:most]) + f" and {len(label) - most} more" * (len(label) > most)


def part_queue(queue: str, key: str) -> str:
    """The name under which a part's tasks and model are kept."""
    return queue + SEPARATOR + key


def is_part_queue(queue: str) -> bool:
    return SEPARATOR in queue


def check_succession(earlier: Policy, later: Policy) -> None:
    """Stored answers know a part by its name and a label by its place, so both can only be added to."""
    if (earlier.multiple, bool(earlier.questions)) != (later.multiple, bool(later.questions)):
        raise InputError("a queue cannot change between one label, several labels and questions: start a new queue")
    _check_labels(earlier, later, "")
    kept = {part.key: part for part in parts_of(later)}
    for part in parts_of(earlier):
        if part.key not in kept or bool(part.condition) != bool(kept[part.key].condition):
            raise InputError(
                f"removing {part.name!r}, or giving or taking its `when`, would make stored answers meaningless. "
                "Start a new queue"
            )
        _check_labels(part.policy, kept[part.key].policy, f"questions.{part.name}.")


def _check_labels(earlier: Policy, later: Policy, where: str) -> None:
    kept = list(map(label_key, later.labels[: len(earlier.labels)]))
    for place, label in enumerate(earlier.labels):
        if kept[place : place + 1] != [label_key(label)]:
            raise InputError(
                f"{where}labels: removing or moving {label!r} would make stored answers meaningless. "
                "Add new labels at the end, or start a new queue"
            )
    if _scale(earlier) != _scale(later):
        raise InputError(f"{where}ordered: audits were judged by this scale and its tolerance. Start a new queue")


def _scale(policy: Policy) -> tuple[int, int] | None:
    return (len(policy.labels), policy.tolerance) if policy.ordered else None


def with_labels_of(policy: Policy, later: Policy) -> Policy:
    """An earlier version, with the labels and questions that have been added since."""
    questions = {
        name: policy.questions.get(name, question).model_dump(exclude_unset=True) | {"labels": question.labels}
        for name, question in later.questions.items()
    }
    return policy.revised(questions=questions) if questions else policy.revised(labels=later.labels)
