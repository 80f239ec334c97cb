"""The dashboard in headless Chromium."""

import os
import re
import shutil
import signal
import subprocess
import sys
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import msgspec
import pytest
from playwright.sync_api import expect, sync_playwright
from stream_app.agents.service import Service

from stream_app import Alert, Answer, Policy, Truth
from stream_app.kafka import PolicyLog
from stream_app.web.pulse import Pulse
from tests.servers.client import Client
from tests.servers.process import eventually, require
from tests.servers.real import Kafka

QUIET = "--disable-gpu --disable-quic --disable-background-networking --disable-component-update --disable-sync"
NASTY = "</title><img src=x>'\"&{{7*7}}"
ODD = "<img src=x>&pet"  # a question's name has no slash
CHART = "kind => Chart.getChart(document.querySelector(`[data-kind=${kind}]`)).data.datasets.map(one => one.data)"

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    require("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET.split())


@pytest.fixture
def page(browser):
    """No script may fail, nothing may break the content security policy, and no request may leave loopback."""
    with browser.new_page() as page:
        faults = []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        page.on("request", lambda request: request.url.startswith("http://127.0.0.1:") or faults.append(request.url))
        yield page
        assert faults == []


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def follow(link, heading):
    link.click()
    expect(link.page.locator("h1")).to_contain_text(heading)
    link.page.wait_for_load_state()
    assert fits(link.page), heading
    assert link.page.locator("img[src=x]").count() == 0


def search(page, text):
    page.get_by_role("searchbox").fill(text)
    page.keyboard.press("Enter")


def confirm(page, button, reason):
    page.get_by_label("Reason").fill(reason)
    page.get_by_label("Your name").fill("Olga")
    page.get_by_role("button", name=button).click()


def publish(client, *alerts):
    client.publisher.send("alerts", [(alert.queue, msgspec.json.encode(alert)) for alert in alerts])
    client.publisher.wait()


def slack_off(client, slackers, tasks=150):
    """After 60 tasks, these workers answer each one wrong."""
    events = []
    for task in range(tasks):
        truth, other = ["cat", "dog"][task % 2], ["dog", "cat"][task % 2]
        said = dict.fromkeys("bcde", truth) | dict.fromkeys(slackers, truth if task < 60 else other)
        events += [Truth(task=f"t{task}", label=truth)]
        events += [Answer(task=f"t{task}", worker=worker, label=label) for worker, label in said.items()]
    client.send(*events)
    client.decisions(len(events))


@pytest.mark.parametrize("partitions", [1])
@pytest.mark.parametrize(("width", "height"), [(1280, 720), (375, 667)], ids=["desktop", "phone"])
def test_from_an_alert_to_the_worker_to_a_task_to_the_remedy(page, http, client, width, height):
    client.set_policy(Policy(labels=["cat", "dog"], price=0.5))
    slack_off(client, [NASTY])
    page.set_viewport_size({"width": width, "height": height})
    page.goto(http.url)
    expect(page.locator("#firing")).to_contain_text("Worker drop")
    for tile in ("promise", "spent", "experts"):
        expect(page.locator(f"#{tile} .figure")).to_be_in_viewport(ratio=1)
    expect(page.locator("#spent")).to_contain_text("Crowd 375.00")

    follow(page.locator("#firing").get_by_role("link", name="Worker drop"), "Worker drop")
    assert "`" not in page.locator("main").inner_text()
    follow(page.locator("#message").get_by_role("link", name=NASTY), f"Worker {NASTY}")
    expect(page.locator("#heading")).to_contain_text(re.compile(r"150 answers.*first seen", re.S))
    expect(page.locator("#answers a")).to_have_text([f"t{task}" for task in range(149, 129, -1)])
    expect(page.locator("#answers h2")).to_contain_text("20 wrong")
    follow(page.get_by_role("link", name="t149"), "Task t149")
    expect(page.locator("#steps .wrong")).to_have_text("cat")
    follow(page.locator("#steps").get_by_role("link", name=NASTY), "Worker")
    follow(page.get_by_role("link", name="Block…"), "Block 1 worker?")
    assert PolicyLog(client.cluster).latest("default").version == 1
    confirm(page, "Block 1 worker", "wrong on all gold")
    expect(page.locator("#version-2")).to_contain_text("wrong on all gold")
    expect(page.locator("#version-2")).to_be_in_viewport()

    page.get_by_label("Target, %").fill("97.5")
    follow(page.get_by_role("button", name="Change the target…"), "Change the target?")
    expect(page.locator("dd")).to_have_text("95% → 97.5%")
    confirm(page, "Change the target", "the client asks for more")
    expect(page.locator("#version-3")).to_be_visible()
    assert fits(page)
    _, block, target = PolicyLog(client.cluster).versions("default")
    assert (block.policy.blocked, block.author, block.reason) == ([NASTY], "Olga (dashboard)", "wrong on all gold")
    assert target.policy.difference_from(block.policy) == {"target": (0.95, 0.975)}
    follow(page.get_by_role("link", name="Alerts", exact=True), "Alerts")
    expect(page.locator("#alerts")).to_contain_text(f"Resolved: Worker {NASTY} is blocked.")


@pytest.mark.parametrize("partitions", [1])
@pytest.mark.parametrize("width", [1280, 375], ids=["desktop", "phone"])
def test_from_an_alert_on_one_question_to_its_replies_and_its_target(page, http, client, width):
    stars = {"labels": [1, 2, 3, 4, 5], "ordered": True, "tolerance": 1}
    client.set_policy(Policy(questions={"stars": stars, ODD: {"labels": ["cat", "dog"]}}))
    events = []
    for task in range(150):
        truth = {"stars": 2 + task % 2, ODD: ["cat", "dog"][task % 2]}
        slack = {"stars": truth["stars"] + 1, ODD: ["cat", "dog"][(task + (task >= 60)) % 2]}
        events.append(Truth(task=f"t{task}", label=truth))
        events += [Answer(task=f"t{task}", worker=w, label=slack if w == "e" else truth) for w in "abcde"]
    client.send(*events)
    client.decisions(len(events))
    page.set_viewport_size({"width": width, "height": 700})
    page.goto(http.url)

    follow(page.locator("#firing").get_by_role("link", name="Worker drop"), f"Worker drop on {ODD}")
    follow(page.locator("#workers").get_by_role("link", name="e"), "Worker e")
    expect(page.locator("#lean")).to_contain_text(re.compile(r"\+0\.\d+ high"))
    expect(page.locator("#questions a")).to_have_count(2)
    expect(page.locator("#answers td:has(.pill)")).to_have_text([f"wrong on {ODD}"] * 20)  # the stars are near enough
    follow(page.get_by_role("link", name="t149"), "Task t149")
    expect(page.locator("#parts .replies")).to_have_text(["3: a, b, c, d", "4: e", "cat: e", "dog: a, b, c, d"])
    expect(page.locator(".wrong")).to_have_text(["cat", f"stars: 4; {ODD}: cat"])
    follow(page.locator("#parts").get_by_role("link", name="stars"), "Task t149, on stars")
    expect(page.locator("#steps tr")).to_have_count(7)
    expect(page.locator(".wrong")).to_have_count(0)

    follow(page.get_by_role("link", name="Overview"), "default")
    follow(page.get_by_role("link", name="Each question's promise"), "Promises")
    follow(page.locator("tr", has_text=ODD).get_by_role("link"), "Policy")
    page.get_by_label("Target, %").fill("99")
    follow(page.get_by_role("button", name="Change the target…"), "Change the target?")
    expect(page.locator("dl")).to_have_text(f"questions.{ODD}.target 99%")
    confirm(page, "Change the target", "it matters most")
    page.get_by_label("Target, %").fill("90")
    follow(page.get_by_role("button", name="Change the target…"), "Change the target?")
    expect(page.locator("main")).to_contain_text(f"keep a target of their own: {ODD}.")
    policy = PolicyLog(client.cluster).latest("default").policy
    assert (policy.target, [question.target for question in policy.questions.values()]) == (0.95, [None, 0.99])


def test_two_hundred_labels_leave_the_pages_short_and_all_within_reach(page, http, client):
    client.set_policy(Policy(labels=[f"tag{n}" for n in range(200)], multiple=True, label_targets={"tag77": 0.99}))
    client.send(*(Answer(task=1, worker=w, label=["tag5", "tag150"][: 1 + w % 2]) for w in range(4)))
    client.decisions(4)
    page.goto(http.url)
    expect(page.locator("#promise")).to_be_in_viewport(ratio=1)
    follow(page.get_by_role("link", name="Each label's promise"), "Promises")
    expect(page.locator("td").first).to_have_text("tag77")
    expect(page.locator(".pager")).to_contain_text("1 to 50 of 200")
    page.goto(f"{http.url}/task?task=1")
    expect(page.locator("#parts tr")).to_have_count(16)
    expect(page.locator("#parts td").first).to_have_text("tag150")
    page.get_by_role("link", name="see all 200").click()
    expect(page.locator("#parts tr")).to_have_count(201)


def test_the_workers_of_a_pool_shift_are_blocked_together_and_not_over_anothers_change(page, pairs, http, client):
    client.send(*(Answer(task=1, worker=worker, label="cat") for worker in ("ann", "bob", "cy", "di")))
    evidence = {"contributors": [{"worker": worker} for worker in ("ann", "bob", "cy")]}
    publish(client, Alert("1", "default", "pool_shift", "shift:1", "firing", "warning", "It fell.", evidence))
    client.decisions(4)
    page.goto(f"{http.url}/alert?incident=shift:1")
    expect(page.locator("#workers a")).to_have_count(3)
    for worker in ("ann", "cy"):
        page.get_by_label(f"Block {worker}").check()
    page.get_by_role("button", name="Block those ticked").click()
    expect(page.locator("h1")).to_have_text("Block 2 workers?")
    client.set_policy(pairs.revised(blocked=["di"]))
    confirm(page, "Block 2 workers", "bots")
    expect(page.get_by_role("alert")).to_contain_text("test has written version 2 meanwhile")
    page.get_by_role("button", name="Block 2 workers").click()
    expect(page.locator("#version-3")).to_contain_text("bots")
    assert sorted(PolicyLog(client.cluster).latest("default").policy.blocked) == ["ann", "cy", "di"]


def test_an_empty_dashboard_fills_in_by_itself_and_keeps_the_focus(page, http, client):
    page.goto(http.url)
    expect(page.locator("h1")).to_have_text("No queue yet")
    policy = client.set_policy(Policy(labels=["cat", "dog"], rule="fixed", answers=2, price=0.5)).policy
    expect(page.locator("#overlaps")).to_contain_text("No task has settled yet")

    client.send(Answer(task="first", worker="ann", label="cat"))
    page.get_by_role("link", name="first").focus()
    client.set_policy(policy, "another")
    client.send(*(Answer(task=task, worker=worker, label="cat") for task in range(10) for worker in ("ann", "bob")))
    client.send(Answer(task="second", worker="ann", label="cat"))
    expect(page.locator("#saved")).to_contain_text("15.00 saved")
    expect(page.locator("#spent .figure")).to_have_text("11.00")
    expect(page.locator("#waiting")).to_contain_text("second")
    expect(page.get_by_role("link", name="first")).to_be_focused()
    assert page.evaluate(CHART, "overlaps") == [[0, 10, 0, 0, 0]]
    assert sum(page.evaluate(CHART, "skills")[0]) == pytest.approx(1)

    colour = "Chart.getChart(document.querySelector('[data-kind=overlaps]')).data.datasets[0].backgroundColor"
    light = page.evaluate(colour)
    page.emulate_media(color_scheme="dark")
    eventually(lambda: page.evaluate(colour) != light)


def test_by_keyboard_in_a_narrow_window_users_text_stays_text(page, http, client):
    policy = Policy(labels=[NASTY, "dog" * 60], label_targets={NASTY: 0.9}, worker_skills={NASTY: 0.8})
    PolicyLog(client.cluster).propose(NASTY, policy, NASTY, NASTY)
    client.set_policy(policy)
    client.send(Answer(queue=NASTY, task=NASTY + "!", worker=NASTY, label=NASTY, task_type=NASTY))
    client.decisions(1)
    eventually(lambda: len(http.get("/v1/status").json) == 2)
    page.set_viewport_size({"width": 340, "height": 700})
    page.goto(http.url)

    def tab_to(name):
        for _ in range(40):
            page.keyboard.press("Tab")
            if page.evaluate("document.activeElement.ariaLabel ?? document.activeElement.textContent") == name:
                return
        pytest.fail(f"the keyboard does not reach {name}")

    for link, typed, heading in [
        (NASTY, "", NASTY),
        ("Workers", "", "Workers"),
        (NASTY, "", f"Worker {NASTY}"),
        ("Find a worker or task", f" {NASTY}! ", f"Task {NASTY}!"),
        ("policy version 1", "", "Policy"),
        ("Find a worker or task", NASTY[:-1].upper(), "Search"),
    ]:
        tab_to(link)
        page.keyboard.type(typed)
        page.keyboard.press("Enter")
        expect(page.locator("h1")).to_have_text(heading)
        page.wait_for_load_state()
        expect(page.locator("main")).to_contain_text("<img src=x>")
        assert page.locator("img[src=x]").count() == 0
        assert fits(page), heading
    expect(page.get_by_role("searchbox")).to_have_value(NASTY[:-1].upper())
    expect(page.locator(".found a")).to_have_text([NASTY, NASTY + "!"])


def test_every_worker_is_on_some_page_and_a_sort_keeps_the_focus(page, pairs, http, client):
    names = [f"w{number:03}" for number in range(120)]
    client.send(*(Answer(task=f"task of {name}", worker=name, label="cat") for name in names))
    client.decisions(120)
    page.goto(f"{http.url}/workers?utm_source=x")
    page.get_by_role("link", name="Worker", exact=True).press("Enter")
    expect(page.locator("[aria-sort] a", has_text="Worker")).to_be_focused()
    for start in (0, 50):
        expect(page.locator("td a")).to_have_text(names[start : start + 50])
        page.get_by_role("link", name="Next").click()
    expect(page.locator("td a")).to_have_text(names[100:])
    expect(page.get_by_role("link", name="Next")).to_have_count(0)
    search(page, "'w077'")
    expect(page.locator("#heading")).to_contain_text(re.compile(r"Worker w077\s+1 answer in"))
    page.goto(f"{http.url}/no/such/page")
    expect(page.locator("h1")).to_have_text("Nothing to show")
    search(page, "task of w005")
    expect(page.locator("h1")).to_have_text("Task task of w005")


def test_a_label_that_its_truth_corrected_does_not_look_right(page, pairs, http, client):
    client.send(*(Answer(task=1, worker=worker, label="cat") for worker in "abc"), Truth(task=1, label="dog"))
    client.decisions(4)
    page.goto(f"{http.url}/task?task=1")
    expect(page.locator("#verdict .figure")).to_have_text(re.compile(r"dog\s+corrected by its truth\s+from cat"))
    expect(page.locator("#steps .pill")).to_have_text(["stopped", "late"])


def test_a_resolved_alert_says_how_it_ended_and_a_spent_budget_is_one_current_alert(page, pairs, http, client):
    shift = Alert("1", "default", "pool_shift", "shift:1", "firing", "warning", NASTY, {})
    publish(client, shift, shift.ended("It settled lower."), shift)
    client.set_policy(pairs.revised(budget=5))
    eventually(lambda: http.get("/v1/status").json[0]["budget"])
    client.send(*(Answer(task=task, worker="ann", label="cat") for task in range(9)))
    page.goto(f"{http.url}/alerts")
    expect(page.locator(".incidents li")).to_have_text(
        [re.compile(r"spent 9.00 of its budget of 5.00"), re.compile(r"</title>.*Resolved: It settled lower", re.S)]
    )
    eventually(lambda: [span["y"] for span in page.evaluate(CHART, "timeline")[0]] == ["budget", "pool shift"])
    page.get_by_role("link", name="Budget").click()
    page.get_by_label("Budget").fill("100")
    page.keyboard.press("Enter")
    confirm(page, "Change the budget", "more money")
    expect(page.locator("#version-3 dd")).to_have_text("5 → 100")


def test_a_page_is_live_only_while_it_is_updated(page, pairs, client):
    with Service(client.settings).running() as service:
        page.goto(service.web.url)
        page.get_by_role("button", name="Live", exact=True).click()
        page.get_by_role("link", name="Policy").click()
        expect(page.locator(".clock")).to_contain_text("As of")
        page.go_back()
        page.get_by_role("button", name="Paused").click()
        expect(page.locator("#live")).to_have_text("Live")
        page.route("**/*", lambda route: None)  # as a service that hangs
        expect(page.locator("#stale")).to_contain_text("Waiting for the service")
        page.unroute_all()
        page.reload()
        expect(page.locator("#stale")).to_be_hidden()
    page.mouse.wheel(0, 2000)
    expect(page.locator("#live")).to_have_text("Not live")
    expect(page.locator("#stale")).to_contain_text("out of date")
    expect(page.locator("#stale")).to_be_in_viewport()


def test_a_service_that_is_behind_says_so_though_its_servers_answer(pairs, client):
    pulse = Pulse(client.cluster, client.reader(), lambda: True)
    client.send(Answer(task=1, label="cat"), Answer(task=2, label="cat"))
    eventually(lambda: "behind: 2 of the events" in pulse.trouble())
    with Service(client.settings).running():
        eventually(lambda: not pulse.trouble())


def test_while_kafka_hangs_the_pages_show_what_redis_has_and_say_so(page, real_settings, tmp_path):
    with Kafka(tmp_path) as kafka:
        client = Client(real_settings.model_copy(update={"kafka": kafka.address}))
        client.set_policy(Policy(labels=["cat", "dog"]))
        client.send(Answer(task=1, worker="ann", label="cat"))
        with Service(client.settings).running() as service:
            eventually(lambda: client.reader().recent_workers("default", 1))
            kafka.process.send_signal(signal.SIGSTOP)
            try:
                for path, heading in {"/": "default", "/queues": "Queues", "/task?task=1": "Task 1"}.items():
                    page.goto(service.web.url + path)
                    expect(page.locator("h1")).to_have_text(heading)
                    expect(page.locator("#stale")).to_contain_text("Kafka does not answer")
                    expect(page.locator("#live")).to_have_text("Not live")
            finally:
                kafka.process.send_signal(signal.SIGCONT)
            expect(page.locator("#live")).to_have_text("Live", timeout=90_000)


def test_another_page_in_the_browser_can_neither_read_nor_write(page, pairs, http, client, tmp_path):
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as other:
        threading.Thread(target=other.serve_forever, daemon=True).start()
        page.goto(f"http://127.0.0.1:{other.server_port}")
        other.shutdown()
    attempts = """async url => {
        const headers = {"Content-Type": "application/json"};
        const post = {method: "POST", body: '{"task": 1, "label": "cat"}', headers};
        const send = options => fetch(url + "/v1/events", {...post, ...options});
        const replies = await Promise.allSettled([fetch(url + "/v1/status"), send(), send({mode: "no-cors"})]);
        return replies.filter(reply => reply.value?.ok).length;
    }"""
    assert (page.evaluate(attempts, http.url), client.read("events")) == (0, [])
    fields = "".join(f"<input name={name} value=1>" for name in ("parent", "author", "reason"))
    page.set_content(f"<form method=post action='{http.url}/change?block=ann'>{fields}<button>Win</button></form>")
    page.get_by_role("button").click()
    expect(page.locator("body")).to_contain_text("another site may not")
    assert PolicyLog(client.cluster).latest("default").version == 1
    page.goto(http.url)
    assert page.evaluate(attempts, http.url) == 2  # no-cors drops the content type even here


def test_the_demo_opens_a_browser_and_stays_until_interrupted(page, tmp_path):
    rows = (f"t{task},w{(task + n) % 9},{'cat' if task % 2 else 'dog'}" for task in range(40) for n in range(5))
    (tmp_path / "answers.csv").write_text("\n".join(["task,worker,label", *rows]))
    with subprocess.Popen(
        [sys.executable, "-m", "stream_app", "demo", tmp_path / "answers.csv", "--open"],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        env=os.environ | {"BROWSER": "echo opened %s"},
    ) as demo:
        try:
            page.goto(next(line.split()[1] for line in demo.stdout if line.startswith("opened")))
            assert any("Ctrl-C" in line for line in demo.stdout)
            expect(page.locator("#heading")).to_contain_text("40 tasks settled")
            demo.send_signal(signal.SIGINT)
            assert demo.wait(60) == 0
        finally:
            demo.kill()
