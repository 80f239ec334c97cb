"""Events over HTTP: checked, handed to Kafka, and if asked followed until they are decided."""

import asyncio
import io
import threading
import time
from codecs import BOM_UTF8
from collections.abc import Callable, Iterable
from concurrent.futures import Executor, ThreadPoolExecutor

import msgspec
from aiohttp import web
from pydantic import Field

from stream_app.errors import InputError, ServerError, at_place, checked
from stream_app.events import Decision, Event, parse_event
from stream_app.formats.event_rows import read_event_rows, read_expert_sheet
from stream_app.kafka import Cluster, Publisher
from stream_app.kafka.cluster import REQUEST_TIMEOUT, Offsets
from stream_app.policy import Policy
from stream_app.store.admission import admit, admit_sheet
from stream_app.store.reader import Reader
from stream_app.web.api import Query, QueueQuery
from stream_app.web.replies import problem, reply

MAX_BODY_BYTES = 1024 * 1024
MAX_WAIT_SECONDS = 60
SENDING_THREADS = 4  # apart from those that read, which go on while Kafka is away
FIRST_PAUSE, LONGEST_PAUSE = 0.002, 0.1  # seconds between looks at the cursors
JSON, CSV = "application/json", "text/csv"  # which no form on another site can claim


class PostQuery(Query):
    wait: float = Field(0, ge=0, le=MAX_WAIT_SECONDS)
    """How many seconds to wait for the decisions."""


class SheetQuery(PostQuery, QueueQuery):
    pass


class Receipt(msgspec.Struct):
    """Kafka has the events. Once they are decided, each of their tasks has its latest decision here."""

    accepted: int
    decisions: list[Decision] | None = None


class Poster:
    def __init__(self, cluster: Cluster, reader: Reader, reading_threads: Executor) -> None:
        self._cluster, self._reader, self._reading_threads = cluster, reader, reading_threads
        self.threads = ThreadPoolExecutor(SENDING_THREADS, "post")
        self._own = threading.local()

    async def post(self, request: web.Request) -> web.Response:
        """Send one event or an array of them. If one is wrong, none is sent."""
        query = checked(PostQuery, dict(request.query))
        if request.content_type not in (JSON, CSV):
            return problem(415, f"send the header `Content-Type: {JSON}`, or `{CSV}`")
        body = await request.read()

        def read() -> Iterable[Event]:
            events = _parse(body) if request.content_type == JSON else read_event_rows(io.BytesIO(body), self._policy)
            admit(self._reader, events)
            return events.values()

        return await self._deliver(read, query.wait)

    async def post_sheet(self, request: web.Request) -> web.Response:
        """Send the truths that are filled in. If one is wrong, none is sent."""
        query = checked(SheetQuery, dict(request.query))
        if request.content_type != CSV:
            return problem(415, f"send the header `Content-Type: {CSV}`")
        body = await request.read()

        def read() -> Iterable[Event]:
            truths = read_expert_sheet(io.BytesIO(body), query.queue, self._policy)
            admit_sheet(self._reader, truths)
            return truths.values()

        return await self._deliver(read, query.wait)

    def _policy(self, queue: str) -> Policy:
        return self._reader.rulebook(queue).policy

    async def _deliver(self, read: Callable[[], Iterable[Event]], wait: float) -> web.Response:
        loop = asyncio.get_running_loop()
        sending = loop.run_in_executor(self.threads, lambda: self._send(list(read())))
        try:
            events, ends = await asyncio.wait_for(sending, 3 * REQUEST_TIMEOUT)
        except TimeoutError:
            raise ServerError("Kafka has not confirmed the events: send them again") from None

        deadline, pause = time.monotonic() + wait, FIRST_PAUSE
        while time.monotonic() < deadline:
            await asyncio.sleep(pause)
            decisions = await loop.run_in_executor(self._reading_threads, self._decisions, events, ends)
            if decisions is not None:
                return reply(Receipt(len(events), decisions))
            pause = min(1.5 * pause, LONGEST_PAUSE)
        return reply(Receipt(len(events)), 202)

    def _send(self, events: list[Event]) -> tuple[list[Event], Offsets]:
        if not hasattr(self._own, "publisher"):
            self._own.publisher = Publisher(self._cluster, receipts=True)
        self._own.publisher.send_events(events)
        return events, self._own.publisher.wait()

    def _decisions(self, events: list[Event], ends: Offsets) -> list[Decision] | None:
        """None until the service, on whichever instance, has committed past the events."""
        try:
            if ends and any(self._reader.lag(ends).values()):
                return None
            tasks: dict[str, list[str]] = {}
            for queue, task in dict.fromkeys((event.queue, event.task) for event in events):
                tasks.setdefault(queue, []).append(task)
            return [decision for queue, some in tasks.items() for decision in self._reader.decisions(queue, some)]
        except ServerError:
            return None  # the events are safe, and an error would say otherwise


def _parse(body: bytes) -> dict[str, Event]:
    """By place."""
    body = body.removeprefix(BOM_UTF8)  # a file from Windows
    if not body.lstrip().startswith(b"["):
        return {"": parse_event(body)}
    try:
        records = msgspec.json.decode(body, type=list[msgspec.Raw])
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"not JSON: {error}") from None
    events = {}
    for number, record in enumerate(records, 1):
        place = f"event {number} of {len(records)}" * (len(records) > 1)
        try:
            events[place] = parse_event(bytes(record))
        except InputError as error:
            raise at_place(place, error) from None
    return events
