"""Kafka with TLS and SASL, and Redis with TLS and a password."""

import base64
import json
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import quote

import pytest

from stream_app.errors import ServerError
from stream_app.kafka import Cluster, Publisher, client_config
from stream_app.settings import Settings
from tests.servers.listener import listening
from tests.servers.process import free_port, require
from tests.servers.real import Kafka, Redis, Serve, environment

SECRET = "s3cr3t/p@ss#word"
COMMANDS = [
    "doctor",
    "send answers.csv",
    "tail decisions --count 4",
    "policy show",
    "policy history",
    "policy rollback 1",
    "status",
    "pool",
    "explain t",
    "export --open",
    "block a",
    "unblock a",
    "close-idle 1h",
    "dead-letters list",
    "dead-letters resend",
    "rebuild",
    "plan --queue default",
    "backtest --offsets 0-",
]


def token():
    """Unsigned, as the broker takes them when it is given no keys."""
    parts = {"alg": "none"}, {"sub": "ann", "iat": int(time.time()) - 5, "exp": int(time.time()) + 3600}
    return "".join(base64.urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=") + "." for part in parts)


def identity_provider(path, body, headers):
    known = base64.b64decode(headers["Authorization"].split()[1]).decode() == f"ann:{SECRET}"
    return (200, {"access_token": token()}) if known else (401, {"error": "invalid_client"})


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    """Settings for each way to reach the servers."""
    require("openssl")
    folder = tmp_path_factory.mktemp("secured")
    key, certificate, both = folder / "key.pem", folder / "certificate.pem", folder / "both.pem"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    both.write_text(key.read_text() + certificate.read_text())
    ports = {protocol: free_port() for protocol in ("SSL", "SASL_SSL", "SASL_PLAINTEXT")}
    module = "org.apache.kafka.common.security"
    properties = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": both,
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER",
        "listener.name.ssl.ssl.client.auth": "required",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": certificate,
    }
    for listener in ("listener.name.sasl_ssl", "listener.name.sasl_plaintext"):
        properties[f"{listener}.plain.sasl.jaas.config"] = (
            f'{module}.plain.PlainLoginModule required user_ann="{SECRET}";'
        )
        properties[f"{listener}.oauthbearer.sasl.jaas.config"] = (
            f'{module}.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker";'
        )
        for scram in ("scram-sha-256", "scram-sha-512"):
            properties[f"{listener}.{scram}.sasl.jaas.config"] = f"{module}.scram.ScramLoginModule required;"
    users = [f"--add-scram=SCRAM-SHA-{bits}=[name=ann,password={SECRET}]" for bits in (256, 512)]
    redis_port = free_port()
    tls = ["--tls-port", redis_port, "--tls-cert-file", certificate, "--tls-key-file", key, "--tls-auth-clients", "no"]

    def settings(protocol="SASL_SSL", mechanism="PLAIN"):
        login = {"kafka_mechanism": mechanism, "kafka_username": "ann", "kafka_password": SECRET}
        if mechanism == "OAUTHBEARER" and protocol == "SASL_SSL":
            login["kafka_token_url"] = provider
        elif mechanism == "OAUTHBEARER":
            login = {"kafka_mechanism": mechanism, "kafka_token_command": f"echo {token()}"}
        return Settings(
            kafka=f"127.0.0.1:{ports[protocol]}",
            kafka_protocol=protocol,
            **(login if "SASL" in protocol else {"kafka_certificate_file": certificate, "kafka_key_file": key}),
            **({"kafka_ca_file": certificate} if "SSL" in protocol else {}),
            redis=f"rediss://:{quote(SECRET, safe='')}@127.0.0.1:{redis_port}/0?ssl_ca_certs={certificate}",
            namespace=f"{protocol}-{mechanism}",
            partitions=2,
        )

    with (
        Kafka(folder, ports, users, **properties),
        Redis(folder, *tls, "--requirepass", SECRET),
        listening(identity_provider) as provider,
    ):
        yield settings


@pytest.fixture
def use(monkeypatch):
    def use(settings, **changes):
        for name, value in (environment(settings) | changes).items():
            monkeypatch.setenv(name, value)

    return use


