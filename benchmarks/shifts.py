"""How soon `pool_shift` follows a change in a simulated pool, and how often it comes without one.

The comparison with ADWIN needs `pip install river`.
"""

import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import product
from statistics import geometric_mean, median
from typing import Any

import numpy as np

from stream_app import Alert, Policy
from stream_app.engine.replay import replay
from stream_app.simulation import Crowd, Shift, Simulation, simulate

POOL = Crowd(skill=0.85, spread=0.08, bias=0.02)
AT, AFTER, OFFERS, RUNS = 6000, 8000, 12, 18
NEVER = float("inf")


def shifts(run: Simulation, in_flight: int = 1, experts: bool = True, **policy: Any) -> list[tuple[int, Alert]]:
    """Each `pool_shift` that fired, with the number of tasks that had begun. A worker's code of -1 is no offer."""
    tasks, turns = np.nonzero(run.workers >= 0)
    order = np.argsort(tasks // in_flight + turns * (in_flight > 1), kind="stable")
    tasks, turns = tasks[order], turns[order]
    answers = tasks, run.workers[tasks, turns], run.labels[tasks, turns]
    gold, truth = np.where(run.gold & experts, run.truth, -1), run.truth if experts else -1
    played = replay(Policy(labels=run.label_names, **policy), *answers, gold, run.worker_names, truth=truth)
    begun = np.maximum.accumulate(tasks)
    return [(begun[at], alert) for at, alert in played.alerts if (alert.kind, alert.status) == ("pool_shift", "firing")]


def delay(alarms: Iterator[int], change: int = AT) -> float:
    return next((at - change + 1 for at in alarms if at >= change), NEVER)


def print_delays(name: str, found: list[list[tuple[int, Alert]]], change: int = AT) -> float:
    delays = [delay((at for at, _ in alerts), change) for alerts in found]
    early = sum(at < change for alerts in found for at, _ in alerts)
    again = sum(sum(at >= change for at, _ in alerts) > 1 for alerts in found)
    print(
        f"{name:58} median {median(delays):5.0f}  worst {max(delays):5.0f}  missed {delays.count(NEVER)} of "
        f"{len(found)}  told twice {again}  false alarms {early}"
    )
    return median(delays)


def changed(kind: Any, size: float | None = None, over: int = 0, **crowd: Any) -> Iterator[Simulation]:
    for seed in range(RUNS):
        yield simulate(replace(POOL, **crowd), AT + AFTER, OFFERS, shift=Shift(kind, AT, size, over), seed=seed)


def altered(runs: Iterator[Simulation], alter: Callable[[Simulation], None]) -> Iterator[Simulation]:
    for run in runs:
        alter(run)
        yield run


def one_label_from_a_quarter(run: Simulation) -> None:
    run.labels[AT:][run.workers[AT:] < POOL.workers // 4] = 0


def weaker_half_only(run: Simulation) -> None:
    run.workers[AT:][run.skills[run.workers[AT:]] > np.median(run.skills)] = -1


def first_label_harder(run: Simulation) -> None:
    run.labels[(np.random.default_rng(0).random(run.labels.shape) < 0.2) & (run.truth == 0)[:, None]] = 1


def adwin(run: Simulation) -> Iterator[int]:
    """On three answers to each gold task, tuned for speed."""
    from river.drift import ADWIN

    detector = ADWIN(delta=0.2)
    for task in np.flatnonzero(run.gold):
        for label in run.labels[task, :3]:
            detector.update(label == run.truth[task])
            if detector.drift_detected:
                yield int(task)


def beside_adwin() -> None:
    ratios = []
    for name, runs in {
        "everyone loses 10 points": changed("skill_loss"),
        "40% are replaced by weak newcomers": changed("newcomers"),
        "25% are replaced by bots that give one label": changed("spammers", spam_label=0),
    }.items():
        found, peer = zip(*((shifts(run), delay(adwin(run))) for run in runs), strict=True)
        ratios.append(median(peer) / print_delays(name, list(found)))
        print(f"{'  ADWIN':58} median {median(peer):5.0f}  worst {max(peer):5.0f}")
    print(f"{geometric_mean(ratios):.1f} times sooner than ADWIN")


def changes() -> None:
    for kind, size in ("skill_loss", 0.1), ("split", 0.15):
        print_delays(f"{kind} of {size}, with no truths", [shifts(run, experts=False) for run in changed(kind, size)])
    for name, runs in {"a loss of 10 points": changed("skill_loss"), "weak newcomers": changed("newcomers")}.items():
        print_delays(f"{name}, with an expert_price of 20", [shifts(run, expert_price=20) for run in runs])
    for name, runs in {
        "everyone loses 10 points, with five labels": changed("skill_loss", classes=5),
        "the same with a label of 10%": changed("skill_loss", prevalence=(0.9, 0.1)),
        "the same from 95%": changed("skill_loss", skill=0.95, spread=0.02),
        "the same over 6,000 tasks": changed("skill_loss", over=6000),
        "everyone gains 8 points": changed("skill_loss", -0.08),
        "the weaker half takes over": altered(changed("skill_loss", 0), weaker_half_only),
        "a quarter give one label to everything": altered(changed("skill_loss", 0), one_label_from_a_quarter),
        "half gain up to 15 points and half lose as much": changed("split", 0.15),
        "the same among 30 workers": changed("split", 0.15, workers=30),
        "no shift: a label goes to 90%, of two": changed("prevalence"),
        "no shift: of five": changed("prevalence", classes=5),
        "no shift: a harder label": altered(changed("prevalence", skill=0.95, spread=0.03), first_label_harder),
    }.items():
        print_delays(name, [shifts(run) for run in runs])


def steady() -> None:
    tasks, pools = 50_000, list(product((0.65, 0.85, 0.95), (2, 5), (8, 200, 5000), (0, 0.1), (1, 100)))
    alarms = 0
    for seed, (skill, classes, workers, spammers, in_flight) in enumerate(pools):
        crowd = Crowd(skill, workers, classes=classes, bias=0.02, spammers=spammers)
        for at, alert in shifts(simulate(crowd, tasks, 8, seed=seed), in_flight):
            alarms += 1
            print(f"  at task {at} of {crowd}, with {in_flight} begun a round: {alert.message}")
    print(f"{alarms} false alarms in {len(pools)} steady pools of {tasks:,} tasks")


def blame() -> None:
    right, named = [], []
    for kind, workers, classes, in_flight, seed in product(
        ("skill_loss", "newcomers", "spammers", "split"), (20, 200, 1000), (2, 5), (1, 100), range(4)
    ):
        crowd = replace(POOL, workers=workers, classes=classes, spam_label=0 if seed % 2 else None)
        run = simulate(crowd, AT + 3000, OFFERS, shift=Shift(kind, AT), seed=seed)
        fell = (
            run.final_skills < run.skills if kind in ("skill_loss", "split") else np.arange(len(run.skills)) >= workers
        )
        for _, alert in shifts(run, in_flight)[:1]:
            right.append(alert.evidence["moved"] == ("known workers" if len(fell) == workers else "newcomers"))
            named.append([fell[int(row["worker"][1:])] for row in alert.evidence["contributors"]])
    print(
        f"of {len(right)} alerts, {np.mean(right):.0%} blamed the right group and {np.mean(list(map(bool, named))):.0%}"
        f" named somebody; {np.concatenate(named).mean():.0%} of those named were new or had got worse"
    )


if __name__ == "__main__":
    for part in (beside_adwin, changes, steady, blame):
        if part.__name__ in (sys.argv[1:] or [part.__name__]):
            part()
