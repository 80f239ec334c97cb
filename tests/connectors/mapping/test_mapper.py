import io
import json
import tomllib
import uuid
from datetime import UTC, datetime

import fastavro
import pytest

from stream_app.connectors.mapping.mapper import Mapper, hashed
from stream_app.connectors.mapping.rules import Mapping
from stream_app.errors import InputError, ServerError, checked
from stream_app.events import parse_event
from stream_app.settings import Settings
from tests.servers.listener import listening

ANSWERS = """
[[events]]
topic = "work"
task = "item"
worker = "user.id"
label = "result.0"
time = "at"
queue = { value = "pets" }
"""
RECORD = {"item": 7, "user": {"id": "ann"}, "result": ["cat"]}


def mapper(text=ANSWERS, **settings):
    return Mapper(checked(Mapping, tomllib.loads(text)), Settings(**settings))


def mapped(mapper, record, offset=5, key=None):
    value = json.dumps(record).encode() if isinstance(record, dict) else record
    return [parse_event(event) for _, event in mapper.events("work", 2, offset, 1000, key, value)]


def test_fields_come_from_paths_and_constants():
    (event,) = mapped(mapper(), RECORD | {"at": "2026-01-02T03:04:05Z"})
    assert (event.type, event.queue, event.task, event.worker, event.label) == ("answer", "pets", "7", "ann", "cat")
    assert event.time == datetime(2026, 1, 2, 3, 4, 5, tzinfo=UTC)


def test_a_record_that_is_read_again_has_the_same_id_and_no_other_has():
    first, again, other = (mapped(mapper(), RECORD, offset)[0].id for offset in (5, 5, 6))
    assert first == again != other


def test_every_rule_that_takes_a_record_gives_an_event():
    text = f"""{ANSWERS}where.kind = ["made", "edited"]
[[events]]
topic = "work"
type = "truth"
where = {{ user.expert = true }}
task = "$key"
label = {{ path = ["odd.name"] }}
"""
    both = RECORD | {"kind": "made", "user": {"id": "ann", "expert": True}, "odd.name": "dog"}
    answer, truth = mapped(mapper(text), both, key=b"t9")
    assert (answer.label, truth.type, truth.task, truth.label) == ("cat", "truth", "t9", "dog")
    assert answer.id != truth.id
    assert mapped(mapper(text), RECORD | {"kind": "viewed"}) == mapped(mapper(text), None) == []


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        (RECORD | {"user": {"name": "ann"}}, "work, partition 2, offset 5: worker: the record has nothing at user.id"),
        (RECORD | {"result": "cat"}, "label: the record has nothing at result.0"),
        (RECORD | {"result": ["x" * 2_000_000]}, "the limit is 65536"),
        (RECORD | {"item": {"a": 1}}, "task: must be text"),
        (b"[1]", "task: the record has nothing at item"),
        (b"\xff", "offset 5: not JSON"),
        (b"[" * 100_000, "not JSON"),
    ],
    ids=range(7),
)
def test_what_cannot_be_mapped_is_a_dead_letter_with_its_cause(record, cause):
    with pytest.raises(InputError, match=cause):
        mapped(mapper(), record)


def test_hashed_workers_depend_on_the_secret_and_their_ids_go_nowhere():
    text = ANSWERS.replace('"user.id"', '{ path = "user.id", hash = true }')
    one, other = mapper(text, hash_key="1" * 16), mapper(text, hash_key="2" * 16)
    assert (
        mapped(one, RECORD)[0].worker == hashed(Settings(hash_key="1" * 16), "ann") != mapped(other, RECORD)[0].worker
    )
    for record in (RECORD, RECORD | {"result": []}, RECORD | {"user": {"id": ["ann"]}}):
        assert "ann" not in str(one.events("work", 0, 0, 0, b"ann", json.dumps(record).encode()))
    with pytest.raises(InputError, match="MINANSWERS_HASH_KEY"):
        mapper(text)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("worker =", "worker_id =", "has no field 'worker_id'"),
        ('label = "result.0"', "", "needs label"),
        ('"item"', "7", "task: must be a path"),
        ('"item"', '""', "task: must be a path"),
        ('"item"', '{ path = "item", hash = true }', "only the path of a worker"),
        ('"work"', '"minanswers.events"', "cannot be mapped itself"),
        ('"work"', '"work"\nformat = "avro"', "MINANSWERS_SCHEMA_REGISTRY"),
    ],
)
def test_a_wrong_mapping_is_refused_with_its_cause(old, new, cause):
    with pytest.raises(InputError, match=cause):
        mapper(ANSWERS.replace(old, new))


