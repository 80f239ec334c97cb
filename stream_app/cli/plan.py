"""`minanswers plan`: how many answers each task needs, and what they will cost."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from stream_app.cli.file_options import with_columns
from stream_app.cli.options import (
    AsJson,
    naming_options,
    panel_option,
    share_option,
)
from stream_app.cli.outputs import check_outputs
from stream_app.cli.policy import apply_policy
from stream_app.cli.printing import notes, print_json
from stream_app.cli.servers import with_settings
from stream_app.cli.shares import shares
from stream_app.errors import InputError
from stream_app.policy import read_policy
lazy from stream_app import planner
lazy from stream_app.cli import plan_sources
lazy from stream_app.cli.plan_report import print_plan
lazy from stream_app.kafka import Cluster, PolicyLog
lazy from stream_app.planner.picture import save_curve

if TYPE_CHECKING:
    from stream_app.formats import Columns
    from stream_app.settings import Settings

_SKILL, _TASKS, _MONEY, _RARE, _OUTPUT = "The workers' skill", "The tasks", "Money", "A rare class", "Output"


@with_settings()
@with_columns
def plan(
    context: typer.Context,
    settings: Settings,
    columns: Columns | None,
    target: Annotated[float | None, share_option("The accuracy wanted: 95% unless given.")] = None,
    max_answers: Annotated[int | None, panel_option("The most answers for a task: 200 unless given.")] = None,
    adaptive: Annotated[bool, panel_option("Also simulate adaptive stopping.", None, "--adaptive")] = False,
    policy: Annotated[Path | None, panel_option("A policy file that supplies what is not given.")] = None,
    seed: Annotated[int | None, panel_option("For what is sampled.")] = None,
    skill: Annotated[
        list[str] | None, panel_option("One number, or each worker's: 0.7,0.8,0.9.", _SKILL, metavar="SHARES")
    ] = None,
    large_pool: Annotated[
        bool, panel_option("The listed workers are a sample of more.", _SKILL, "--large-pool")
    ] = False,
    weighted: Annotated[bool, panel_option("Weigh the listed workers' votes by skill.", _SKILL, "--weighted")] = False,
    gold: Annotated[
        list[str] | None,
        panel_option(
            "Right answers: 41/50, each worker's 9/10,7/10, or each type's a=9/10,b=7/10.", _SKILL, metavar="COUNTS"
        ),
    ] = None,
    pilot: Annotated[Path | None, panel_option("A file of answers to measure the skill on.", _SKILL)] = None,
    truth: Annotated[Path | None, panel_option("The pilot's truth. Without any, it is estimated.", _SKILL)] = None,
    queue: Annotated[str | None, panel_option("A live queue: its policy, and its workers so far.", _SKILL)] = None,
    prior: Annotated[float | None, panel_option("A Beta prior: 1 unless given, 2 to shrink harder.", _SKILL)] = None,
    credibility: Annotated[float | None, share_option("Of the lower bound: 95% unless given.", _SKILL)] = None,
    classes: Annotated[int | None, panel_option("As many as there are labels, or else 2.", _TASKS)] = None,
    labels: Annotated[str | None, panel_option("The classes' names: cat,dog.", _TASKS)] = None,
    difficulty: Annotated[float | None, share_option("How far tasks pull skill towards guessing.", _TASKS)] = None,
    offset: Annotated[float | None, panel_option("A logistic difficulty, taken from the log-odds.", _TASKS)] = None,
    bias: Annotated[float | None, share_option("The share of tasks that fool everyone.", _TASKS)] = None,
    price: Annotated[float | None, panel_option("Of one answer: 1 unless given.", _MONEY)] = None,
    expert_price: Annotated[float | None, panel_option("Of an expert's label, for --adaptive.", _MONEY)] = None,
    budget: Annotated[float | None, panel_option("For all of --tasks or, without that, for each task.", _MONEY)] = None,
    tasks: Annotated[int | None, panel_option("How many there are.", _MONEY)] = None,
    positive: Annotated[str | None, panel_option("Its label.", _RARE)] = None,
    prevalence: Annotated[float | None, share_option("Its share of the tasks.", _RARE)] = None,
    positive_skill: Annotated[float | None, share_option("The workers' skill on it.", _RARE)] = None,
    recall: Annotated[float | None, share_option("The share of it to be found: --target unless given.", _RARE)] = None,
    precision: Annotated[float | None, share_option("The share of the finds that must be right.", _RARE)] = None,
    picture: Annotated[Path | None, panel_option("Draw the curve: .png, .svg or .pdf.", _OUTPUT)] = None,
    save_policy: Annotated[Path | None, panel_option("Write the plan as a policy file.", _OUTPUT)] = None,
    force: Annotated[bool, panel_option("Replace a policy file that exists.", _OUTPUT, "--force")] = False,
    apply: Annotated[bool, panel_option("Make the plan the next version of --queue.", _OUTPUT, "--apply")] = False,
    rule: Annotated[
        Literal["adaptive", "binomial", "fixed", "k_of_n"] | None, panel_option("The policy's stopping rule.", _OUTPUT)
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Work out how many answers each task needs, and what they will cost."""

    if sum(map(bool, (skill, gold, pilot))) > 1:
        raise InputError("give only one of --skill, --gold and --pilot")
    if not pilot and (truth or columns):
        raise InputError("--truth and options such as --task describe the file of --pilot, which is not given")
    if rule and not (save_policy or apply):
        raise InputError("--rule needs --save-policy or --apply")
    if apply and not queue:
        raise InputError("--apply needs --queue")
    if policy and queue:
        raise InputError("give only one of --policy and --queue")
    check_outputs([picture], force=True)
    check_outputs([save_policy], force, others=[pilot, truth, picture])

    log = _policy_log(settings) if queue else None
    live = log.latest(queue) if log and queue else None
    fields = {name: value for name, value in context.params.items() if name in planner.Job.model_fields} | {
        "skill": shares(skill, "--skill") if skill else None,
        "labels": None if labels is None else [name.strip() for name in labels.split(",")],
        "policy": live.policy if live else policy and read_policy(policy),
    }
    with naming_options(context):
        job = planner.Job(**{name: value for name, value in fields.items() if value is not None})
        evidence = None
        if gold:
            evidence = plan_sources.from_gold(gold)
        elif pilot:
            evidence = plan_sources.from_pilot(pilot, truth, columns)
        elif live and not skill:
            evidence = plan_sources.from_queue(settings, live)
        result = planner.plan(job, evidence)
        planned = planner.planned_policy(job, result, rule) if save_policy or apply else None
        if picture:
            save_curve(result, picture)
    if as_json:
        print_json(result)
    else:
        print_plan(job, result)
    if planned and save_policy:
        save_policy.write_text(planned.to_toml(), encoding="utf-8")
        notes.print(f"Wrote the policy to {save_policy}")
    if planned and apply and log and live:
        with redirect_stdout(sys.stderr):
            apply_policy(log, live.queue, planned, reason=f"minanswers plan (skill: {result.source})")


def _policy_log(settings: Settings) -> PolicyLog:

    return PolicyLog(Cluster(settings))
