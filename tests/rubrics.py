"""Simulated tasks with several questions, and a platform that plays them to an engine."""

import random
from dataclasses import dataclass

from stream_app import Answer, Close, Policy, Truth

WORKERS = 40
REVIEW = Policy(
    questions={
        "spam": {"labels": ["no", "yes"]},
        "kind": {"labels": ["ad", "scam"], "when": {"spam": "yes"}},
        "topics": {"labels": ["cats", "dogs", "owls"], "multiple": True},
        "stars": {"labels": [1, 2, 3, 4, 5], "ordered": True, "tolerance": 1},
    }
)


@dataclass
class Task:
    name: str
    truth: object
    answers: list


def tasks(count, truth, reply, seed=0, offers=20):
    """`truth(rng)` draws a task's, and `reply(rng, worker, truth)` a worker's answer to it."""
    rng = random.Random(seed)
    for place in range(count):
        true, name = truth(rng), f"s{seed}t{place}"
        workers = rng.sample(range(WORKERS), offers)
        yield Task(name, true, [Answer(task=name, worker=w, label=reply(rng, w, true)) for w in workers])


def noisy(rng, truth, labels, skill):
    return truth if rng.random() < skill else rng.choice([label for label in labels if label != truth])


def _review(rng):
    spam = rng.choice(["no", "yes"])
    topics = [topic for topic in REVIEW.questions["topics"].labels if rng.random() < 0.3]
    kind = rng.choice(["ad", "scam"]) if spam == "yes" else None
    return {"spam": spam, "kind": kind, "topics": topics, "stars": str(rng.randint(1, 5))}


def _reviewed(rng, worker, truth):
    spam = noisy(rng, truth["spam"], ["no", "yes"], 0.9)
    return {
        "spam": spam,
        "kind": noisy(rng, truth["kind"] or "ad", ["ad", "scam"], 0.85) if spam == "yes" else None,
        "topics": [t for t in REVIEW.questions["topics"].labels if (t in truth["topics"]) == (rng.random() < 0.93)],
        "stars": min(max(round(rng.gauss(int(truth["stars"]), 0.7)), 1), 5),
    }


def reviews(count, seed=0, offers=20):
    return list(tasks(count, _review, _reviewed, seed, offers))


def play(engine, some, experts=True):
    """Each task's decision at its stop, and its last one."""
    stops, finals = [], []
    for task in some:
        for event in [*task.answers, Close(task=task.name)]:
            if (decision := engine.observe(event)).action == "stop":
                break
        stops.append(decision)
        asked = experts and decision.audit
        finals.append(engine.observe(Truth(task=task.name, label=task.truth)) if asked else decision)
    return stops, finals
