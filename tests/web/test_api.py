import asyncio
import json
import random
import re
from concurrent.futures import ThreadPoolExecutor
from itertools import batched, count
from pathlib import Path
from statistics import fmean

import jsonschema
import openapi_spec_validator
import pytest
from prometheus_client.parser import text_string_to_metric_families
from stream_app.agents.service import Service

from stream_app import Answer, Engine, Policy, Truth
from stream_app.events import parse_event
from tests.rubrics import REVIEW, reviews
from tests.servers.client import Client
from tests.servers.http_client import Http
from tests.servers.process import eventually
from tests.servers.real import Kafka, Redis

ODD = "../a b/?&=%2F#é"

PROMETHEUS = Path(__file__).parents[2] / "deploy/prometheus"


def answer(task, worker, label="cat"):
    return {"task": task, "worker": worker, "label": label}


def test_a_post_can_wait_for_the_decision_that_kafka_gets_too(pairs, http, client):
    reply = http.post(answer(ODD, "ann"), wait=60)
    (published,) = client.decisions(1)
    assert (reply.status, reply.json) == (200, {"accepted": 1, "decisions": [published | {"id": ""}]})
    assert http.get("/v1/decision", task=ODD).json == published | {"id": ""}

    batch = [answer(ODD, "bob"), answer(7, "ann"), answer("7", "bob"), answer(8, "ann", "Dog")]
    decisions = http.post(batch, wait=60).json["decisions"]
    assert [(d["task"], d["action"], d["label"]) for d in decisions] == [
        (ODD, "stop", "cat"),
        ("7", "stop", "cat"),
        ("8", "continue", "dog"),
    ]
    assert [d["task"] for d in http.get("/v1/tasks").json] == ["8"]
    assert {d["task"] for d in http.get("/v1/tasks", wants="audit").json} == {ODD, "7"}
    assert len(http.get("/v1/tasks", wants="audit", offset=1).json) == 1
    http.post({"type": "truth", "task": 7, "label": "cat"}, wait=60)
    assert [d["task"] for d in http.get("/v1/tasks", wants="audit").json] == [ODD]
    assert http.post([], wait=1).json == {"accepted": 0, "decisions": []}


def test_simultaneous_posts_each_get_their_own_decision(pairs, http):
    with ThreadPoolExecutor(20) as threads:
        replies = list(threads.map(lambda task: http.post(answer(task, "ann"), wait=60), range(100)))
    assert [reply.json["decisions"][0]["task"] for reply in replies] == list(map(str, range(100)))


def test_events_are_accepted_once_kafka_has_them_even_if_nothing_decides(pairs, client):
    async def post():
        web = Service(client.settings).web
        async with web.serving():
            http = Http(web.url)
            return await asyncio.to_thread(lambda: (http.post(answer(1, "ann"), wait=0.2), http.get("/readyz")))

    reply, readiness = asyncio.run(post())
    assert (reply.status, reply.json, readiness.status) == (202, {"accepted": 1, "decisions": None}, 503)
    assert client.read("events") == [answer("1", "ann")]


def test_a_wrong_request_names_its_cause_and_sends_nothing(pairs, http, client):
    for reply, status, cause in [
        (http.post([answer(1, "ann"), answer(2, "ann", "fish")]), 400, "event 2 of 2, so none was sent: unknown label"),
        (http.post({"task": 1}), 400, "label: Field required"),
        (http.post(answer(1, "ann") | {"queue": "other"}), 400, "'other' has no policy"),
        (http.post(b"[{"), 400, "not JSON"),
        (http.post(b"[" * 100_000), 400, "not JSON"),
        (http.post(b'["\xff"]'), 400, "not JSON"),
        (http.post(b" " * (2**20 + 1)), 413, "1048576"),
        (http.post(answer(1, "ann"), {"Content-Type": "text/plain"}), 415, "application/json"),
        (http.post(answer(1, "ann"), wait="nan"), 400, "wait"),
        (http.get("/v1/decision"), 400, "task: Field required"),
        (http.get("/v1/decision", task=1), 404, "holds no task '1'"),
        (http.get("/v1/tasks", queue="other"), 404, "has no policy"),
        (http.get("/v1/tasks", qeue="other"), 400, "qeue"),
        (http.get("/table/"), 404, "Not Found"),
    ]:
        assert (reply.status, cause in reply.json["error"]) == (status, True), reply
    assert client.read("events") == []


