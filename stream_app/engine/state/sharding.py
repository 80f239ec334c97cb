"""Which shard a name belongs to: where Kafka's Java clients would put a record with that key."""

from collections.abc import Iterable

import numpy as np

from stream_app.engine.compiled import entry_point
from stream_app.engine.record import Table

_SEED, _MIX, _BITS = 0x9747B28C, 0x5BD1E995, 0xFFFFFFFF


def shards_of(names: Iterable[str], shards: int) -> Table:
    """
    >>> shards_of(["21", "foobar", "abc"], 1000).tolist()
    [340, 166, 107]
    """
    keys = list(map(str.encode, names))
    hashes = np.fromiter(map(len, keys), np.int64, len(keys))
    _murmur2(np.frombuffer(b"".join(keys), np.uint8), hashes)
    return hashes % shards


@entry_point
def _murmur2(text: Table, sizes: Table) -> None:
    """Replaces each key's size with its hash."""
    start = 0
    for key in range(len(sizes)):
        size = sizes[key]
        state = _SEED ^ size
        for at in range(0, size, 4):
            word = np.int64(0)
            for place in range(min(4, size - at)):
                word |= np.int64(text[start + at + place]) << 8 * place
            if size - at < 4:
                state = (state ^ word) * _MIX & _BITS
            else:
                word = word * _MIX & _BITS
                state = (state * _MIX ^ (word ^ word >> 24) * _MIX) & _BITS
        state = (state ^ state >> 13) * _MIX & _BITS
        sizes[key] = (state ^ state >> 15) & 0x7FFFFFFF
        start += size
