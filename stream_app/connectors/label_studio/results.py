"""The `result` of an annotation or a prediction, as the `label` of an event."""

import logging
from collections.abc import Collection
from functools import lru_cache
from typing import Any

from stream_app.events import Replies
from stream_app.formats.cells import choice_text
from stream_app.formats.nested import UNPACKED
from stream_app.policy import Policy, Question, label_key

Reply = str | list[str]

log = logging.getLogger(__name__)


class Results:
    """For one version of a queue's policy. `names` are its questions as Label Studio spells them."""

    def __init__(self, policy: Policy, names: Collection[str]) -> None:
        self._named, self._is_rubric = bool(policy.questions), policy.is_rubric
        self._spelt = {label_key(name): name for name in names}
        self._questions = {self._spelt[label_key(name)]: one for name, one in policy.questions.items()} or {
            name: Question(labels=policy.labels, multiple=policy.multiple) for name in names
        }
        self._labels = {name: set(map(label_key, one.labels)) for name, one in self._questions.items()}

    def annotated(self, fields: dict[str, Any]) -> Replies | None:
        """Label Studio stores nothing where no box is ticked, and can keep a reply to a question that it has hidden."""
        replies: dict[str, Reply] = {}
        for name, question in self._questions.items():
            if self._applies(question, replies):
                value = fields.get(UNPACKED + name, {"choices": []} if question.multiple else None)
                if (reply := self._reply(name, value)) is not None:
                    replies[name] = reply
        return self._label(replies)

    def predicted(self, fields: dict[str, Any]) -> Replies | None:
        """A model need not predict every question, so one that it leaves out has no reply."""
        replies = {name: self._reply(name, fields.get(UNPACKED + name)) for name in self._questions}
        return self._label({name: reply for name, reply in replies.items() if reply is not None})

    def confidence(self, score: float | None) -> float | None:
        """A score can be any number, and is 0 if unset.

        It is for the whole result. Below a half, it would speak against the model's own reply to a yes-or-no part.
        """
        return max(score, 0.5 * self._is_rubric) if score and 0 < score <= 1 else None

    def is_complete(self, label: Replies | None) -> bool:
        """Whether it replies to every question that applies."""
        if not isinstance(label, dict):
            return label is not None
        return all(name in label for name, question in self._questions.items() if self._applies(question, label))

    def _applies(self, question: Question, replies: dict[str, Any]) -> bool:
        if not question.condition:
            return True
        name, opening = question.condition
        reply = replies.get(self._spelt[label_key(name)], [])
        return not set(map(label_key, opening)).isdisjoint(map(label_key, [reply] if isinstance(reply, str) else reply))

    def _reply(self, name: str, value: Any) -> Reply | None:
        if not self._questions[name].multiple:
            return self._known(name, value)
        ticked = value.get("choices") if isinstance(value, dict) else None
        if not isinstance(ticked, list):
            return None
        known = sorted({label for one in ticked if (label := self._known(name, one))})
        return known if known or not ticked else None

    def _known(self, name: str, value: Any) -> str | None:
        label = choice_text(value)
        if label and label_key(label) not in self._labels[name]:
            _warn_of_label(name, label[:60])
            return None
        return label or None

    def _label(self, replies: dict[str, Reply]) -> Replies | None:
        if not replies:
            return None
        return {**replies} if self._named else next(iter(replies.values()))


@lru_cache(1000)  # once for each
def _warn_of_label(question: str, label: str) -> None:
    log.warning("The question %r has no label %r, so that reply is left out.", question, label)
