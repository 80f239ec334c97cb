"""The backtest from start to end."""

import os
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

from stream_app import formats
from stream_app.backtest.findings import QUESTIONS, Findings
from stream_app.backtest.planner_check import check_planner
from stream_app.backtest.scoring import FEWEST_TRUTHS, score
from stream_app.backtest.source import prepare
from stream_app.backtest.stalls import recorded_stalls
from stream_app.backtest.sweep import sweep as sweep_rules
from stream_app.backtest.topic import TopicRange
from stream_app.backtest.wording import summary_text
from stream_app.errors import InputError
from stream_app.events import DEFAULT_QUEUE
from stream_app.formats import Columns, read_answers, with_files
from stream_app.parts import parts_of
from stream_app.policy import Policy, label_key, make_policy
lazy from stream_app.backtest.report import render  # matplotlib takes half a second

Progress = Callable[[str, int, int | None], object]

_ASKED = {"labels", "multiple", "ordered", "tolerance", "when"}


class Backtest(Findings):
    """`summary` has the figures, and `labels`, `workers` and `review` are tables. Print it for the short version."""

    def swept(self, shuffles: int | None = None, on_progress: Progress = lambda *_: None) -> Backtest:
        """With the planner's check, and the three questions answered from the cold start that it fits."""
        tape, policy = self.source.tape, self.source.policy
        on_progress("Checking the planner", 0, None)
        check = check_planner(tape.sample(), policy) if tape.truths >= FEWEST_TRUTHS else None
        policy = policy.revised(**asdict(check.fitted)) if check else policy
        found = sweep_rules(tape, policy, shuffles, partial(on_progress, "Trying other rules"))
        return replace(self, sweep=found, planner_check=check)

    def write_report(self, path: str | os.PathLike[str]) -> None:
        """One HTML page that needs no other file."""

        Path(path).write_text(render(self if self.sweep else self.swept()), encoding="utf-8")

    def __repr__(self) -> str:
        return summary_text(self)


def backtest(
    source: formats.Source | TopicRange,
    truth: formats.Source | None = None,
    policy: Policy | None = None,
    *,
    predictions: formats.Source | None = None,
    columns: Columns | None = None,
    queue: str | None = None,
    gold: float | None = None,
    compare: Policy | None = None,
    sweep: bool = False,
    question: int = 1,
    shuffles: int | None = None,
    on_progress: Progress = lambda *_: None,
    **changes: Any,
) -> Backtest:
    """Replay a file, a frame or a range of the topic. Further keywords, such as `target`, change the policy.

    `gold` is the share of tasks whose truth the engine gets unasked. `sweep` also tries other rules, checks the
    planner, and recommends the policy that answers the `question`: 1 for today's accuracy at less cost, 2 for the best
    accuracy at today's cost, or 3 for the target over all tasks.

    >>> import polars as pl
    >>> answers = pl.DataFrame({"task": 7, "worker": ["a", "b", "c"], "label": ["cat", "cat", "dog"]})
    >>> result = backtest(answers, pl.DataFrame({"task": [7], "label": ["cat"]}), rule="lead", lead=2)
    >>> result.summary["answers_bought"], result.summary["accuracy"]
    (2, 1.0)
    """
    if gold is not None and not 0 <= gold <= 1:
        raise InputError("gold: must be a share between 0 and 1")
    if shuffles is not None and shuffles < 0:
        raise InputError("shuffles: must be 0 or more")
    if not 1 <= question <= len(QUESTIONS):
        raise InputError("question: must be 1, 2 or 3")
    on_progress("Reading", 0, None)
    if isinstance(source, TopicRange):
        queue = queue or DEFAULT_QUEUE
        name = f"{source.settings.topic('events')}, queue {queue}"
        policy = policy or source.live_policy(queue)
        recording = source.read(queue, _shape(policy, compare, changes, columns), partial(on_progress, "Reading"))
    else:
        name = Path(source).name if isinstance(source, str | os.PathLike) else "recorded answers"
        columns = replace(columns or Columns(), multiple=True) if changes.get("multiple") else columns
        recording = read_answers(source, columns, _shape(policy, compare, changes, columns))
    recording = with_files(recording, truth, predictions, columns)
    if truth is not None and recording.truth.is_empty():
        raise InputError("the truth has no labels")
    if compare:  # both are costed at one price, and it may be the second that names it
        named = {"price", "worker_prices"} & compare.model_fields_set - (policy.model_fields_set if policy else set())
        changes = compare.model_dump(include=named) | changes
    coded = prepare(recording, policy or (compare and _asking_as(compare)), changes, queue, gold)
    del recording
    if compare and compare.expert_price and not coded.policy.expert_price:
        coded = replace(coded, tape=replace(coded.tape, prices=coded.tape.prices._replace(expert=compare.expert_price)))
    tape, policy = coded.tape, coded.policy
    if (sweep or compare) and not tape.scored.any():
        raise InputError("rules cannot be compared with no truth and no task on which two answers agree: give --truth")

    compared = score(tape, tape.play(_with_labels_of(policy, compare))) if compare else None
    played = tape.play(policy, lambda done: on_progress("Replaying", done, len(tape.tasks)))
    played = played._replace(alerts=sorted(played.alerts + recorded_stalls(coded, played), key=lambda pair: pair[0]))
    result = Backtest(name, coded, played, score(tape, played), compared, question)
    return result.swept(shuffles, on_progress) if sweep else result


def _shape(
    policy: Policy | None, compare: Policy | None, changes: dict[str, Any], columns: Columns | None
) -> Policy | None:
    """The policy that says how answers are read, if the labels are known beforehand."""
    if policy := policy or (compare and _asking_as(compare)):
        policy = policy.revised(**changes)
    elif changes.keys() & {"labels", "questions"}:
        policy = make_policy(changes)
    if policy and (policy.is_rubric or policy.ordered) and columns and (columns.ordered or columns.tolerance):
        raise InputError("the policy already says what is asked: set --ordered and --tolerance there")
    return policy


def _asking_as(policy: Policy) -> Policy:
    """The default policy for the same questions."""
    questions = {name: one.model_dump(include=_ASKED, exclude_unset=True) for name, one in policy.questions.items()}
    return make_policy({"questions": questions} if questions else policy.model_dump(include=_ASKED, exclude_unset=True))


def _with_labels_of(policy: Policy, other: Policy) -> Policy:
    def asked(one: Policy) -> list[object]:
        if not (one.is_rubric or one.ordered):
            return [set(map(label_key, one.labels))]
        parts = [(part.key, part.condition, part.policy) for part in parts_of(one)] or [("", None, one)]
        return [(*place, list(map(label_key, own.labels)), own.ordered, own.tolerance) for *place, own in parts]

    if asked(policy) != asked(other):
        raise InputError("policies can be compared only if they have the same labels, questions and tolerance")
    return other if other.questions else other.revised(labels=policy.labels)