@pytest.mark.parametrize("partitions", [1])
def test_wants_answers_as_the_library_does_while_events_flow_and_from_any_instance(http, client):
    policy, chance = Policy(labels=["cat", "dog"], blocked=["w9"]), random.Random(0)
    client.set_policy(policy)
    engine, events = Engine(policy), []
    for task in range(40):
        events.append(Truth(task=task, label=(truth := "cat" if task % 2 else "dog")))
        for w in range(9):
            label = truth if chance.random() < 0.55 + w / 20 else chance.choice(policy.labels)
            events.append(Answer(task=task, worker=f"w{w}", label=label))
    ours, expected = [], []
    with Service(client.settings).running() as second:
        for part in range(4):
            client.send(*events[100 * part : 100 * part + 100], partition=0)
            engine.observe_all(events[100 * part : 100 * part + 100])
            client.decisions(100 * part + 100)
            http.get("/v1/status")  # which waits for the model
            for number in range(100):
                offer = {"task": chance.choice([0, *range(100, 110)]), "worker": f"w{chance.randrange(11)}"}
                ours.append((http if number % 2 else Http(second.web.url)).get("/v1/wants", **offer).json["wanted"])
                expected.append(engine.wants(**offer))
    assert ours == expected
    assert 100 < sum(ours) < 350


@pytest.mark.parametrize(
    ("policy", "label", "chances"),
    [
        (Policy(labels=["cat", "dog"]), "cat", {"cat": 0.6}),
        (Policy(labels=["cat", "dog"], multiple=True), [], {"cat": 0.6}),
        (REVIEW, {"spam": "no", "kind": None, "topics": ["cats"], "stars": 4}, {"spam": {"no": 0.6}}),
    ],
    ids=["one label", "several", "questions"],
)
def test_replies_match_the_openapi_document(http, client, policy, label, chances):
    client.set_policy(policy.revised(rule="fixed", answers=2, audit_share=1))
    document = http.get("/openapi.json").json
    openapi_spec_validator.validate(document)

    def check(value, described):
        jsonschema.validate(value, {**document, **described["content"]["application/json"]["schema"]})

    post, events = document["paths"]["/v1/events"]["post"], [answer(1, "ann", label), {"type": "close", "task": 2}]
    events += [{"type": "prediction", "task": 3, "probabilities": chances, "paid": 0.01}]
    events += [answer(4, "ann", label), answer(4, "bob", label), {"type": "truth", "task": 1, "label": label}]
    check(events, post["requestBody"])
    check(http.post(events, wait=60).json, post["responses"]["200"])
    gets = {
        path: item["get"]
        for path, item in document["paths"].items()
        if re.fullmatch(r"/v1/\w+", path) and "get" in item
    }
    assert len(gets) == 7
    for path, get in gets.items():
        reply = http.get(path, **{p["name"]: 1 for p in get["parameters"] if p["required"]})
        assert (reply.status, bool(reply.json)) == (200, True)
        check(reply.json, get["responses"]["200"])


