"""Records of the events topic as columns, and those that become dead letters."""

import operator
from collections.abc import Sequence
from itertools import compress
from typing import Any, NamedTuple

from confluent_kafka import Message
from pydantic_core import from_json

from stream_app.events import DEFAULT_QUEUE, MAX_EVENT_BYTES, MAX_ID_LENGTH, DeadLetter

RESENT_HEADER = "minanswers-first-arrival"


class Records(NamedTuple):
    """As they lay in the events topic, also when they have been forwarded."""

    partitions: list[int]
    offsets: list[int]
    timestamps: list[int]
    """For a dead letter that was sent again, that of its first arrival."""
    resent: list[bool]
    keys: list[bytes | None]
    values: list[bytes | None]

    @classmethod
    def of(cls, messages: Sequence[Message]) -> Records:
        def column(method: Any) -> list[Any]:
            return list(map(method, messages))

        timestamps, resent = list(map(operator.itemgetter(1), column(Message.timestamp))), [False] * len(messages)
        headers = _headers(messages)
        for place, own in compress(enumerate(headers), headers) if any(headers) else ():
            for name, value in own:
                if name == RESENT_HEADER and value and value.isdigit() and len(value) < 19 and int(value):
                    timestamps[place], resent[place] = int(value), True
        places = column(Message.partition), column(Message.offset)
        return cls(*places, timestamps, resent, column(Message.key), column(Message.value))

    def at(self, places: Sequence[int]) -> Records:
        return Records._make(list(map(column.__getitem__, places)) for column in self)

    def where(self, kept: Sequence[bool]) -> Records:
        return Records._make(list(compress(column, kept)) for column in self)

    def extend(self, more: Records) -> None:
        columns: Any = self
        for column, further in zip(columns, more, strict=True):
            column.extend(further)


def _headers(messages: Sequence[Message]) -> list[Any]:
    """The client fails on a name that is not text, and crashes if it is asked for the same headers again."""
    headers: list[Any] = []
    rest = map(Message.headers, messages)
    while len(headers) < len(messages):
        try:
            headers.extend(rest)
        except UnicodeDecodeError, SystemError:
            headers.append(None)
    return headers


def dead_letter(letter_id: str, topic: str, records: Records, place: int, reason: str) -> DeadLetter:
    key, value = records.keys[place], records.values[place]
    try:
        fields = from_json(value) if value and len(value) <= MAX_EVENT_BYTES else None
    except ValueError:
        fields = None
    readable = {"queue": DEFAULT_QUEUE, **fields} if isinstance(fields, dict) else {}
    queue, task = (
        str(name)[:MAX_ID_LENGTH] if type(name := readable.get(wanted)) in (str, int) else None
        for wanted in ("queue", "task")
    )
    return DeadLetter(
        id=letter_id,
        reason=reason,
        topic=topic,
        partition=records.partitions[place],
        offset=records.offsets[place],
        timestamp=records.timestamps[place],
        queue=queue,
        task=task,
        key=key and key[:MAX_EVENT_BYTES],
        value=value and value[:MAX_EVENT_BYTES],
        truncated=max(len(key or b""), len(value or b"")) > MAX_EVENT_BYTES,
    )
