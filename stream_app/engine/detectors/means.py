"""Running means that forget."""

from stream_app.engine.compiled import kernel
from stream_app.engine.detectors.records import Mean, Stratum
from stream_app.engine.record import Table

RECENCY = 0.5  # the n-th observation weighs n to this power, so that a poor start is soon forgotten


@kernel
def add(mean: Mean | Stratum, keep: float, weight: float, total: float) -> None:
    mean.weight = keep * mean.weight + weight
    mean.total = keep * mean.total + total


@kernel
def kept(count: float) -> float:
    """The share of a long-run mean that stays at its `count`-th observation."""
    return (count - 1) / (count + RECENCY)


@kernel
def follow(mean: Table, latest: Table, pace: float, length: int) -> None:
    for place in range(min(length, len(mean))):
        mean[place] += pace * (latest[place] - mean[place])
