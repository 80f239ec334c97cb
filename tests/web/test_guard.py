from base64 import b64encode
from urllib.parse import urlsplit

import pytest
from stream_app.agents.service import Service

from stream_app import InputError
from stream_app.settings import load_settings
from stream_app.web import server
from tests.servers.http_client import Http
from tests.servers.process import free_port

TOKEN = "correct-horse-battery"
EVENT = {"task": 1, "label": "cat"}


def changed(settings, **changes):
    return load_settings(**settings.model_dump() | changes)


@pytest.mark.parametrize("host", ["0.0.0.0", "::", ""])
def test_beyond_loopback_it_refuses_to_start_without_a_token(real_settings, host, monkeypatch):
    monkeypatch.delattr(server.socket, "create_server")  # so that not even a failure of this test listens there
    with pytest.raises(InputError, match="needs a token"):
        Service(changed(real_settings, http_host=host))


def test_a_short_token_is_refused_without_being_shown():
    with pytest.raises(InputError, match=r"http_token.*16") as refusal:
        load_settings(http_token="hunter2")
    assert "hunter2" not in str(refusal.value)


def test_a_token_guards_all_but_the_health_checks(pairs, client):
    bearer = {"Authorization": f"Bearer {TOKEN}", "Host": "labels.example"}
    basic = {"Authorization": "Basic " + b64encode(f"anyone:{TOKEN}".encode()).decode()}
    wrong = [{}, *({"Authorization": text} for text in (f"Bearer {TOKEN}x", "Bearer ", "Basic é", "Bearer é", TOKEN))]
    with Service(changed(client.settings, http_token=TOKEN)).running() as service:
        http = Http(service.web.url)
        for path in ("/", "/workers", "/metrics", "/openapi.json", "/v1/status", "/static/dashboard.css"):
            assert {http.get(path, headers).status for headers in wrong} == {401}
            assert {http.get(path, headers).status for headers in (bearer, basic)} == {200}
        assert {http.get(path).status for path in ("/healthz", "/readyz")} == {200}
        assert http.post(EVENT).status == 401
        assert http.post(EVENT, basic | {"Origin": "https://other.example"}).status == 403
        assert http.post(EVENT, bearer).status == 202
    assert len(client.read("events")) == 1


def test_on_loopback_another_sites_page_is_refused(pairs, http, client):
    port = urlsplit(http.url).port
    for headers in (
        {"Origin": "https://other.example"},
        {"Origin": "null"},
        {"Origin": f"http://127.0.0.1:{port + 1}"},
        {"Sec-Fetch-Site": "same-site"},
        {"Host": f"other.example:{port}", "Origin": f"http://other.example:{port}"},
        {"Host": "127.0.0.1.other.example"},
    ):
        assert {http.get("/", headers).status, http.post(EVENT, headers).status} == {403}
    assert client.read("events") == []
    link = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}
    assert (http.get("/", link).status, http.get("/v1/status", link).status) == (200, 403)
    assert http.get("/", {"Host": f"localhost:{port}"}).status == 200


def test_a_change_needs_the_token_the_dashboards_own_page_a_reason_and_a_sound_policy(pairs, client):
    with Service(changed(client.settings, http_token=TOKEN)).running() as service:
        http = Http(service.web.url)
        form = {"Content-Type": "application/x-www-form-urlencoded"}
        token, own = {"Authorization": f"Bearer {TOKEN}"}, {"Origin": http.url}

        def change(headers, body=b"parent=1&author=olga&reason=spam", **query):
            return http.post(body, form | headers, "/change", **query or {"block": "ann"}).status

        assert change(own) == 401
        link = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}
        assert {change(token | more) for more in ({}, {"Origin": "null"}, link, own | link)} == {403}
        assert change(token | own, b"parent=1&author=olga&reason=+") == 400
        assert {change(token | own, percent=percent) for percent in ("40", "101", "nan", "most")} == {400}
        assert change(token | own, queue="absent", block="ann") == 404
        assert len(client.read("policies")) == 1
        assert change(token | own) == 200
    assert client.read("policies")[-1]["policy"]["blocked"] == ["ann"]


def test_a_second_instance_takes_a_free_port_unless_one_was_named(real_settings, monkeypatch):
    monkeypatch.setattr(server, "HTTP_PORT", port := free_port())
    unnamed = real_settings.model_copy(update={"http_port": None})
    first, second = Service(unnamed), Service(unnamed)
    assert urlsplit(first.web.url).port == port != urlsplit(second.web.url).port
    with pytest.raises(InputError, match="--http-port"):
        Service(changed(real_settings, http_port=port))
