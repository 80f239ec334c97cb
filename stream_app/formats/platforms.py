"""The exports of labeling platforms. Columns are given as patterns over `column_key`."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

from stream_app.events import EVENT_TYPES
from stream_app.formats import names, nested
from stream_app.formats.names import column_key
from stream_app.formats.nested import UNPACKED
from stream_app.formats.spelling import SEPARATORS
from stream_app.formats.tables import Table, best_matches, matching

_TRUE = "true|1"
_OTHER_EVENTS = "|".join(name for name in EVENT_TYPES if name != "answer")


@dataclass(frozen=True)
class Platform:
    name: str
    signature: tuple[str, ...] = ()
    """Columns that only this export has."""
    task: tuple[str, ...] = ()
    worker: tuple[str, ...] = ()
    questions: str = UNPACKED + ".+"
    among_inputs: bool = False
    """`questions` also fits the columns that the worker was shown."""
    inputs: str = ""
    """What the worker was shown, where the task's id is the platform's own."""
    time: tuple[str, ...] = ()
    left_out: dict[str, tuple[str, str]] = field(default_factory=dict)
    """For each reason, a column and the values that mean it."""
    truth: tuple[str, ...] = ()
    """The column of a question's gold. {} stands for the question."""
    alternatives: str | None = None
    """What separates several accepted answers in gold. Such gold is no truth."""
    expert: tuple[str, str] | None = None
    """A column and the values that make a row's label the truth, not an answer."""
    unpack: Callable[[Table], Table] | None = None
    packed: str = ""
    """The other columns that it needs."""
    separators: tuple[str, ...] = ()
    """What it puts between several choices, if it writes them as text."""
    omits_unticked: bool = False
    """A question that takes several labels is blank when none was ticked."""
    holds: str | None = None
    """What some cell has, where the names of the columns are too common to tell the export by."""

    @property
    def is_own(self) -> bool:
        return not self.signature

    def truth_column(self, table: Table, question: str) -> str | None:
        key = re.escape(column_key(question).removeprefix("output:"))
        return table.find(pattern.replace("{}", key) for pattern in self.truth)

    def needs(self, header: list[str]) -> list[str]:
        marks = [column for column, _ in (*self.left_out.values(), *filter(None, [self.expert]))]
        truth = [pattern.replace("{}", ".+") for pattern in self.truth]
        patterns = [*self.worker, self.questions, *self.time, *marks, *truth, self.packed]
        return best_matches(header, self.task) + matching(header, "|".join(filter(None, patterns)))


def _statuses(column: str) -> dict[str, tuple[str, str]]:
    statuses = ("rejected", "expired", "skipped", "draft", "discarded", "deleted")
    return {status: (column, status) for status in statuses} | {"cancelled": (column, "cancell?ed")}


