"""The dashboard's pages. dashboard.js draws their charts and keeps them fresh."""

import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Literal, get_type_hints

from aiohttp import web
from pydantic import Field

from stream_app.engine.views import Explanation, Status, own_targets
from stream_app.errors import NotFoundError, checked
from stream_app.events import Id, WorkerOrder
from stream_app.policy import Policy
from stream_app.store.history import PERIODS, Sample, read_history
from stream_app.store.model import model_shard
from stream_app.store.reader import Reader
from stream_app.store.search import find_containing, find_exact
from stream_app.web.alerts import Listed, list_alerts
from stream_app.web.api import Query, QueueQuery, QueuesQuery, TaskQuery
from stream_app.web.pulse import Pulse
from stream_app.web.rendering import Page, link
from stream_app.web.trends import before_shift, fitting_period, trends

RANKED_WORKERS = 10_000  # those who answered last, unless all are asked for
RANKED_LABELS = 500_000  # over all of them: each worker has counts for each label
ROWS = 50  # of a list, on one page
SUSPECTS = 10  # the weakest workers, for an alert about the pool that names nobody
LISTED_TASKS = 6
LISTED_PARTS = 15  # of a task, unless all are asked for


class OverviewQuery(QueuesQuery):
    period: Literal[tuple(PERIODS)] | None = None  # type: ignore[valid-type]


class ListQuery(QueueQuery):
    offset: int = Field(0, ge=0, le=10**12)


class QuestionQuery(ListQuery):
    question: str | None = None


class PoolQuery(QuestionQuery):
    worker: Id | None = None
    sort: WorkerOrder = "skill"
    descending: bool = False
    everyone: bool = False


class WorkerQuery(QueueQuery):
    worker: Id


class StepsQuery(TaskQuery, QuestionQuery):
    every: bool = False
    """Question, however many."""


class AlertQuery(QueueQuery):
    incident: str


class SearchQuery(QueuesQuery):
    q: str = Field("", max_length=1000)
    similar: bool = False


def known_fields[AnyQuery: Query](query: type[AnyQuery], fields: Mapping[str, Any]) -> AnyQuery:
    """Chat and mail programs add parameters of their own to a link."""
    return checked(query, {name: fields[name] for name in query.model_fields if name in fields})


