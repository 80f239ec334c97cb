"""Whether the figures in Redis are current. A page waits only a moment for Kafka, and then says that it is away."""

import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import suppress

from stream_app.errors import ServerError
from stream_app.kafka import Cluster
from stream_app.kafka.cluster import Offsets
from stream_app.kafka.incidents import Incident, IncidentLog
from stream_app.store.reader import Reader

KAFKA_SECONDS = 2
LATE_SECONDS = 5  # for which an event may wait before the figures count as behind


class _Errand[Result]:
    """One call at a time, which all who ask meanwhile share. So a server that hangs holds up only one thread."""

    def __init__(self, threads: Executor, call: Callable[[], Result]) -> None:
        self._threads, self._call, self._lock = threads, call, threading.Lock()
        self._running: Future[Result] | None = None
        self._deadline = 0.0

    def result(self) -> Result:
        with self._lock:
            if self._running is None or self._running.done():
                self._running, self._deadline = self._threads.submit(self._call), time.monotonic() + KAFKA_SECONDS
            running, seconds = self._running, self._deadline - time.monotonic()
        return running.result(max(seconds, 0))


class Pulse:
    def __init__(self, cluster: Cluster, reader: Reader, is_ready: Callable[[], bool]) -> None:
        self._cluster, self._reader, self._is_ready = cluster, reader, is_ready
        self.threads, self._incidents = ThreadPoolExecutor(2, "pulse"), IncidentLog(cluster)
        self._looking = _Errand(self.threads, self._look)
        self._reading = _Errand(self.threads, self._incidents.catch_up)
        self._ends: deque[tuple[float, Offsets]] = deque()

    def incidents(self, queue: str) -> list[Incident]:
        """As far as they could be read."""
        with suppress(TimeoutError, ServerError):
            self._reading.result()
        return self._incidents.known(queue)

    def trouble(self) -> str:
        """Why the figures may be out of date, or nothing."""
        try:
            overdue = self._looking.result()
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
        while len(ends) > 1 and now - ends[1][0] > LATE_SECONDS:
            ends.popleft()
        return ends[0][1] if now - ends[0][0] > LATE_SECONDS else {}
