"""The latest incidents of each queue, from the alerts topic, whose timestamps say when they began and ended."""

import threading
from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple

import msgspec

from stream_app.events import Alert
from stream_app.kafka.cluster import Cluster, Offsets
from stream_app.kafka.reading import read

LOOK_BACK = 20_000  # alerts
KEPT = 200  # incidents of each queue


class Incident(NamedTuple):
    alert: Alert
    began: datetime
    ended: datetime | None = None
    resolution: Alert | None = None


class IncidentLog:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self._lock = cluster, threading.Lock()
        self._positions: Offsets = {}
        self._incidents: dict[str, dict[str, Incident]] = {}

    def recent(self, queue: str) -> list[Incident]:
        self.catch_up()
        return self.known(queue)

    def known(self, queue: str) -> list[Incident]:
        """Newest first. It never waits for Kafka."""
        return list(self._incidents.get(queue, {}).copy().values())[::-1]

    def catch_up(self) -> None:
        ends = self._cluster.end_offsets("alerts")
        with self._lock:
            if ends != self._positions:
                self._read_to(ends)

    def _read_to(self, ends: Offsets) -> None:
        firsts = self._cluster.first_offsets("alerts")
        starts = {p: max(firsts[p], self._positions.get(p, 0), end - LOOK_BACK) for p, end in ends.items()}
        for records in read(self._cluster, "alerts", starts, ends):
            for record in records:
                with suppress(msgspec.DecodeError):  # not ours
                    alert = msgspec.json.decode(record.value() or b"", type=Alert)
                    self._add(alert, datetime.fromtimestamp(record.timestamp()[1] / 1000, UTC))
        self._positions = {p: max(starts[p], end) for p, end in ends.items()}

    def _add(self, alert: Alert, time: datetime) -> None:
        """An alert may be published twice, and the first time counts."""
        incidents = self._incidents.setdefault(alert.queue, {})
        if alert.status == "firing":
            incidents.setdefault(alert.incident, Incident(alert, time))
        elif (known := incidents.get(alert.incident)) and not known.ended:
            incidents[alert.incident] = known._replace(ended=time, resolution=alert)
        if len(incidents) > KEPT:
            del incidents[next(iter(incidents))]