USER = {"type": "record", "name": "User", "fields": [{"name": "id", "type": ["null", "string"]}]}
WORK = {
    "type": "record",
    "name": "Work",
    "fields": [
        {"name": "item", "type": "long"},
        {"name": "user", "type": "User"},
        {"name": "result", "type": {"type": "array", "items": "string"}},
        {"name": "at", "type": {"type": "long", "logicalType": "timestamp-millis"}},
    ],
}


def test_avro_is_read_by_its_registered_schema_and_waits_for_a_registry_that_is_down():
    named, data, status = {}, io.BytesIO(), [503]
    fastavro.parse_schema(USER, named)
    fastavro.schemaless_writer(data, fastavro.parse_schema(WORK, named), RECORD | {"at": 86_400_000})
    pages = {
        "/schemas/ids/3": {"schema": json.dumps(WORK), "references": [{"name": "User", "subject": "u", "version": 1}]},
        "/subjects/u/versions/1": {"schema": json.dumps(USER), "subject": "u", "version": 1, "id": 1},
    }

    def registry(path, body, headers):
        assert headers["Authorization"] == "Basic dTpw"
        page = pages.get(path.partition("?")[0])
        return (status[0], page) if page else (404, {"error_code": 40403, "message": "Schema not found"})

    with listening(registry) as url:
        avro = mapper(f'{ANSWERS}format = "avro"', schema_registry=url.replace("//", "//u:p@"))
        record = b"\0\0\0\0\3" + data.getvalue()
        with pytest.raises(ServerError, match="503"):
            mapped(avro, record)
        status[0] = 200
        (event,) = mapped(avro, record)
        assert (event.task, event.worker, event.label) == ("7", "ann", "cat")
        assert event.time == datetime(1970, 1, 2, tzinfo=UTC)
        for bad, cause in {record[:-4]: "not Avro of its", b"{}": "not Avro from", b"\0\0\0\0\4.": "not have"}.items():
            with pytest.raises(InputError, match=cause):
                mapped(avro, bad)


def test_an_avro_uuid_is_hashed_and_compared_as_its_text():
    kind = {"type": "string", "logicalType": "uuid"}
    schema, ann, data = USER | {"fields": [{"name": "id", "type": kind}]}, str(uuid.UUID(int=7)), io.BytesIO()
    fastavro.schemaless_writer(data, schema, {"id": ann})
    text = f"""events = [{{ topic = "work", format = "avro", where.id = "{ann}", task = "id", label.value = "cat", \
        worker = {{ path = "id", hash = true }} }}]"""
    with listening(lambda *_: (200, {"schema": json.dumps(schema)})) as url:
        (event,) = mapped(mapper(text, schema_registry=url, hash_key="1" * 16), b"\0\0\0\0\1" + data.getvalue())
    assert (event.task, event.worker) == (ann, hashed(Settings(hash_key="1" * 16), ann))


def test_a_label_can_be_a_list_an_object_or_a_path_for_each_question():
    record = RECORD | {"form": {"tags": [], "side": "A"}, "flip": True}
    for source, label in {
        '"result"': ["cat"],
        '"form"': record["form"],
        '{ questions = { pets = "result", better = "form.side", tone = "form.tone" } }': {
            "pets": ["cat"],
            "better": "A",
        },
    }.items():
        (event,) = mapped(mapper(ANSWERS.replace('"result.0"', source) + 'swapped = "flip"'), record)
        assert (event.label, event.swapped) == (label, True)
    assert mapped(mapper(ANSWERS + 'swapped = { value = ["better"] }'), record)[0].swapped == ["better"]
    with pytest.raises(InputError, match="nothing at the path of any question"):
        mapped(mapper(ANSWERS.replace('"result.0"', '{ questions = { tone = "form.tone" } }')), record)
