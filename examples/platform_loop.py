"""A labeling platform's side of the loop, with a plain Kafka client and simulated workers.

With `minanswers serve` running:

    minanswers policy set --queue pets --labels cat,dog
    python examples/platform_loop.py

It reads MINANSWERS_KAFKA and MINANSWERS_NAMESPACE, as the service does.
"""

import json
import os
import random
import sys
import uuid

from confluent_kafka import Consumer, Producer

KAFKA = os.environ.get("MINANSWERS_KAFKA", "127.0.0.1:9092")
NAMESPACE = os.environ.get("MINANSWERS_NAMESPACE", "minanswers")
QUEUE, LABELS = "pets", ["cat", "dog"]
TASKS, AT_ONCE = 300, 20
POLL_TIMEOUT = 60  # seconds

chance = random.Random(0)
skills = {f"worker-{number}": chance.uniform(0.7, 0.95) for number in range(30)}
batch = uuid.uuid4().hex[:6]
truths = {f"{batch}-{number}": chance.choice(LABELS) for number in range(TASKS)}
unasked = {task: chance.sample(list(skills), len(skills)) for task in truths}


def check_delivery(error, _):
    if error:
        sys.exit(f"Kafka did not take an event: {error}")


# Keyed by task with Java's partitioner, so that a task's events stay in order whichever client sends them.
producer = Producer({"bootstrap.servers": KAFKA, "enable.idempotence": True, "partitioner": "murmur2_random"})
consumer = Consumer({"bootstrap.servers": KAFKA, "group.id": "example-platform", "auto.offset.reset": "earliest"})


def send(task, **fields):
    event = json.dumps({"queue": QUEUE, "task": task, **fields})
    producer.produce(f"{NAMESPACE}.events", event, key=task, on_delivery=check_delivery)
    producer.poll(0)


def buy_answer(task):
    """A real platform would hand the task out here, and send the answer when it comes."""
    if not unasked[task]:
        send(task, type="close")
        return
    worker = unasked[task].pop()
    wrong = [label for label in LABELS if label != truths[task]]
    send(task, worker=worker, label=truths[task] if chance.random() < skills[worker] else chance.choice(wrong))


def decisions():
    """A decision can come twice or late, so only a higher revision counts."""
    revisions = {}
    while message := consumer.poll(POLL_TIMEOUT):
        if message.error():
            sys.exit(f"Cannot read the decisions: {message.error()}")
        decision = json.loads(message.value())
        task = decision["task"]
        if decision["queue"] == QUEUE and task in truths and decision["revision"] > revisions.get(task, 0):
            revisions[task] = decision["revision"]
            yield decision
    sys.exit(f"No decision came. Is the service running, and has the queue {QUEUE!r} a policy?")


def main():
    consumer.subscribe([f"{NAMESPACE}.decisions"])
    waiting, labels, bought = list(truths), {}, 0
    for _ in range(AT_ONCE):
        buy_answer(waiting.pop())
    for decision in decisions():
        task = decision["task"]
        if decision["action"] == "continue":
            buy_answer(task)
        elif task not in labels:
            labels[task] = decision["label"]
            bought += decision["answers"]
            if decision["audit"]:
                send(task, type="truth", label=truths[task])  # an expert's verdict
            if waiting:
                buy_answer(waiting.pop())
        if len(labels) == TASKS:
            break
    producer.flush()
    consumer.close()
    right = sum(labels[task] == truth for task, truth in truths.items())
    print(f"{TASKS} tasks, {bought} answers, {right} labels right")


if __name__ == "__main__":
    main()
