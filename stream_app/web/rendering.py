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
            "said": _said,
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


def _verdict(status: Status) -> tuple[str, str]:
    """On the promise, and its colour."""
    kept = [promise.holds for promise in (status.promise, *status.label_promises.values())]
    if any(alert.kind == "target_at_risk" for alert in status.alerts):
        return "At risk", "critical"
    return ("Kept", "good") if all(kept) else ("Partly kept" if any(kept) else "Not proven", "warning")


def _said(label: object) -> str:
    """A label, several, or either by question."""
    if isinstance(label, dict):
        return "; ".join(f"{question}: {_said(reply) or NOTHING}" for question, reply in label.items())
    return ", ".join(label) or "none" if isinstance(label, list) else str(label or "")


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
