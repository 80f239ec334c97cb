"""The real agents on embedded servers, with a job played against them in a closed loop."""

import random
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import fakeredis
import msgspec

from stream_app.connectors.playback import Script, play
from stream_app.errors import InputError, checked
from stream_app.events import Alert, Answer, Decision, Prediction
from stream_app.formats import Recording
from stream_app.kafka import Cluster, PolicyLog, read
from stream_app.kafka.embedded import embedded_kafka
from stream_app.majority import Floats
from stream_app.policy import Policy, make_policy
from stream_app.settings import Settings
from stream_app.simulation import Crowd, Shift, Simulation, simulate, simulate_model
from stream_app.simulation.review import Reviewed, overlap_with_review, review

from .service import Service

GOLD_SHARE = 0.05
FIXED_OVERLAPS = (3, 5, 7)
SIMULATED_TASKS = 4000
CROWD = Crowd(skill=0.78, workers=60, classes=3, bias=0.03)
SPAMMERS = Shift("spammers", SIMULATED_TASKS // 2, 0.3)
MODEL_CLARITY, MODEL_OVERCONFIDENCE = 1.5, 1.5
MODEL_PRICE, ANSWER_PRICE, EXPERT_PRICE = 0.002, 0.05, 1.0
MOST_AT_ONCE = 250  # tasks in the workers' hands; a small job gets fewer, or the model would have nothing to learn from


@dataclass
class Job:
    policy: Policy
    scripts: dict[str, Script]
    truth: dict[str, str]

    def answer_audits(self) -> None:
        for task, label in self.truth.items():
            self.scripts[task].audit = label

    def accuracy(self, labels: dict[str, str | None]) -> float | None:
        scored = [labels[task] == truth for task, truth in self.truth.items()]
        return sum(scored) / len(scored) if scored else None

    def fixed(self, overlap: int) -> tuple[int, float | None]:
        """The answers and the accuracy of a plain vote, in which the earlier answer wins a tie."""
        votes = {task: Counter(str(a.label) for a in script.answers[:overlap]) for task, script in self.scripts.items()}
        bought = sum(counts.total() for counts in votes.values())
        return bought, self.accuracy({task: counts.most_common(1)[0][0] for task, counts in votes.items()})


class Part(msgspec.Struct):
    """What one source did."""

    bought: int
    cost: float
    decided: int
    """The tasks that needed no dearer source."""


class Bill(msgspec.Struct):
    model: Part
    crowd: Part
    expert: Part
    cost: float
    overlap_with_review: Reviewed
    model_with_review: Reviewed


class Result(msgspec.Struct, omit_defaults=True):
    tasks: int
    answers_recorded: int
    answers_bought: int
    accuracy: float | None
    certified: float
    alerts: list[Alert]
    bill: Bill | None = None


@dataclass
class WholeJob(Job):
    """A simulated one, with all three sources."""

    run: Simulation
    chances: Floats

    def bill(self, stops: list[Decision], accuracy: float) -> Bill:
        tasks, answers = len(stops), sum(script.bought for script in self.scripts.values())
        truths, escalated = sum(stop.audit for stop in stops), sum(stop.reason == "escalated" for stop in stops)
        predicted = sum(not stop.answers and stop.reason != "escalated" for stop in stops)
        model = Part(tasks, tasks * MODEL_PRICE, predicted)
        crowd = Part(answers, answers * ANSWER_PRICE, tasks - predicted - escalated)
        expert = Part(truths, truths * EXPERT_PRICE, escalated)
        reviews, reached = review(self.chances.argmax(axis=1) == self.run.truth, self.chances.max(axis=1), accuracy)
        return Bill(
            model,
            crowd,
            expert,
            model.cost + crowd.cost + expert.cost,
            overlap_with_review(self.run, accuracy, ANSWER_PRICE, EXPERT_PRICE),
            Reviewed(0, reviews, model.cost + reviews * EXPERT_PRICE, reached),
        )


def simulated_job(target: float, seed: int = 0) -> WholeJob:
    run = simulate(CROWD, SIMULATED_TASKS, 20, shift=SPAMMERS, seed=seed)
    chances = simulate_model(run, MODEL_CLARITY, MODEL_OVERCONFIDENCE, seed)
    labels, workers, scripts = run.label_names, run.worker_names, {}
    truth = {task: labels[code] for task, code in zip(run.task_names, run.truth, strict=True)}
    for task, offers, given, stated in zip(
        truth, run.workers.tolist(), run.labels.tolist(), chances.tolist(), strict=True
    ):
        scripts[task] = Script(
            [Answer(task=task, worker=workers[w], label=labels[code]) for w, code in zip(offers, given, strict=True)],
            audit=truth[task],
            prediction=Prediction(task=task, probabilities=dict(zip(labels, stated, strict=True))),
        )
    prices = {"price": ANSWER_PRICE, "expert_price": EXPERT_PRICE, "worker_prices": {"model": MODEL_PRICE}}
    return WholeJob(make_policy({"labels": labels, "target": target, **prices}), scripts, truth, run, chances)


def recorded_job(recording: Recording, target: float) -> Job:
    recording.require_one_label()
    rows = recording.turned_back(recording.answers)
    if "queue" in rows.columns and rows["queue"].n_unique() > 1:
        raise InputError("the file has several queues, and the demo plays one")
    fields = [name for name in ("task", "worker", "label", "task_type") if name in rows.columns]
    answers = [checked(Answer, row) for row in rows.select(fields).iter_rows(named=True)]
    scripts: dict[str, Script] = {}
    for answer in answers:
        scripts.setdefault(answer.task, Script([])).answers.append(answer)
    truth = {task: label for task, label in recording.truth.select("task", "label").iter_rows() if task in scripts}
    for task in random.Random(0).sample(list(truth), round(GOLD_SHARE * len(truth))):
        scripts[task].gold = truth[task]
    labels = sorted({str(answer.label) for answer in answers} | set(truth.values()))
    return Job(make_policy({"labels": labels, "target": target}), scripts, truth)


@contextmanager
def embedded_service() -> Iterator[Service]:
    with (
        embedded_kafka(Settings.model_construct(http_port=0, partitions=1)) as settings,
        Service(settings, fakeredis.FakeRedis(protocol=2)).running() as service,
    ):
        yield service


def run_job(cluster: Cluster, queue: str, job: Job, on_stop: Callable[[], object]) -> Result:
    """A task is scored by the label at its stop, before any gold. A whole job pays its experts, so theirs count."""
    PolicyLog(cluster).propose(queue, job.policy, "demo", "")
    earlier_alerts = cluster.end_offsets("alerts")
    stops = []
    for decision in play(cluster, queue, job.scripts.values(), at_once=min(MOST_AT_ONCE, 8 + len(job.scripts) // 20)):
        stops.append(decision)
        on_stop()
    batches = read(cluster, "alerts", earlier_alerts, cluster.end_offsets("alerts"))
    alerts = [msgspec.json.decode(record.value() or b"", type=Alert) for records in batches for record in records]
    labels = {stop.task: str(stop.label) if stop.label else None for stop in stops}
    if isinstance(job, WholeJob):
        labels |= {stop.task: job.truth[stop.task] for stop in stops if stop.audit}
    accuracy = job.accuracy(labels)
    return Result(
        tasks=len(stops),
        answers_recorded=sum(len(script.answers) for script in job.scripts.values()),
        answers_bought=sum(script.bought for script in job.scripts.values()),
        accuracy=accuracy,
        certified=sum(decision.reason == "target_met" for decision in stops) / len(stops),
        alerts=[alert for alert in alerts if alert.queue == queue],
        bill=job.bill(stops, accuracy or 0) if isinstance(job, WholeJob) else None,
    )
