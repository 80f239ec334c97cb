"""Tasks' labels as a table, for exports."""

import numpy as np
import polars as pl

from stream_app.engine.record import Table, octets
from stream_app.engine.rubric.records import IDLE
from stream_app.engine.rubric.rubric import Rubric
from stream_app.engine.state.layout import MORE_NEEDED, NO_LABEL, PER_WORD, REASONS, Outcome, Task
from stream_app.engine.state.memory import Memory
from stream_app.engine.state.rulebook import Rulebook, ratings_of
from stream_app.engine.tasks.lifecycle import report_all


def label_table(memory: Memory, names: list[str], heads: list[Table]) -> pl.DataFrame:
    """`heads` has each member's stored tasks, which take the place of the memory's own."""
    for member, own in zip(memory.members, heads, strict=True):
        tasks = Task.zeros(len(own))
        octets(tasks)[:, : own.itemsize] = octets(own)
        member.state = member.state._replace(tasks=tasks)
    if memory.parts:
        rubric = Rubric(memory)
        outcomes, findings = rubric.report(0, len(names))
        labels = _of_parts(rubric, findings)
        labels["confidence"] = pl.Series(outcomes["confidence"].copy())
    else:
        report_all(memory.state, outcomes := np.empty(len(names), Outcome.dtype), 0)
        labels = _columns(memory, outcomes, "")
    reasons = outcomes["reason"].copy()
    return pl.DataFrame(
        {
            "task": pl.Series(names, dtype=pl.String),
            **labels,
            "answers": outcomes["answers"].copy(),
            "action": pl.Series(["stop", "continue"]).gather((reasons == MORE_NEEDED).astype(int)),
            "reason": pl.Series(REASONS).gather(reasons),
            **{name: outcomes[name].copy() for name in ("gold", "policy_version")},
        }
    )


def _of_parts(rubric: Rubric, findings: Table) -> dict[str, pl.Series]:
    columns: dict[str, pl.Series] = {}
    for asked in rubric.form.asked:
        suffix = f"_{asked.name}" * bool(asked.name)
        if not asked.ticks:
            columns |= _columns(rubric.whole.parts[asked.first], findings[:, asked.first], suffix)
            continue
        own = findings[:, asked.first : asked.first + len(asked.ticks)]
        ticked = pl.DataFrame(own["label"] == len(asked.rulebook.choices) - 1, asked.ticks, orient="row")
        names = (pl.when(ticked[tick]).then(pl.lit(tick)) for tick in asked.ticks)
        labelled = pl.Series((own["label"] != NO_LABEL).any(1))
        columns[f"label{suffix}"] = pl.select(
            pl.when(labelled).then(pl.concat_list(names).list.drop_nulls())
        ).to_series()
        for place, tick in enumerate(asked.ticks):
            columns[f"confidence{suffix}{'/' if suffix else '_'}{tick}"] = _confidence(own[:, place])
    return columns


def _columns(memory: Memory, found: Table, suffix: str) -> dict[str, pl.Series]:
    rulebook, codes = memory.rulebook, found["label"].astype(int)
    named = pl.Series([None] * rulebook.first_label + rulebook.labels[rulebook.first_label :], dtype=pl.String)
    columns = {f"label{suffix}": named.gather(codes), f"confidence{suffix}": _confidence(found)}
    if rulebook.policy.ordered:
        columns[f"rating{suffix}"] = _rating(rulebook, memory.state.tasks, codes)
    return columns


def _confidence(found: Table) -> pl.Series:
    confidence = pl.Series(found["confidence"].copy())
    return (
        confidence.set(pl.Series(found["standing"] == IDLE), None)
        if "standing" in (found.dtype.names or ())
        else confidence
    )


def _rating(rulebook: Rulebook, tasks: Table, codes: Table) -> pl.Series:
    """The expected one or, once a task has stopped with a truth, that."""
    steps = np.array(ratings_of(rulebook.choices[rulebook.first_label :]))
    expected = steps.min() + np.ptp(steps) * tasks["rating"] / PER_WORD
    gold = (tasks["truth"] == codes) & (tasks["reason"] != MORE_NEEDED)
    rating = np.where(gold, steps[(codes - rulebook.first_label).clip(0)], expected).round(3)
    return pl.Series(np.where(codes < rulebook.first_label, np.nan, rating), nan_to_null=True)
