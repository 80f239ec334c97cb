"""Remedies from the dashboard. A GET shows what would change, and a POST writes it as a version of the policy."""

from typing import Annotated, Any

from aiohttp import web
from pydantic import Field, StringConstraints

from stream_app.engine.views import own_targets, with_target
from stream_app.errors import InputError
from stream_app.events import Id
from stream_app.kafka import Cluster, PolicyLog
from stream_app.policy import Chance, Money, Policy
from stream_app.web.api import Query, QueueQuery
from stream_app.web.pages import known_fields
from stream_app.web.rendering import Page, link


class Change(QueueQuery):
    block: list[Id] = Field([], max_length=100)
    unblock: Id | None = None
    target: Chance | None = None
    question: str | None = None
    """Or label, whose own target it is."""
    budget: Money | None = None

    def applied(self, policy: Policy) -> Policy:
        fields: dict[str, Any] = {"budget": self.budget} if self.budget else {}
        if self.block or self.unblock:
            fields["blocked"] = [name for name in dict.fromkeys(policy.blocked + self.block) if name != self.unblock]
        policy = policy.revised(**fields)
        return with_target(policy, self.question or None, self.target) if self.target else policy


class Confirmation(Query):
    parent: int
    """The version that the change was shown against."""
    author: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=100)]
    reason: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=1000)]


class Changer:
    def __init__(self, cluster: Cluster, policies: PolicyLog) -> None:
        self._cluster, self._policies = cluster, policies

    def preview(self, request: web.Request) -> Page:
        change = _change(request)
        latest = self._policies.latest(change.queue)
        changes = (policy := change.applied(latest.policy)).difference_from(latest.policy)
        before, after = own_targets(latest.policy), own_targets(policy)
        unmoved = [name for name in before if before[name] == after[name]]
        values = {"queue": change.queue, "change": change, "changes": changes, "latest": latest, "unmoved": unmoved}
        return "change.html", values | {"typed": {}, "refusal": ""}

    def confirm(self, typed: dict[str, Any], request: web.Request) -> Page:
        """A refusal shows the change again, against the latest version and with what was typed."""
        change = _change(request)
        log = PolicyLog(self._cluster)  # the service's own could move on between the check and the write
        try:
            confirmation, latest = known_fields(Confirmation, typed), log.latest(change.queue)
            if confirmation.parent != latest.version:
                raise InputError(f"{latest.author} has written version {latest.version} meanwhile. Check it again")
            if (policy := change.applied(latest.policy)).difference_from(latest.policy):
                log.propose(change.queue, policy, f"{confirmation.author} (dashboard)", confirmation.reason)
        except InputError as error:
            self._policies.catch_up()
            template, values = self.preview(request)
            return template, values | {"typed": typed, "refusal": str(error), "http_status": 400}
        self._policies.catch_up()
        raise web.HTTPSeeOther(link("policy", queue=change.queue) + f"#version-{log.latest(change.queue).version}")


def _change(request: web.Request) -> Change:
    fields: dict[str, Any] = {**request.query, "block": request.query.getall("block", [])}
    if percent := request.query.get("percent"):
        fields["target"] = f"{percent}%"
    return known_fields(Change, fields)
