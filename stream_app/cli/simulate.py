"""`minanswers simulate`: a simulated crowd as files or under each stopping rule, and the opinion-share experiment."""

from pathlib import Path
from typing import Annotated, Literal

import typer
lazy from rich.table import Table

from stream_app.cli.options import AsJson, Force, share_option
from stream_app.cli.outputs import check_outputs
from stream_app.cli.printing import console, notes, print_json
from stream_app.cli.shares import shares
from stream_app.errors import InputError
from stream_app.policy import MAX_CAP, MAX_LABELS, make_policy
lazy from stream_app import simulation
lazy from stream_app.simulation import Simulation
lazy from stream_app.simulation.comparison import compare_rules
lazy from stream_app.simulation.files import check_format, write_answers, write_truth
lazy from stream_app.simulation.opinion import Fairness, fairness, fixed, lead

MAX_SIMULATED_ANSWERS = 50_000_000  # about 3 GB while they are written
_CROWD, _SHIFT = "The crowd", "A shift"
Seed = Annotated[int, typer.Option(min=0, help="The same seed gives the same result.")]

simulate_app = typer.Typer()


@simulate_app.callback(invoke_without_command=True)
def simulate(
    context: typer.Context,
    out: Annotated[Path | None, typer.Option(help="Write the answers and gold: .csv, .jsonl or .parquet.")] = None,
    truth: Annotated[Path | None, typer.Option(help="Write every task's truth.")] = None,
    force: Force = False,
    compare: Annotated[bool, typer.Option("--compare", help="Compare stopping rules, also when writing.")] = False,
    target: Annotated[float, share_option("The target of the compared rules.")] = 0.95,
    tasks: Annotated[int, typer.Option(min=1)] = 5000,
    answers: Annotated[
        int | None,
        typer.Option(min=1, max=MAX_CAP, help="Answers on offer for each task.", show_default="20, or all workers"),
    ] = None,
    gold: Annotated[float, share_option("The share of tasks that are gold.")] = 0.05,
    skill: Annotated[
        list[str],
        typer.Option(metavar="SHARES", help="The mean skill, or each worker's: 0.7,0.8,0.9.", rich_help_panel=_CROWD),
    ] = ["0.8"],  # noqa: B006
    workers: Annotated[int, typer.Option(min=1, max=10_000_000, rich_help_panel=_CROWD)] = 200,
    spread: Annotated[float | None, share_option("The skills' standard deviation: 0.1 unless given.", _CROWD)] = None,
    classes: Annotated[int, typer.Option(min=2, max=MAX_LABELS, rich_help_panel=_CROWD)] = 2,
    prevalence: Annotated[
        list[str] | None, typer.Option(metavar="SHARES", help="Each class's share: 95%,5%.", rich_help_panel=_CROWD)
    ] = None,
    difficulty: Annotated[float, share_option("How far tasks pull skill towards guessing.", _CROWD)] = 0,
    bias: Annotated[float, share_option("The share of tasks that fool everyone.", _CROWD)] = 0,
    spammers: Annotated[float, share_option("The share of workers who guess.", _CROWD)] = 0,
    shift: Annotated[
        Literal["skill_loss", "newcomers", "spammers", "split", "prevalence"] | None,
        typer.Option(help="What changes.", rich_help_panel=_SHIFT),
    ] = None,
    shift_at: Annotated[
        int | None, typer.Option(min=0, help="The tasks before it.", show_default="half", rich_help_panel=_SHIFT)
    ] = None,
    shift_size: Annotated[
        float | None, share_option("Skill lost or split, workers replaced, or the first class's new share.", _SHIFT)
    ] = None,
    shift_over: Annotated[int, typer.Option(min=0, help="The tasks that it takes.", rich_help_panel=_SHIFT)] = 0,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Simulate a crowd: write its answers and truth, or compare stopping rules on them."""
    if context.invoked_subcommand:
        return

    skills = shares(skill, "--skill")
    offers = answers or min(20, workers if len(skills) == 1 else len(skills))
    if tasks * offers > MAX_SIMULATED_ANSWERS:
        raise InputError(f"--tasks times --answers must be at most {MAX_SIMULATED_ANSWERS:,}")
    if not shift and (shift_at is not None or shift_size is not None or shift_over):
        raise InputError("say with --shift what changes")
    if (shift_at or 0) >= tasks:
        raise InputError(f"--shift-at must be below the {tasks:,} of --tasks")
    for path in filter(None, (out, truth)):
        check_format(path)
    check_outputs([out, truth], force)

    crowd = simulation.Crowd(
        skill=skills[0] if len(skills) == 1 else skills,
        workers=workers,
        spread=spread,
        classes=classes,
        prevalence=shares(prevalence, "--prevalence") if prevalence else None,
        difficulty=difficulty,
        bias=bias,
        spammers=spammers,
    )
    change = shift and simulation.Shift(shift, tasks // 2 if shift_at is None else shift_at, shift_size, shift_over)
    run = simulation.simulate(crowd, tasks, offers, shift=change, gold=gold, seed=seed)
    if out or truth:
        _write(run, out, truth)
    if compare or not (out or truth):
        _compare(run, target, bias, as_json)
    elif as_json:
        print_json({"tasks": tasks, "answers": run.labels.size, "labels": run.label_names})


def _write(run: Simulation, out: Path | None, truth: Path | None) -> None:

    if out:
        write_answers(run, out)
        notes.print(f"Wrote {run.labels.size:,} answers, with {run.gold.sum():,} gold tasks, to {out}")
    if truth:
        write_truth(run, truth)
        notes.print(f"Wrote the truth of {len(run.truth):,} tasks to {truth}")


def _compare(run: Simulation, target: float, bias: float, as_json: bool) -> None:

    tasks, offers = run.labels.shape
    policy = make_policy({"labels": run.label_names, "target": target, "max_answers": offers, "bias": bias})
    scores = compare_rules(policy, run)
    if as_json:
        print_json({"tasks": tasks, "target": target, "rules": scores})
        return
    table = Table("rule", "answers per task", "accuracy", "certified", "pool_shift at task", box=None, pad_edge=False)
    for name, score in scores.items():
        table.add_row(
            name,
            f"{score.answers:.2f} ± {score.answers_error:.2f}",
            f"{score.accuracy:.1%} ± {score.accuracy_error:.1%}",
            f"{score.certified:.0%}",
            "none" if score.first_alert is None else f"{score.first_alert:,}",
        )
    console.print(f"{tasks:,} simulated tasks, target {target * 100:g}%, at most {offers} answers each\n", table)


@simulate_app.command()
def opinion(
    rule: Annotated[Literal["fixed", "lead", "fairness"], typer.Argument(help="The rule, or the check of the draws.")],
    size: Annotated[
        int, typer.Argument(min=1, max=MAX_CAP, metavar="N", help="The answers for each task, or the lead.")
    ],
    options: Annotated[int, typer.Option(min=2, max=20, help="The options that share a task's 100 points.")] = 2,
    tasks: Annotated[int, typer.Option(min=2, max=1_000_000, help="The sample, where no exact form exists.")] = 100_000,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Run the opinion-share experiment: no workers, only each task's split of opinion."""

    run = fairness if rule == "fairness" else fixed if rule == "fixed" else lead
    result = run(options, size, tasks, seed)
    if as_json:
        print_json(result)
    elif isinstance(result, Fairness):
        for option, (share, drawn) in enumerate(zip(result.shares, result.drawn, strict=True), 1):
            console.print(f"option {option}: {share:.2%} of the points, {drawn:.2%} of the answers")
        verdict = "match" if result.fair else "do not match"
        console.print(f"The answers {verdict} the shares (chi-square at {result.deviation:+.1f} standard errors).")
    elif result.exact:
        figures = f"{result.answers:.3f} answers per task, {result.right:.2%} right, {result.draws:.2%} draws"
        console.print(f"{figures} (exact)")
    else:
        console.print(
            f"{result.answers:.1f} ± {result.answers_error:.1f} answers per task, "
            f"{result.right:.2%} ± {result.right_error:.2%} right, {result.draws:.2%} draws (simulated)",
            soft_wrap=True,
        )
