import json
from typing import Literal

lazy import msgspec
lazy from pydantic import TypeAdapter

from stream_app.events import Alert, DeadLetter, Decision, Event
from stream_app.policy import Policy


def schema(name: Literal["event", "decision", "alert", "dead-letter", "policy"]) -> None:
    """Print a JSON Schema, generated from the model that reads or writes such records."""
    if name in ("event", "policy"):
        generated = TypeAdapter(Event if name == "event" else Policy).json_schema()
    else:
        generated = msgspec.json.schema({"decision": Decision, "alert": Alert, "dead-letter": DeadLetter}[name])
    print(json.dumps(generated, indent=2))
