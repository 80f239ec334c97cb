"""`minanswers mapping`: see what a mapping makes of records, before the service reads them."""

import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
lazy from confluent_kafka import KafkaError, TopicPartition

from stream_app.cli.printing import notes, printable
from stream_app.cli.servers import with_settings
from stream_app.errors import InputError, ServerError
from stream_app.events import parse_event
lazy from stream_app.connectors.mapping.mapper import Mapper, hashed
lazy from stream_app.connectors.mapping.rules import Mapping, read_mapping
lazy from stream_app.kafka import Cluster
lazy from stream_app.kafka.cluster import REQUEST_TIMEOUT
lazy from stream_app.settings import load_settings

if TYPE_CHECKING:
    from stream_app.settings import Settings

Record = tuple[str, int, int, int, bytes | None, bytes | None]

app = typer.Typer(help="Read the topics that your platform already has.", no_args_is_help=True)


@app.command("try")
@with_settings()
def try_mapping(
    settings: Settings,
    file: Annotated[Path, typer.Argument(help="The mapping, in TOML.")],
    sample: Annotated[
        Path | None, typer.Option(help="Records as JSON Lines.", show_default="the latest in Kafka")
    ] = None,
    topic: Annotated[str | None, typer.Option(help="Only this topic of the mapping.")] = None,
    count: Annotated[int, typer.Option(min=1, help="Records of each topic.")] = 20,
) -> None:
    """Print the events that a sample would give, and send nothing."""

    mapping = read_mapping(file)
    if (topic or (sample and len(mapping.topics) > 1)) and topic not in mapping.topics:
        raise InputError(f"--topic: name one of {', '.join(mapping.topics)}")
    topics = [topic] if topic else list(mapping.topics)
    if sample:
        mapping = Mapping.model_construct(events=[r.model_copy(update={"format": "json"}) for r in mapping.events])
    mapper, tally = Mapper(mapping, settings), Counter[str]()
    for name in topics:
        for record in islice(_lines(sample, name) if sample else _latest(settings, name, count), count):
            events = mapper.events(*record)
            tally.update(records=1, untaken=not events)
            for _, value in events:
                try:
                    parse_event(value)
                    sys.stdout.write(value.decode() + "\n")
                    tally["events"] += 1
                except InputError as error:
                    notes.print(printable(f"dead letter: {error}"))
                    tally["letters"] += 1
    notes.print(
        f"Records: {tally['records']:,}. Taken by no rule: {tally['untaken']:,}. "
        f"Events: {tally['events']:,}. Dead letters: {tally['letters']:,}."
    )
    raise typer.Exit(1 if tally["letters"] or not tally["events"] else 0)


@app.command("hash")
def hash_worker(worker: Annotated[str, typer.Argument(help="The id that your platform has.")]) -> None:
    """Print the id that a worker has here, where the mapping hashes them."""

    print(hashed(load_settings(), worker))


def _lines(sample: Path, topic: str) -> Iterator[Record]:
    try:
        with sample.open(encoding="utf-8-sig") as lines:
            yield from ((topic, 0, n, 0, None, line.encode()) for n, line in enumerate(lines) if line.strip())
    except UnicodeDecodeError:
        raise InputError(f"{sample}: it is not UTF-8 text: save it as UTF-8") from None


def _latest(settings: Settings, topic: str, count: int) -> Iterator[Record]:

    cluster = Cluster(settings)
    with cluster.reporting(), closing(cluster.consumer("events", {}, **{"enable.partition.eof": True})) as consumer:
        found = consumer.list_topics(topic, REQUEST_TIMEOUT).topics[topic]
        if found.error:
            raise ServerError(f"cannot read {topic}: {found.error.str()}")
        spans = {p: consumer.get_watermark_offsets(TopicPartition(topic, p), REQUEST_TIMEOUT) for p in found.partitions}
        unread = {p: max(first, end - count) for p, (first, end) in spans.items() if first < end}
        consumer.assign([TopicPartition(topic, *start) for start in unread.items()])
        while unread and (record := consumer.poll(REQUEST_TIMEOUT)) is not None:
            partition, error = record.partition() or 0, record.error()
            if error and error.code() != KafkaError._PARTITION_EOF:
                raise ServerError(f"cannot read {topic}: {error.str()}")
            if error:
                unread.pop(partition, None)
            else:
                yield topic, partition, record.offset() or 0, record.timestamp()[1], record.key(), record.value()
