"""What `minanswers plan` measures a skill from: gold counts, a pilot file or a live queue."""

import re
from pathlib import Path
from typing import TYPE_CHECKING

from stream_app.cli.servers import open_reader
from stream_app.cli.shares import listed
from stream_app.errors import InputError
from stream_app.planner import Evidence
lazy from stream_app.formats import Columns
lazy from stream_app.kafka import PolicyVersion
lazy from stream_app.planner.live import queue_evidence
lazy from stream_app.planner.pilot import read_pilot

if TYPE_CHECKING:
    from stream_app.settings import Settings

RECENT_WORKERS = 10_000

_GOLD_COUNT = re.compile(r"(?:(.+)=)?([0-9]{1,15})/([0-9]{1,15})")


def from_gold(values: list[str]) -> Evidence:
    entries = [_GOLD_COUNT.fullmatch(entry) for entry in listed([re.sub(r"\s*([/=])\s*", r"\1", v) for v in values])]
    counts = [(entry[1], (int(entry[2]), int(entry[3]))) for entry in entries if entry]
    if len(counts) < len(entries):
        raise InputError("gold: give the right answers out of all answers, such as 41/50")
    by_type = {name: pair for name, pair in counts if name}
    if by_type and len(by_type) < len(counts):
        raise InputError("gold: give every count a task type of its own, or none")
    return Evidence.from_gold(by_type or [pair for _, pair in counts])


def from_pilot(pilot: Path, truth: Path | None, columns: Columns | None) -> Evidence:

    return read_pilot(pilot, truth, columns)


def from_queue(settings: Settings, latest: PolicyVersion) -> Evidence | None:

    reader = open_reader(settings)
    return queue_evidence(reader.load(latest.queue, workers=reader.recent_workers(latest.queue, RECENT_WORKERS)))