def test_a_platform_asks_only_the_open_questions_until_each_promise_is_kept(http, client):
    client.set_policy(REVIEW.revised(target=0.8, audit_share=0.5))
    finals, some = {}, {task.name: task for task in reviews(300)}

    def post(events):
        decisions = http.post(events, wait=60).json["decisions"]
        finals.update((decision["task"], decision) for decision in decisions)
        return {decision["task"]: decision["open"] for decision in decisions if decision["action"] == "continue"}

    def reply(task, turn, questions):
        given = some[task].answers[turn]
        label = {question: given.label[question] for question in questions}
        return answer(task, given.worker, label if any(own is not None for own in label.values()) else given.label)

    for batch in batched(some, 50, strict=True):
        wanted, turns = dict.fromkeys(batch, tuple(REVIEW.questions)), count()
        while wanted:
            turn = next(turns)
            wanted = post([reply(task, turn, questions) for task, questions in wanted.items()])
        waiting = [one["task"] for one in http.get("/v1/experts").json]
        post([{"type": "truth", "task": task, "label": some[task].truth} for task in waiting])

    (status,) = http.get("/v1/status").json
    assert (status["settled"], status["open"], status["awaiting_expert"]) == (300, 0, 0)
    assert [promise["holds"] for promise in status["label_promises"].values()] == [True] * 6
    crowds = [(d["label"], some[task].truth) for task, d in finals.items() if not d["gold"] and d["certified"]]
    assert len(crowds) > 50
    assert fmean(label["spam"] == truth["spam"] for label, truth in crowds) >= 0.8
    assert fmean(abs(int(label["stars"]) - int(truth["stars"])) <= 1 for label, truth in crowds) >= 0.8
    replies = [sum(w["answers"] for w in http.get("/v1/workers", question=q).json) for q in ("spam", "stars")]
    assert min(replies) < max(replies) <= status["answers"]
    assert 'minanswers_question_target_ratio{question="topics/owls",queue="default"} 0.8' in http.get("/metrics").text

    for refused, cause in [
        (http.post(answer(1, "ann", {"span": "no"})), "unknown question 'span'"),
        (http.post(answer(1, "ann", "no")), "takes an object"),
        (http.get("/v1/workers", question="topics"), "'topics/cats'"),
        (http.get("/v1/workers", question="spam", sort="lean"), "only ordered labels"),
    ]:
        assert (refused.status, cause in refused.json["error"]) == (400, True), refused


@pytest.mark.parametrize("more", [{}, {"all_right": True}, {"expert_price": 20}], ids=str)
def test_a_rubrics_pages_show_every_kind_of_event_a_later_question_and_an_expired_task(http, client, more):
    client.set_policy(policy := REVIEW.revised(blocked=["bot"], **more))
    scam = {"spam": "yes", "kind": "scam", "topics": ["owls"], "stars": 1}
    events = [{"type": "prediction", "task": 1, "probabilities": {"topics": {"owls": 0.9}}}]
    events += [answer(1, worker, scam) | {"id": worker} for worker in ("bot", "ann", "bob", "cy")]
    events += [answer(1, "ann", {"stars": 2}), answer(1, None, {"spam": "no"}), {"type": "skip", "task": 1}]
    events += [{"type": "retract", "task": 1, "worker": "cy"}, {"type": "close", "task": 1}]
    events += [{"type": "truth", "task": 1, "label": {"spam": "no"}}]
    http.post(events, wait=60)
    client.set_policy(policy.revised(questions=policy.questions | {"later": {"labels": ["a", "b"]}}))
    eventually(lambda: http.get("/v1/status").json[0]["policy_version"] == 2)

    def outcomes():
        for path in ("/", "/queues", "/promises", "/policy", "/workers"):
            assert http.get(path, queue="default").status == 200
        for question in ({}, {"question": "kind"}, {"question": "later"}):
            assert "Task" in http.get("/task", task=1, **question).text
        pages = [http.get("/worker", worker=worker).text for worker in ("bot", "ann", "cy", "model")]
        return [re.search(r"<small>1 (\w+)</small>", page)[1] for page in pages]

    assert outcomes() == ["ignored", "wrong", "retracted", "agreed"]
    parts = http.get("/v1/explanation", task=1).json["parts"]
    assert [(parts[name]["crowd_right"], parts[name]["standing"] == "does not apply") for name in ("spam", "kind")] == [
        (False, False),
        (False, True),
    ]
    client.expire()
    assert outcomes() == ["expired"] * 4


