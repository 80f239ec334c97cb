"""The settings, as the properties that every Kafka client here starts from."""

import shlex
import subprocess
import time
from pathlib import Path
from typing import Any

from stream_app.errors import InputError
from stream_app.settings import Settings

TOKEN_SECONDS = 300  # for which a command's token is trusted; those of the large clouds last 15 minutes or more

# The guarantees rest on these.
_RESERVED = {
    *("acks", "request.required.acks", "enable.idempotence", "transactional.id", "partitioner"),
    *("group.id", "group.instance.id", "group.protocol", "partition.assignment.strategy", "isolation.level"),
    *("enable.auto.commit", "enable.auto.offset.store", "auto.offset.reset", "enable.partition.eof"),
}


def client_config(settings: Settings) -> dict[str, Any]:
    config: dict[str, Any] = {
        "bootstrap.servers": settings.kafka,
        "client.id": settings.namespace,
        "security.protocol": settings.kafka_protocol,
        "reconnect.backoff.max.ms": 1000,
        "allow.auto.create.topics": False,
        # Load balancers drop idle connections without a word, that of Event Hubs after 240 seconds. Keep-alive alone
        # would not do, since Linux sends its first probe after two hours.
        "connections.max.idle.ms": 180_000,
        "socket.keepalive.enable": True,
    }
    tls = {
        "ssl.ca.location": settings.kafka_ca_file,
        "ssl.certificate.location": settings.kafka_certificate_file,
        "ssl.key.location": settings.kafka_key_file or settings.kafka_certificate_file,
        "ssl.key.password": settings.kafka_key_password.get_secret_value(),
    }
    config |= {name: str(value) for name, value in tls.items() if value}
    if settings.kafka_protocol.startswith("SASL"):
        config |= {"sasl.mechanism": settings.kafka_mechanism, **_login(settings)}
    return config | (_read_properties(settings.kafka_properties_file) if settings.kafka_properties_file else {})


def _login(settings: Settings) -> dict[str, Any]:
    user, password = settings.kafka_username, settings.kafka_password.get_secret_value()
    if command := settings.kafka_token_command:
        _run_for_token(command.get_secret_value())  # the client would hide why it failed
        return {"oauth_cb": lambda _: _run_for_token(command.get_secret_value())}
    if settings.kafka_token_url:
        return {
            "sasl.oauthbearer.method": "oidc",
            "sasl.oauthbearer.token.endpoint.url": settings.kafka_token_url,
            "sasl.oauthbearer.client.id": user,
            "sasl.oauthbearer.client.secret": password,
        }
    return {"sasl.username": user, "sasl.password": password}


def _run_for_token(command: str) -> tuple[str, float]:
    try:
        run = subprocess.run(shlex.split(command), stdout=subprocess.PIPE, text=True, timeout=10)
    except (OSError, ValueError, subprocess.TimeoutExpired) as error:
        raise InputError(f"kafka_token_command: it cannot be run ({type(error).__name__})") from None
    if run.returncode or not run.stdout.strip():
        raise InputError(f"kafka_token_command: it printed no token, or failed (status {run.returncode})")
    return run.stdout.strip(), time.time() + TOKEN_SECONDS


def _read_properties(path: Path) -> dict[str, str]:
    """Errors quote no line: it may hold a secret."""
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise InputError(f"{path}: it is not UTF-8 text: save it as UTF-8") from None
    properties = {}
    for number, line in enumerate(map(str.strip, lines), 1):
        if line and not line.startswith("#"):
            name, equals, value = map(str.strip, line.partition("="))
            if not equals:
                raise InputError(f"{path}, line {number}: write name=value")
            if name.removeprefix("topic.") in _RESERVED:
                raise InputError(f"{path}, line {number}: {name} cannot be changed, since the guarantees rest on it")
            properties[name] = value
    return properties
