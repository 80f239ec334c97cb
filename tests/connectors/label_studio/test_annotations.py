import pytest

from stream_app import Answer, Policy, Prediction, Retract, Skip, Truth
from stream_app.connectors.label_studio.annotations import Said, add_review, changes, read_annotations
from stream_app.connectors.label_studio.api import Project, Task
from stream_app.connectors.label_studio.overlap import new_overlap
from stream_app.connectors.label_studio.results import Results
from tests.connectors.label_studio.stand_in import annotation, prediction

PETS = Results(Policy(labels=["cat", "dog"]), ["pet"])
TOPICS = Results(Policy(labels=["price", "a + b"], multiple=True), ["topics"])
QUESTIONS = {
    "SPAM": {"labels": ["no", "yes"]},
    "kind": {"labels": ["ad", "scam"], "when": {"spam": "YES"}},
    "topics": {"labels": ["price", "a + b"], "multiple": True, "when": {"kind": "ad"}},
    "stars": {"labels": [1, 2, 3], "ordered": True},
    "better": {"labels": ["left", "right"]},
}
REVIEW = Results(Policy(questions=QUESTIONS), ["spam", "kind", "topics", "stars", "better"])


def read(*annotations, results=PETS):
    return read_annotations(Task(1, 1, False, list(annotations)), results)


def test_a_workers_latest_label_holds_and_a_skip_does_not_undo_it():
    earlier, later, skip = annotation(1, "cat"), annotation(1, "dog"), annotation(1, "cat", was_cancelled=True)
    assert read(skip, later, earlier) == Said({"1": "dog"}, ["1"])


def test_an_annotation_without_a_known_label_is_a_skip(caplog):
    assert read(annotation(1, "emu"), annotation(2, "cat") | {"result": None}) == Said(skipped=["1", "2"])
    assert "has no label 'emu'" in caplog.text


def test_ground_truth_is_no_answer_and_counts_only_if_it_agrees():
    assert read(annotation(1, "cat", ground_truth=True)) == Said(truth="cat")
    assert read(annotation(1, "cat", ground_truth=True), annotation(2, "dog", ground_truth=True)) == Said()


def test_annotations_of_deleted_users_count_once_each():
    assert list(read(annotation(None, "cat"), annotation(None, "dog")).answers.values()) == ["cat", "dog"]


def test_only_the_difference_is_sent():
    sent = Said({"same": "cat", "edited": "cat", "gone": "dog"}, ["shy"], "cat")
    said = Said({"same": "cat", "edited": "dog", "shy": "cat"}, ["shy", "lazy", "lazy"])
    events = list(changes(sent, said, task="t"))
    assert events == [
        Retract(task="t", worker="gone"),
        Skip(task="t", worker="lazy"),
        Answer(task="t", worker="edited", label="dog"),
        Answer(task="t", worker="shy", label="cat"),
        Truth(task="t", label=None),
    ]
    for event in events:
        sent.apply(event)
    assert list(changes(sent, said, task="t")) == []


@pytest.mark.parametrize(
    ("overlap", "finished", "more", "skip_queue", "request_", "expected"),
    [
        (1, True, None, None, 2, 4),  # Label Studio finished it by its own overlap
        (4, False, None, None, 2, None),
        (5, False, None, None, 0, 2),
        (1, True, None, None, 0, None),
        (5, True, None, None, 0, 2),  # the next edit would reopen it
        (1, True, annotation(3, "cat", was_cancelled=True), "REQUEUE_FOR_OTHERS", 1, 3),
        (1, True, annotation(3, "cat", was_cancelled=True), "IGNORE_SKIPPED", 1, 4),
        (1, True, annotation(3, "cat", was_cancelled=True), "REQUEUE_FOR_ME", 1, 4),
        (4, False, annotation(3, "cat", was_cancelled=True), "REQUEUE_FOR_ME", 0, 2),
        (1, True, annotation(3, "cat", ground_truth=True), None, 1, 4),
        (1, True, annotation(2, "cat"), None, 1, 4),  # a worker's second annotation takes a place
    ],
)
def test_the_overlap_of_a_task_that_two_workers_answered(overlap, finished, more, skip_queue, request_, expected):
    task = Task(1, overlap, finished, [annotation(1, "cat"), annotation(2, "dog"), *filter(None, [more])])
    assert new_overlap(Project(7, "", "", skip_queue, 1), task, request_) == expected


