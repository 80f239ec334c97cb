"""`dead_letters`, `stalled` and `experts_behind`. Whoever has a clock or bad records looks in from time to time."""

import math
from typing import ClassVar

import msgspec
import numpy as np

from stream_app.engine.record import Table
from stream_app.engine.state.layout import MORE_NEEDED, NO_LABEL
from stream_app.engine.state.memory import Memory
from stream_app.events import Alert, AlertKind, Evidence, Severity

LEAST_LETTERS = 10
LEAST_RATE, JUMP = 0.01, 3  # the share of records that counts as a jump: at least this, and so many times the usual
WINDOW = 1000  # records: they join the usual rate, or end an incident, if they hold no jump
USUAL_RECORDS = 1_000_000
IDLE_SHARE = 0.1  # of the waiting tasks; half of it ends the incident


class Watch(msgspec.Struct):
    incident: str = ""

    def turn(self, queue: str, kind: AlertKind, now: float, severity: Severity, text: str, evidence: Evidence) -> Alert:
        incident = self.incident or f"{kind}:{round(1000 * now)}"
        self.incident = "" if self.incident else incident
        if self.incident:
            return Alert(f"{queue}:{incident}:firing", queue, kind, incident, "firing", severity, text, evidence)
        return Alert(f"{queue}:{incident}:resolved", queue, kind, incident, "resolved", "info", text, evidence)


class DeadLetterWatch(Watch):
    records: int = 0
    letters: int = 0
    """Both as they stood when the present window began."""
    usual_records: float = 0
    usual_letters: float = 0

    def look(self, queue: str, now: float, all_records: int, all_letters: int, reason: str) -> Alert | None:
        """It is told the queue's totals, and the reason of its latest dead letter."""
        records, letters = all_records - self.records, all_letters - self.letters
        usual, rate = self.usual_letters / (self.usual_records or 1), letters / (records or 1)
        jump = max(LEAST_RATE, JUMP * usual)
        jumped = letters >= LEAST_LETTERS and rate > jump
        if records < WINDOW and not jumped:
            return None
        self.records, self.letters = all_records, all_letters
        evidence = {"before": round(usual, 4), "after": round(rate, 4), "sample_size": records, "reason": reason}
        if jumped and not self.incident:
            text = (
                f"{letters:,} of the last {records:,} records were dead letters, against {usual:.1%} before. "
                f"The latest: {reason}. Fix the producer or the policy, then use `minanswers dead-letters resend`."
            )
            return self.turn(queue, "dead_letters", now, "critical" if rate >= 0.5 else "warning", text, evidence)
        if not self.incident:
            keep = math.exp(-records / USUAL_RECORDS)
            self.usual_records = keep * self.usual_records + records
            self.usual_letters = keep * self.usual_letters + letters
        elif rate <= jump / 2:
            text = f"Dead letters are back to {letters:,} in the last {records:,} records."
            return self.turn(queue, "dead_letters", now, "info", text, evidence)
        return None


class BacklogWatch(Watch):
    """Fires while many of the tasks that wait for something have been idle for too long."""

    KIND: ClassVar[AlertKind]
    UNIT: ClassVar[str]
    FIRING: ClassVar[str]
    RESOLVED: ClassVar[str]

    idle: int = 0

    def look(self, queue: str, now: float, limit: float, waiting: int, idle: int, oldest: str) -> Alert | None:
        """It is told how many of the waiting tasks have been idle for `limit` units, and which waits longest."""
        before, self.idle = self.idle, idle
        evidence = {"before": before, "after": idle, "sample_size": waiting, self.UNIT: limit}
        if not self.incident and idle >= max(IDLE_SHARE * waiting, 1):
            text = self.FIRING.format(idle=idle, waiting=waiting, limit=limit, oldest=oldest)
            return self.turn(queue, self.KIND, now, "warning", text, evidence | {"oldest": oldest})
        if self.incident and idle <= IDLE_SHARE / 2 * waiting:
            return self.turn(queue, self.KIND, now, "info", self.RESOLVED.format(idle=idle, waiting=waiting), evidence)
        return None


class StallWatch(BacklogWatch):
    KIND, UNIT = "stalled", "minutes"
    FIRING = (
        "{idle:,} of {waiting:,} open tasks have had no answer for {limit:g} minutes, {oldest!r} for longest. "
        "Check that the platform still hands them out, or end them with `minanswers close-idle`."
    )
    RESOLVED = "The queue is no longer stalled: {idle:,} of {waiting:,} open tasks are idle."


class ExpertWatch(BacklogWatch):
    KIND, UNIT = "experts_behind", "hours"
    FIRING = (
        "{idle:,} of the {waiting:,} tasks that wait for an expert have waited over {limit:g} hours, {oldest!r} for "
        "longest. The promise does not cover work that experts have not done. "
        "Give them the tasks from `minanswers experts list`."
    )
    RESOLVED = "The experts have caught up: {idle:,} of the {waiting:,} tasks that wait for them are overdue."


def awaits_expert(tasks: Table) -> Table:
    waiting: Table = (tasks["reason"] != MORE_NEEDED) & tasks["audit"] & (tasks["truth"] == NO_LABEL)
    return waiting


def awaits_answers(tasks: Table) -> Table:
    """Which tasks are open. Gold that was sent ahead of its answers may never be handed out, and is not."""
    only_gold = (tasks["truth"] != NO_LABEL) & (tasks["answers"] == 0)
    waiting: Table = (tasks["reason"] == MORE_NEEDED) & (tasks["revision"] > 0) & ~only_gold
    return waiting


def is_only_predicted(tasks: Table) -> Table:
    """A model can go through a whole job before its first task is handed out, so these are not idle."""
    predicted: Table = (tasks["predictions"] > 0) & (tasks["answers"] == 0)
    return predicted


class Waits:
    """Since when the tasks of a memory that holds the whole queue have waited. An event without a time gets `now`."""

    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self._for_expert: dict[int, float] = {}  # by row, since a late answer must not restart the wait

    def for_answers(self, now: float, minutes: float) -> tuple[int, int, str]:
        """What a `StallWatch` is told."""
        tasks = self._memory.state.tasks
        latest = self._last_events(awaits_answers(tasks) & ~is_only_predicted(tasks), now)
        return self._overdue(latest, now - 60 * minutes)

    def for_experts(self, now: float, hours: float) -> tuple[int, int, str]:
        """What an `ExpertWatch` is told."""
        latest = self._last_events(awaits_expert(self._memory.state.tasks), now)
        self._for_expert = {row: self._for_expert.get(row, time) for row, time in latest.items()}
        return self._overdue(self._for_expert, now - 3600 * hours)

    def _last_events(self, chosen: Table, now: float) -> dict[int, float]:
        state = self._memory.state
        entries = state.entries[1 : state.progress["entries"][0] + 1]
        entries["time"][entries["time"] == 0] = -round(1000 * now)
        entries = entries[chosen[entries["task"]]]
        latest = np.zeros(len(chosen))
        np.maximum.at(latest, entries["task"], np.abs(entries["time"]) / 1000)
        return dict(zip(np.flatnonzero(chosen).tolist(), latest[chosen].tolist(), strict=True))

    def _overdue(self, since: dict[int, float], limit: float) -> tuple[int, int, str]:
        overdue = sum(time <= limit for time in since.values())
        return len(since), overdue, list(self._memory.tasks)[min(since, key=since.__getitem__)] if overdue else ""