PLATFORMS = (
    Platform(
        "mturk",
        signature=("hitid", "workerid", r"answer\..+"),
        task=("hitid",),
        worker=("workerid",),
        questions=rf"(answer\.|{UNPACKED}).+",
        inputs=r"input\..+",
        time=("submittime", "assignmentsubmittime"),
        left_out=_statuses("assignmentstatus") | {"marked for rejection": ("reject", ".+")},
        truth=(r"input\.(gold|golden|truth|groundtruth)(label|answer)?",),
        unpack=nested.mturk,
        separators=("|",),
        omits_unticked=True,
    ),
    Platform(
        "toloka",
        signature=("output:.+", "(input|assignment):.+"),
        task=("assignment:taskid", "task:id", "input:.+"),
        worker=("assignment:(worker|user)id",),
        questions="output:.+",
        time=("assignment:submitted", "assignment:started"),
        left_out=_statuses("assignment:status"),
        truth=("golden:{}",),
        separators=SEPARATORS,
    ),
    Platform(
        "crowdflower",
        signature=("_unitid", "_workerid"),
        task=("_unitid",),
        worker=("_workerid",),
        questions="(?!_|id$|orig(golden|id)$|.*gold(reason)?$).+",
        among_inputs=True,
        time=("_createdat",),
        left_out={"tainted": ("_tainted", _TRUE)},
        truth=("{}gold",),
        alternatives="\n",
        separators=("\n",),
        omits_unticked=True,
    ),
    Platform(
        "zooniverse",
        signature=("workflowid", "annotations", "subject(ids?|data)"),
        task=("subjectids?", "subjectdata"),
        worker=("username", "userid"),
        time=("createdat",),
        expert=("goldstandard", _TRUE),
        unpack=nested.zooniverse,
        packed="annotations|workflow(id|version)",
    ),
    Platform(
        "labelstudio_json",
        signature=("id", "data", "annotations|completions"),
        task=("id",),
        worker=("completedby",),
        inputs="data",
        time=("createdat",),
        left_out={"skipped": ("wascancelled", _TRUE), "rejected": ("lastaction", "rejected")},
        expert=("groundtruth", _TRUE),
        unpack=nested.label_studio,
        omits_unticked=True,
        packed="annotations|completions",
    ),
    Platform(
        "labelstudio_csv",
        signature=("id", "annotator", "annotationid"),
        task=("id",),
        worker=("annotator",),
        questions="(?!(id|annotator|annotationid|createdat|updatedat|leadtime|agreement|wascancelled)$).+",
        among_inputs=True,
        time=("createdat",),
        left_out={"skipped": ("wascancelled", _TRUE)},
        unpack=nested.label_studio_flat,
        omits_unticked=True,
    ),
    Platform(
        "prodigy",
        signature=("_taskhash", "answer", "accept"),
        task=("_taskhash",),
        worker=("_annotatorid", "_sessionid"),
        questions="accept",
        time=("_timestamp",),
        left_out={"rejected": ("answer", "reject"), "skipped": ("answer", "ignore")},
        unpack=nested.prodigy,
        packed="config",
    ),
    # With no options to choose from, accept and reject are the labels.
    Platform(
        "prodigy",
        signature=("_taskhash", "answer"),
        task=("_taskhash",),
        worker=("_annotatorid", "_sessionid"),
        questions="answer",
        time=("_timestamp",),
        left_out={"skipped": ("answer", "ignore")},
        packed="_viewid|label|spans|relations|audiospans|userinput",
    ),
    Platform(
        "sagemaker",
        signature=("datasetobjectid|source(ref)?|humanloopname|answers",),
        holds=r'(?s)"workerId".*"(annotationData|answerContent)"|"(annotationData|answerContent)".*"workerId"',
        task=("datasetobjectid", "sourceref", "source", "humanloopname"),
        worker=("workerid",),
        time=("time",),
        unpack=nested.sagemaker,
        packed=".+",
    ),
    *(
        Platform(
            "argilla",
            signature=signature,
            holds=holds,
            task=("id",),
            worker=("userid",),
            left_out=_statuses("status"),
            unpack=nested.argilla,
            packed=packed,
        )
        for signature, holds, packed in (
            ((r".+\.responses\.users",), None, r"externalid|.+\.responses.*"),
            (("fields", "responses"), """["']user_id["']""", "externalid|responses"),
            (("externalid",), """["']user_id["'].*["']value["']|["']value["'].*["']user_id["']""", ".+"),
        )
    ),
)


def signed_by(header: list[str]) -> list[Platform]:
    return [platform for platform in PLATFORMS if all(matching(header, pattern) for pattern in platform.signature)]


def find_platform(table: Table) -> Platform | None:
    for platform in signed_by([*table.names, *table.unread]):
        if not platform.holds or any(table.frame[name].str.contains(platform.holds).any() for name in table.names):
            return platform
    return None


def own_table(kind: str, inside: str | None = None) -> Platform:
    """A table that the user made. `inside` is the column whose objects were the answers."""
    path = re.escape(column_key(inside) + ".") if inside else ""
    status = f"{path}{names.STATUS[0]}|assignmentstatus"
    return Platform(
        kind,
        time=tuple(path + pattern for pattern in names.TIME),
        left_out=_statuses(status)
        | {
            "previews and spam": (status, "survey (preview|test)|spam"),
            "tainted": ("tainted", _TRUE),
            "other events": ("type", _OTHER_EVENTS),
        },
        truth=names.TRUTH,
        separators=SEPARATORS,
    )
