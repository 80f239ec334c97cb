"""status, pool, explain, export and the remedies, against a running service."""

import csv
import io
import json
import re
import time
from types import SimpleNamespace

import msgspec
import pytest
from stream_app.agents.service import Service

from stream_app import Answer, Engine, Policy, Retract, Truth
from stream_app.cli import servers
from stream_app.commit import labels
from stream_app.store import reader
from tests.rubrics import REVIEW
from tests.servers.client import Client
from tests.servers.real import environment

PAIRS = Policy(labels=["cat", "dog", "=1+1"], rule="fixed", answers=2)
NASTY = "\x1b[2J[bold]:cat:\x9b"
EVENTS = [
    *(Answer(task=f"t{n}", worker=f"w{(n + k) % 7}", label="cat") for n in range(12) for k in range(2)),
    Answer(task="sum", worker="w0", label="=1+1"),
    Answer(task="sum", worker=NASTY, label="=1+1"),
    Answer(task="open", worker="w0", label="dog"),
    Truth(task="t0", label="dog"),
]


@pytest.fixture
def client(real_settings, monkeypatch):
    for name, value in environment(real_settings).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(reader, "SLICE", 3)
    client = Client(real_settings)
    client.set_policy(PAIRS)
    client.send(*EVENTS, partition=0)
    return client


@pytest.fixture
def service(client):
    with Service(client.settings).running():
        client.decisions(len(EVENTS))
        yield


def builtins(view):
    return json.loads(msgspec.json.encode(view))


@pytest.mark.parametrize("partitions", [1])
def test_the_commands_show_what_the_library_shows(service, minanswers):
    engine = Engine(PAIRS)
    engine.observe_all(EVENTS)

    (status,) = json.loads(minanswers("status --json").out)
    assert len(EVENTS) / 71 <= status["events_per_second"] <= len(EVENTS) / 59
    assert status | {"events_per_second": None} == builtins(engine.status())
    assert json.loads(minanswers("pool --json").out) == builtins(engine.workers())
    busiest = json.loads(minanswers("pool --json --sort answers --descending --limit 4").out)
    assert busiest == builtins(engine.workers("answers", True, 4))
    explanation = json.loads(minanswers("explain t0 --json").out)
    explanation["steps"] = [step | {"time": None} for step in explanation["steps"]]
    assert explanation == builtins(engine.explain("t0"))

    assert "13 settled, 1 open" in minanswers("status").out
    for command in ("pool", "explain sum"):
        assert r"\x1b[2J[bold]:cat:\x9b" in minanswers(command).out
    for command, problem in [("explain t99", "holds no task 't99'"), ("export --queue other", "has no policy")]:
        run = minanswers(command)
        assert run.status == 2
        assert problem in run.err


def test_the_commands_show_each_question_and_stay_short_with_many(service, client, minanswers):
    client.set_policy(REVIEW, "reviews")
    client.set_policy(Policy(labels=range(200), multiple=True), "tags")
    said = {"ann": {"spam": "no", "stars": 5}, "bob": {"spam": "no", "topics": []}}
    client.send(Truth(queue="reviews", task="t", label={"stars": 3}))
    client.send(*(Answer(queue="reviews", task="t", worker=worker, label=label) for worker, label in said.items()))
    client.decisions(len(EVENTS) + 3)

    explained = minanswers("explain t --queue reviews").out
    for line in (r"spam +no +\w+ +no \(2\) ", "kind +does not apply", "ann +spam: no; stars: 5", "topics: none"):
        assert re.search(line, explained)
    assert "bob" not in minanswers("explain t --queue reviews --question stars").out
    assert "unknown question 'star'" in minanswers("explain t --queue reviews --question star").err
    header, only = minanswers("pool --queue reviews --question stars --sort lean").out.splitlines()
    assert (header.split()[-1], only.split()[0], only.split()[-1][0]) == ("lean", "ann", "+")
    assert "stars, target 95%: " in minanswers("status --queue reviews").out
    status = minanswers("status --queue tags").out
    assert (status.count("and 190 more"), len(status.splitlines()) < 40) == (2, True)


def test_export_has_each_final_label_once_also_after_its_task_expired(
    service, client, minanswers, tmp_path, monkeypatch
):
    monkeypatch.setattr(labels, "SLICE", 1)
    client.set_policy(PAIRS, "other")
    client.send(Answer(task="elsewhere", queue="other", label="cat"), Retract(task="t1", worker="w1"))
    client.decisions(len(EVENTS) + 2)
    client.expire()

    run = minanswers("export")
    rows = [(row["task"], row["label"]) for row in csv.DictReader(io.StringIO(run.out))]
    assert rows == sorted([("sum", "'=1+1"), ("t0", "dog"), *((f"t{n}", "cat") for n in range(2, 12))])
    assert "Left out 2 that are open" in run.err
    minanswers("export --open -o all.jsonl")
    lines = {line["task"]: line for line in map(json.loads, (tmp_path / "all.jsonl").read_text().splitlines())}
    assert (len(lines), lines["sum"]["label"], lines["t1"]["action"]) == (14, "=1+1", "continue")