def test_metrics_count_decisions_and_name_no_worker_or_task(pairs, http, client):
    client.set_policy(pairs.revised(budget=1), queue := 'say "hi"\n\\')
    client.send(b"not JSON")
    http.post([answer("task-a", "ann"), answer("task-a", "bob"), answer("task-b", "ann") | {"queue": queue}], wait=60)

    def scrape():
        families = text_string_to_metric_families(http.get("/metrics").text)
        samples = (sample for family in families for sample in family.samples)
        found = {(s.name.removeprefix("minanswers_"), *s.labels.values()): s.value for s in samples}
        return found if found["latency_seconds_count",] == 4 else None

    metrics = eventually(scrape)
    assert metrics["decisions_total", "default", "more_needed"] == 1
    assert metrics["decisions_total", queue, "budget"] == 1
    assert metrics["open_alerts", "budget", queue] == 2
    assert metrics["dead_letters_total",] == metrics["servers_up",] == 1
    assert [metrics["lag_events", str(partition)] for partition in range(4)] == [0] * 4
    assert 0.5 < metrics["pool_skill_ratio", "default"] < 1
    assert not any(name in json.dumps(list(metrics)) for name in ("task-a", '"ann"'))


@pytest.mark.parametrize("file", ["grafana-dashboard.json", "rules.yml"])
def test_each_metric_and_label_that_is_shipped_in_a_query_exists(http, client, file):
    client.set_policy(Policy(labels=["cat", "dog"], target=0.6, label_targets={"dog": 0.7}, audit_share=1))
    for start in range(0, 100, 20):
        tasks = range(start, start + 20)
        http.post([answer(task, worker) for task in tasks for worker in "abcde"], wait=60)
        http.post([{"type": "truth", "task": task, "label": "cat"} for task in tasks], wait=60)
    families = text_string_to_metric_families(http.get("/metrics").text)
    served = {sample.name: set(sample.labels) for family in families for sample in family.samples}
    queries = [line for line in (PROMETHEUS / file).read_text().splitlines() if "minanswers_" in line]
    assert len(queries) > 3
    for query in queries:
        names, labels = re.findall(r"minanswers_\w+", query), re.findall(r"by \(([^)]*)\)|\{(\w+)=|\{\{(\w+)", query)
        assert set(names) <= served.keys()
        assert set(re.findall(r"\w+", str(labels))) <= set().union(*map(served.get, names)), query


def test_without_redis_it_is_alive_but_not_ready(real_settings, tmp_path):
    with Redis(tmp_path) as redis:
        settings = type(real_settings)(**real_settings.model_dump() | {"redis": redis.url})
        Client(settings).set_policy(Policy(labels=["cat", "dog"]))
        with Service(settings).running() as service:
            http = Http(service.web.url)
            assert http.get("/readyz").status == 200
            redis.kill()
            statuses = [http.get(path).status for path in ("/healthz", "/readyz", "/v1/status", "/")]
            assert statuses == [200, 503, 503, 503]
            assert "minanswers_servers_up 0" in http.get("/metrics").text
            assert http.post(answer(1, "ann"), wait=0.1).status == 202


def test_a_file_with_a_byte_order_mark_can_be_posted(pairs, http):
    assert http.post(json.dumps([answer(1, "ann")]).encode("utf-8-sig")).json["accepted"] == 1


def test_without_kafka_a_post_is_refused_and_can_be_sent_again(real_settings, tmp_path):
    with Kafka(tmp_path) as kafka:
        settings = type(real_settings)(**real_settings.model_dump() | {"kafka": kafka.address})
        Client(settings).set_policy(Policy(labels=["cat", "dog"]))
        with Service(settings).running() as service:
            http = Http(service.web.url)
            assert http.post(answer(1, "ann"), wait=60).status == 200
            kafka.kill()
            assert [http.post(event).status for event in ({"task": 1}, answer(1, "bob"))] == [400, 503]
            assert http.get("/v1/decision", task=1).json["answers"] == 1
            kafka.start()
            eventually(lambda: http.get("/readyz").status == 200)
            assert http.post(answer(1, "bob"), wait=60).json["decisions"][0]["answers"] == 2


