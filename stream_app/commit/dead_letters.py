"""Dead letters on their way back: which of them would be accepted now, and sending those again."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import msgspec

from stream_app.commit.intake import RESENT_HEADER
from stream_app.engine.rubric.form import claim_reader
from stream_app.errors import InputError
from stream_app.events import DeadLetter, Event, event_json, parse_event
from stream_app.kafka import Cluster, PolicyLog, Publisher, read
from stream_app.settings import Settings
from stream_app.store import Store
from stream_app.store.rulebooks import Rulebooks

_decode = msgspec.json.Decoder(DeadLetter).decode


class Case(NamedTuple):
    letter: DeadLetter
    event: Event | None
    """If the policies as they are now would accept it."""
    problem: str | None


class DeadLetters:
    def __init__(self, settings: Settings) -> None:
        self._cluster, self._store = Cluster(settings), Store(settings)
        self._rulebooks, self._publisher = Rulebooks(PolicyLog(self._cluster)), Publisher(self._cluster)

    def pending(self, queue: str | None = None) -> Iterator[list[Case]]:
        """Batches of those that have not been sent again, each letter once and the oldest first."""
        cluster, store = self._cluster, self._store
        with store.reporting():
            done = {letter_id.decode() for letter_id in store.client.sscan_iter(store.keys.resent, count=5000)}
        starts, ends = cluster.first_offsets("dead-letters"), cluster.end_offsets("dead-letters")
        for records in read(cluster, "dead-letters", starts, ends):
            cases = []
            for record in records:
                with suppress(msgspec.DecodeError):  # not ours
                    letter = self._rulebooks.log.erasures.in_letter(_decode(record.value() or b""))
                    if letter.id not in done and queue in (None, letter.queue):
                        done.add(letter.id)
                        cases.append(self._judge(letter))
            yield cases

    def _judge(self, letter: DeadLetter) -> Case:
        if letter.truncated:
            return Case(letter, None, letter.reason)
        try:
            event = parse_event(letter.value)
            claim_reader(self._rulebooks.latest(event.queue))(vars(event))
        except InputError as error:
            return Case(letter, None, str(error))
        return Case(letter, event, None)

    def resend(self, cases: Sequence[Case]) -> int:
        """Those that would be accepted; returns how many.

        An id makes a second sending a repeat, and the first arrival lets a newer answer stand.
        """
        sent = []
        for letter, event, _ in cases:
            if event:
                value = event_json(event.model_copy(update={"id": event.id or letter.id}))
                headers = {RESENT_HEADER: str(max(1, letter.timestamp))}
                self._publisher.send("events", [(event.task, value)], partition=letter.partition, headers=headers)
                sent.append(letter.id)
        self._publisher.wait()
        if sent:
            with self._store.reporting():
                self._store.client.sadd(self._store.keys.resent, *sent)
        return len(sent)
