"""Random draws that every instance and every replay agree on."""

import zlib
from collections.abc import Iterable
from itertools import repeat

import numpy as np

from stream_app.engine.compiled import kernel
from stream_app.engine.state.layout import Task

AUDIT_DRAW, PROBE_DRAW, ROUNDING_DRAW, ESCALATION_DRAW = 1, 2, 3, 4


def task_hashes(queue: str, tasks: Iterable[str]) -> list[int]:
    seed = zlib.crc32(queue.encode() + b"\0")
    return list(map(zlib.crc32, map(str.encode, tasks), repeat(seed)))


@kernel
def draw(task: Task, purpose: int) -> float:
    """Uniform in [0, 1), and independent between purposes. The mixing is SplitMix64's."""
    bits = np.uint64(task.hash) + np.uint64(purpose) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float(bits >> np.uint64(11)) / 2.0**53
