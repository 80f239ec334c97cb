"""A page from a template and its values. Templates escape all text."""

import re
import shlex
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import jinja2
from aiohttp import web
from markupsafe import Markup, escape

from stream_app.engine.views import Status
from stream_app.errors import InputError, ServerError
from stream_app.kafka import PolicyLog
from stream_app.parts import in_words
from stream_app.policy import Question
from stream_app.web.pulse import Pulse
from stream_app.web.replies import status_of

STATIC = Path(__file__).with_name("static")
NOTHING = "\N{EN DASH}"

Page = tuple[str, dict[str, Any]]  # a template, and what fills it


class Renderer:
    def __init__(self, policies: PolicyLog, pulse: Pulse) -> None:
        self._policies, self._pulse = policies, pulse
        self._templates = jinja2.Environment(
            loader=jinja2.PackageLoader("stream_app.web"),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            auto_reload=False,
        )
        self._templates.globals["link"] = link
        filters: dict[str, Any] = {
            "percent": lambda share, digits=1: NOTHING if share is None else f"{share:.{digits}%}",
            "share": lambda share: f"{100 * share:.10g}%",
            "bound": lambda share: f"{round(10_000 * share) // 10 / 10:.1f}%",  # never rounded up to the target
            "decimal": lambda number: NOTHING if number is None else f"{number:,.2f}",
            "count": "{:,.0f}".format,
            "many": lambda count, noun: f"{count:,} {noun}{'s' * (count != 1)}",
            "words": lambda name: name.replace("_", " "),
            "verdict": _verdict,
            "said": in_words,
            "by_field": _by_field,
            "without": _without,
            "quoted": shlex.quote,
            "prose": prose,
        }
        self._templates.filters |= filters

    def render(self, page: Callable[[web.Request], Page], request: web.Request) -> web.Response:
        status, trouble = 200, self._pulse.trouble()
        try:
            template, values = page(request)
        except (InputError, ServerError) as error:
            status, template, values = status_of(error), "problem.html", {"message": str(error)}
        asked, queues = request.query.get("queue"), self._policies.history
        around = {
            "queue": asked if asked in queues else None,
            "queues": len(queues),
            "path": request.path,
            "root": "../" * (request.rel_url.raw_path.count("/") - 1),
            "trouble": trouble,
            "now": datetime.now(UTC),
        }
        html = self._templates.get_template(template).render(around | values)
        return web.Response(text=html, status=values.get("http_status", status), content_type="text/html")


def link(path: str, **query: object) -> str:
    given = {name: value for name, value in query.items() if value not in (None, "")}
    return f"{path}?{urlencode(given, doseq=True)}" if given else path


def _verdict(status: Status, name: str | None = None) -> tuple[str, str]:
    """On the queue's promises, or on that of one question or label; and its colour."""
    promises = [status.label_promises[name]] if name else [status.promise, *status.label_promises.values()]
    kept = [promise.holds for promise in promises]
    risks = [alert.evidence.get("question") for alert in status.alerts if alert.kind == "target_at_risk"]
    if name in risks or (risks and not name):
        return "At risk", "critical"
    return ("Kept", "good") if all(kept) else ("Partly kept" if any(kept) else "Not proven", "warning")


def _by_field(changes: dict[str, tuple[Any, Any]]) -> dict[str, tuple[Any, Any]]:
    """A policy's differences, with each of a question's fields on its own."""
    before, after = (side or {} for side in changes.get("questions", ({}, {})))
    unset, fields = Question().model_dump(), {}
    for name, question in after.items():
        for field, value in question.items():
            if value != (earlier := before.get(name, unset)[field]):
                fields[f"questions.{name}.{field}"] = earlier if name in before else None, value
    return {name: change for name, change in changes.items() if name != "questions"} | fields


def _without(entries: Any, others: Any) -> Any:
    """Of two lists, or two tables."""
    if isinstance(entries, dict):
        return {key: value for key, value in entries.items() if others.get(key) != value}
    known = set(map(str, others))
    return [entry for entry in entries if str(entry) not in known]


def prose(message: str, links: Mapping[str, str] | None = None) -> Markup:
    """A message that was worded for a terminal. `links` has an address for each id that it may quote.

    >>> prose("Use `minanswers block` on '<b>'.", {"<b>": "worker"})
    Markup('Use <code>minanswers block</code> on <a href="worker"><bdi>&lt;b&gt;</bdi></a>.')
    """
    anchor = Markup('<a href="{}"><bdi>{}</bdi></a>')
    anchors = {repr(name): anchor.format(address, name) for name, address in (links or {}).items()}
    parts = re.split(f"({'|'.join([*map(re.escape, anchors), r'`[^`]+`'])})", message)
    parts[1::2] = [anchors.get(part) or Markup("<code>{}</code>").format(part[1:-1]) for part in parts[1::2]]
    return Markup().join(map(escape, parts))
