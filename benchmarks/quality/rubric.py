"""What a tolerance and a joint decision save, in whole jobs.

python -m benchmarks.quality.rubric [FOLDER of a crowd that gave ratings]
"""

import random
import sys
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

from benchmarks.quality.tasks import Recorded, Task
from benchmarks.quality.whole_job import EXPERT_PRICE, settle
from stream_app import Answer, Close, Engine, Policy, Truth

TASKS, SEEDS, BATCH, TARGET = 20_000, range(3), 100, 0.95
WORKERS, OFFERS = 60, 20
CROWDS = {  # for each question, its number of labels and the crowd's skill on it
    "mixed": [(2, 0.96), (3, 0.9), (2, 0.85), (4, 0.78), (3, 0.7)],
    "easy": [(2, 0.97), (2, 0.94), (3, 0.92), (2, 0.9), (5, 0.85)],
    "hard": [(2, 0.85), (3, 0.75), (2, 0.75), (4, 0.65), (5, 0.6)],
}
MISLEADING, HARD = 0.02, 0.15  # shares of a question's tasks: where most give one wrong label, and where half guess

Replies = dict[str, str]
Rubric = tuple[str, Replies, list[tuple[int, Replies]]]  # a task, its truth, and each worker's answer


def rate(crowd: Recorded, tolerance: int, seed: int) -> tuple[float, float]:
    """The cost of a task, and the share that is right."""
    engine = Engine(Policy(labels=crowd.labels, ordered=True, tolerance=tolerance, expert_price=EXPERT_PRICE))
    tasks, right, asked = crowd.drawn(TASKS, seed), 0, list[Task]()
    for start in range(0, TASKS, BATCH):
        decided = list(zip(batch := tasks[start : start + BATCH], settle(engine, batch), strict=True))
        engine.observe_all([Truth(task=task.name, label=task.truth) for task in asked])
        asked = [task for task, decision in decided if decision.audit]
        place = crowd.labels.index
        right += sum(d.audit or abs(place(str(d.label)) - place(task.truth)) <= tolerance for task, d in decided)
    return (engine.status().money_spent + EXPERT_PRICE * len(asked)) / TASKS, right / TASKS


def simulated(questions: list[tuple[int, float]], seed: int, count: int = TASKS) -> Iterator[Rubric]:
    rng = random.Random(seed)
    care = [rng.lognormvariate(0, 0.5) for _ in range(WORKERS)]  # it multiplies a worker's errors
    for place in range(count):
        truth, answers = {}, [(worker, Replies()) for worker in rng.sample(range(WORKERS), OFFERS)]
        for number, (labels, skill) in enumerate(questions):
            true, kind = rng.randrange(labels), rng.random()
            truth[f"q{number}"], seen = str(true), (true + (kind < MISLEADING)) % labels
            for worker, replies in answers:
                errs = rng.random() < min((1 - skill) * care[worker], 1 - 1 / labels)
                guesses = kind > 1 - HARD and rng.random() < 0.5
                shift = rng.randrange(labels) if guesses else errs * rng.randrange(1, labels)
                replies[f"q{number}"] = str((seen + shift) % labels)
        yield f"s{seed}t{place}", truth, answers


def play(tasks: list[Rubric], labels: dict[str, list[int]], together: bool) -> tuple[float, list[float]]:
    """The cost of a task, and each question's accuracy. Separate queues get every answer and truth that is paid for."""
    job = {"target": TARGET, "expert_price": EXPERT_PRICE}
    if together:
        engines = {"": Engine(Policy(questions={name: {"labels": own} for name, own in labels.items()}, **job))}
    else:
        engines = {name: Engine(Policy(labels=own, **job), name) for name, own in labels.items()}
    cost, right, asked = 0, dict.fromkeys(labels, 0), list[Rubric]()
    for start in range(0, len(tasks), BATCH):
        waiting, late, asked = tasks[start : start + BATCH], asked, []
        for turn in range(OFFERS + 1):
            cost += len(waiting) * (turn < OFFERS)
            rounds = [
                engine.observe_all([_offer(task, turn, name) for task in waiting]) for name, engine in engines.items()
            ]
            going = []
            for task, *decisions in zip(waiting, *rounds, strict=True):
                if any(decision.action == "continue" for decision in decisions):
                    going.append(task)
                    continue
                audited = any(decision.audit for decision in decisions)
                given = decisions[0].label if together else {decision.queue: decision.label for decision in decisions}
                asked += [task] * audited
                for name, truth in task[1].items():
                    right[name] += audited or given[name] == truth
            if not (waiting := going):
                break
        cost += EXPERT_PRICE * len(asked)
        for name, engine in engines.items():
            engine.observe_all([Truth(task=task, label=truth[name] if name else truth) for task, truth, _ in late])
    return cost / len(tasks), [count / len(tasks) for count in right.values()]


def _offer(task: Rubric, turn: int, question: str) -> Answer | Close:
    if turn == OFFERS:
        return Close(task=task[0])
    worker, replies = task[2][turn]
    return Answer(task=task[0], worker=worker, label=replies[question] if question else replies)


def labels_of(questions: list[tuple[int, float]]) -> dict[str, list[int]]:
    return {f"q{number}": list(range(labels)) for number, (labels, _) in enumerate(questions)}


def main() -> None:
    for crowd in map(Recorded.read, map(Path, sys.argv[1:])):
        exact, near = ([rate(crowd, tolerance, seed) for seed in SEEDS] for tolerance in (0, 1))
        costs, least = [fmean(cost for cost, _ in runs) for runs in (near, exact)], min(right for _, right in near)
        print(f"{crowd.name}: {costs[0]:.2f} within one step, {costs[1]:.2f} exactly: {costs[0] / costs[1]:.2f} times")
        print(f"  at least {least:.2%} are within one step", flush=True)
    for name, questions in CROWDS.items():
        jobs = [list(simulated(questions, seed)) for seed in SEEDS]
        joint, apart = ([play(tasks, labels_of(questions), together) for tasks in jobs] for together in (True, False))
        costs = [fmean(cost for cost, _ in runs) for runs in (joint, apart)]
        print(f"{name}: {costs[0]:.2f} together, {costs[1]:.2f} in five queues: {costs[0] / costs[1]:.2f} times")
        print(f"  the worst question of any run is {min(min(right) for _, right in joint):.2%} right", flush=True)


if __name__ == "__main__":
    main()
