"""What a task's annotations and predictions say to one queue, and the events that tell the service."""

from collections.abc import Container, Iterator
from datetime import datetime
from typing import Any

import msgspec

from stream_app.connectors.label_studio.api import Task
from stream_app.connectors.label_studio.results import Results
from stream_app.events import MAX_ID_LENGTH, Answer, Event, Prediction, Replies, Retract, Skip, Truth
from stream_app.formats.nested import label_studio_annotation
from stream_app.kafka.erasures import Erasures

FROM_DESK = "-expert"  # ends the id of a truth that was given on the experts' desk


class Said(msgspec.Struct, omit_defaults=True, gc=False):
    answers: dict[str, Replies] = {}
    """Each worker's label."""
    skipped: list[str] = []
    truth: Replies | None = None
    from_desk: bool = False
    predictions: dict[str, tuple[Replies, float | None]] = {}
    """Each model's label and confidence."""

    def erase(self, erasures: Erasures) -> bool:
        """True if anyone's id gave way to an alias."""
        before = self.answers, self.skipped
        self.answers = {erasures.alias(worker): label for worker, label in self.answers.items()}
        self.skipped = list(map(erasures.alias, self.skipped))
        return before != (self.answers, self.skipped)

    def apply(self, event: Event) -> None:
        match event:
            case Answer(worker=str(worker)):
                self.answers[worker] = event.label
            case Retract():
                self.answers.pop(event.worker, None)
            case Skip(worker=str(worker)):
                self.skipped.append(worker)
            case Truth(label=truth):
                if isinstance(truth, dict):
                    truth = {name: reply for name, reply in truth.items() if reply is not None}
                self.truth, self.from_desk = truth, (event.id or "").endswith(FROM_DESK)
            case Prediction(label=label) if label is not None:
                self.predictions[event.model] = label, event.confidence


def read_annotations(task: Task, results: Results, experts: Container[str] = ()) -> Said:
    """A worker's latest annotation holds, and one without a reply is a skip."""
    said, starred = Said(predictions=_read_predictions(task, results)), []
    for annotation in _by_time(task.annotations):
        fields = label_studio_annotation(annotation)
        worker = str(fields["completed_by"] or f"annotation-{annotation['id']}")  # its user may have been deleted
        counts = not fields["was_cancelled"] and fields["last_action"] != "rejected"
        if (label := results.annotated(fields) if counts else None) is None:
            said.skipped.append(worker)
        elif worker in experts:
            said.truth = label
        elif fields["ground_truth"]:
            starred.append(label)
        else:
            said.answers[worker] = label
    if said.truth is None and starred and all(label == starred[0] for label in starred):  # an import's may disagree
        said.truth = starred[0]
    return said


def _read_predictions(task: Task, results: Results) -> dict[str, tuple[Replies, float | None]]:
    """Without its prefix, a model's version 3 would be the user 3."""
    found = {}
    for prediction in _by_time(task.predictions):
        if (label := results.predicted(label_studio_annotation(prediction))) is not None:
            model = f"model:{prediction['model_version'] or ''}"[:MAX_ID_LENGTH]
            found[model] = label, results.confidence(prediction["score"])
    return found


def _by_time(records: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return sorted(records, key=lambda each: datetime.fromisoformat(each["updated_at"]))


def add_review(said: Said, reviewed: Said | None, sent: Said) -> None:
    """The truth on a task's copy comes first. Once it is sent, it stands even if the copy is cleared away."""
    if reviewed and reviewed.truth is not None:
        said.truth, said.from_desk = reviewed.truth, True
    elif not reviewed and sent.from_desk and said.truth is None:
        said.truth = sent.truth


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
        if not _is_known(label, earlier := sent.answers.get(worker)):
            if withdrawn := _withdrawn(earlier, label):  # an answer only adds replies, or edits them
                yield Retract(**address, worker=worker)
            yield Answer(**address, worker=worker, label=label, paid=0 if withdrawn else None)
    if not _is_known(truth := said.truth, sent.truth):
        truth = truth | _withdrawn(sent.truth, truth) if isinstance(truth, dict) else truth
        yield Truth(**address, label=truth, id=FROM_DESK if said.from_desk else None)


def _is_known(label: Replies | None, earlier: Replies | None) -> bool:
    """A question with boxes that is added to a project looks unticked in every annotation from before."""
    if isinstance(label, dict) and isinstance(earlier, dict):
        return earlier == {name: reply for name, reply in label.items() if reply or name in earlier}
    return label == earlier


def _withdrawn(earlier: Replies | None, label: Replies) -> dict[str, None]:
    """The questions that have lost their reply."""
    return {name: None for name in earlier if name not in label} if isinstance(earlier, dict) else {}
