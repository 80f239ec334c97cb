"""The service's cost per event as labels, workers, models, questions, queues, partitions and instances grow."""

from benchmarks.load import Load
from benchmarks.measuring import servers
from benchmarks.service import measure

SIZES = {
    "labels": (2, 10, 100, 1000),
    "workers": (100, 10_000, 1_000_000),
    "models": (1, 4),
    "questions": (5, 100),
    "queues": (30, 1000),
    "partitions": (1, 64),
    "instances": (2, 4),
}


def main() -> None:
    print(f"{'':<22}{'service':>10}{'Redis':>10}{'memory':>10}\n{'':<22}{'µs':>10}{'µs':>10}{'MB':>10}")
    with servers() as where:
        for name, sizes in SIZES.items():
            for size in sizes:
                load = Load(**{name: size})
                run = measure("minanswers", load, 150_000 // max(load.questions // 5, 1), *where)
                costs = f"{1e6 / run.per_cpu_second:10.1f}{run.redis_microseconds:10.1f}{run.megabytes:10.0f}"
                print(f"{f'{size:,} {name}':<22}{costs}", flush=True)


if __name__ == "__main__":
    main()
