"""A rubric's labels from tables into a running service, and back out."""

import csv
import io
import json
from pathlib import Path

import pytest
from stream_app.agents.service import Service

from stream_app import Answer, Policy, Prediction, Truth
from stream_app.events import parse_event
from stream_app.formats.event_rows import read_event_rows
from stream_app.kafka import read
from tests.rubrics import REVIEW
from tests.servers.client import Client
from tests.servers.process import free_port
from tests.servers.real import environment

TAGS = Policy(labels=["cat", "dog, big"], multiple=True, rule="fixed", answers=1, audit_share=1)
SIDES = Policy(labels=["A", "tie", "B"], ordered=True)


@pytest.fixture
def client(real_settings, monkeypatch):
    client = Client(real_settings.model_copy(update={"http_port": free_port()}))
    for name, value in environment(client.settings).items():
        monkeypatch.setenv(name, value)
    return client


def sent(client):
    cluster = client.cluster
    batches = read(cluster, "events", cluster.first_offsets("events"), cluster.end_offsets("events"))
    events = [parse_event(record.value()) for records in batches for record in records]
    return sorted(events, key=lambda event: event.task)


def rows(text):
    return list(csv.DictReader(text.splitlines()))


def test_a_table_is_sent_as_each_queues_policy_takes_it(minanswers, embedded_settings):
    client, servers = Client(embedded_settings), f"--kafka {embedded_settings.kafka}"
    for name, policy in {"default": REVIEW, "tags": TAGS, "sides": SIDES, "pets": Policy(labels=["a", "b"])}.items():
        client.set_policy(policy, name)
    Path("answers.csv").write_text("task,worker,Spam,topics,stars,notes\n1,ann,no,owls|cats,4.0,fine\n")
    Path("truth.csv").write_text("task,spam,stars\n1,,5\n")
    Path("model.csv").write_text("task,p_spam/no,p_spam/yes,stars,confidence_stars\n1,0.75,0.25,3,0.5\n")
    Path("mixed.csv").write_text('task,queue,worker,label,swapped\n2,tags,a,"dog, big",\n3,sides,a,A,1\n4,pets,a,b,\n')
    Path("events.jsonl").write_text(
        '{"task": 5, "label": {"stars": 2, "topics": []}, "swapped": ["stars"]}\n{"task": 6, "label": {"size": "s"}}\n'
    )
    Path("close.jsonl").write_text('{"type": "close", "task": 7}\n{"type": "truth", "task": 8, "label": null}\n')
    assert "Sent 4 events" in minanswers(f"send answers.csv --truth truth.csv --predictions model.csv {servers}").err
    assert "Sent 3 events" in minanswers(f"send mixed.csv {servers}").err
    assert "lacks the labels ['size/s']" in minanswers(f"send events.jsonl {servers}").err
    assert "Sent 2 events" in minanswers(f"send close.jsonl {servers}").err
    assert "takes one label" in minanswers(f"send mixed.csv --multiple --queue pets {servers}").err
    assert sent(client)[:8] == [
        Prediction(task=1, probabilities={"spam": {"no": 0.75, "yes": 0.25}}),
        Prediction(task=1, label={"stars": "3"}, confidence=0.5),
        Answer(task=1, worker="ann", label={"spam": "no", "topics": ["cats", "owls"], "stars": "4"}),
        Truth(task=1, label={"stars": "5"}),
        Answer(task=2, queue="tags", worker="a", label=["dog, big"]),
        Answer(task=3, queue="sides", worker="a", label="A", swapped=True),
        Answer(task=4, queue="pets", worker="a", label="b"),
        Answer(task=5, label={"stars": "2", "topics": []}, swapped=["stars"]),
    ]


def test_rows_of_events_have_a_column_for_each_question():
    text = """type,task,queue,label,spam,label_topics,p_spam/yes,swapped
answer,1,,,no,cats + owls,,stars
prediction,2,,,,,0.9,
truth,3,tags,(none),,,,
answer,4,,"{""stars"": 2}",,,,TRUE
"""
    assert list(read_event_rows(io.BytesIO(text.encode()), {"default": REVIEW, "tags": TAGS}.get).values()) == [
        Answer(task=1, label={"spam": "no", "topics": ["cats", "owls"]}, swapped=["stars"]),
        Prediction(task=2, probabilities={"spam": {"yes": 0.9}}),
        Truth(task=3, queue="tags", label=[]),
        Answer(task=4, label={"stars": "2"}, swapped=True),
    ]


