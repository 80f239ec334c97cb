"""The command between a real Label Studio and the real service. Run with `make test-label-studio`."""

import random
import subprocess
import sys
import time
from collections import Counter
from contextlib import closing
from datetime import UTC, datetime

import pytest

from stream_app import InputError, Policy
from stream_app.connectors.label_studio import Api, api
from stream_app.kafka import PolicyLog
from tests.servers.client import Client
from tests.servers.label_studio import BETTER, PETS, REVIEW, LabelStudio, choices, configuration
from tests.servers.process import Process, eventually
from tests.servers.real import Serve, environment

pytestmark = pytest.mark.label_studio

CAT, DOG = choices(pet="cat"), choices(pet="dog")
TWO_AHEAD = Policy(labels=["cat", "dog"], rule="lead", lead=2)


@pytest.fixture(scope="module")
def studio(tmp_path_factory):
    with LabelStudio(tmp_path_factory.mktemp("label-studio")) as server:
        yield server


@pytest.fixture(scope="module")
def workers(studio):
    return [studio.sign_up(f"worker{number}") for number in range(7)]


@pytest.fixture
def client(real_settings):
    return Client(real_settings)


@pytest.fixture
def service(client, tmp_path):
    with Serve(client.settings, tmp_path / "serve.log") as process:
        yield process


class Run(Process):
    def is_ready(self):
        return True


class Job:
    """A project, with the command pointed at it."""

    def __init__(self, studio, client, tasks, *questions, policy=TWO_AHEAD, **settings):
        self.owner, self.client = studio.owner, client
        self.project, self.tasks = self.owner.create_project(tasks, *questions, **settings)
        self.queue = f"project-{self.project}-pet"
        if policy:
            client.set_policy(policy, self.queue)
        self.command = [sys.executable, "-m", "stream_app", "label-studio", "--url", studio.url]
        self.command += ["--project", str(self.project)]
        self.env = environment(client.settings) | {"LABEL_STUDIO_API_KEY": studio.token}

    def running(self, log):
        return Run(self.command, log, env=self.env)

    def once(self, *flags):
        run = subprocess.run([*self.command, "--once", *flags], env=self.env, capture_output=True, text=True)
        assert run.returncode == 0, run.stderr
        return run.stdout

    def listed(self):
        return self.owner.call("GET", "tasks/", project=self.project, fields="all", page_size=1000)["tasks"]

    def finished(self):
        return [task["is_labeled"] for task in self.listed()]

    def annotations(self):
        return {
            annotation["id"]: annotation | {"created_ago": None}
            for task in self.listed()
            for annotation in task["annotations"]
        }

    def latest(self):
        return {int(d["task"]): d for d in sorted(self.client.decisions(), key=lambda d: d["revision"])}

    def events(self):
        return Counter(event.get("type", "answer") for event in self.client.read("events"))


@pytest.mark.parametrize("project_overlap", [1, 5])
def test_agreed_tasks_are_no_longer_handed_out_and_disputed_ones_are(
    studio, workers, client, service, tmp_path, project_overlap
):
    job = Job(studio, client, 6, maximum_annotations=project_overlap)
    agreed, disputed = job.tasks[:4], job.tasks[4:]
    scripts = {task: [CAT, CAT] for task in agreed} | {task: [CAT, DOG, DOG, DOG] for task in disputed}
    handed_out = Counter()

    def is_up_to_date():
        latest = job.latest()
        return all(
            task["id"] in latest
            and latest[task["id"]]["answers"] == handed_out[task["id"]]
            and task["overlap"] == handed_out[task["id"]] + latest[task["id"]]["request"]
            for task in job.listed()
        )

    with job.running(tmp_path / "run.log"):
        for worker in workers:
            while task := worker.next_task(job.project):
                worker.annotate(task, scripts[task][handed_out[task]])
                handed_out[task] += 1
            eventually(is_up_to_date)
    assert handed_out == dict.fromkeys(agreed, 2) | dict.fromkeys(disputed, 4)
    assert job.finished() == [True] * 6
    assert [job.latest()[task]["label"] for task in job.tasks] == ["cat"] * 4 + ["dog"] * 2
    assert job.events() == {"answer": 16}