class Pages:
    def __init__(self, reader: Reader, pulse: Pulse) -> None:
        self._reader, self._incidents = reader, pulse.incidents

    def routes(self) -> dict[str, Callable[[web.Request], Page]]:
        pages: dict[str, Callable[[Any], Page]] = {
            "/": self._overview,
            "/queues": self._queues,
            "/promises": self._promises,
            "/alerts": self._alerts,
            "/alert": self._alert,
            "/workers": self._workers,
            "/worker": self._worker,
            "/task": self._task,
            "/search": self._search,
            "/policy": self._policy,
        }
        return {path: partial(_ask, page, get_type_hints(page)["query"]) for path, page in pages.items()}

    def _queues(self, query: Query) -> Page:
        return "queues.html", {"statuses": self._reader.statuses(), "queue": None}

    def _overview(self, query: OverviewQuery) -> Page:
        reader, queue = self._reader, query.queue
        if queue is None:
            if len(queues := list(reader.policies.history)) == 1:  # so that a second queue does not replace the page
                raise web.HTTPFound(link("./", queue=queues[0]))
            return self._queues(query)
        status, alerts = self._status(queue)
        present = Sample.of(time.time(), status, reader.skill_shares(queue))
        samples = [*read_history(model_shard(reader.store, queue), queue), present]
        shifts = (
            before_shift(samples, one.began.timestamp(), one.alert.evidence.get("sample_size", 0))
            for one in alerts
            if one.alert.kind == "pool_shift" and one.began
        )
        policy, period = reader.policies.latest(queue).policy, query.period or fitting_period(samples)
        return "overview.html", {
            "status": status,
            "policy": policy,
            "priced": bool({"price", "expert_price", "worker_prices"} & policy.model_fields_set),
            "alerts": alerts,
            "period": period,
            "trends": trends(samples, period),
            "skills": present.skills,
            "before": next(shifts, None),
            "open_tasks": reader.waiting(queue, "answers", 0, LISTED_TASKS),
            "expert_tasks": reader.for_experts(queue, 0, LISTED_TASKS),
        }

    def _status(self, queue: str) -> tuple[Status, list[Listed]]:
        (status,) = self._reader.statuses(queue)
        return status, list_alerts(status, self._incidents(queue), self._reader.policies.erasures)

    def _promises(self, query: ListQuery) -> Page:
        return "promises.html", _paging(query) | {"status": self._reader.statuses(query.queue)[0]}

    def _alerts(self, query: ListQuery) -> Page:
        status, alerts = self._status(query.queue)
        return "alerts.html", _paging(query) | {"status": status, "alerts": alerts}

    def _alert(self, query: AlertQuery) -> Page:
        reader, queue = self._reader, query.queue
        status, alerts = self._status(queue)
        if (listed := next((one for one in alerts if one.alert.incident == query.incident), None)) is None:
            raise NotFoundError("there is no such alert among the open and the recent ones")
        if not (among := listed.workers) and listed.alert.kind in ("pool_shift", "answers_per_task", "target_at_risk"):
            among = reader.recent_workers(queue, self._most_ranked(queue))
        workers = reader.workers(
            queue, "skill", False, len(listed.workers) or SUSPECTS, among, question=listed.question
        )
        policy = reader.policies.latest(queue).policy
        return "alert.html", {"queue": queue, "status": status, "listed": listed, "workers": workers} | _targets(policy)

    def _most_ranked(self, queue: str) -> int:
        return min(RANKED_WORKERS, RANKED_LABELS // self._reader.rulebook(queue).all_labels)

    def _workers(self, query: PoolQuery) -> Page:
        reader, queue, most = self._reader, query.queue, self._most_ranked(query.queue)
        if query.worker:
            raise web.HTTPFound(link("worker", queue=queue, worker=query.worker))
        among = None if query.everyone else reader.recent_workers(queue, most)
        end, question = query.offset + ROWS + 1, query.question or None
        workers = reader.workers(queue, query.sort, query.descending, end, among, query.offset, question)
        questions = [own.part.name for own in reader.rulebook(queue).parts if own.part]
        values = {"workers": workers, "questions": questions, "sampled": most if among and len(among) == most else None}
        return "workers.html", _paging(query) | values

    def _worker(self, query: WorkerQuery) -> Page:
        reader, queue, name = self._reader, query.queue, query.worker
        status, alerts = self._status(queue)
        first_seen, answers = reader.recent_answers(queue, name)
        worker = next(iter(reader.workers(queue, "worker", False, None, [name])), None)
        blocked = name in reader.rulebook(queue).blocked
        if not (worker or answers or blocked):
            raise NotFoundError(f"no worker {name!r} has answered in the queue {queue!r}")
        return "worker.html", {
            "queue": queue,
            "name": name,
            "worker": worker,
            "by_part": reader.worker_by_part(queue, name),
            "blocked": blocked,
            "first_seen": first_seen,
            "answers": answers,
            "status": status,
            "alerts": [one for one in alerts if name in one.workers],
        }

    def _task(self, query: StepsQuery) -> Page:
        explanation = self._reader.explain(query.queue, query.task, query.question)
        parts = list(explanation.parts.items())
        if len(parts) > LISTED_PARTS and not query.every:
            parts = sorted(parts, key=lambda pair: _dullness(pair[1]))[:LISTED_PARTS]
        return "task.html", _paging(query) | {"explanation": explanation, "parts": parts}

    def _search(self, query: SearchQuery) -> Page:
        """An id may be pasted with spaces around it, or with the quotes that it has in an alert."""
        store, text = self._reader.store, query.q.strip()
        queues = sorted(self._reader.policies.history, key=lambda queue: (queue != query.queue, queue))
        names = list(filter(None, dict.fromkeys([query.q, text, text := text.strip("'\"") or text])))
        found = [one for queue in queues for name in names for one in find_exact(store, queue, name)]
        best = [one for one in found if one.queue == query.queue] or found
        if len(best) == 1 and not query.similar:
            raise web.HTTPFound(link(best[0].kind, queue=best[0].queue, **{best[0].kind: best[0].name}))
        partial_kinds = []
        for kind in ("worker", "task") if text else ():
            similar, is_all = find_containing(store, kind, queues, text, ROWS)
            found += similar
            partial_kinds += [kind] * (not is_all)
        return "search.html", {"asked": query.q, "found": list(dict.fromkeys(found)), "partial": partial_kinds}

    def _policy(self, query: QuestionQuery) -> Page:
        log = self._reader.policies
        versions = log.versions(query.queue)
        shown = [(one, log.difference(one)) for one in versions[::-1][query.offset : query.offset + ROWS]]
        return "policy.html", _paging(query) | {"latest": versions[-1], "versions": shown} | _targets(
            versions[-1].policy
        )


def _targets(policy: Policy) -> dict[str, Any]:
    return {"targets": {"": policy.target} | {name: own.share for name, own in own_targets(policy).items()}}


def _dullness(part: Explanation) -> tuple[bool, bool, bool, float]:
    """What a truth corrected comes first, then what is open, and then where the crowd was least sure."""
    confidence = next((step.confidence for step in reversed(part.steps) if step.confidence), 0)
    return part.crowd_right is not False, part.standing != "open", not part.decision.label, confidence


def missing(request: web.Request) -> Page:
    raise NotFoundError(f"there is no page {request.path!r}")


def _ask(page: Callable[[Any], Page], query: type[Query], request: web.Request) -> Page:
    return page(known_fields(query, request.query))


def _paging(query: ListQuery) -> dict[str, Any]:
    kept = query.model_dump(exclude_defaults=True, exclude={"offset"}) | {"queue": query.queue}
    return {"queue": query.queue, "query": query, "paging": {"offset": query.offset, "rows": ROWS, "kept": kept}}
