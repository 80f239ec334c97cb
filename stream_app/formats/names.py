"""What people call the columns of a table, and a gap in one."""

import re
import unicodedata
from functools import lru_cache


@lru_cache(1 << 16)
def column_key(name: str) -> str:
    """What the spellings of one header have in common. A leading underscore marks a platform's own column, and stays.

    >>> column_key(" Worker ID ") == column_key("worker_id") == column_key("WorkerId")
    True
    """
    return re.sub(r"(?<=.) \(column \d+\)$|[\s-]|(?<=.)_", "", unicodedata.normalize("NFKC", name).strip().casefold())


def _either(words: str, ending: str = "") -> str:
    return f"({'|'.join(words.split())}){ending}"


_THINGS = "task item unit question subject object example sample instance document doc case hit record"
_CONTENT = "image img text tweet sentence comment review post file filename url audio video"
_PEOPLE = (
    "worker annotator rater labell?er coder judge performer contributor reviewer assessor user participant m?turk(er)?"
)

# A role's patterns over column keys, the surest first.
TASK = ("task", "taskid", _either(_THINGS, "id"), _either(_CONTENT, "id"), _either(_THINGS), "id", _either(_CONTENT))
WORKER = ("worker", _either(_PEOPLE, "id"), _either(_PEOPLE, "(name)?"))
RESPONDENT = "(response|record|respondent)(id)?|prolificpid"
LABEL = ("label", _either("answer response annotation judge?ment rating vote choice class category"))
TRUTH = (
    "truth",
    _either("gold golden groundtruth gt true correct", "(label|answer|standard)"),
    _either("label answer", "(gold|true)"),
    _either("gold groundtruth gt"),
)
TIME = ("time", _either("timestamp createdat submittedat submittime datetime"))
STATUS = (_either("response annotation answer assignment", "?status"),)
QUESTION = _either("question criterion dimension aspect attribute", "(name|id)?")
SWAPPED = "(.+[.:])?swapped"
CONTENT = _either(_CONTENT)
PERSON = _either(_PEOPLE)
ASIDE = "|".join((*TIME, *TRUTH, *STATUS, "queue", "tasktype"))
"""Columns that are never the task, the worker or the label."""
EXTRAS = {"id": ("id",), "queue": ("queue",), "task_type": ("tasktype",)}

MISSING = re.compile(r"(?i)#?n/?a|<na>|nan|null|\\n|(?P<wide>-1(\.0+)?|-9+|[-?.])")
"""What R, pandas, Excel and people put where there is no answer. Some are marks only where every cell needs filling."""

_PLATFORMS = ("_?(unit|worker)id", "assignment(status|id|:.+)", "(in|out)put:.+", "subjectids", "annotations")
_KNOWN = re.compile("|".join((*TASK, *WORKER, *LABEL, *TRUTH, *TIME, *_PLATFORMS)))
_ESSENTIAL = re.compile("|".join((*TASK[:3], *WORKER, *LABEL)))


def is_essential(name: str) -> bool:
    return _ESSENTIAL.fullmatch(column_key(name)) is not None


def is_known(name: str) -> bool:
    return _KNOWN.fullmatch(column_key(name)) is not None
