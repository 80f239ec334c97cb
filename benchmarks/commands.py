"""Each command, file format and page on a queue of a hundred thousand tasks, and of a million."""

import os
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

import polars as pl
from redis import Redis as RedisClient

from benchmarks.measuring import servers
from stream_app.settings import Settings
from tests.servers.client import Client
from tests.servers.process import eventually, free_port
from tests.servers.real import Kafka, Redis, Serve, environment

SIZES = (100_000, 1_000_000)
ANSWERS_PER_TASK = 3
PATHS = ["/v1/decision?task=t1", "/v1/workers", "/metrics", "/?queue=default", "/workers", "/worker?worker=w1"]
PATHS += ["/search?q=t1", "/search?q=absent"]


def measure(tasks: int, kafka: Kafka, redis: Redis, folder: Path) -> dict[str, float]:
    """Wall-clock seconds."""
    settings = Settings(kafka=kafka.address, redis=redis.url, namespace=f"tasks-{tasks}", http_port=free_port())
    client, seconds = Client(settings), {}

    def run(arguments: str) -> None:
        command, variables = (
            [sys.executable, "-m", "stream_app", *arguments.split()],
            os.environ | environment(settings),
        )
        start = time.perf_counter()
        subprocess.run(
            command, cwd=folder, env=variables, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, check=True
        )
        seconds[arguments.partition(" --tasks")[0]] = time.perf_counter() - start

    def ask(path: str, body: bytes | None = None) -> None:
        url = f"http://127.0.0.1:{settings.http_port}{path}"
        start = time.perf_counter()
        urllib.request.urlopen(urllib.request.Request(url, body, {"Content-Type": "application/json"})).read()
        seconds[f"{'POST' if body else 'GET'} {path}"] = time.perf_counter() - start

    run(f"simulate --out a.csv --force --tasks {tasks} --answers {ANSWERS_PER_TASK} --workers {tasks // 10} --gold 0")
    answers = pl.read_csv(folder / "a.csv")
    answers.write_parquet(folder / "a.parquet")
    answers.write_ndjson(folder / "a.jsonl")
    answers.write_json(folder / "a.json")
    answers.head(tasks).write_excel(folder / "a.xlsx")  # a sheet ends soon after a million rows
    for name in ("a.csv", "a.parquet", "a.jsonl", "a.json", "a.xlsx"):
        run(f"inspect {name}")
    run("backtest a.csv")
    run("policy set --labels c0,c1")
    run("send a.csv")
    with Serve(settings, folder / f"{tasks}.log"):
        eventually(lambda: sum(client.cluster.end_offsets("decisions").values()) >= answers.height, 900)
        for arguments in ("tail decisions", "export", "pool", "status", "explain t1"):
            run(arguments)
        for _ in range(2):  # the first request of a kind loads its code
            ask("/v1/events?wait=10", b'{"task": "t1", "label": "c0"}')
            for path in PATHS:
                ask(path)
    RedisClient.from_url(redis.url).flushall()
    run("rebuild")
    return seconds


def main() -> None:
    with servers() as where:
        small, large = (measure(tasks, *where) for tasks in SIZES)
    print(f"{'seconds, by tasks':<36}{SIZES[0]:>12,}{SIZES[1]:>12,}")
    for name in small:
        print(f"{name:<36}{small[name]:12.3f}{large[name]:12.3f}")


if __name__ == "__main__":
    main()
