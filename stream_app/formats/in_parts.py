"""A rubric's recording as one of a single question for each part: see stream_app/parts.py."""

from dataclasses import replace

import polars as pl

from stream_app.errors import InputError
from stream_app.formats.columns import listed
from stream_app.formats.recording import Recording, task_key
from stream_app.formats.spelling import each_label, respelt, spelt
from stream_app.parts import NO, YES, Part, parts_of
from stream_app.policy import NOT_APPLICABLE, Policy, Question


def in_parts(recording: Recording, policy: Policy) -> list[tuple[Part, Recording]]:
    """In the order of `parts_of`. A part has its policy's labels, and in its answers the column `answer`.

    Its truth is NOT_APPLICABLE wherever the truth of its condition rules it out.
    """
    asked: dict[str, Policy | Question] = dict(policy.questions) or {"": policy}
    own = recording.questions or {"": replace(recording, answers=recording.answers.with_row_index("answer"))}
    own = dict(zip(spelt(own, asked), own.values(), strict=True))
    if not own.keys() <= asked.keys():
        raise InputError(f"the answers have {_described(list(own))}, and the policy has {_described(list(asked))}")
    some = next(iter(own.values()))
    questions = {name: _checked(own.get(name) or some.emptied(one.multiple), one, name) for name, one in asked.items()}
    found: list[tuple[Part, Recording]] = []
    for part in parts_of(policy):
        one = questions[part.question or ""]
        one = replace(_of_tick(one, part.tick) if part.tick else one, labels=part.policy.labels, events=None)
        if part.condition:
            earlier, opening = found[part.condition[0]][1], part.condition[1]
            ruled_out = earlier.truth.filter(~pl.col("label").is_in(spelt(opening, earlier.labels)))
            truth = pl.concat([one.truth, ruled_out.with_columns(label=pl.lit(NOT_APPLICABLE))], how="diagonal")
            one = replace(one, truth=truth.unique(task_key(truth), keep="last", maintain_order=True))
        found.append((part, one))
    return found


def _described(questions: list[str]) -> str:
    return "no questions (see --questions)" if questions == [""] else f"the questions {listed(questions, 10)}"


def _checked(recording: Recording, question: Policy | Question, name: str) -> Recording:
    """Spelt as in the policy."""
    where = f"question {name!r}: " * bool(name)
    if recording.multiple != question.multiple:
        raise InputError(f"{where}only one of the answers and the policy takes several labels: see --multiple")
    frames = {}
    for kind in ("answers", "truth", "predictions"):
        if (rows := getattr(recording, kind)) is None:
            continue
        frames[kind] = rows.with_columns(respelt(rows["label"], question.labels))
        given = set(each_label(frames[kind]["label"]).unique())
        if kind == "predictions" and "probabilities" in rows.columns:
            fields = spelt(rows["probabilities"].struct.fields, question.labels)
            frames[kind] = frames[kind].with_columns(rows["probabilities"].struct.rename_fields(fields))
            given.update(fields)
        if unknown := sorted(given.difference(question.labels)):
            raise InputError(f"{where}the policy lacks the labels {listed(unknown, 5)} of the {kind}")
    return replace(recording, **frames)


def _of_tick(recording: Recording, tick: str) -> Recording:
    label = pl.when(pl.col("label").list.contains(tick)).then(pl.lit(YES)).otherwise(pl.lit(NO))
    predictions = recording.predictions
    if predictions is not None:
        predictions = predictions.with_columns(label=label)
    if predictions is not None and "probabilities" in predictions.columns:
        chances, stated = predictions["probabilities"].struct.unnest(), pl.col("probabilities").is_not_null()
        yes = pl.lit(chances[tick].fill_null(0) if tick in chances.columns else 0.0)
        predictions = predictions.with_columns(
            confidence=pl.when(stated).then(pl.max_horizontal(yes, 1 - yes)).otherwise("confidence"),
            probabilities=pl.when(stated).then(pl.struct((1 - yes).alias(NO), yes.alias(YES))),
        )
    answers, truth = (rows.with_columns(label=label) for rows in (recording.answers, recording.truth))
    return replace(recording, answers=answers, truth=truth, predictions=predictions)
