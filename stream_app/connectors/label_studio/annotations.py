"""What a task's annotations and predictions say about one question, and the events that tell the service."""

import logging
from collections.abc import Container, Iterator
from datetime import datetime
from functools import lru_cache
from typing import Any

import msgspec

from stream_app.connectors.label_studio.api import Task
from stream_app.events import MAX_ID_LENGTH, Answer, Event, Prediction, Retract, Skip, Truth
from stream_app.formats.cells import choice_text
from stream_app.formats.nested import UNPACKED, label_studio_annotation
from stream_app.kafka.erasures import Erasures
from stream_app.policy import label_key

FROM_DESK = "-expert"  # ends the id of a truth that was given on the experts' desk

log = logging.getLogger(__name__)


class Said(msgspec.Struct, omit_defaults=True, gc=False):
    answers: dict[str, str] = {}
    """Each worker's label."""
    skipped: list[str] = []
    truth: str | None = None
    from_desk: bool = False
    predictions: dict[str, tuple[str, float | None]] = {}
    """Each model's label and confidence."""

    def erase(self, erasures: Erasures) -> bool:
        """True if anyone's id gave way to an alias."""
        before = self.answers, self.skipped
        self.answers = {erasures.alias(worker): label for worker, label in self.answers.items()}
        self.skipped = list(map(erasures.alias, self.skipped))
        return before != (self.answers, self.skipped)

    def apply(self, event: Event) -> None:
        match event:
            case Answer(worker=str(worker), label=str(label)):
                self.answers[worker] = label
            case Retract():
                self.answers.pop(event.worker, None)
            case Skip(worker=str(worker)):
                self.skipped.append(worker)
            case Truth(label=str() | None as truth):
                self.truth, self.from_desk = truth, (event.id or "").endswith(FROM_DESK)
            case Prediction(label=str(label)):
                self.predictions[event.model] = label, event.confidence


def read_annotations(task: Task, question: str, labels: Container[str], experts: Container[str] = ()) -> Said:
    """`labels` are keys. A worker's latest annotation holds, and one without a label is a skip."""
    said, truths, verdict = Said(predictions=_read_predictions(task, question, labels)), set(), None
    for annotation in _by_time(task.annotations):
        fields = label_studio_annotation(annotation)
        worker = str(fields["completed_by"] or f"annotation-{annotation['id']}")  # its user may have been deleted
        counts = not fields["was_cancelled"] and fields["last_action"] != "rejected"
        label = choice_text(fields.get(UNPACKED + question)) if counts else None
        if label and label_key(label) not in labels:
            _warn_of_label(question, label[:60])
            label = None
        if not label:
            said.skipped.append(worker)
        elif worker in experts:
            verdict = label
        elif fields["ground_truth"]:
            truths.add(label)
        else:
            said.answers[worker] = label
    if len(truths) == 1:  # an import can hold several that disagree
        (said.truth,) = truths
    said.truth = verdict or said.truth
    return said


def _read_predictions(task: Task, question: str, labels: Container[str]) -> dict[str, tuple[str, float | None]]:
    """Without its prefix, a model's version 3 would be the user 3. A score can be any number, and is 0 if unset."""
    found = {}
    for prediction in _by_time(task.predictions):
        label, score = choice_text(label_studio_annotation(prediction).get(UNPACKED + question)), prediction["score"]
        if label and label_key(label) in labels:
            model = f"model:{prediction['model_version'] or ''}"[:MAX_ID_LENGTH]
            found[model] = label, score if score and 0 < score <= 1 else None
    return found


def _by_time(records: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return sorted(records, key=lambda each: datetime.fromisoformat(each["updated_at"]))


def add_review(said: Said, reviewed: Said | None, sent: Said) -> None:
    """The truth on a task's copy comes first. Once it is sent, it stands even if the copy is cleared away."""
    if reviewed and reviewed.truth:
        said.truth, said.from_desk = reviewed.truth, True
    elif not reviewed and sent.from_desk and not said.truth:
        said.truth = sent.truth


@lru_cache(1000)  # once for each
def _warn_of_label(question: str, label: str) -> None:
    log.warning("The question %r has no label %r: annotations with it count as skips.", question, label)


def changes(sent: Said, said: Said, **address: Any) -> Iterator[Event]:
    """Retractions come first, so that no task settles on an answer that is gone.

    The events carry no time: deleting a worker's later annotation must bring the earlier one back.
    """
    for worker in sent.answers:
        if worker not in said.answers:
            yield Retract(**address, worker=worker)
    for model, (label, confidence) in said.predictions.items():
        if sent.predictions.get(model) != (label, confidence):
            yield Prediction(**address, model=model, label=label, confidence=confidence)
    for worker in dict.fromkeys(said.skipped):
        if worker not in sent.skipped:
            yield Skip(**address, worker=worker)
    for worker, label in said.answers.items():
        if sent.answers.get(worker) != label:
            yield Answer(**address, worker=worker, label=label)
    if said.truth != sent.truth:
        yield Truth(**address, label=said.truth, id=FROM_DESK if said.from_desk else None)
