"""A queue's alerts as the dashboard lists them: Redis knows which are open, and Kafka when each began and ended."""

from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple, get_args

from stream_app.engine.views import Status
from stream_app.events import Alert, Severity
from stream_app.kafka.erasures import Erasures
from stream_app.kafka.incidents import Incident
from stream_app.web.rendering import link


class Listed(NamedTuple):
    alert: Alert
    is_open: bool
    began: datetime | None = None
    ended: datetime | None = None
    resolution: Alert | None = None

    @property
    def workers(self) -> list[str]:
        """Those whom it names."""
        evidence = self.alert.evidence
        return [row["worker"] for row in (evidence, *evidence.get("contributors", ())) if row.get("worker")]

    @property
    def question(self) -> str | None:
        return self.alert.evidence.get("question")

    @property
    def links(self) -> dict[str, str]:
        queue, task = self.alert.queue, self.alert.evidence.get("oldest")
        workers = {worker: link("worker", queue=queue, worker=worker) for worker in self.workers}
        return workers | ({task: link("task", queue=queue, task=task)} if task else {})


def list_alerts(status: Status, incidents: Iterable[Incident], erasures: Erasures) -> list[Listed]:
    """The open ones come first, the gravest and widest at the top. Then come the others, newest first."""
    listed = {alert.incident: Listed(alert, True) for alert in status.alerts}
    past = []
    for alert, began, ended, resolution in incidents:
        if (alert := erasures.in_alert(alert)).incident in listed:
            listed[alert.incident] = listed[alert.incident]._replace(began=began)
        else:
            past.append(Listed(alert, False, began, ended, resolution and erasures.in_alert(resolution)))
    if any(name.startswith("budget_spent:") for name in listed):
        listed = {name: one for name, one in listed.items() if not name.startswith("budget_low:")}
    return sorted(listed.values(), key=_urgency) + past


def _urgency(one: Listed) -> tuple[int, bool, float]:
    gravity = get_args(Severity).index(one.alert.severity)
    return -gravity, one.alert.kind == "worker_drop", -one.began.timestamp() if one.began else 0