def test_each_versions_latest_prediction_is_sent_with_its_score_if_that_is_a_probability():
    made = [("1", "cat", 0.6), ("1", "dog", 0.9), ("logits", "cat", 4.2), (None, "dog", 0), ("other", "emu", 1)]
    task = Task(1, 1, False, [], [prediction(*fields) for fields in made][::-1])
    assert list(changes(Said(), read_annotations(task, PETS), task=1)) == [
        Prediction(task=1, model="model:1", label="dog", confidence=0.9),
        Prediction(task=1, model="model:logits", label="cat"),
        Prediction(task=1, model="model:", label="dog"),
    ]


def test_the_latest_experts_annotation_is_the_truth_and_no_answer():
    given = [annotation(8, "cat"), annotation(9, "dog"), annotation(1, "cat", ground_truth=True), annotation(2, "cat")]
    assert read_annotations(Task(1, 1, False, given), PETS, {"8", "9"}) == Said({"2": "cat"}, [], "dog")


@pytest.mark.parametrize(("copy", "truth"), [(Said(truth="cat"), "cat"), (Said(), None), (None, "dog")])
def test_a_truth_from_the_desk_follows_its_copy_and_stands_without_one(copy, truth):
    add_review(said := Said(), copy, Said(truth="dog", from_desk=True))
    assert said.truth == truth


@pytest.mark.parametrize(
    ("given", "label", "is_complete"),
    [
        ({"spam": "no", "stars": 3, "better": "left"}, {"spam": "no", "stars": "3", "better": "left"}, True),
        ({"spam": "no", "kind": "ad", "topics": ["price"]}, {"spam": "no"}, False),  # hidden again, but kept
        ({"spam": "yes", "kind": "ad"}, {"spam": "yes", "kind": "ad", "topics": []}, False),
        ({"spam": "yes", "stars": 1, "better": "right"}, {"spam": "yes", "stars": "1", "better": "right"}, False),
        ({"spam": "maybe", "stars": 0, "other": "x"}, None, False),
    ],
)
def test_an_annotation_is_one_answer_to_the_questions_that_it_was_shown(given, label, is_complete):
    assert read(annotation(1, given), results=REVIEW) == (Said({"1": label}) if label else Said(skipped=["1"]))
    assert REVIEW.is_complete(label) == is_complete


def test_no_tick_is_an_answer_and_a_truth_but_a_skip_is_neither():
    ticks = [{"topics": ["price", "a + b", "emu"]}, {}, {"topics": ["emu"]}]
    given = [*(annotation(n, one) for n, one in enumerate(ticks, 1)), annotation(4, {}, was_cancelled=True)]
    said = read(*given, annotation(5, {}, ground_truth=True), results=TOPICS)
    assert said == Said({"1": ["a + b", "price"], "2": []}, ["3", "4"], [])
    add_review(reviewed := Said(truth=["price"]), Said(truth=[]), Said())
    assert reviewed.truth == []


def test_a_prediction_has_only_the_questions_that_it_names_and_a_low_score_does_not_turn_it_round():
    made = [("1", {"kind": "ad"}, 0.2), ("2", {"topics": [], "stars": 2}, 0.9), ("3", {}, 1)]
    task = Task(1, 1, False, [], [prediction(*fields) for fields in made])
    assert read_annotations(task, REVIEW).predictions == {
        "model:1": ({"kind": "ad"}, 0.5),
        "model:2": ({"topics": [], "stars": "2"}, 0.9),
    }


def test_an_edit_that_drops_a_reply_takes_it_back_at_no_cost():
    before, after = {"spam": "yes", "kind": "ad"}, {"spam": "no"}
    sent, said = Said({"ann": before, "bob": after}, truth=before), Said({"ann": after, "bob": before}, truth=after)
    events = list(changes(sent, said, task="t"))
    assert events == [
        Retract(task="t", worker="ann"),
        Answer(task="t", worker="ann", label=after, paid=0),
        Answer(task="t", worker="bob", label=before),
        Truth(task="t", label={"spam": "no", "kind": None}),
    ]
    for event in events:
        sent.apply(event)
    assert sent == said
