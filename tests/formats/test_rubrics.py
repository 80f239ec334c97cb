import json

import polars as pl
import pytest

from stream_app import InputError, Policy
from stream_app.formats import Columns, in_parts, read_answers, with_files
from stream_app.formats.coded import one_queue

REVIEWS = Policy(
    questions={
        "spam": {"labels": ["no", "yes"]},
        "kind": {"labels": ["ad", "scam"], "when": {"spam": "yes"}},
        "topics": {"labels": ["price", "speed"], "multiple": True},
    }
)
SAID = [
    ("r1", "ann", {"spam": "yes", "kind": "ad", "topics": ["price", "speed"]}),
    ("r1", "bob", {"spam": "no", "kind": None, "topics": []}),
    ("r2", "ann", {"spam": "yes", "kind": "scam", "topics": ["speed"]}),
]
COLUMNS = "task,worker,spam,kind,topics\nr1,ann,yes,ad,speed + price\nr1,bob,no,,(none)\nr2,ann,Yes,scam,speed\n"
ROWS = """task,worker,criterion,label
r1,ann,spam,no
r1,ann,kind,ad
r1,ann,topics,"['price', 'speed']"
r1,ann,Spam,yes
r1,bob,spam,no
r1,bob,topics,[]
r2,ann,spam,yes
r2,ann,kind,scam
r2,ann,topics,speed
"""


def lines(*events):
    return "".join(json.dumps(event) + "\n" for event in events)


def studio(said):
    def result(name, reply):
        return {"from_name": name, "value": {"choices": reply if isinstance(reply, list) else [reply]}}

    tasks = {}
    for task, worker, replies in said:
        results = [result(name, reply) for name, reply in replies.items() if reply is not None]
        tasks.setdefault(task, []).append({"completed_by": worker, "result": results})
    return json.dumps([{"id": task, "data": {"text": task}, "annotations": own} for task, own in tasks.items()])


EVENTS = lines(*({"task": task, "worker": worker, "label": label} for task, worker, label in SAID))


@pytest.fixture
def file(tmp_path):
    def write(text):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.txt"
        path.write_text(text)
        return path

    return write


def said(recording):
    return recording.answers["task", "worker", "label"].rows()


@pytest.mark.parametrize(
    ("text", "option"),
    [(COLUMNS, "spam,kind,topics"), (COLUMNS, "*"), (ROWS, "criterion"), (EVENTS, "*"), (studio(SAID), "*")],
)
def test_a_workers_replies_to_a_task_are_one_answer(file, text, option):
    by_option = read_answers(file(text), Columns(questions=option))
    assert said(by_option) == said(read_answers(file(text), policy=REVIEWS)) == SAID
    assert by_option.choices() == {
        "questions": {
            "spam": {"labels": ["no", "yes"]},
            "kind": {"labels": ["ad", "scam"]},
            "topics": {"labels": ["price", "speed"], "multiple": True},
        }
    }


@pytest.mark.parametrize(
    "cell",
    ["dog + cat", "dog\xa0+\xa0cat", "{dog,cat}", "dog|cat", "Dog; cat", "dog, cat", "dog\ncat", "['dog', 'cat']"],
)
def test_several_labels_are_a_list_however_they_are_joined(cell):
    frame = pl.DataFrame({"task": [1, 1, 2, 2, 3], "worker": list("ababa"), "label": [cell, "dog", "[]", "", "dog"]})
    recording = read_answers(frame, Columns(multiple=True))
    assert said(recording) == [("1", "a", ["cat", "dog"]), ("1", "b", ["dog"]), ("2", "a", []), ("3", "a", ["dog"])]
    assert recording.left_out == {"empty": 1}


def test_a_label_with_a_separator_of_its_own_stays_whole(file):
    export = file(studio([("t", "a", {"q": ["text + image", "no, never"]}), ("t", "b", {"q": "text + image"})]))
    assert read_answers(export, Columns(multiple=True)).labels == ["no, never", "text + image"]
    assert read_answers(export).labels == ["no, never + text + image", "text + image"]
    table = file('task,worker,label\nt,a,"no, never, yes"\n')
    policy = Policy(labels=["yes", "no, never"], multiple=True)
    assert said(read_answers(table, policy=policy)) == [("t", "a", ["no, never", "yes"])]


def test_each_part_has_answers_truths_and_predictions_of_one_label(file):
    truth = file("task,spam,kind,topics\nr1,no,,price\nr2,yes,scam,\n")
    predictions = file("task,p_spam/no,p_spam/yes,p_topics/price,kind\nr2,0.25,0.75,0.125,ad\n")
    recording = with_files(read_answers(file(COLUMNS), policy=REVIEWS), truth, predictions)
    parts = {part.name: own for part, own in in_parts(recording, REVIEWS)}
    assert {name: own.answers["answer", "label"].rows() for name, own in parts.items()} == {
        "spam": [(0, "yes"), (1, "no"), (2, "yes")],
        "kind": [(0, "ad"), (2, "scam")],
        "topics/price": [(0, "yes"), (1, "no"), (2, "no")],
        "topics/speed": [(0, "yes"), (1, "no"), (2, "yes")],
    }
    assert dict(parts["kind"].truth.rows()) == {"r1": "(does not apply)", "r2": "scam"}
    assert parts["topics/speed"].truth.rows() == [("r1", "no")]
    assert [own.predictions["label", "confidence"].row(0) for own in parts.values()] == [
        ("yes", 0.75),
        ("ad", None),
        ("no", 0.875),
        ("no", 1.0),
    ]


