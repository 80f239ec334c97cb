"""Events a second of the whole service on real Kafka and Redis, beside version 0.1.0 and three peers."""

import argparse
import json
import operator
import statistics
import time
from pathlib import Path
from typing import NamedTuple

import psutil
from redis import Redis as RedisClient

from benchmarks.contenders import running
from benchmarks.load import Load
from benchmarks.measuring import ratios, servers, show
from tests.servers.process import eventually
from tests.servers.real import Kafka, Redis

# Enough for some seconds each. The empty agent reports once for each thousand events.
EVENTS = {
    "minanswers": 400_000,
    "released": 200_000,
    "quix": 200_000,
    "empty_agent": 100_000,
    "per_event_agent": 10_000,
}
WARM_UP = 2000


class Throughput(NamedTuple):
    per_cpu_second: float
    per_second: float
    redis_microseconds: float
    megabytes: float


def measure(name: str, load: Load, events: int, kafka: Kafka, redis: Redis, folder: Path) -> Throughput:
    """Start-up is left out. The process is paused while its backlog is written."""
    records = list(load.records(events, "t"))
    with running(name, load, kafka, redis, folder) as (instances, client):
        *processes, redis_process = (psutil.Process(each.process.pid) for each in (*instances, redis))

        def wait_for(count: int) -> None:
            outputs = count // 1000 if name == "empty_agent" else count
            eventually(
                lambda: instances[0].is_up() and sum(client.cluster.end_offsets("decisions").values()) >= outputs, 900
            )

        def clocks() -> tuple[float, float, float]:
            return sum(map(_cpu, processes)), time.monotonic(), _cpu(redis_process)

        client.publisher.send("events", load.records(WARM_UP, "warm"))
        client.publisher.wait()
        wait_for(WARM_UP)
        time.sleep(3 * (len(processes) > 1))  # until all have their shards
        for process in processes:
            process.suspend()
        client.publisher.send("events", records)
        client.publisher.wait()
        before = clocks()
        for process in processes:
            process.resume()
        wait_for(WARM_UP + events)
        cpu, wall, redis_cpu = map(operator.sub, clocks(), before, strict=True)
        megabytes = max(process.memory_info().rss for process in processes) / 1e6
    RedisClient.from_url(redis.url).flushall()
    return Throughput(events / cpu, events / wall, 1e6 * redis_cpu / events, megabytes)


def _cpu(process: psutil.Process) -> float:
    return float(sum(process.cpu_times()[:2]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--peers", nargs="+", choices=list(EVENTS)[1:], default=list(EVENTS)[1:])
    options = parser.parse_args()
    results: dict[str, list[Throughput]] = {name: [] for name in ("minanswers", *options.peers, "four_instances")}
    with servers() as where:
        measure("minanswers", Load(), EVENTS["minanswers"], *where)  # the broker's own code gets compiled
        for _ in range(options.rounds):
            for name in ("minanswers", *options.peers):
                results[name].append(measure(name, Load(), EVENTS[name], *where))
            results["four_instances"].append(measure("minanswers", Load(instances=4), EVENTS["minanswers"], *where))

    def of(name: str, field: str) -> list[float]:
        return [getattr(run, field) for run in results[name]]

    def all_cpu(name: str) -> list[float]:
        return [1e6 / run.per_cpu_second + run.redis_microseconds for run in results[name]]

    ours = of("minanswers", "per_second")
    figures = {f"vs_{name}": (ratios(ours, of(name, "per_second")), "x") for name in options.peers}
    figures["cpu_of_four_instances"] = ratios(all_cpu("four_instances"), all_cpu("minanswers")), "x"
    if "released" in results:
        figures["redis_cpu_of_released"] = (
            ratios(*(of(n, "redis_microseconds") for n in ("released", "minanswers"))),
            "x",
        )
    for name in results:
        figures[name] = of(name, "per_second"), "events a second"
        figures[f"{name}_by_cpu"] = of(name, "per_cpu_second"), "events a CPU-second"
    figures["redis_cpu"] = of("minanswers", "redis_microseconds"), "microseconds an event"
    figures["memory"] = of("minanswers", "megabytes"), "MB"
    if options.json:
        print(json.dumps({name: statistics.median(values) for name, (values, _) in figures.items()}))
    else:
        for name, (values, unit) in figures.items():
            show(name, values, unit)


if __name__ == "__main__":
    main()
