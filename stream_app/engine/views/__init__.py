"""What people see of a queue: in the library, the commands and the web alike."""

from stream_app.engine.views.answers import GivenAnswer, given_answers
from stream_app.engine.views.explanation import Explanation, explain, latest_decisions
from stream_app.engine.views.promise import Promise
from stream_app.engine.views.status import Status, queue_status
from stream_app.engine.views.targets import own_targets, with_target
from stream_app.engine.views.workers import Worker, list_workers, part_named, ranked, skill_shares

__all__ = [
    "Explanation",
    "GivenAnswer",
    "Promise",
    "Status",
    "Worker",
    "explain",
    "given_answers",
    "latest_decisions",
    "list_workers",
    "own_targets",
    "part_named",
    "queue_status",
    "ranked",
    "skill_shares",
    "with_target",
]
