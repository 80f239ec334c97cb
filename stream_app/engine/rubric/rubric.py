"""A rubric's memories as its kernels are given them: what `batch` and `runs` do for one question."""

import operator
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from stream_app.engine import batch
from stream_app.engine.by_reference import room_for
from stream_app.engine.record import Table
from stream_app.engine.rubric.form import Form
from stream_app.engine.rubric.records import Finding, Reply
from stream_app.engine.rubric.runs import decide_together, place_part, report_together
from stream_app.engine.state.layout import NO_LABEL, REASONS, Evidence, Outcome, State
from stream_app.engine.state.memory import Memory
from stream_app.events import Decision, EventFields

_NO_CLAIM = NO_LABEL, 0, 0, 0, False
_state_of = operator.attrgetter("state")


class Tables(NamedTuple):
    """Of a batch, by event."""

    events: Table
    replies: Table
    deliveries: Table
    outcomes: Table
    findings: Table
    evidence: Table


class Rubric:
    def __init__(self, whole: Memory) -> None:
        self.whole, self._rulebook, self._form = whole, whole.rulebook, Form(whole.rulebook)
        self._states: list[State] = []
        self._evidence = Evidence.zeros(0)

    @property
    def form(self) -> Form:
        if self._rulebook is not self.whole.rulebook:
            self._rulebook, self._form = self.whole.rulebook, Form(self.whole.rulebook)
        return self._form

    def for_kernels(self) -> tuple[State, Table, Table]:
        """Their first three arguments, valid until a memory grows."""
        states = list(map(_state_of, self.whole.parts))
        if len(states) != len(self._states) or not all(map(operator.is_, states, self._states, strict=True)):
            self._states, self._placed = states, room_for(states)
            for place, state in enumerate(states):
                place_part(self._placed, place, state)
        return self.whole.state, self._placed, self.form.opens

    def encode(self, event: EventFields) -> tuple[bytes, bytes]:
        """As `batch.encode`, with the event's replies."""
        replies = self.form.replies(event)
        return batch.encode(self.whole, event, _NO_CLAIM), replies

    def tables(self, events: Table, replies: bytearray, deliveries: Table, keep_evidence: bool) -> Tables:
        """It makes room for their entries."""
        count, parts = len(deliveries), len(self.whole.parts)
        for memory in self.whole.members:
            memory.reserve_entries(count)
        if keep_evidence or self._evidence.shape != (1, parts + 1):
            self._evidence = Evidence.zeros(count if keep_evidence else 1, parts + 1)
        return Tables(
            events,
            np.ndarray((count, parts), Reply.dtype, replies),
            deliveries,
            np.empty(count, Outcome.dtype),
            np.empty((count, parts), Finding.dtype),
            self._evidence,
        )

    def run(self, tables: Tables, start: int) -> tuple[int, bool]:
        """Returns where to go on, and whether there are signals to answer first."""
        return decide_together(*self.for_kernels(), *tables, start)

    def report(self, first: int, count: int) -> tuple[Table, Table]:
        """The outcomes and findings of these rows of tasks, as they stand."""
        outcomes, findings = np.empty(count, Outcome.dtype), np.empty((count, len(self.whole.parts)), Finding.dtype)
        report_together(*self.for_kernels(), outcomes, findings, first)
        return outcomes, findings

    def decisions(
        self, outcomes: Table, findings: Table, tasks: Iterable[str], ids: Iterable[str]
    ) -> Iterator[Decision]:
        queue, rows = self.whole.queue, zip(batch.unpack_outcomes(outcomes), self.form.found(findings), strict=True)
        for (outcome, found), task, decision_id in zip(rows, tasks, ids, strict=True):
            revision, reason, _, confidence, answers, n_min, request, audit, gold, version = outcome
            label, confidences, wanted, certified = found
            yield Decision(
                decision_id,
                queue,
                task,
                revision,
                batch.ACTIONS[reason],
                REASONS[reason],
                label,
                confidence,
                answers,
                n_min or None,
                request,
                audit,
                gold,
                version,
                confidences,
                wanted,
                certified,
            )