def test_inspect_shows_each_question(minanswers):
    Path("answers.csv").write_text("task,worker,tags,stars\nt,a,x + y,2\nt,b,(none),2\nu,a,x,\n")
    found = json.loads(minanswers("inspect answers.csv --questions tags,stars --ordered 1..3 --json").out)
    assert (found["answers"], found["questions"]) == (
        3,
        {
            "tags": {"answers": 3, "truths": 0, "labels": {"x": 2, "y": 1}, "multiple": True, "none": 1},
            "stars": {"answers": 2, "truths": 0, "labels": {"1": 0, "2": 2, "3": 0}, "ordered": True},
        },
    )
    assert "'stars': 2 replies" in minanswers("inspect answers.csv --questions tags,stars").out


def test_a_rubric_goes_through_the_experts_sheet_the_statement_the_export_and_retire(client, minanswers):
    client.set_policy(REVIEW.revised(rule="fixed", answers=1, audit_share=1, price=0.5))
    said = {"spam": "no", "topics": ["cats"], "stars": 2}
    client.send(
        Answer(task="t", worker="ann", label={"spam": "no"}),
        Answer(task="t", worker="ann", label={"topics": ["cats"]}, paid=0.25),  # it adds a reply
        Answer(task="t", worker="ann", label=said | {"spam": "yes"}),
        Answer(task="t", worker="ann", label=said, paid=9, swapped=True),  # only an edit, whose 2 is a 4
        Answer(task="t", worker="bob", label="no"),
        Answer(task="t", worker="cy", label={"stars": 1}),
    )
    with Service(client.settings).running():
        listed = minanswers("experts list")
        header, row = listed.out.splitlines()
        assert header.endswith("truth_spam,truth_kind,truth_topics,truth_stars")
        assert "Where spam is yes, fill in the column truth_kind with one of: ad, scam." in listed.err
        Path("done.csv").write_text(f"{header}s\n{row}5\n")
        assert "'truth_starss' is for none of the questions" in minanswers("experts send done.csv").err
        Path("done.csv").write_text(f"{header}\n{row.rstrip(',')},No,,(none),5\n")
        assert "Sent 1 truths" in minanswers("experts send done.csv").err
        # Of her five parts only `cats` is wrong, since 4 is near enough to 5.
        assert minanswers("pool --since 2020-01-01").out.splitlines()[1:] == [
            "ann,1,0,0.75,1,0.8,0.8",
            "cy,1,0,0.5,1,0.0,0.0",
        ]
        [exported] = rows(minanswers("export --probabilities").out)
        wanted = {"label_spam": "no", "label_kind": "", "label_topics": "(none)", "label_stars": "5"}
        wanted |= {"p_spam/no": "1.0", "p_kind/ad": "", "p_topics/cats": "0.0", "p_stars/5": "1.0"}
        assert exported.items() >= wanted.items()
        assert json.loads(minanswers("export --json").out)["label_topics"] == []
        assert minanswers("retire default --out saved.csv --yes").status == 0
    assert rows(Path("saved.csv").read_text())[0].items() <= exported.items()


def test_a_rubrics_events_in_a_queue_of_one_label_stop_no_reader(client, minanswers):
    client.set_policy(Policy(labels=["cat", "dog", "owl"], rule="fixed", answers=1))
    client.send(
        *(Answer(task="t", worker="bob", label=label) for label in (["cat", "dog"], [], {"cat": "dog"})),
        Truth(task="t", label={"cat": None}),
        Prediction(task="t", probabilities={"cat": {"dog": 0.5}}),
        Prediction(task="t", label=["cat"]),
        Answer(task="t", worker="ann", label="cat", swapped=["other"]),
    )
    with Service(client.settings).running():
        assert minanswers("pool --since 2020-01-01").out.splitlines()[1:] == ["ann,1,0,1.0,0,,1.0"]
        assert [row["label"] for row in rows(minanswers("export --probabilities").out)] == ["cat"]
        assert json.loads(minanswers("backtest --offsets 0- --json").out)["tasks"] == 1
        assert minanswers("dead-letters list").status == 0
