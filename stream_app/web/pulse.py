"""Whether the figures in Redis are current. A page waits only a moment for Kafka, and then says that it is away."""

import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

from stream_app.errors import ServerError
from stream_app.kafka import Cluster
from stream_app.kafka.cluster import Offsets
from stream_app.kafka.incidents import IncidentLog
from stream_app.store.reader import Reader

KAFKA_SECONDS = 2
LATE_SECONDS = 5  # for which an event may wait before the figures count as behind


class Pulse:
    def __init__(self, cluster: Cluster, reader: Reader, is_ready: Callable[[], bool]) -> None:
        self._cluster, self._reader, self._is_ready = cluster, reader, is_ready
        self.incidents = IncidentLog(cluster)
        self.thread, self._lock = ThreadPoolExecutor(1, "pulse"), threading.Lock()
        self._looking: Future[Offsets] | None = None
        self._deadline = 0.0
        self._ends: deque[tuple[float, Offsets]] = deque()

    def trouble(self) -> str:
        """Why the figures may be out of date, or nothing. It also brings `incidents` up to date."""
        with self._lock:
            if self._looking is None or self._looking.done():
                self._looking, self._deadline = self.thread.submit(self._look), time.monotonic() + KAFKA_SECONDS
            looking, seconds = self._looking, self._deadline - time.monotonic()
        try:
            overdue = looking.result(max(seconds, 0))
        except TimeoutError, ServerError:
            return "Kafka does not answer, so no event is being decided."
        try:
            late = sum(self._reader.lag(overdue).values())
        except ServerError:
            return "Redis does not answer, so no event is being decided."
        if not self._is_ready():
            return "This instance is not deciding events. Its log says why."
        return f"The service is behind: {late:,} of the events have waited over {LATE_SECONDS} seconds." if late else ""

    def _look(self) -> Offsets:
        """Returns where the events ended a while ago."""
        ends, now = self._ends, time.monotonic()
        ends.append((now, self._cluster.end_offsets("events")))
        self.incidents.catch_up()
        while len(ends) > 1 and now - ends[1][0] > LATE_SECONDS:
            ends.popleft()
        return ends[0][1] if now - ends[0][0] > LATE_SECONDS else {}
