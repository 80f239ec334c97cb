"""The CPU time of an answer to five questions, beside that of an answer to one, through each interface."""

import time
from collections.abc import Callable
from functools import partial

from benchmarks.load import Load
from benchmarks.measuring import ratios, servers, show
from benchmarks.service import measure
from stream_app import Engine
from stream_app.events import parse_event

ROUNDS, EVENTS, BATCH = 3, 100_000, 1000
LOADS = Load(), Load(questions=5)


def in_library(load: Load, batch: int) -> float:
    """From the record's bytes to its decision."""
    records, engine = [value.encode() for _, value in load.records(EVENTS, "t")], Engine(load.policy, "q0")
    engine.observe(parse_event(records[0]))
    began = time.process_time()
    for start in range(0, EVENTS, batch):
        engine.observe_all(list(map(parse_event, records[start : start + batch])))
    return (time.process_time() - began) / EVENTS


def compare(name: str, seconds: Callable[[Load], float]) -> None:
    one, five = zip(*(map(seconds, LOADS) for _ in range(ROUNDS)), strict=True)
    show(name, ratios(five, one))
    show("  five questions", [1e6 * each for each in five], "microseconds")


def main() -> None:
    compare("library, one at a time", partial(in_library, batch=1))
    compare(f"library, {BATCH:,} at a time", partial(in_library, batch=BATCH))
    with servers() as where:
        compare("service", lambda load: 1 / measure("minanswers", load, EVENTS, *where).per_cpu_second)


if __name__ == "__main__":
    main()
