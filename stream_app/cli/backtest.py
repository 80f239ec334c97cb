"""`minanswers backtest`: what a policy would have bought on recorded answers."""

import re
import sys
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
lazy from rich.progress import Progress

from stream_app.cli.file_options import ANSWERS_FILE, with_columns
from stream_app.cli.options import (
    AsJson,
    Force,
    PredictionsFile,
    TruthFile,
    naming_options,
    panel_option,
    share_option,
    time_option,
)
from stream_app.cli.outputs import check_outputs
from stream_app.cli.printing import console, notes, print_json
from stream_app.cli.servers import with_settings
from stream_app.errors import InputError
from stream_app.policy import read_policy
lazy from stream_app.backtest import TopicRange, advice
lazy from stream_app.backtest import backtest as run
lazy from stream_app.formats import write_csv

if TYPE_CHECKING:
    from stream_app.formats import Columns
    from stream_app.settings import Settings

_TOPIC = "The service's topic, in place of a file"


def _offsets(text: str) -> dict[int | None, range]:
    """
    >>> _offsets("0-500, 2:100-900")
    {None: range(0, 500), 2: range(100, 900)}
    """
    ranges = {}
    for part in text.split(","):
        if not (found := re.fullmatch(r"(?:(\d+):)?(\d*)-(\d*)", part.strip())):
            raise InputError(f"--offsets: {part!r} is not a range like 100-900, or 2:100-900 for one partition")
        ranges[int(found[1]) if found[1] else None] = range(int(found[2] or 0), int(found[3] or sys.maxsize))
    return ranges


@with_settings(on_demand=True)
@with_columns
def backtest(
    context: typer.Context,
    settings: Callable[[], Settings],
    columns: Columns | None,
    file: Annotated[Path | None, ANSWERS_FILE] = None,
    truth: TruthFile = None,
    predictions: PredictionsFile = None,
    gold: Annotated[
        float | None, share_option("The share of tasks whose truth the engine gets unasked, at an expert's price.")
    ] = None,
    queue: Annotated[str | None, typer.Option(help="The queue, if the answers are for several.")] = None,
    policy: Annotated[Path | None, panel_option("A policy file. The options below change it.", "Policy")] = None,
    target: Annotated[float | None, share_option("The accuracy promised for certified labels.", "Policy")] = None,
    max_answers: Annotated[int | None, panel_option("The most answers that a task may buy.", "Policy")] = None,
    price: Annotated[float | None, panel_option("What one answer costs.", "Policy")] = None,
    expert_price: Annotated[
        float | None, panel_option("What an expert's label costs. The target is then about all labels.", "Policy")
    ] = None,
    skill: Annotated[
        float | None, share_option("The workers' skill before difficulty, if it is known.", "Policy")
    ] = None,
    compare: Annotated[Path | None, panel_option("A second policy file, replayed as it is.", "Policy")] = None,
    sweep: Annotated[
        bool, typer.Option("--sweep", help="Also try other rules, answer the three questions, and check the planner.")
    ] = False,
    question: Annotated[
        int,
        panel_option(
            "Recommend: 1 today's accuracy for less, 2 the best for today's money, 3 the target over all tasks.",
            "Output",
        ),
    ] = 1,
    shuffles: Annotated[
        int | None, panel_option("The further orders that a sweep tries (1 to 4 unless set).", "Output")
    ] = None,
    report: Annotated[Path | None, panel_option("Write an HTML page, with a sweep.", "Output")] = None,
    save_policy: Annotated[Path | None, panel_option("Write the policy that a sweep recommends.", "Output")] = None,
    save_labels: Annotated[Path | None, panel_option("Write each task's final label as CSV.", "Output")] = None,
    save_review: Annotated[
        Path | None, panel_option("Write the tasks whose truth would help most as CSV.", "Output")
    ] = None,
    force: Force = False,
    as_json: AsJson = False,
    since: Annotated[datetime | None, time_option("From this time or age: 2026-03-01, 7d.", _TOPIC)] = None,
    until: Annotated[datetime | None, time_option("Before this time or age.", _TOPIC)] = None,
    offsets: Annotated[
        str | None, panel_option("0- for all, 100-900 in each partition, or 2:100-900,3:0-50.", _TOPIC)
    ] = None,
) -> None:
    """Show what a policy would have saved on recorded answers, and whether it would have kept its promise."""

    if bool(file) == bool(since or until or offsets):
        raise InputError("give either a FILE, or a range of the service's topic with --since, --until or --offsets")
    if report and report.suffix.lower() not in (".html", ".htm"):
        raise InputError("--report: end the name in .html")
    check_outputs([report], force=True, others=[file, truth, predictions, policy, compare])
    check_outputs(
        [save_policy, save_labels, save_review], force, others=[file, truth, predictions, policy, compare, report]
    )
    changes: dict[str, Any] = {"target": target, "max_answers": max_answers, "price": price, "skill": skill}
    changes["expert_price"] = expert_price
    with naming_options(context), Progress(console=notes, transient=True, disable=not notes.is_terminal) as progress:
        bar = progress.add_task("", total=None)
        result = run(
            file or TopicRange(settings(), since, until, _offsets(offsets) if offsets else None),
            truth,
            read_policy(policy) if policy else None,
            predictions=predictions,
            columns=columns,
            queue=queue,
            gold=gold,
            compare=read_policy(compare) if compare else None,
            sweep=bool(sweep or report or save_policy or question != 1),
            question=question,
            shuffles=shuffles,
            on_progress=lambda stage, done, total: progress.update(bar, description=stage, completed=done, total=total),
            **{name: value for name, value in changes.items() if value is not None},
        )
    if save_policy and result.sweep and not result.recommended:
        why, then = advice.answers(result, result.sweep)[question - 1], advice.next_step(result, result.sweep)
        raise InputError(f"--save-policy: this file cannot answer question {question}. {why} {then}")
    if report:
        result.write_report(report)
    if save_policy and result.recommended:
        save_policy.write_text(result.recommended.to_toml(), encoding="utf-8")
    if save_labels:
        write_csv(result.labels, save_labels)
    if save_review:
        write_csv(result.review, save_review)
    if as_json:
        print_json(result.summary | {"workers": result.workers.to_dicts()})
    else:
        console.print(str(result), soft_wrap=True)
    for path in filter(None, (report, save_policy, save_labels, save_review)):
        notes.print(f"Wrote {path}")