def test_a_simulated_crowd_works_until_the_adaptive_rule_has_stopped_every_task(
    studio, workers, client, service, tmp_path
):
    job = Job(studio, client, 20, policy=Policy(labels=["cat", "dog"], target=0.9, skill=0.85, max_answers=7))
    chance = random.Random(1)
    truth = {task: chance.choice(["cat", "dog"]) for task in job.tasks}
    given = {task: [] for task in job.tasks}

    def work():
        for worker in workers:
            if task := worker.next_task(job.project):
                wrong = {"cat": "dog", "dog": "cat"}[truth[task]]
                given[task].append(truth[task] if chance.random() < 0.85 else wrong)
                worker.annotate(task, choices(pet=given[task][-1]))
        stopped = {task: d["answers"] for task, d in job.latest().items() if d["action"] == "stop"}
        return stopped == {task: len(labels) for task, labels in given.items()} and all(job.finished())

    with job.running(tmp_path / "run.log"):
        eventually(work, 300)
    assert [worker.next_task(job.project) for worker in workers] == [None] * 7
    unanimous = [len(labels) for labels in given.values() if len(set(labels)) == 1]
    split = [len(labels) for labels in given.values() if len(set(labels)) == 2]
    assert sum(unanimous) / len(unanimous) < sum(split) / len(split)
    assert job.events() == {"answer": sum(unanimous) + sum(split)}
    stops = Counter(d["task"] for d in client.decisions() if d["action"] == "stop")
    assert set(stops.values()) == {1}, "an answer was bought after its task had stopped"


def test_edits_skips_deletions_and_ground_truth_arrive_and_no_annotation_is_touched(studio, workers, client, service):
    job = Job(studio, client, 5)
    edited, skipped, deleted, starred, removed = job.tasks
    ann, bob, cy = workers[:3]
    first = {task: ann.annotate(task, CAT) for task in job.tasks}
    second = bob.annotate(edited, DOG)
    bob.annotate(skipped, [], was_cancelled=True)
    bob.annotate(deleted, CAT)
    bob.annotate(starred, CAT)
    gold = studio.owner.annotate(starred, DOG, ground_truth=True)
    before = job.annotations()
    job.once()
    assert job.annotations() == before
    assert job.events() == {"answer": 8, "skip": 1, "truth": 1}
    assert job.finished() == [False, False, True, True, False]
    assert (job.latest()[starred]["label"], job.latest()[starred]["gold"]) == ("dog", True)

    bob.call("PATCH", f"annotations/{second}/", {"result": CAT})
    cy.annotate(skipped, CAT)
    ann.call("DELETE", f"annotations/{first[deleted]}/")
    studio.owner.call("DELETE", f"annotations/{gold}/")
    studio.owner.call("DELETE", f"tasks/{removed}/")
    before = job.annotations()
    job.once()
    assert job.annotations() == before
    assert job.finished() == [True, True, False, True]
    latest = job.latest()
    assert [latest[task]["answers"] for task in job.tasks] == [2, 2, 1, 2, 1]
    assert (latest[starred]["label"], latest[starred]["gold"], latest[removed]["reason"]) == ("cat", False, "closed")
    assert cy.next_task(job.project) == deleted
    assert "Sent 0 events, finished 0 tasks and kept 0 open." in job.once()


@pytest.mark.parametrize("skip_queue", ["REQUEUE_FOR_OTHERS", "IGNORE_SKIPPED"])
def test_skips_and_ground_truth_take_no_workers_place(studio, workers, client, service, skip_queue):
    job = Job(studio, client, 1, skip_queue=skip_queue)
    studio.owner.annotate(job.tasks[0], CAT, ground_truth=True)
    workers[0].annotate(job.tasks[0], [], was_cancelled=True)
    for worker in workers[1:3]:
        job.once()
        worker.annotate(worker.next_task(job.project), CAT)
    job.once()
    assert workers[3].next_task(job.project) is None


