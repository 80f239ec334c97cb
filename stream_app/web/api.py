"""What can be asked over HTTP. Ids go in the query, where any text is safe: a path would lose `..` and `/`."""

import io
from collections.abc import Callable
from typing import Any, ClassVar, Literal, get_type_hints

import msgspec
from aiohttp import web
from pydantic import BaseModel, ConfigDict, Field

from stream_app.engine.views import Explanation, Status, Worker
from stream_app.errors import NotFoundError, checked
from stream_app.events import DEFAULT_QUEUE, Decision, ExpertTask, Id, WorkerOrder
from stream_app.formats import write_csv
from stream_app.formats.event_rows import expert_sheet
from stream_app.store.reader import Reader
from stream_app.web.replies import reply


class Query(BaseModel):
    model_config: ClassVar[ConfigDict] = ConfigDict(extra="forbid", use_attribute_docstrings=True, defer_build=True)


class QueuesQuery(Query):
    queue: Id | None = None
    """Only this queue."""


class QueueQuery(Query):
    queue: Id = DEFAULT_QUEUE


class TaskQuery(QueueQuery):
    task: Id


class OfferQuery(TaskQuery):
    worker: Id


class PageQuery(QueueQuery):
    offset: int = Field(0, ge=0, le=10**12)
    limit: int = Field(100, ge=1, le=10_000)


class WaitingQuery(PageQuery):
    wants: Literal["answers", "audit"] = "answers"


class WorkersQuery(QueueQuery):
    worker: Id | None = None
    """Only this worker."""
    question: str | None = None
    """Only their replies to this question, or label of a list: `spam`, `topics/price`."""
    sort: WorkerOrder = "skill"
    descending: bool = False
    limit: int = Field(100, ge=1, le=1000)


class Offer(msgspec.Struct):
    """Whether the worker's answer is worth buying."""

    wanted: bool


def decision(reader: Reader, query: TaskQuery) -> Decision:
    """A task's latest decision."""
    if not (found := reader.decisions(query.queue, [query.task])):
        raise NotFoundError(f"the queue {query.queue!r} holds no task {query.task!r}: it has had no event")
    return found[0]


def explanation(reader: Reader, query: TaskQuery) -> Explanation:
    """A task's answers, what each weighed, and why it stopped."""
    return reader.explain(query.queue, query.task)


def tasks(reader: Reader, query: WaitingQuery) -> list[Decision]:
    """The tasks that want more answers or an audit, longest waiting first."""
    return reader.waiting(query.queue, query.wants, query.offset, query.limit)


def experts(reader: Reader, query: PageQuery) -> list[ExpertTask]:
    """All that waits for an expert, oldest first. It does not show which tasks are checks."""
    return reader.for_experts(query.queue, query.offset, query.limit)


def sheet(reader: Reader, request: web.Request) -> web.Response:
    """The experts' list as CSV, with an empty column for the truth."""
    query, written = checked(PageQuery, dict(request.query)), io.BytesIO()
    write_csv(expert_sheet(query.queue, reader.rulebook(query.queue).policy, experts(reader, query)), written)
    return web.Response(body=written.getvalue(), content_type="text/csv", charset="utf-8")


def wants(reader: Reader, query: OfferQuery) -> Offer:
    """Whether this worker is wanted for this task."""
    return Offer(reader.wants(query.queue, query.task, query.worker))


def status(reader: Reader, query: QueuesQuery) -> list[Status]:
    """Each queue's throughput, saving, accuracy and open alerts."""
    return reader.statuses(query.queue)


def workers(reader: Reader, query: WorkersQuery) -> list[Worker]:
    """The workers, with their skill and confusion."""
    among = None if query.worker is None else [query.worker]
    return reader.workers(query.queue, query.sort, query.descending, query.limit, among, question=query.question)


class Endpoint:
    """A function's name is its path, and its annotations check the query and describe the reply."""

    def __init__(self, function: Callable[[Reader, Any], object]) -> None:
        hints = get_type_hints(function)
        self.function, self.path = function, f"/v1/{function.__name__}"
        self.query: type[Query] = hints["query"]
        self.output = hints["return"]

    def answer(self, reader: Reader, request: web.Request) -> web.Response:
        return reply(self.function(reader, checked(self.query, dict(request.query))))


_FUNCTIONS: list[Callable[[Reader, Any], object]] = [decision, explanation, tasks, experts, wants, status, workers]
ENDPOINTS = list(map(Endpoint, _FUNCTIONS))
