"""Avro records as a Schema Registry's serializers write them: a zero, the schema's id, and the data."""

from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from typing import Any

import fastavro
import msgspec
from confluent_kafka.schema_registry import Schema, SchemaRegistryClient
from confluent_kafka.schema_registry.error import SchemaRegistryError

from stream_app.errors import InputError, ServerError
from stream_app.settings import Settings

HEADER_BYTES = 5
_NO_SUCH_SCHEMA = 40403  # any other 404 is a wrong address, which must not cost events


class AvroReader:
    """The client's AvroDeserializer would expand the schema again for each record, and take many times as long."""

    def __init__(self, settings: Settings) -> None:
        if settings.schema_registry is None:
            raise InputError("Avro needs a Schema Registry: set MINANSWERS_SCHEMA_REGISTRY to its URL")
        config: dict[str, Any] = {"url": settings.schema_registry.get_secret_value(), "max.retries": 0, "timeout": 10}
        if settings.schema_registry_ca_file:
            config["ssl.ca.location"] = str(settings.schema_registry_ca_file)
        try:
            self._registry = SchemaRegistryClient(config)
        except ValueError, OSError:
            raise InputError("schema_registry: must be a URL, and its ca_file a certificate in PEM") from None
        self._schemas: dict[bytes, Any] = {}

    def __call__(self, value: bytes) -> Any:
        header = value[:HEADER_BYTES]
        if (schema := self._schemas.get(header)) is None:
            schema = self._schemas[header] = self._fetch(header)
        try:
            return fastavro.schemaless_reader(BytesIO(value[HEADER_BYTES:]), schema)
        except Exception as error:  # it has no error of its own for damaged data
            raise InputError(f"not Avro of its schema ({type(error).__name__})") from None

    def check(self) -> None:
        """Raises ServerError unless the registry answers."""
        with _reporting():
            self._registry.get_schema_types()

    def _fetch(self, header: bytes) -> Any:
        if len(header) < HEADER_BYTES or header[0]:
            raise InputError("not Avro from a Schema Registry's serializer")
        number = int.from_bytes(header)
        with _reporting():
            schemas = self._with_references(self._registry.get_schema(number))
        named: dict[str, Any] = {}
        try:
            return [fastavro.parse_schema(msgspec.json.decode(text), named) for text in dict.fromkeys(schemas)][-1]
        except Exception:
            raise InputError(f"schema {number} is not an Avro schema") from None

    def _with_references(self, schema: Schema) -> list[str]:
        """Each after those that it refers to."""
        references: Any = schema.references or []
        versions = [self._registry.get_version(one.subject, one.version, deleted=True) for one in references]
        return [*(text for one in versions for text in self._with_references(one.schema)), schema.schema_str or ""]


@contextmanager
def _reporting() -> Iterator[None]:
    try:
        yield
    except SchemaRegistryError as error:
        if error.error_code == _NO_SUCH_SCHEMA:
            raise InputError("the Schema Registry does not have its schema") from None
        raise ServerError(f"the Schema Registry answers with HTTP status {error.http_status_code}") from None
    except Exception as error:  # of its HTTP library, whose messages may quote the password
        raise ServerError(f"cannot reach the Schema Registry ({type(error).__name__})") from None
