"""One record of theirs in, events out."""

import hashlib
import zlib
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any
from uuid import UUID

import msgspec

from stream_app.connectors.mapping.rules import KEY, Mapping, Rule
from stream_app.errors import InputError
from stream_app.events import EVENT_TYPES, MAX_EVENT_BYTES, UNMAPPED
from stream_app.settings import Settings
lazy from stream_app.connectors.mapping import avro
lazy from stream_app.connectors.mapping.avro import AvroReader

_MISSING: Any = object()
_decode_json, _encode = msgspec.json.Decoder().decode, msgspec.json.Encoder().encode


def hashed(settings: Settings, worker: str) -> str:
    """With a secret, since anyone could hash a list of e-mail addresses."""
    if settings.hash_key is None:
        raise InputError("hashing workers needs a secret: set MINANSWERS_HASH_KEY, and never change it")
    return hashlib.blake2b(
        worker.encode(), digest_size=12, key=hashlib.sha256(settings.hash_key.get_secret_value().encode()).digest()
    ).hexdigest()


class Mapper:
    def __init__(self, mapping: Mapping, settings: Settings) -> None:
        if own := [topic for topic in mapping.topics if topic == settings.topic("events")]:
            raise InputError(f"{own[0]} is where mapped events go, so it cannot be mapped itself")
        self._rules = {
            topic: [_Extractor(rule, settings) for rule in mapping.events if rule.topic == topic]
            for topic in mapping.topics
        }
        self._marks = {topic: f"{zlib.crc32(topic.encode()):x}" for topic in mapping.topics}
        self._decoders: dict[str, Callable[[bytes], Any]] = dict.fromkeys(mapping.topics, _read_json)
        self.avro: AvroReader | None = None
        if topics := [topic for topic, format in mapping.topics.items() if format == "avro"]:
            self.avro = avro.AvroReader(settings)
            self._decoders |= dict.fromkeys(topics, self.avro)

    def events(
        self, topic: str, partition: int, offset: int, time: int, key: bytes | None, value: bytes | None
    ) -> list[tuple[str, bytes]]:
        """Keys and values for the events topic. What cannot be mapped goes there too, to become a dead letter.

        Each event's id comes from its record's place, so that a record that is read again is a repeat.
        """
        if value is None:  # a tombstone
            return []
        try:
            record = self._decoders[topic](value)
        except InputError as error:
            return [_unmapped({}, f"{topic}, partition {partition}, offset {offset}: {error}")]
        events = []
        for number, rule in enumerate(self._rules[topic]):
            if rule.conditions and not rule.takes(record, key):
                continue
            event = rule.constants.copy()
            try:
                rule.fill(event, record, key)
                if "id" not in event:
                    event["id"] = f"{self._marks[topic]}-{partition}-{offset}-{time}-{number}"
                elif number:
                    event["id"] = f"{event['id']}-{number}"
                if len(encoded := _encode(event)) > MAX_EVENT_BYTES:
                    raise InputError(f"the event has {len(encoded)} bytes, and the limit is {MAX_EVENT_BYTES}")
                events.append((str(event["task"]), encoded))
            except InputError as error:
                events.append(_unmapped(event, f"{topic}, partition {partition}, offset {offset}: {error}"))
        return events


class _Extractor:
    """A rule, prepared for speed."""

    def __init__(self, rule: Rule, settings: Settings) -> None:
        self.conditions = [(path.split("."), wanted) for path, wanted in rule.where.items()]
        self.constants: dict[str, Any] = {} if rule.type == "answer" else {"type": rule.type}
        self.constants |= {name: source.value for name, source in rule.sources.items() if source.value is not None}
        fields = EVENT_TYPES[rule.type].model_fields
        # Without its worker an answer would count as anonymous, and without its queue go to another.
        self._paths = [
            (name, source.path, fields[name].is_required() or name in ("worker", "queue"))
            for name, source in sorted(rule.sources.items(), key=lambda field: field[0] not in ("queue", "task"))
            if source.path
        ]
        self._questions = [(name, source.questions) for name, source in rule.sources.items() if source.questions]
        self._hash = None
        if any(source.hash for source in rule.sources.values()):
            self._hash = lru_cache(100_000)(partial(hashed, settings))
            self._hash("")  # so that a missing secret shows at the start

    def takes(self, record: Any, key: bytes | None) -> bool:
        return all(_find(record, key, steps) in wanted for steps, wanted in self.conditions)

    def fill(self, event: dict[str, Any], record: Any, key: bytes | None) -> None:
        for name, steps, needed in self._paths:
            try:
                found = record
                for step in steps:
                    found = found[step]
            except LookupError, TypeError:
                found = _find(record, key, steps)
            if needed and found is _MISSING:
                raise InputError(f"{name}: the record has nothing at {'.'.join(steps)}")
            if needed or not (found is None or found is _MISSING):
                event[name] = found
        for name, questions in self._questions:
            # A reply that the record lacks is left out, since in a truth null would withdraw one.
            replies = {question: _find(record, key, source.path or []) for question, source in questions.items()}
            event[name] = {question: said for question, said in replies.items() if said is not _MISSING}
            if not event[name]:
                raise InputError(f"{name}: the record has nothing at the path of any question")
        if self._hash and (worker := event["worker"]) is not None:
            if type(worker) not in (str, int, UUID) or worker == "":
                raise InputError("worker: must be text or a whole number")
            event["worker"] = self._hash(str(worker))


def _find(record: Any, key: bytes | None, steps: list[str]) -> Any:
    if steps[0] == KEY:
        try:
            return _MISSING if key is None else key.decode()
        except UnicodeDecodeError:
            return _MISSING
    try:
        for step in steps:
            record = record[int(step) if isinstance(record, list) else step]
    except LookupError, TypeError, ValueError:
        return _MISSING
    return str(record) if type(record) is UUID else record  # Avro has such a type


def _read_json(value: bytes) -> Any:
    try:
        return _decode_json(value)
    except (ValueError, RecursionError) as error:
        raise InputError(f"not JSON: {error}") from None


def _unmapped(event: dict[str, Any], reason: str) -> tuple[str, bytes]:
    """It holds nothing of the record but its queue and task: the rest may be private."""
    known = {name: str(event[name])[:256] for name in ("queue", "task") if type(event.get(name)) in (str, int)}
    return known.get("task", ""), _encode({"type": UNMAPPED, **known, "reason": reason})