def test_a_dry_run_changes_nothing_and_foretells_the_real_one(studio, workers, client, service):
    job = Job(studio, client, 3, policy=None)
    workers[0].annotate(job.tasks[0], CAT)
    workers[0].annotate(job.tasks[1], DOG)
    before = [task["updated_at"] for task in job.listed()]
    assert "Would send 2 events, finish 0 tasks, reopen 2 and keep 0 open." in job.once("--dry-run")
    assert [task["updated_at"] for task in job.listed()] == before
    assert (client.read("events"), client.read("policies")) == ([], [])
    assert "Sent 2 events, finished 0 tasks and kept 2 open." in job.once()


def test_a_task_is_finished_when_all_of_its_questions_are(studio, workers, client, service):
    job = Job(studio, client, 2, PETS, PETS.replace("pet", "friend"))
    client.set_policy(TWO_AHEAD, f"project-{job.project}-friend")
    for worker, friends in zip(workers, [("dog", "dog"), ("dog", "cat")], strict=False):
        for task, friend in zip(job.tasks, friends, strict=True):
            worker.annotate(task, choices(pet="cat", friend=friend))
    job.once("--label", "pet", "--label", "friend")
    assert job.finished() == [True, False]


def test_a_running_connector_follows_changes_to_the_project(studio, workers, client, service, tmp_path):
    job = Job(studio, client, 1)
    (task,) = job.tasks
    with job.running(tmp_path / "run.log") as run:
        workers[0].annotate(task, CAT)
        eventually(lambda: job.finished() == [False])
        owls = configuration(PETS.replace("<Choice ", '<Choice value="owl"/><Choice ', 1))
        studio.owner.call("PATCH", f"projects/{job.project}/", {"label_config": owls})
        for worker in workers[1:4]:
            worker.annotate(task, choices(pet="owl"))
        eventually(lambda: job.latest()[task]["action"] == "stop" and job.finished() == [True])
        studio.owner.call("PATCH", f"projects/{job.project}/", {"maximum_annotations": 9})
        eventually(lambda: job.finished() == [True])
        selection = {"selectedItems": {"all": True, "excluded": []}}
        studio.owner.call("POST", "dm/actions/", selection, id="delete_tasks_annotations", project=job.project)
        eventually(lambda: job.latest()[task]["answers"] == 0)
        assert run.stop() == 0
    assert PolicyLog(client.cluster).latest(job.queue).policy == TWO_AHEAD.revised(labels=["cat", "dog", "owl"])
    assert client.read("dead-letters") == []


def test_two_runs_outlast_the_downtime_of_either_side_and_repeat_nothing(studio, workers, client, service, tmp_path):
    job = Job(studio, client, 1)
    (task,) = job.tasks
    with job.running(tmp_path / "first.log") as first:
        workers[0].annotate(task, CAT)
        eventually(lambda: job.finished() == [False])
        with job.running(tmp_path / "second.log") as second:
            eventually(lambda: "another run has project" in second.log.read_text())
            studio.kill()
            eventually(lambda: "cannot reach Label Studio" in first.log.read_text())
            service.stop()
            studio.start()
            workers[1].annotate(task, DOG)
            eventually(lambda: job.events() == {"answer": 2})
            assert first.stop() == 0
            service.start()
            eventually(lambda: job.finished() == [False])
            for worker in workers[2:4]:
                worker.annotate(worker.next_task(job.project), DOG)
            eventually(lambda: job.latest()[task]["action"] == "stop" and job.finished() == [True])
    assert job.events() == {"answer": 4}
    assert studio.token not in first.log.read_text() + second.log.read_text()


def test_a_personal_access_token_works(studio, workers, client, service):
    job = Job(studio, client, 1)
    job.env["LABEL_STUDIO_API_KEY"] = studio.owner.call("POST", "token/")["token"]
    workers[0].annotate(job.tasks[0], CAT)
    job.once()
    assert job.finished() == [False]


