"""Alerts and their resolutions, on their way to Slack, PagerDuty, a webhook, or whatever else Apprise reaches."""

import hashlib
import logging
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, get_args
from urllib.parse import parse_qsl, urlencode

import msgspec
from apprise import Apprise, NotifyFormat, NotifyType
from apprise.plugins.custom_json import NotifyJSON
from apprise.plugins.pagerduty import NotifyPagerDuty
from confluent_kafka import Message, TopicPartition
from pydantic import BaseModel, ConfigDict, Field, SecretStr, field_validator

from stream_app.errors import ServerError
from stream_app.events import Alert, Id, Severity
from stream_app.kafka import Cluster, PolicyLog
from stream_app.kafka.following import Follower
from stream_app.kafka.incidents import IncidentLog
from stream_app.toml_files import read_toml

_TYPES = {"info": NotifyType.INFO, "warning": NotifyType.WARNING, "critical": NotifyType.FAILURE}
_MENTION = re.compile(r"(?<![\w.])@")  # as in @everyone, but not in an e-mail address

log = logging.getLogger(__name__)
for library in ("apprise", "urllib3"):  # both quote addresses, which hold the secrets
    logging.getLogger(library).setLevel(logging.CRITICAL + 1)


class Receiver(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    url: SecretStr
    severity: Severity = "warning"
    queues: list[Id] | None = Field(None, min_length=1)

    @field_validator("url")
    @classmethod
    def _check_url(cls, url: SecretStr) -> SecretStr:
        if _service(url) is None:
            raise ValueError("must be a webhook's https:// address, or one of Apprise's, such as pagerduty://KEY@KEY")
        return url

    def wants(self, alert: Alert) -> bool:
        order = get_args(Severity)
        return order.index(alert.severity) >= order.index(self.severity) and (
            self.queues is None or alert.queue in self.queues
        )

    def send(self, alert: Alert, incident: str = "") -> None:
        """`incident` is its name from before any erasure."""
        service, resolved = _service(self.url), alert.status == "resolved"
        body = f"{alert.queue}: {alert.message}"
        if isinstance(service, NotifyPagerDuty):
            service.action = "resolve" if resolved else "trigger"
            service.dedup = hashlib.sha256(msgspec.json.encode([alert.queue, incident or alert.incident])).hexdigest()
        elif isinstance(service, NotifyJSON):
            service.payload_extras["alert"] = msgspec.to_builtins(alert)
        else:
            body = _MENTION.sub("@\N{ZERO WIDTH SPACE}", body)
        title = f"{alert.kind} is {alert.status}"
        kind = NotifyType.SUCCESS if resolved else _TYPES[alert.severity]
        if not Apprise(service).notify(body, title, kind, body_format=NotifyFormat.TEXT):
            raise ServerError("it cannot be reached, or refused the alert")


class _File(BaseModel):
    model_config = ConfigDict(extra="forbid")

    receivers: dict[Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,64}$")], Receiver] = Field(min_length=1)


def read_receivers(path: Path) -> dict[str, Receiver]:
    return read_toml(path, _File).receivers


def _service(url: SecretStr) -> Any:
    """Apprise knows the addresses of Slack's webhooks and of some others. Any other gets JSON."""
    text = url.get_secret_value().strip()
    if (service := Apprise.instantiate(text)) is not None or not text.startswith(("http://", "https://")):
        return service
    address, _, query = text.partition("?")
    query = urlencode([(f"-{name}", value) for name, value in parse_qsl(query, keep_blank_values=True)])
    return Apprise.instantiate(f"json{address.removeprefix('http')}?{query}")


@contextmanager
def paging(cluster: Cluster, receivers: dict[str, Receiver]) -> Iterator[None]:
    """Each receiver has a thread and a consumer group, so that one that is down holds up nothing else."""
    settings, stopping, threads = cluster.settings, threading.Event(), []
    topic = settings.topic("alerts")
    ends = [TopicPartition(topic, *end) for end in cluster.end_offsets("alerts").items()]
    policies = PolicyLog(cluster)
    for name, receiver in receivers.items():
        follower = Follower(cluster, settings.group(f"pager.{name}"), [topic], batch=1, may_skip=True)
        follower.skip_the_past(ends)
        threads.append(threading.Thread(target=_page, args=(follower, policies, name, receiver, stopping), daemon=True))
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stopping.set()
        for thread in threads:
            thread.join()


def _page(follower: Follower, policies: PolicyLog, name: str, receiver: Receiver, stopping: threading.Event) -> None:
    incidents = IncidentLog(follower.cluster)

    def send(records: list[Message]) -> None:
        try:
            alert = msgspec.json.decode(records[0].value() or b"", type=Alert)
        except msgspec.DecodeError:  # not ours
            return
        if alert.status == "firing":
            wanted = receiver.wants(alert)
        else:  # it goes wherever its start went or, if that is forgotten, could have gone
            starts = (known.alert for known in incidents.recent(alert.queue) if known.alert.incident == alert.incident)
            wanted = receiver.wants(next(starts, msgspec.structs.replace(alert, severity="critical")))
        if wanted:
            policies.catch_up()
            receiver.send(policies.erasures.in_alert(alert), alert.incident)

    def report(trouble: str) -> None:
        log.warning("Alerts for %s %s", name, f"are waiting: {trouble}" if trouble else "are going on.")

    follower.run(send, stopping, report)
