"""Events as the rows that kernels read, and their outcomes as decisions."""

import hashlib
import math
import struct
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime
from itertools import filterfalse, islice
from typing import Any

import numpy as np

from stream_app.engine.record import Table
from stream_app.engine.state.layout import KINDS, NAT, REASONS, Event, Outcome
from stream_app.engine.state.memory import Memory
from stream_app.engine.state.rulebook import Rulebook
from stream_app.errors import InputError
from stream_app.events import Action, Decision, EventFields

UNSTATED_CONFIDENCE = 0.8  # of a label that comes alone; its model's weight makes up the rest
ROUNDING = 0.05  # how far above 1 a model's probabilities may add up
LEAST_DOUBT = 0.005  # that any prediction is taken to have


Claim = tuple[int, int, int, int, bool]
"""A label; for a prediction, its runner-up and both their leads; and whether they were turned back."""


def struct_of(record: np.dtype[np.void]) -> struct.Struct:
    """For a flat record. It packs one row several times faster than numpy does."""
    codes = {"b1": "?", "i1": "b", "u1": "B", "i2": "h", "i4": "i", "i8": "q", "f4": "f", "f8": "d"}
    return struct.Struct("<" + "".join(codes[record[name].str[1:]] for name in record.names or ()))


_pack_event = struct_of(Event.dtype).pack
unpack_outcomes: Callable[[Any], Iterator[Any]] = struct_of(Outcome.dtype).iter_unpack
ACTIONS: list[Action] = ["continue" if reason == "more_needed" else "stop" for reason in REASONS]


def _milliseconds(time: datetime) -> int:
    return max(1, round(1000 * (time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp()))


def _fingerprint(event_id: str) -> int:
    return int.from_bytes(hashlib.blake2b(event_id.encode(), digest_size=8).digest(), signed=True) or 1


def two_likeliest(rulebook: Rulebook, prediction: EventFields) -> tuple[int, int, int, int]:
    """Two labels, and the log-odds of each over one of the others. Labels that are not named share what is left."""
    codes, stated = rulebook.exact_codes, prediction["probabilities"]
    if stated is None:
        total = UNSTATED_CONFIDENCE if prediction["confidence"] is None else prediction["confidence"]
        stated = {rulebook.choices[rulebook.code(prediction["label"])]: total}
    elif not 0 < (total := _total(stated)) <= 1 + ROUNDING:
        raise InputError(f"probabilities: they add up to {total:.3g}, and must add up to 1 at most, and not to 0")
    elif not stated.keys() <= codes.keys():
        stated = _respelt(rulebook, stated)
    labels = len(codes)
    if unnamed := labels - len(stated):
        named, total = total, max(total, 1.0)
        stated = stated | dict.fromkeys(islice(filterfalse(stated.__contains__, codes), 2), (total - named) / unnamed)
    top, second, most, next_most = "", "", -1.0, -1.0
    for label, chance in stated.items():  # faster than sorting
        if chance > next_most:
            second, next_most = label, chance
            if chance > most:
                top, second, most, next_most = label, top, chance, most
    doubt = LEAST_DOUBT * total / labels
    first_chance, second_chance = most + doubt, next_most + doubt
    rest = (total - most - next_most) / (labels - 2) + doubt if labels > 2 else second_chance
    lead, second_lead = round(NAT * math.log(first_chance / rest)), round(NAT * math.log(second_chance / rest))
    return codes[top], codes[second], lead, second_lead


def _total(stated: dict[str, float]) -> float:
    try:
        return sum(stated.values())
    except TypeError:
        raise InputError("probabilities: a number for each label is wanted here") from None


def _respelt(rulebook: Rulebook, stated: dict[str, float]) -> dict[str, float]:
    """Under the policy's spelling of each label."""
    chances = defaultdict[str, float](float)
    for label, chance in stated.items():
        chances[rulebook.choices[rulebook.code(label)]] += chance
    return chances


def claim_of(rulebook: Rulebook, event: EventFields) -> Claim:
    """What an event says about one question."""
    if event["type"] == "prediction":
        label, second, lead, second_lead = two_likeliest(rulebook, event)
    else:
        label, second, lead, second_lead = rulebook.code(event.get("label")), 0, 0, 0
    if event.get("swapped") and rulebook.policy.ordered:
        return rulebook.mirrored(label), rulebook.mirrored(second) if lead else second, lead, second_lead, True
    return label, second, lead, second_lead, False


def encode(memory: Memory, event: EventFields, claim: Claim | None = None) -> bytes:
    """A row of `Event`. Its task and worker need `memory.make_room()`. On InputError nothing has changed."""
    tasks, workers, kind, paid = memory.tasks, memory.workers, event["type"], event["paid"]
    task_type, time, event_id = event["task_type"], event["time"], event["id"]
    worker = event["model"] if kind == "prediction" else event.get("worker")
    label, second, lead, second_lead, swapped = claim or claim_of(memory.rulebook, event)
    if task_type not in memory.task_types:
        memory.admit_task_type(task_type)
    return _pack_event(
        KINDS[kind],
        tasks.setdefault(event["task"], len(tasks)),
        workers.setdefault(worker, len(workers)),
        label,
        memory.task_types[task_type],
        _milliseconds(time) if time else 0,
        _fingerprint(event_id) if event_id else 0,
        paid or 0.0,
        paid is not None,
        second,
        lead,
        second_lead,
        swapped,
    )


def decisions(memory: Memory, outcomes: Table, tasks: Iterable[str], ids: Iterable[str]) -> Iterator[Decision]:
    queue, labels = memory.queue, memory.rulebook.labels
    for outcome, task, decision_id in zip(unpack_outcomes(outcomes), tasks, ids, strict=True):
        revision, reason, label, confidence, answers, n_min, request, audit, gold, version = outcome
        yield Decision(
            decision_id,
            queue,
            task,
            revision,
            ACTIONS[reason],
            REASONS[reason],
            labels[label],
            confidence,
            answers,
            n_min or None,
            request,
            audit,
            gold,
            version,
        )
