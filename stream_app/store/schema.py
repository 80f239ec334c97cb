"""Stored records describe themselves: each value names its schema, and is converted by its fields' names."""

import json
import zlib
from collections.abc import Iterable, Sequence
from typing import Any, get_args

import numpy as np

from stream_app.engine.record import Table
from stream_app.engine.state import layout
from stream_app.store.keys import SCHEMAS, Kind
from stream_app.store.shard import ShardView, unrestored
from stream_app.store.store import Store

Schema = dict[str, np.dtype[Any]]


def _parts(rows: str) -> list[tuple[str, np.dtype[Any]]]:
    return [(name, part.record) for name, part in layout.MODEL.items() if part.rows == rows]


RECORDS: Schema = {
    "task": layout.StoredTask.dtype,
    "entry": layout.StoredEntry.dtype,
    "verdict": layout.VERDICT,
    "evidence": layout.Evidence.dtype,
    # A row of each of the model's tables, side by side.
    **{rows: np.dtype(_parts(rows)) for rows in ("one", "label", "type", "worker")},
    "worker and label": np.dtype([("label", "<i2"), *_parts("worker and label")]),
}
DESCRIPTION = json.dumps({name: record.descr for name, record in RECORDS.items()}, separators=(",", ":"))
SCHEMA = zlib.crc32(DESCRIPTION.encode())

_known: dict[int, Schema] = {SCHEMA: RECORDS}


def parse_schema(description: str | bytes) -> Schema:
    def parse(fields: Any) -> Any:
        return (
            fields
            if isinstance(fields, str)
            else [(name, parse(kind), *map(tuple, shape)) for name, kind, *shape in fields]
        )

    return {name: np.dtype(parse(fields)) for name, fields in json.loads(description).items()}


def learn_schema(description: bytes) -> None:
    _known[zlib.crc32(description)] = parse_schema(description)


def schema_of(store: Store, number: int) -> Schema:
    """Every shard lists those of the releases that have owned it."""
    if number not in _known:
        for kind in get_args(Kind):
            for shard in range(store.shards):
                for description in ShardView(store, kind, shard).ask(("HVALS", SCHEMAS))[0]:
                    learn_schema(description)
        if number not in _known:
            raise unrestored(store)
    return _known[number]


def read_records(store: Store, name: str, schemas: Iterable[int], values: Sequence[bytes]) -> Table:
    """The records of all the values, end to end and as this release has them."""
    numbers = list(schemas)
    if numbers.count(SCHEMA) < len(numbers):
        values = [
            converted(np.frombuffer(value, schema_of(store, number)[name]), RECORDS[name]).tobytes()
            for number, value in zip(numbers, values, strict=True)
        ]
    return np.frombuffer(bytearray().join(values), RECORDS[name])


def converted(records: Table, record: np.dtype[Any]) -> Table:
    """
    >>> old = np.array([(7, [1, 2], 9)], [("seen", "<i2"), ("votes", "<i2", 2), ("gone", "<i2")])
    >>> new = converted(old, np.dtype([("added", "<i8"), ("votes", "<i8", 3), ("seen", "<i8")]))
    >>> [new[name].tolist() for name in new.dtype.names]
    [[0], [[1, 2, 0]], [7]]
    """
    result = np.zeros(records.shape, record)
    copy_by_name(result, records)
    return result


def copy_by_name(target: Table, source: Table) -> None:
    if target.ndim != source.ndim or (target.dtype.names is None) != (source.dtype.names is None):
        return
    shared = tuple(map(slice, map(min, target.shape, source.shape, strict=False)))
    if target.dtype.names is None:
        target[shared] = source[shared]
    for name in set(target.dtype.names or ()) & set(source.dtype.names or ()):
        copy_by_name(target[shared][name], source[shared][name])
