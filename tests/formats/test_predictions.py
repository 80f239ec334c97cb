import json

import pytest

from stream_app import InputError
from stream_app.backtest import backtest
from stream_app.events import parse_event
from stream_app.formats import read_answers
from stream_app.formats.outgoing import as_events
from stream_app.formats.predictions import read_predictions
from stream_app.formats.wire import as_records

SPREAD = [("1", "model", "dog", 0.8, {"cat": 0.2, "dog": 0.8})]


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("task,cat,dog\n1,0.2,0.8\n2,,\n", SPREAD),
        ("Task ID;cat;dog\n1;0,2;0,8\n", SPREAD),
        ("task,text,cat,dog\n1,woof,20%,80 %\n", SPREAD),
        (",task,label,answers,p_cat,p_dog\n0,1,dog,3,0.2,0.8\n", SPREAD),
        ("task,label,tokens,seconds\n1,cat,30,2\n1,dog,30,2\n", [("1", "model", "dog", None)]),
        (
            "task,model,prediction,confidence\n1,a,cat,0.9\n1,b,dog,\n",
            [("1", "a", "cat", 0.9), ("1", "b", "dog", None)],
        ),
    ],
)
def test_each_shape_is_read(tmp_path, text, rows):
    (file := tmp_path / "model.csv").write_text(text)
    assert read_predictions(file).rows() == rows


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("task,cat,dog\n1,0.2,0.8\n2,0.2,0.2\n", "row 3 has probabilities that do not add up to 1"),
        ("task,cat,dog\n1,0.2,0.8\n2,high,0.2\n", "row 3 has no probability .* 'cat'"),
        ("task,cat,dog\n1,nan,0.8\n", "row 2 has no probability"),
        ("task,label,confidence\n1,cat,90\n", "row 2 has no probability like 0.9 or 90%"),
        ("task,label\n1,cat\n,dog\n", "row 3 has no task"),
        ("task,score\n1,0.9\n", "predictions need a task column, and a label column"),
    ],
)
def test_what_cannot_be_read_is_named(tmp_path, text, message):
    (file := tmp_path / "model.csv").write_text(text)
    with pytest.raises(InputError, match=f"model.csv: {message}"):
        read_predictions(file)


EVENTS = [
    {"type": "prediction", "task": "t1", "probabilities": {"dog": 0.6, "cat": 0.4}},
    {"type": "prediction", "task": "t1", "probabilities": {"cat": 0.7}},
    {"type": "prediction", "task": "t1", "model": "llm", "label": "Dog", "confidence": 0.9, "paid": 0.001},
    {"task": "t1", "worker": "ann", "label": "dog"},
]


def test_predictions_among_events_are_sent_whole_and_the_last_of_each_model_holds(tmp_path):
    (file := tmp_path / "events.jsonl").write_text("\n".join(map(json.dumps, EVENTS)))
    recording = read_answers(file)
    sent = [parse_event(text.encode()) for _, text in as_records(as_events(recording, False, None))]
    assert sent == [parse_event(json.dumps(event).encode()) for event in EVENTS]
    assert recording.predictions.select("model", "label", "confidence").rows() == [
        ("model", "cat", 0.7),
        ("llm", "Dog", 0.9),
    ]
    assert backtest(file).played.tasks["predictions"].tolist() == [2]
