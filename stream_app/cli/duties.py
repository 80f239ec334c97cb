"""`erase` and `retire`. Decisions wait while either runs."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
lazy import polars as pl

from stream_app.cli.options import Force
from stream_app.cli.outputs import check_outputs
from stream_app.cli.printing import say
from stream_app.cli.remedies import DryRun, Worker
from stream_app.cli.servers import wait_for_service, with_settings
from stream_app.errors import InputError, ServerError
lazy from stream_app.commit import erasing, retiring
lazy from stream_app.commit.labels import latest_labels
lazy from stream_app.commit.servers import Servers
lazy from stream_app.formats import write_csv
lazy from stream_app.kafka import Cluster
lazy from stream_app.settings import Topic
lazy from stream_app.store import Store
lazy from stream_app.store.reader import Reader

if TYPE_CHECKING:
    from stream_app.settings import Settings

Yes = Annotated[bool, typer.Option("--yes", help="Do not ask.")]


@with_settings()
def erase(
    settings: Settings,
    worker: Worker,
    force: Annotated[bool, typer.Option("--force", help="Even if no queue knows the id.")] = False,
    yes: Yes = False,
) -> None:
    """Replace a worker's id with a random alias in every queue, for good. Labels stand."""

    servers, reader = _open(settings)
    if not (force or _is_known(reader, worker)):
        raise InputError(
            f"no queue knows the worker {worker!r}. If a mapping hashes workers, name what `minanswers mapping hash` "
            "prints. --force erases the id all the same, as from dead letters"
        )
    if not yes:
        typer.confirm(f"Erase {worker!r} from every queue of {settings.namespace}?", abort=True)
    alias, tasks = erasing.erase(servers, worker)
    say(f"The worker is now {alias}. The id was in {tasks:,} tasks.")
    _say_what_stays(servers, "The id is no longer shown, but stays", "events", "alerts", "dead-letters")


@with_settings()
def retire(
    settings: Settings,
    queue: Annotated[str, typer.Argument(help="The queue's name, which cannot be used again.")],
    output: Annotated[Path, typer.Option("--out", "-o", help="Where its labels go first: a CSV or .jsonl file.")],
    force: Force = False,
    dry_run: DryRun = False,
    yes: Yes = False,
) -> None:
    """Save a finished queue's labels, then remove its tasks, model and policy."""

    servers, reader = _open(settings)

    def final_labels() -> pl.DataFrame:
        tasks = latest_labels(servers.cluster, reader, queue)
        if unfinished := tasks.filter(action="continue").height:
            raise InputError(f"{queue!r} has {unfinished:,} open tasks: finish them, or use `minanswers close-idle`")
        if provisional := tasks.filter(reason="escalated").height:
            raise InputError(f"{queue!r} has {provisional:,} labels that await an expert: see `minanswers experts`")
        return tasks.drop("action")

    if queue not in reader.policies.retired:
        check_outputs([output], force)
        reader.policies.latest(queue)
        if behind := wait_for_service(reader, servers.cluster):
            raise ServerError(f"the service is {behind:,} events behind, so labels may yet change: let it catch up")
        say(f"This saves {final_labels().height:,} labels to {output}, and removes the tasks, model and policy.")
        if not (dry_run or yes):
            typer.confirm(f"Retire {queue!r}?", abort=True)
    if not dry_run:
        retiring.retire(servers, queue, lambda: _save(final_labels(), output))
        say(f"{queue!r} is retired. Any further event for it is a dead letter.")
        _say_what_stays(servers, "Its records stay", "events", "decisions", "alerts", "dead-letters")


def _open(settings: Settings) -> tuple[Servers, Reader]:

    cluster = Cluster(settings)
    cluster.partitions("policies")  # or a mistyped namespace would be created
    servers = Servers(cluster, Store(settings))
    return servers, Reader(servers.store, servers.rulebooks.log)


def _is_known(reader: Reader, worker: str) -> bool:
    """Or else a mistyped id would seem erased, while the real one stays."""
    log = reader.policies
    policies = [version.policy for versions in log.history.values() for version in versions]
    return (
        log.erasures.alias(worker) != worker
        or any(worker in (*policy.blocked, *policy.worker_skills, *policy.worker_prices) for policy in policies)
        or any(reader.workers(queue, "worker", False, None, [worker]) for queue in log.history)
    )


def _save(labels: pl.DataFrame, path: Path) -> None:

    with path.open("wb") as file:
        labels.write_ndjson(file) if path.suffix.lower() in (".jsonl", ".ndjson", ".json") else write_csv(labels, file)
        file.flush()
        os.fsync(file.fileno())


def _say_what_stays(servers: Servers, what: str, *topics: Topic) -> None:
    names = list(map(servers.settings.topic, topics))
    configs = servers.cluster.topic_configs(names)
    say(f"{what} in these topics:")
    for name in names:
        days = int(configs[name]["retention.ms"]) / 86_400_000 if name in configs else None
        kept = "until its retention ends" if days is None else "for ever" if days < 0 else f"for {days:g} days"
        say(f"  {name}: {kept}")