def test_export_and_explain_give_the_doubt_to_the_label_that_was_also_said(service, client, minanswers):
    client.set_policy(PAIRS.revised(labels=["cat", "dog", "fox"], answers=3), "three")
    said = {"t1": ["cat", "cat", "fox"], "t2": ["dog", "dog", "dog"]}
    client.send(
        *(Answer(queue="three", task=t, worker=w, label=label) for t in said for w, label in enumerate(said[t]))
    )
    client.decisions(len(EVENTS) + 6)
    row = json.loads(minanswers("export --queue three --probabilities --json").out.splitlines()[0])
    explained = json.loads(minanswers("explain t1 --queue three --json").out)["probabilities"]
    for chances in ({label: row[f"p_{label}"] for label in ("cat", "dog", "fox")}, explained):
        assert row["confidence"] == chances["cat"] > chances["fox"] > chances["dog"]
        assert sum(chances.values()) == pytest.approx(1, abs=1e-5)


def test_blocking_retracts_on_request_and_unblocking_counts_new_answers(service, client, minanswers):
    theirs = {event.task for event in EVENTS if getattr(event, "worker", None) == "w3"}
    assert f"Would retract their answers to {len(theirs)} tasks" in minanswers("block w3 --retract --dry-run").out
    assert json.loads(minanswers("policy show --json").out)["blocked"] == []

    minanswers("block w3 --retract")
    client.send(Answer(task="new", worker="w3", label="cat"))
    latest = {d["task"]: d for d in client.decisions(len(EVENTS) + len(theirs) + 1) if d["policy_version"] == 2}
    assert {task: (d["action"], d["answers"]) for task, d in latest.items()} == {
        **dict.fromkeys(theirs, ("continue", 1)),
        "new": ("continue", 0),
    }
    assert "w3 (blocked)" in minanswers("pool w3").out
    minanswers("unblock w3")
    assert json.loads(minanswers("policy show --json").out)["blocked"] == []


def test_close_idle_closes_only_the_open_tasks_that_waited_so_long(service, client, minanswers, monkeypatch):
    client.decisions(len(EVENTS))
    between = time.time()
    client.send(Answer(task="fresh", worker="w0", label="dog"))
    monkeypatch.setattr(reader, "time", SimpleNamespace(time=lambda: between + 3600))
    assert minanswers("close-idle 90").status == 2
    assert minanswers("close-idle 3h").out == "Closed 0 tasks.\n"
    assert minanswers("close-idle 1h --dry-run").out == "Would close 1 task.\n"
    assert minanswers("close-idle 1h").out == "Closed 1 task.\n"
    closed = [(d["task"], d["label"]) for d in client.decisions(len(EVENTS) + 2) if d["reason"] == "closed"]
    assert closed == [("open", "dog")]


def test_close_idle_refuses_and_export_warns_while_the_service_is_behind(client, minanswers, monkeypatch):
    monkeypatch.setattr(servers, "CATCH_UP_SECONDS", 0)
    run = minanswers("close-idle 1s")
    assert run.status == 1
    assert f"{len(EVENTS)} events behind" in run.err
    assert f"yet to decide {len(EVENTS)} events" in minanswers("export").err


def test_a_lost_redis_does_not_pass_for_an_empty_queue(client, minanswers):
    with Service(client.settings).running():
        client.decisions(len(EVENTS))
    labels = minanswers("export").out
    client.wipe_redis()
    for command in ("status", "pool", "explain t0", "experts list"):
        run = minanswers(command)
        assert (run.status, run.out) == (1, "")
        assert "has lost state" in run.err
    run = minanswers("export")
    assert (run.status, run.out, labels.count("\n")) == (0, labels, 14)
    assert "yet to decide" not in run.err
    minanswers("rebuild")
    assert "13 settled" in minanswers("status").out


def test_export_replaces_a_file_only_by_force(service, minanswers, tmp_path):
    (tmp_path / "answers.csv").write_text("the only copy")
    assert "--force" in minanswers("export --out answers.csv").err
    assert (tmp_path / "answers.csv").read_text() == "the only copy"
    minanswers("export --out answers.csv --force")
    assert (tmp_path / "answers.csv").read_text().startswith("task,label")


def test_status_says_when_no_service_has_taken_the_events(client, minanswers):
    assert f"yet to decide {len(EVENTS)} events" in minanswers("status").err
