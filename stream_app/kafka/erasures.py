"""Erased workers. Their ids linger in topics until retention drops them, so whatever reads those swaps them."""

import hashlib
import uuid
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any

import msgspec

from stream_app.events import EVENT_TYPES, Alert, DeadLetter
from stream_app.policy import Policy

_NOT_WORKERS = {name for model in EVENT_TYPES.values() for name in model.model_fields} - {"worker"}


class Erasure(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    erased: str
    """A digest, by which the id is recognised."""
    alias: str


@lru_cache(100_000)
def _digest(worker: str) -> str:
    return hashlib.blake2b(worker.encode(), digest_size=16, person=b"minanswers").hexdigest()


class Erasures(dict[str, str]):
    """Aliases by digest."""

    def of(self, worker: str) -> Erasure:
        """The worker's own, or a new one."""
        return Erasure(_digest(worker), self.get(_digest(worker), f"erased-{uuid.uuid4().hex[:12]}"))

    def alias(self, worker: Any) -> Any:
        """Anything but an erased id comes back as it is."""
        return self.get(_digest(str(worker)), worker) if self and type(worker) in (str, int) else worker

    def in_policy(self, policy: Policy) -> Policy:
        fields: dict[str, Any] = {
            name: {self.alias(worker): value for worker, value in table.items()}
            for name, table in policy
            if name.startswith("worker_")
        }
        fields["blocked"] = list(dict.fromkeys(map(self.alias, policy.blocked)))
        changes = {name: value for name, value in fields.items() if value != getattr(policy, name)}
        return policy.revised(**changes) if changes else policy

    def in_alert(self, alert: Alert) -> Alert:
        if not self:
            return alert
        fields = msgspec.json.decode(msgspec.json.encode(alert))
        for holder in _holders(fields["evidence"]):
            if (alias := self.alias(worker := holder["worker"])) != worker:
                holder["worker"], fields["message"] = alias, fields["message"].replace(repr(worker), repr(alias))
                for name in ("id", "incident"):
                    fields[name] = fields[name].replace(f"{alert.kind}:{worker}", f"{alert.kind}:{alias}")
        return msgspec.convert(fields, Alert)

    def in_letter(self, letter: DeadLetter) -> DeadLetter:
        if not self or not letter.value:
            return letter
        key = letter.key and self.alias(text := letter.key.decode(errors="replace"))
        letter = msgspec.structs.replace(letter, key=key.encode() if key and key != text else letter.key)
        with suppress(ValueError, RecursionError):
            fields = msgspec.json.decode(letter.value or b"", type=dict[str, Any])
            others = {name: self._anywhere(value) for name, value in fields.items() if name not in _NOT_WORKERS}
            if fields | others != fields:  # the worker's field may be misnamed
                return msgspec.structs.replace(letter, value=msgspec.json.encode(fields | others))
        return letter

    def _anywhere(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {name: self._anywhere(part) for name, part in value.items()}
        return list(map(self._anywhere, value)) if isinstance(value, list) else self.alias(value)

    def in_record(self, topic: str, value: bytes) -> bytes:
        with suppress(msgspec.DecodeError):  # not ours
            if self and topic == "alerts":
                return msgspec.json.encode(self.in_alert(msgspec.json.decode(value, type=Alert)))
            if self and topic == "dead-letters":
                return msgspec.json.encode(self.in_letter(msgspec.json.decode(value, type=DeadLetter)))
        return value


def _holders(evidence: Any) -> Iterator[dict[str, Any]]:
    """The tables in it that name a worker."""
    if isinstance(evidence, dict) and "worker" in evidence:
        yield evidence
    for part in evidence.values() if isinstance(evidence, dict) else evidence if isinstance(evidence, list) else ():
        yield from _holders(part)
