"""The library, and the commands `backtest` and `aggregate` on a million answers, beside crowd-kit's Dawid-Skene."""

import compileall
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import polars as pl

import stream_app
from benchmarks.measuring import PEERS, PEERS_PYTHON, ratios, show
from stream_app.backtest import backtest

ROUNDS = 3
MINANSWERS = [sys.executable, "-m", "stream_app"]
CROWD = "--tasks 200000 --answers 5 --workers 10000 --gold 0"


def run(*command: object) -> tuple[float, str]:
    """Wall-clock seconds, and what it printed."""
    start = time.perf_counter()
    printed = subprocess.check_output(list(map(str, command)), text=True, stderr=subprocess.DEVNULL)
    return time.perf_counter() - start, printed


def replay_seconds(frame: pl.DataFrame) -> float:
    start = time.perf_counter()
    backtest(frame)
    return time.perf_counter() - start


def compare(classes: int, folder: Path) -> None:
    file, labels = folder / f"{classes}.csv", folder / "labels.csv"
    run(*MINANSWERS, "simulate", "--out", file, "--classes", classes, *CROWD.split())
    frame = pl.read_csv(file).select("task", "worker", "label")
    replay_seconds(frame.head(100))  # compiles
    replays, backtests, aggregates, fits, scripts = [], [], [], [], []
    for _ in range(ROUNDS):
        replays.append(replay_seconds(frame))
        backtests.append(run(*MINANSWERS, "backtest", file, "--json")[0])
        aggregates.append(run(*MINANSWERS, "aggregate", file, "--out", labels, "--force")[0])
        seconds, printed = run(PEERS_PYTHON, PEERS / "dawid_skene.py", file, labels)
        scripts.append(seconds)
        fits.append(json.loads(printed))
    print(f"{classes} labels")
    for name, ours, theirs in (
        ("replay in memory, against fit_predict", replays, fits),
        ("backtest, against a script with crowd-kit", backtests, scripts),
        ("aggregate, against a script with crowd-kit", aggregates, scripts),
    ):
        show(f"  {name}", ratios(theirs, ours))
        show("", ours, "s")


def main() -> None:
    compileall.compile_dir(Path(stream_app.__file__).parent, quiet=1)  # as pip does, and did for crowd-kit
    with tempfile.TemporaryDirectory() as folder:
        for classes in (2, 3, 5):
            compare(classes, Path(folder))
    for arguments in (["--help"], ["plan", "--skill", "0.8"]):
        show(f"minanswers {' '.join(arguments)}", [run(*MINANSWERS, *arguments)[0] for _ in range(ROUNDS)], "s")


if __name__ == "__main__":
    main()