@pytest.mark.parametrize(
    ("protocol", "mechanism"),
    [
        ("SSL", "PLAIN"),
        ("SASL_SSL", "PLAIN"),
        ("SASL_SSL", "SCRAM-SHA-512"),
        ("SASL_PLAINTEXT", "SCRAM-SHA-256"),
        ("SASL_SSL", "OAUTHBEARER"),
        ("SASL_PLAINTEXT", "OAUTHBEARER"),
    ],
)
def test_every_command_works_and_shows_no_secret(secured, use, minanswers, tmp_path, protocol, mechanism):
    use(secured(protocol, mechanism))
    Path("answers.csv").write_text("task,worker,label\nt,a,cat\nt,b,cat\nu,a,dog\nu,b,dog\n")
    with Serve(secured(protocol, mechanism), tmp_path / "serve.log") as service:
        runs = {
            command: minanswers(command)
            for command in ["policy set --labels cat,dog", "policy set --target 0.9", *COMMANDS]
        }
        assert service.stop() == 0
    assert {command: run.err for command, run in runs.items() if run.status} == {}
    assert len(runs["tail decisions --count 4"].out.splitlines()) == 4
    assert "s3cr3t" not in f"{runs}{service.log.read_text()}"


@pytest.mark.parametrize(
    ("variable", "old", "new", "cause"),
    [
        ("KAFKA_PASSWORD", "word", "", "Invalid username or password"),
        ("KAFKA_CA_FILE", None, "", "certificate verify failed"),
        ("KAFKA_PROTOCOL", "SASL_", "", "go with a kafka_protocol of SASL_SSL"),
        ("KAFKA", "127", "ann:s3cr3t@127", "must be host:port"),
        ("REDIS", "word", "", "invalid username-password pair"),
        ("REDIS", "?ssl_ca_certs", "?client_name", "certificate verify failed"),
        ("REDIS", "%2F", "/", "percent-encoded"),
        ("REDIS", ":s3cr3t%2F", "127.0.0.1:1/s3cr3t", "percent-encoded"),
        ("REDIS", "rediss://", "", "must be a URL"),
        ("REDIS", "?", "?s3cr3t=1&", "must be a URL"),
    ],
)
def test_a_wrong_setting_gets_one_line_with_its_cause_and_no_secret(
    secured, use, minanswers, variable, old, new, cause
):
    name = f"MINANSWERS_{variable}"
    use(secured(), **{name: environment(secured())[name].replace(old, new, 1) if old else new})
    run = minanswers("serve")
    assert run.status
    assert cause in run.err
    assert run.err.count("\n") == 1
    assert "s3cr3t" not in run.err


@pytest.mark.parametrize(
    ("way", "changes", "cause"),
    [
        (["SSL"], {"KAFKA_CERTIFICATE_FILE": "", "KAFKA_KEY_FILE": ""}, "certificate"),
        (["SASL_SSL", "OAUTHBEARER"], {"KAFKA_PASSWORD": "s3cr3t"}, "invalid_client"),
        (["SASL_PLAINTEXT", "OAUTHBEARER"], {"KAFKA_TOKEN_COMMAND": "false s3cr3t"}, "printed no token"),
    ],
)
def test_a_missing_certificate_or_token_is_named(secured, use, minanswers, way, changes, cause):
    use(secured(*way), **{f"MINANSWERS_{name}": value for name, value in changes.items()})
    run = minanswers("policy show")
    assert cause in run.err
    assert "s3cr3t" not in run.err


@pytest.mark.parametrize(
    ("line", "said"),
    [
        (f"sasl.password = {SECRET}", "version 1"),
        ("acks=1", "line 2: acks cannot be changed"),
        ("s3cr3t", "line 2: write name=value"),
        ("sasl.jaas.config=s3cr3t", "JAAS"),
    ],
)
def test_any_property_reaches_the_client_unless_a_guarantee_rests_on_it(secured, use, minanswers, line, said):
    Path("kafka.properties").write_text(f"# ours\r\n{line}\r\n")
    changes = {"KAFKA_PASSWORD": "wrong", "KAFKA_PROPERTIES_FILE": "kafka.properties", "NAMESPACE": "properties"}
    use(secured(), **{f"MINANSWERS_{name}": value for name, value in changes.items()})
    run = minanswers("policy set --labels cat,dog")
    assert said in run.out + run.err
    assert "s3cr3t" not in run.err


def test_a_token_command_that_fails_later_is_an_outage(secured, monkeypatch):
    cluster = Cluster(secured("SASL_PLAINTEXT", "OAUTHBEARER"))
    with monkeypatch.context() as patch, ThreadPoolExecutor() as threads:
        patch.setattr(client_config, "_run_for_token", lambda _: 1 / 0)
        attempts = [threads.submit(Publisher, cluster), threads.submit(cluster.consumer, "events", {})]
        assert [type(attempt.exception()) for attempt in attempts] == [ServerError] * 2
    cluster.create_topics()
    Publisher(cluster).wait()
