"""Buy the fewest answers that certify each label."""

from stream_app.errors import InputError
from stream_app.events import Alert, Answer, Close, Decision, Prediction, Reopen, Retract, Skip, Truth
from stream_app.policy import Policy, Question
lazy from stream_app.aggregation import aggregate
lazy from stream_app.engine import Engine  # numba and polars would add a second to every command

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