def test_events_add_to_a_workers_replies_and_withdraw_truths_by_question(file):
    events = lines(
        {"task": "t", "worker": "z", "label": {"spam": "no"}, "queue": "other"},
        {"task": "t", "worker": "a", "label": {"spam": "no", "topics": ["price"]}},
        {"task": "t", "worker": "b", "label": {"spam": "no", "kind": "ad"}},
        {"type": "retract", "task": "t", "worker": "b"},
        {"task": "t", "worker": "a", "label": {"spam": "yes"}},
        {"type": "truth", "task": "t", "label": {"spam": "yes", "kind": "ad"}},
        {"type": "truth", "task": "t", "label": {"kind": None}},
        {"type": "prediction", "task": "t", "probabilities": {"topics": {"speed": 0.75}}},
    )
    recording, _ = one_queue(read_answers(file(events), policy=REVIEWS), "default")
    assert said(recording) == [("t", "a", {"spam": "yes", "topics": ["price"], "kind": None})]
    assert recording.truth["label", "after"].rows() == [({"spam": "yes", "topics": None, "kind": None}, 1)]
    assert recording.questions["spam"].answers["answer"].to_list() == [0]
    assert recording.questions["topics"].predictions["label"].to_list() == [["speed"]]


def test_swapped_answers_are_flagged_and_swapped_truths_and_predictions_turned_back(file):
    answers = file("task,worker,label,swapped\nt,a,a,TRUE\nt,b,B,0\nu,a,A,\n")
    truth, predictions = file("task,label,swapped\nt,A,yes\nu,A,no\n"), file("task,A,tie,swapped\nt,0.75,0.25,1\n")
    recording = with_files(read_answers(answers, Columns(ordered="A,tie,B")), truth, predictions)
    assert recording.choices() == {"labels": ["A", "tie", "B"], "ordered": True}
    assert recording.answers["label", "swapped"].rows() == [("A", True), ("B", False), ("A", False)]
    assert recording.turned_back(recording.answers)["label"].to_list() == ["B", "B", "A"]
    assert recording.truth.rows() == [("t", "B"), ("u", "A")]
    assert recording.predictions.row(0) == ("t", "model", "B", 0.75, {"A": None, "tie": 0.25, "B": 0.75})
    assert "--ordered" in read_answers(answers).notes[0]


def test_each_question_takes_the_scale_that_has_its_labels(file):
    text = "task,worker,stars,better,spam,swapped\nt,a,2,A,no,better\nt,b,4.0,tie,yes,\n"
    options = Columns(questions="*", ordered="1..5;A,tie,B", tolerance=1)
    recording = read_answers(file(text), options)
    assert recording.choices()["questions"] == {
        "stars": {"labels": list("12345"), "ordered": True, "tolerance": 1},
        "better": {"labels": ["A", "tie", "B"], "ordered": True},
        "spam": {"labels": ["no", "yes"]},
    }
    assert recording.answers["swapped"].to_list() == [["better"], None]
    with pytest.raises(InputError, match="'true' is not the name of one of the ordered questions"):
        read_answers(file(text.replace("no,better", "no,true")), options)


def test_anonymous_replies_in_rows_are_paired_in_their_order(file):
    text = "task,question,label\nt,a,1\nt,a,2\nt,b,3\nt,b,4\n"
    labels = read_answers(file(text), Columns(questions="question")).answers["label"]
    assert labels.to_list() == [{"a": "1", "b": "3"}, {"a": "2", "b": "4"}]


def test_each_question_has_its_own_gold(file):
    text = "task,worker,spam,tone,gold_spam,tone_truth\nt,a,no,calm,yes,\nu,a,no,rude,,rude\n"
    truth = read_answers(file(text), Columns(questions="*")).truth
    assert truth.rows() == [("t", {"spam": "yes", "tone": None}), ("u", {"spam": None, "tone": "rude"})]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (Columns(label="spam", ordered="1..5"), "the labels 'no', 'yes', which are not on the scale"),
        (Columns(label="spam", tolerance=1), "the scale with --ordered"),
        (Columns(label="spam", ordered="5..1"), "give 2 to 101 steps"),
        (Columns(questions="spam,tone"), "there is no column 'spam,tone'"),
    ],
)
def test_options_that_do_not_fit_are_refused(file, options, message):
    with pytest.raises(InputError, match=message):
        read_answers(file(COLUMNS), options)


def test_a_list_that_an_export_leaves_blank_is_empty_unless_it_was_hidden(file):
    replies = [{"spam": "yes"}, {"spam": "no"}, {"spam": "yes", "why": ["ad"]}]
    why = {"labels": ["ad", "scam"], "multiple": True, "when": {"spam": "yes"}}
    policy = Policy(questions={"spam": {"labels": ["no", "yes"]}, "why": why})
    recording = read_answers(file(studio(("t", None, one) for one in replies)), policy=policy)
    assert [label["why"] for label in recording.answers["label"]] == [[], None, ["ad"]]


@pytest.mark.parametrize(
    ("stars", "message"),
    [
        (["1", "2", "#DIV/0!"], "'stars' has the labels '#DIV/0!'"),
        (["1E+00"] * 3, "no question has just the labels '1'"),
    ],
)
def test_a_stray_label_does_not_cost_a_question_its_order(stars, message):
    frame = pl.DataFrame({"task": "t", "worker": list("abc"), "stars": stars, "better": "A"})
    with pytest.raises(InputError, match=message):
        read_answers(frame, Columns(questions="stars,better", ordered="A,B;1..5"))


def test_a_star_passes_over_free_text_and_says_so():
    comments = [f"it is the {place}th of its kind that I see" for place in range(3)]
    frame = pl.DataFrame({"task": "t", "worker": list("abc"), "spam": "no", "comment": comments})
    recording = read_answers(frame, Columns(questions="*"))
    assert (list(recording.questions), recording.notes[0][:9]) == (["spam"], "'comment'")
