"""All that the settings name: the mapping, the receivers, and both servers."""

from collections.abc import Iterator

from stream_app.checks.findings import Finding
from stream_app.checks.kafka import KafkaChecks
from stream_app.checks.redis import check_redis
from stream_app.connectors.mapping.mapper import Mapper
from stream_app.connectors.mapping.rules import read_mapping
from stream_app.errors import ServerError, UnsafeError
from stream_app.kafka import Cluster
from stream_app.settings import Settings
from stream_app.store import Store
lazy from stream_app.connectors.pager import (
    Receiver,
    read_receivers,  # Apprise is slow to load
)


class Setup:
    def __init__(self, settings: Settings) -> None:
        """Raises InputError if a file is wrong."""
        self.settings = settings
        self.mapping = read_mapping(settings.mapping) if settings.mapping else None
        self._mapper = Mapper(self.mapping, settings) if self.mapping else None
        self.receivers: dict[str, Receiver] = {}
        if settings.receivers:
            self.receivers = read_receivers(settings.receivers)

    def findings(self) -> Iterator[Finding]:
        for check in (self._check_redis, self._check_kafka, self._check_registry):
            try:
                yield from check()
            except (ServerError, UnsafeError) as error:
                yield Finding("fault", str(error))

    def _check_redis(self) -> Iterator[Finding]:
        return check_redis(Store(self.settings))

    def _check_kafka(self) -> Iterator[Finding]:
        settings = self.settings
        groups = [settings.namespace, *(settings.group(f"pager.{name}") for name in self.receivers)]
        groups += [settings.group("mapping")] if self.mapping else []
        return KafkaChecks(Cluster(settings)).findings(self.mapping.topics if self.mapping else (), groups)

    def _check_registry(self) -> Iterator[Finding]:
        if self._mapper and self._mapper.avro:
            self._mapper.avro.check()
        return iter(())