TABLE = """type,task,worker,model,label,confidence,p_cat,p_dog,paid
prediction,1,,llm,,,0.2,0.8,0.002
prediction,2,,llm,Cat,0.9,,,
,1,ann,,dog,,,,0.07
answer,2,ann,,cat,,,,
truth,2,,,cat,,,,1.5
"""
LISTED = [
    {"type": "prediction", "task": 1, "model": "llm", "probabilities": {"cat": 0.2, "dog": 0.8}, "paid": 0.002},
    {"type": "prediction", "task": 2, "model": "llm", "label": "Cat", "confidence": 0.9},
    answer(1, "ann", "dog") | {"paid": 0.07},
    answer(2, "ann"),
    {"type": "truth", "task": 2, "label": "cat", "paid": 1.5},
]
CSV = {"Content-Type": "text/csv"}


@pytest.mark.parametrize("partitions", [1])
@pytest.mark.parametrize("request_", [(LISTED,), (TABLE.encode(), CSV)], ids=["json", "csv"])
def test_predictions_and_payments_count_as_in_the_library(http, client, request_):
    policy = Policy(labels=["cat", "dog"], price=0.05, expert_price=1, worker_prices={"llm": 0.001})
    client.set_policy(policy)
    expected = Engine(policy).observe_all([parse_event(json.dumps(event).encode()) for event in LISTED])
    first, second = http.post(*request_, wait=60).json["decisions"]
    assert [(d["label"], d["answers"]) for d in (first, second)] == [("dog", 1), ("cat", 1)]
    assert [d["confidence"] for d in client.decisions(5)] == [d.confidence for d in expected]
    assert http.get("/v1/status").json[0]["spent_on"] == {"models": 0.003, "crowd": 0.12, "experts": 1.5}


def test_a_wrong_prediction_or_row_names_its_cause_and_sends_nothing(pairs, http, client):
    for reply, cause in [
        (http.post({"type": "prediction", "task": 1, "probabilities": {"owl": 1}}), "unknown label 'owl'"),
        (http.post({"type": "prediction", "task": 1}), "needs probabilities or a label"),
        (http.post(answer(1, "ann") | {"paid": -1}), "paid"),
        (http.post(TABLE.replace("Cat", "owl").encode(), CSV), "row 3, so none was sent: unknown label"),
        (http.post(TABLE.replace("0.07", "7c").encode(), CSV), "row 4, so none was sent: paid"),
        (http.post(b"task,label,confidence\n1,cat,0.9\n", CSV), "a prediction or an answer"),
        (http.post(b"task,worker_id,label\n1,ann,cat\n", CSV), "'worker_id'"),
        (http.post(b"", CSV), ""),
    ]:
        assert (reply.status, cause in reply.json["error"]) == (400, True), reply
    assert client.read("events") == []


def test_experts_get_one_list_that_does_not_tell_checks_apart_and_send_it_back(http, client):
    client.set_policy(Policy(labels=["cat", "dog"], target=0.9, expert_price=5, min_answers=4, max_answers=4))
    # An audit is drawn by the name of its task, and the second gets one.
    tasks = {"split": "cat dog cat dog", "=agreed0": "cat cat cat cat", "even": "dog cat dog cat"}
    for task, labels in tasks.items():
        http.post([answer(task, worker, label) for worker, label in enumerate(labels.split())], wait=60)
    reasons = [d["reason"] == "escalated" for d in http.get("/v1/tasks", wants="audit").json]
    assert set(reasons) == {True, False}
    listed = http.get("/v1/experts").json
    assert [(one["task"], list(one)) for one in listed] == [(task, ["task", "waiting_since"]) for task in tasks]
    assert http.get("/v1/experts", offset=1, limit=1).json == listed[1:2]

    header, *rows = http.get("/v1/experts.csv").text.splitlines()
    assert (header, rows[1].split(",")[1]) == ("queue,task,waiting_since,truth", "'=agreed0")
    filled = "\r\n".join([header, rows[0], rows[1] + "Dog ", rows[2] + "cat"]).encode("utf-8-sig")
    assert http.post(filled, path="/v1/experts.csv").status == 415
    decisions = http.post(filled, CSV, "/v1/experts.csv", wait=60).json["decisions"]
    assert [(d["task"], d["label"], d["gold"]) for d in decisions] == [("=agreed0", "dog", True), ("even", "cat", True)]
    assert http.get("/v1/experts").json == listed[:1]
