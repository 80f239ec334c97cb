"""`minanswers policy`: a queue's rules, and every version of them."""

import getpass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from stream_app.cli.options import AsJson, Queue
from stream_app.cli.policy_options import merged, with_policy_fields
from stream_app.cli.printing import console, print_json, say
from stream_app.cli.servers import open_reader, with_settings
from stream_app.errors import InputError
from stream_app.events import DEFAULT_QUEUE
from stream_app.parts import with_labels_of
from stream_app.policy import RULE_NEEDS, Policy, Rule, make_policy, read_policy
lazy from stream_app.kafka import Cluster, PolicyLog

if TYPE_CHECKING:
    from stream_app.settings import Settings

app = typer.Typer(help="Show and change a queue's rules.", no_args_is_help=True)

MAX_POLICY_BYTES = 990_000  # a version is one record, and Kafka's clients send a megabyte at most
SHOWN_ENTRIES = 20

Reason = Annotated[str, typer.Option(help="Why, for the history.")]
Author = Annotated[str | None, typer.Option(help="Who, for the history.", show_default="your login name")]


@app.command("set")
@with_settings("partitions", "replication", "retention_days")
@with_policy_fields
def set_policy(
    settings: Settings,
    flags: dict[str, Any],
    queue: Queue = DEFAULT_QUEUE,
    file: Annotated[Path | None, typer.Option(help="A TOML file with the whole policy. Flags go on top.")] = None,
    add_label: Annotated[list[str] | None, typer.Option(help="One more label.")] = None,
    skills_from: Annotated[
        str | None, typer.Option(metavar="QUEUE", help="Start each worker at the skill that this queue has learnt.")
    ] = None,
    unset: Annotated[list[str] | None, typer.Option(help="Return a field to its default.")] = None,
    parent: Annotated[int | None, typer.Option(help="Refuse unless this is the current version.")] = None,
    reason: Reason = "",
    author: Author = None,
) -> None:
    """Write a new version. What is not named stays as it is."""

    fields = read_policy(file).model_dump(exclude_unset=True) if file else None
    named = [*flags, *(fields if fields and "rule" not in fields else ())]
    cluster = Cluster(settings)
    cluster.create_topics()
    log = PolicyLog(cluster)
    history = log.history.get(queue, [])
    if parent is not None and parent != len(history):
        raise InputError(f"--parent: the current version of {queue!r} is {len(history)}, not {parent}")
    if fields is None:
        fields = history[-1].policy.model_dump(exclude_unset=True) if history else {}
    elif history and (blocked := history[-1].policy.blocked):  # the file in git has not heard of today's spammers
        fields["blocked"] = list(dict.fromkeys([*blocked, *fields.get("blocked", [])]))
    for name in (name.replace("-", "_") for name in unset or []):
        if name not in Policy.model_fields:
            raise InputError(f"--unset: a policy has no field {name!r}")
        fields.pop(name, None)
    if skills_from is not None:
        fields["worker_skills"] = _learnt_skills(settings, skills_from) | fields.get("worker_skills", {})
    fields = merged(fields, flags)
    if not (fields.keys() & {"labels", "questions"} or add_label):
        raise InputError(f"the queue {queue!r} has no labels: name them, as in --labels cat,dog")
    if add_label:
        fields["labels"] = fields.get("labels", []) + add_label
    policy = make_policy(fields)
    _refuse_idle_fields(policy.rule, named)
    apply_policy(log, queue, policy, reason, author)


def _learnt_skills(settings: Settings, queue: str) -> dict[str, float]:
    """Of the busiest workers, as many as fit in a policy."""
    skills, room = {}, MAX_POLICY_BYTES // 2
    workers = open_reader(settings).workers(queue, "answers", True, room // 20)
    for worker in workers:
        if (room := room - len(worker.worker.encode()) - 10) < 0:
            break
        skills[worker.worker] = worker.skill
    if not skills:
        raise InputError(f"--skills-from: no named worker has answered in {queue!r}")
    say(f"Took the skills of {len(skills):,} workers from {queue!r}.")
    return skills


def _refuse_idle_fields(rule: Rule, fields: list[str]) -> None:
    """`--answers 3` alone would be written, and change nothing."""
    for field in fields:
        if (rules := [name for name, needs in RULE_NEEDS.items() if field in needs]) and rule not in rules:
            raise InputError(f"`{field}` has no effect under the rule {rule}: add --rule {' or '.join(rules)}")


def apply_policy(log: PolicyLog, queue: str, policy: Policy, reason: str, author: str | None = None) -> None:
    """Write a version unless nothing would change, and say what happened."""
    if queue in log.history and not policy.difference_from(log.latest(queue).policy):
        console.print(f"No change: {queue!r} stays at version {log.latest(queue).version}.")
        return
    if (size := len(policy.model_dump_json(exclude_unset=True).encode())) > MAX_POLICY_BYTES:
        raise InputError(f"the policy takes {size:,} bytes, and the limit is {MAX_POLICY_BYTES:,}: name fewer workers")
    version = log.propose(queue, policy, author or getpass.getuser(), reason)
    console.print(f"{queue!r} is now at version {version.version}.")
    _print_difference(log.difference(version))


@app.command()
@with_settings()
def show(
    settings: Settings,
    queue: Queue = DEFAULT_QUEUE,
    version: Annotated[int | None, typer.Option(help="An earlier version.")] = None,
    as_json: AsJson = False,
) -> None:
    """Print a policy, with its defaults, as the TOML that `policy set --file` reads."""

    log = PolicyLog(Cluster(settings))
    shown = log.latest(queue) if version is None else log.version(queue, version)
    if as_json:
        print_json({"queue": queue, "version": shown.version, **shown.policy.model_dump()})
    else:
        print(f"# {queue!r}, version {shown.version}\n{make_policy(shown.policy.model_dump()).to_toml()}", end="")


@app.command()
@with_settings()
def history(settings: Settings, queue: Queue = DEFAULT_QUEUE, as_json: AsJson = False) -> None:
    """List every version with its date, author, reason and difference."""

    log = PolicyLog(Cluster(settings))
    versions = log.versions(queue)
    if as_json:
        print_json(
            [
                {
                    "version": v.version,
                    **v.model_dump(include={"time", "author", "reason"}),
                    "changes": log.difference(v),
                }
                for v in versions
            ]
        )
        return
    for v in versions:
        say(f"version {v.version}  {v.time:%Y-%m-%d %H:%M} UTC  {v.author}  {v.reason}")
        _print_difference(log.difference(v))


@app.command()
@with_settings()
def rollback(
    settings: Settings,
    version: Annotated[int | None, typer.Argument(show_default="the one before")] = None,
    queue: Queue = DEFAULT_QUEUE,
    reason: Reason = "",
    author: Author = None,
) -> None:
    """Write an earlier version again as the newest. Labels that were added since stay."""

    log = PolicyLog(Cluster(settings))
    latest = log.latest(queue)
    if version is None and not latest.parent:
        raise InputError(f"the queue {queue!r} is at its first version, so there is nothing to go back to")
    earlier = log.version(queue, latest.parent if version is None else version)
    policy = with_labels_of(earlier.policy, latest.policy)
    apply_policy(log, queue, policy, reason or f"back to version {earlier.version}", author)


def _print_difference(difference: dict[str, tuple[Any, Any]]) -> None:
    for name, (before, after) in difference.items():
        if isinstance(after, dict) and len(after) > SHOWN_ENTRIES:
            say(f"  {name}: {len(after):,} entries, which `policy show` prints")
        else:
            say(f"  {name}: {after!r}" if before is None else f"  {name}: {before!r} -> {after!r}")
