"""From a queue's history to the points of its charts."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from stream_app.store.history import PERIODS, Sample

POINTS = 60
LEAST_TASKS = 20  # for a point of cost: open tasks' answers are paid before they settle, which swamps fewer


def fitting_period(samples: Sequence[Sample]) -> str:
    """The shortest that has them all, short of the longest."""
    *shorter, usual, _ = PERIODS
    return next((name for name in shorter if samples[-1].time - samples[0].time <= PERIODS[name]), usual)


def trends(samples: Sequence[Sample], period: str) -> dict[str, Any]:
    """The last sample is the present. A queue that did not change was not sampled, so a level holds until the next."""
    end = samples[-1].time
    start = max(end - PERIODS[period], samples[0].time)
    step = max(end - start, 1) / POINTS
    lasts = {max((sample.time - start) // step + 1, 0): sample for sample in samples[1:]}
    points = list(({0: samples[0]} | lasts).values())

    stops = points[:1]
    for sample in points[1:]:
        if sample.settled - stops[-1].settled >= LEAST_TASKS:
            stops.append(sample)
    costs = [
        {
            "from": 1000 * max(before.time, start),
            "to": 1000 * after.time,
            **{
                source: (spent - before.spent_on[source]) / (after.settled - before.settled)
                for source, spent in after.spent_on.items()
            },
        }
        for before, after in pairwise(stops)
    ]
    levels = [
        {"time": 1000 * max(s.time, start), "target": s.target, "bound": s.bound or None, "audited": s.audited}
        | {"skill": s.pool_skill}
        for s in points
    ]
    return {"start": 1000 * start, "end": 1000 * end, "levels": levels, "costs": costs}


def before_shift(samples: Sequence[Sample], alerted: float, checks: int) -> Sample | None:
    """The alert comes so many checks after the shift, and each check takes at least one answer."""
    earlier = [sample for sample in samples if sample.time < alerted and any(sample.skills)]
    safe = [sample for sample in earlier if sample.answers <= earlier[-1].answers - checks]
    return safe[-1] if safe else next(iter(earlier), None)
