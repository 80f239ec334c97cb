from typing import TYPE_CHECKING

import typer

from stream_app.cli.options import AsJson
from stream_app.cli.printing import print_json, say
from stream_app.cli.servers import with_settings
lazy from stream_app.checks.setup import Setup

if TYPE_CHECKING:
    from stream_app.settings import Settings


@with_settings("partitions", "replication", "retention_days", "mapping", "receivers")
def doctor(settings: Settings, as_json: AsJson = False) -> None:
    """Check how Kafka and Redis are set up, and print the command that mends each finding."""

    findings = sorted(Setup(settings).findings(), key=lambda finding: finding.level)
    faults, warnings = (sum(finding.level == level for finding in findings) for level in ("fault", "warning"))
    if as_json:
        print_json([finding._asdict() for finding in findings])
    else:
        for level, problem, remedy in findings:
            say(f"{level}: {problem}.")
            if remedy:
                say(f"    {remedy}")
        say(f"Faults: {faults}. Warnings: {warnings}.")
    raise typer.Exit(1 if faults else 0)
