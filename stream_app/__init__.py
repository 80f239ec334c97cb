"""Buy the fewest answers that certify each label."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from stream_app.errors import InputError
from stream_app.events import Alert, Answer, Close, Decision, Prediction, Reopen, Retract, Skip, Truth
from stream_app.policy import Policy, Question

if TYPE_CHECKING:
    from stream_app.aggregation import aggregate
    from stream_app.engine import Engine

__all__ = [
    "Alert",
    "Answer",
    "Close",
    "Decision",
    "Engine",
    "InputError",
    "Policy",
    "Prediction",
    "Question",
    "Reopen",
    "Retract",
    "Skip",
    "Truth",
    "aggregate",
]


def __getattr__(name: str) -> Any:
    """These load on first use: numba and polars would add a second to every command."""
    if package := {"Engine": "engine", "aggregate": "aggregation"}.get(name):
        return getattr(import_module(f"stream_app.{package}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