def test_a_poll_lists_only_the_tasks_that_changed(studio, workers, monkeypatch):
    monkeypatch.setattr(api, "PAGE", 2)
    project, tasks = studio.owner.create_project(7)
    doomed = workers[0].annotate(tasks[1], CAT)
    edited = workers[0].annotate(tasks[2], CAT)
    workers[0].annotate(tasks[3], CAT)
    since = datetime.now(UTC)
    workers[0].annotate(tasks[5], CAT)
    workers[0].call("PATCH", f"annotations/{edited}/", {"result": DOG})
    workers[0].call("DELETE", f"annotations/{doomed}/")
    server = Api(studio.url, project, studio.token)
    assert [[task.id for task in page] for page in server.pages(since)] == [tasks[1:3], [tasks[5]]]
    assert [task.id for page in server.pages() for task in page] == tasks
    assert [task.id for task in server.tasks(tasks[:1:-1])] == tasks[2:]


def desk_of(job):
    """The experts' project, and the text of each copy by its id."""
    title = f"minanswers experts for project {job.project}"
    (desk,) = (p["id"] for p in job.owner.call("GET", "projects/")["results"] if p["title"] == title)
    copies = job.owner.call("GET", "tasks/", project=desk, fields="all")["tasks"]
    assert not any(copy["predictions"] for copy in copies)
    return desk, {copy["id"]: copy["data"]["text"] for copy in copies}


def test_model_crowd_and_expert_finish_a_project(studio, workers, client, service, tmp_path):
    prices = {"price": 0.05, "expert_price": 1, "max_answers": 4}
    policy = Policy(labels=["cat", "dog"], worker_skills={"model:v1": 0.99}, audit_share=0.3, **prices)
    job, expert = Job(studio, client, 10, policy=policy), studio.sign_up("Vet")
    truth = {task: ["cat", "dog"][task % 2] for task in job.tasks}
    hard, given = job.tasks[-3:], Counter()
    for task in job.tasks[:-3]:
        studio.owner.predict(task, choices(pet=truth[task]), model_version="v1", score=0.999)
    job.command += ["--expert", "vet@example.com"]
    job.once()
    assert job.events() == {"prediction": 7}
    desk, reviewed = desk_of(job)[0], []

    def work():
        for worker in workers[:4]:
            if task := worker.next_task(job.project):
                worker.annotate(task, [CAT, DOG][given[task] % 2] if task in hard else choices(pet=truth[task]))
                given[task] += 1
        while copy := expert.next_task(desk):
            reviewed.append(task := job.tasks[int(desk_of(job)[1][copy].split()[1])])
            expert.annotate(copy, choices(pet=truth[task]))
        latest = job.latest()
        done = {task for task, d in latest.items() if d["action"] == "stop" and not d["audit"]}
        return done == set(job.tasks) and all(job.finished())

    with job.running(tmp_path / "run.log"):
        eventually(work, 100)
    assert {task: d["label"] for task, d in job.latest().items()} == truth
    assert sorted(reviewed) == sorted({int(d["task"]) for d in client.decisions() if d["audit"]})
    assert {int(d["task"]) for d in client.decisions() if d["reason"] == "escalated"} >= set(hard)
    assert job.events() == {"prediction": 7, "answer": given.total(), "truth": len(reviewed)}
    assert len(given) < 10, "the model settled no task alone"


