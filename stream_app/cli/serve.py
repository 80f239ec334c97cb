import gc
import logging
import os
import signal
import threading
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING

from stream_app.cli.servers import with_settings
from stream_app.errors import UnsafeError
lazy from stream_app.agents.service import STOP_SECONDS, Service
lazy from stream_app.checks.setup import Setup
lazy from stream_app.connectors.mapping.relay import relaying
lazy from stream_app.connectors.pager import paging

if TYPE_CHECKING:
    from stream_app.settings import Settings


@with_settings(
    "partitions",
    "replication",
    "retention_days",
    "settled_days",
    "mapping",
    "receivers",
    "http_host",
    "http_port",
    "http_token",
)
def serve(settings: Settings) -> None:
    """Decide the events in Kafka until stopped. Start more instances to share the partitions."""

    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    for package in ("stream_app.agents", "stream_app.commit", "stream_app.web"):
        logging.getLogger(package).setLevel(logging.INFO)
    for library in ("faust", "mode"):  # they would report each timer that a large chunk delays
        logging.getLogger(library).setLevel(logging.ERROR)
    setup = Setup(settings)
    _refuse_faults(setup)
    service = Service(settings)

    def stop(*_: object) -> None:
        """A server that is down, or a long replay, can hold a thread. Ending it there loses nothing."""
        service.stopping.set()
        deadline = threading.Timer(STOP_SECONDS, os._exit, [0])
        deadline.daemon = True
        deadline.start()

    signal.signal(signal.SIGTERM, stop)
    signal.signal(signal.SIGINT, stop)
    gc.freeze()  # the collector would go through the libraries' objects again and again
    gc.set_threshold(200_000)  # more than a chunk keeps alive: those are freed by their counts anyway
    with ExitStack() as beside:
        if setup.receivers:
            beside.enter_context(paging(service.servers.cluster, setup.receivers))
        if setup.mapping:
            beside.enter_context(relaying(settings, setup.mapping, partial(service.outages.report, "mapping"), stop))
        service.run()


def _refuse_faults(setup: Setup) -> None:
    findings = [finding for finding in setup.findings() if finding.level != "note"]
    if faults := [str(finding) for finding in findings if finding.level == "fault"]:
        more = f" (`minanswers doctor` lists {len(faults) - 1} more)" * (len(faults) > 1)
        raise UnsafeError(faults[0] + more)
    for finding in findings:
        logging.warning("%s", finding)
