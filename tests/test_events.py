"""The event parser: anything at all is either an event that the engine can take, or an InputError."""

import json
from contextlib import suppress

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_app import Engine, Policy
from stream_app.commit.intake import Records, dead_letter
from stream_app.errors import InputError
from stream_app.events import EVENT_TYPES, DeadLetter, event_json, parse_event, parse_fields
from tests.streams import LABELS, events

scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(), max_size=300)
values = st.recursive(scalars, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=4)
ids = st.text(min_size=1, max_size=8) | st.integers()
fields = st.fixed_dictionaries(
    {"task": ids, "label": st.sampled_from(LABELS)},
    optional={
        "type": st.sampled_from(list(EVENT_TYPES)),
        "worker": ids,
        "id": ids,
        "probabilities": st.dictionaries(st.sampled_from([*LABELS, "prediction"]), st.floats(0, 1.1)),
        "time": st.datetimes().map(str) | st.integers() | st.floats(),
    },
)
names = st.sampled_from(["type", "task", "worker", "label", "queue", "task_type", "time", "id", "other"])
objects = st.builds(dict.__or__, fields, st.dictionaries(names, values, max_size=1)).map(json.dumps).map(str.encode)
damaged = st.builds(lambda raw, at, more: raw[:at] + more + raw[at + 1 :], objects, st.integers(0, 60), st.binary())
records = objects | damaged | st.binary()


@settings(max_examples=600)
@given(records)
def test_a_record_is_an_event_that_can_be_decided_or_has_a_dead_letter(raw):
    try:
        event = parse_event(raw)
    except InputError as error:
        with pytest.raises(InputError):
            parse_fields(raw)
        records = Records([0], [0], [0], [False], [raw], [raw])
        letter = msgspec.json.encode(dead_letter("id", "topic", records, 0, str(error)))
        assert msgspec.json.decode(letter, type=DeadLetter).value == raw
        return
    assert parse_fields(raw) == vars(event)
    assert event.task == str(json.loads(raw)["task"])
    assert parse_event(event_json(event)) == event
    with suppress(InputError):  # an unknown label
        assert msgspec.json.encode(Engine(Policy(labels=LABELS), event.queue).observe(event))


@given(events)
def test_an_event_survives_the_wire(event):
    assert parse_event(event_json(event)) == event
    assert parse_fields(event_json(event)) == vars(event)


def test_an_answer_may_have_the_label_prediction():
    assert parse_fields(b'{"task": 1, "worker": "ann", "label": "prediction"}')["type"] == "answer"


@pytest.mark.parametrize("parse", [parse_event, parse_fields])
@pytest.mark.parametrize("name", ["worker_id", "workerId", "Worker", "worker ", "wroker", "annotator_email"])
def test_an_answer_whose_worker_is_misnamed_is_refused_with_that_name(parse, name):
    with pytest.raises(InputError, match=f"there is '{name}'"):
        parse(b'{"task": 1, "label": "cat", "%b": "ann"}' % name.encode())


@pytest.mark.parametrize("more", ['"worker": null, "worker_id": 7', '"worker_id": null', '"work": 1, "worker_age": 30'])
def test_an_answer_can_still_be_anonymous(more):
    assert parse_fields(b'{"task": 1, "label": "cat", %b}' % more.encode())["worker"] is None