def test_a_rubric_is_one_queue_for_model_crowd_and_expert(studio, workers, client, service):
    job = Job(studio, client, 3, *REVIEW, BETTER, '<TextArea name="why" toName="text"/>', policy=None)
    (agreed, disputed, starred), queue = job.tasks, f"project-{job.project}"
    ann, bob, cy, expert, other = workers[:5]
    ham = {"spam": "no", "stars": 3, "better": "left"}
    ad = {"spam": "yes", "kind": "ad", "topics": ["price", "a + b"], "stars": 1, "better": "right"}
    studio.owner.predict(starred, choices(**ad), model_version="v1", score=0.7)
    studio.owner.annotate(starred, choices(**ham), ground_truth=True)
    for task, replies in [(agreed, ham), (disputed, ad)]:
        ann.annotate(task, choices(**replies))
    bob.annotate(agreed, choices(**ham, kind="scam"))
    edited = bob.annotate(disputed, choices(**ad | {"kind": "scam"}))
    printed = job.once("--dry-run")
    assert f"The questions 'spam', 'kind', 'topics', 'stars', 'better' go to the queue '{queue}'." in printed
    assert ("results: 'why'." in printed, "Would send 6 events" in printed) == (True, True)
    assert (client.read("events"), client.read("policies")) == ([], [])

    client.set_policy(Policy(questions={"spam": {"labels": ["no", "yes"]}}, rule="lead", lead=2, price=0.25), queue)
    job.command += ["--expert", "worker3@example.com", "--expert", "worker4@example.com"]
    job.once()
    assert job.events() == {"answer": 4, "prediction": 1, "truth": 1}
    assert (job.finished(), job.latest()[disputed]["open"]) == ([True, False, False], ["kind"])
    assert job.latest()[agreed]["label"] == ham | {"kind": None, "topics": [], "stars": "3"}

    bob.call("PATCH", f"annotations/{edited}/", {"result": choices(**ad)[:1] + choices(**ad)[2:]})
    last = cy.annotate(disputed, choices(**ad))
    job.once()
    assert (job.finished()[1], job.latest()[disputed]["label"]) == (True, ad | {"stars": "1"})
    assert client.reader().statuses(queue)[0].money_spent == 5 * 0.25

    desk, copies = desk_of(job)
    first, second = sorted(copies)
    assert copies == {first: "task 0", second: "task 1"}
    expert.annotate(first, choices(**ad))
    expert.annotate(second, choices(spam="no"))
    job.once()
    assert [job.latest()[task]["audit"] for task in (agreed, disputed)] == [False, True]
    assert other.next_task(desk) == second, "a question still lacks its truth"
    other.annotate(second, choices(**ham))
    job.once()
    assert [job.latest()[task]["label"]["kind"] for task in (agreed, disputed)] == ["ad", None]
    assert [job.latest()[task]["gold"] for task in (agreed, disputed)] == [True, True]

    cy.call("DELETE", f"annotations/{last}/")
    job.once()
    assert job.latest()[disputed]["answers"] == 2
    assert "Sent 0 events" in job.once()
    assert client.read("dead-letters") == []


def test_only_a_named_experts_annotation_is_the_truth_and_it_outlives_its_copy(studio, workers, client, service):
    job = Job(studio, client, 4, policy=Policy(labels=["cat", "dog"], rule="fixed", answers=1))
    first, second, third, fourth = job.tasks
    ann, bob, expert = workers[:3]
    named = "--expert", "worker2@example.com"
    for task in (second, first, third, fourth):
        ann.annotate(task, CAT)
        if task == second:
            job.once()
            time.sleep(1)
    assert "Gave 4 to the experts" in job.once(*named)
    desk, copies = desk_of(job)
    copy_of = {job.tasks[int(text.split()[1])]: copy for copy, text in copies.items()}

    assert bob.next_task(desk) == copy_of[second], "the oldest comes first"
    bob.annotate(copy_of[second], DOG)
    verdict = expert.annotate(copy_of[first], DOG)
    expert.annotate(third, DOG)
    studio.owner.annotate(fourth, DOG, ground_truth=True)
    job.once(*named)
    assert [job.latest()[task]["gold"] for task in job.tasks] == [True, False, True, True]
    assert expert.next_task(desk) == copy_of[second]
    client.expire()
    expert.annotate(copy_of[second], DOG)
    job.once(*named)
    assert [job.latest()[task]["label"] for task in job.tasks] == ["dog"] * 4
    assert expert.next_task(desk) is None

    expert.call("DELETE", f"annotations/{verdict}/")
    studio.owner.call("DELETE", f"tasks/{copy_of[second]}/")
    job.once(*named)
    assert [job.latest()[task]["gold"] for task in (first, second)] == [False, True]
    assert expert.next_task(desk) == copy_of[first]
    assert len(desk_of(job)[1]) == 3
    assert job.events() == {"answer": 4, "truth": 5}
    with closing(Api(studio.url, job.project, studio.token)) as own, pytest.raises(InputError, match="no user 'eve'"):
        own.user_ids(["eve"])
