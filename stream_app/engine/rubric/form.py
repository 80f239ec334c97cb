"""A rubric's labels between the shape that users write and one row for each part."""

import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any

import numpy as np

from stream_app.engine.batch import Claim, claim_of, struct_of
from stream_app.engine.record import Table
from stream_app.engine.rubric.records import CERTIFIED, DOES_NOT_APPLY, IDLE, OPEN, SILENT, Finding, Reply
from stream_app.engine.state.layout import NO_LABEL
from stream_app.engine.state.rulebook import Rulebook, unknown
from stream_app.errors import InputError
from stream_app.events import EventFields
from stream_app.parts import NO, YES
from stream_app.policy import NOT_APPLICABLE, label_key

_pack_reply = struct_of(Reply.dtype).pack
_SILENCE = _pack_reply(SILENT, 0, 0, 0, False)


@dataclass
class Asked:
    """A question as users know it."""

    name: str
    first: int
    """The place of its first part."""
    rulebook: Rulebook
    """That part's."""
    ticks: list[str] = field(default_factory=list)
    """Its labels, if an answer is a list of them."""
    places: dict[str, int] = field(default_factory=dict)

    def __post_init__(self) -> None:
        codes, hidden = self.rulebook.exact_codes, self.rulebook.first_label
        self.rows = {label: _pack_reply(code, 0, 0, 0, False) for label, code in codes.items()}
        self.labels = [None] * hidden + self.rulebook.labels[hidden:]

    def place_of(self, tick: str) -> int:
        if (place := self.places.get(tick)) is None and (place := self.places.get(label_key(tick))) is None:
            raise unknown("label", tick, self.ticks)
        return place


class Form:
    """For one version of a policy."""

    def __init__(self, rulebook: Rulebook) -> None:
        self._parts, self._named = rulebook.parts, bool(rulebook.policy.questions)
        self.asked: list[Asked] = []
        self.opens = np.zeros((len(self._parts), max(len(own.choices) for own in self._parts)), bool)
        for place, own in enumerate(self._parts):
            assert own.part
            name, tick, _, condition = own.part
            if not self.asked or self.asked[-1].name != (name or ""):
                self.asked.append(Asked(name or "", place, own))
            if tick:
                self.asked[-1].ticks.append(tick)
                self.asked[-1].places |= {tick: place, label_key(tick): place}
            if condition:
                self.opens[place, list(map(self._parts[condition[0]].code, condition[1]))] = True
        self._by_name = {spelt: one for one in self.asked for spelt in (one.name, label_key(one.name))}
        self._ordered = [one.name for one in self.asked if one.rulebook.policy.ordered]
        self._silence = [_SILENCE] * len(self._parts)
        self._unpack: Callable[[Any], Iterator[Any]] = struct.Struct(
            "<" + struct_of(Finding.dtype).format[1:] * len(self._parts)
        ).iter_unpack

    def replies(self, event: EventFields) -> bytes:
        """A `Reply` for each part."""
        rows, kind = self._silence.copy(), event["type"]
        if kind not in ("answer", "truth", "prediction"):
            return b"".join(rows)
        swapped = self._swapped(event["swapped"]) if event["swapped"] else ()
        by_chance = kind == "prediction" and event["probabilities"] is not None
        for name, said in self._by_question(event["probabilities"] if by_chance else event["label"], kind).items():
            asked = self._by_name.get(name) or self._question(name)
            if kind == "answer" and not swapped and not asked.ticks and type(said) is str and said in asked.rows:
                rows[asked.first] = asked.rows[said]
            elif said is not None or kind == "truth":
                try:
                    self._fill(rows, asked, said, event | {"swapped": asked.name in swapped}, by_chance)
                except InputError as error:
                    raise InputError(f"question {asked.name!r}: {error}" if self._named else str(error)) from None
        if rows == self._silence:
            raise InputError("label: it has no reply to any question. For a worker who gave none, send a skip")
        return b"".join(rows)

    def _by_question(self, said: Any, kind: str) -> dict[str, Any]:
        if not self._named:
            return {"": said}
        if said is None and kind == "truth":
            return dict.fromkeys(asked.name for asked in self.asked)
        if not isinstance(said, dict):
            raise InputError(f'label: this queue has questions, so it takes an object: {{"{self.asked[0].name}": ...}}')
        return said

    def _question(self, name: str) -> Asked:
        if (asked := self._by_name.get(label_key(name))) is None:
            raise unknown("question", name, [asked.name for asked in self.asked])
        return asked

    def _swapped(self, swapped: bool | list[str]) -> list[str]:
        if not isinstance(swapped, list) and len(self._ordered) > 1:
            raise InputError(f"swapped: several questions are ordered, so name which, as in [{self._ordered[0]!r}]")
        names = [self._question(name).name for name in swapped] if isinstance(swapped, list) else self._ordered
        if unordered := [name for name in names if name not in self._ordered]:
            raise InputError(f"swapped: the question {unordered[0]!r} is not ordered")
        return names

    def _fill(self, rows: list[bytes], asked: Asked, said: Any, event: EventFields, by_chance: bool) -> None:
        if by_chance and not isinstance(said, dict):
            raise InputError("probabilities: a number for each label is wanted here")
        if not asked.ticks:
            if asked.rulebook.first_label and DOES_NOT_APPLY in map(asked.rulebook.code, said if by_chance else [said]):
                raise unknown("label", NOT_APPLICABLE, list(asked.rows))
            claim = claim_of(asked.rulebook, event | {"probabilities" if by_chance else "label": said})
            rows[asked.first] = _pack_reply(*claim)
            return
        places = slice(asked.first, asked.first + len(asked.ticks))
        if by_chance:
            if not all(isinstance(chance, float) for chance in said.values()):
                raise InputError("probabilities: a number for each label is wanted here")
            rows[places] = [_pack_reply(*_chance(asked, event, 0.0))] * len(asked.ticks)
            for tick, chance in said.items():
                rows[asked.place_of(tick)] = _pack_reply(*_chance(asked, event, chance))
            return
        if isinstance(said, dict):
            raise InputError("label: a list of labels is wanted here")
        labels = (None, None) if said is None else (NO, YES)
        no, yes = (_pack_reply(*claim_of(asked.rulebook, event | {"label": label})) for label in labels)
        rows[places] = [no] * len(asked.ticks)
        for tick in [said] if isinstance(said, str) else said or ():
            rows[asked.place_of(tick)] = yes

    def found(self, findings: Table) -> Iterator[tuple[Any, dict[str, Any], list[str], list[str]]]:
        """For each row of `Finding`s, a decision's `label`, `confidences`, `open` and `certified`."""
        for row in self._unpack(findings):
            label: dict[str, Any] = {}
            confidences: dict[str, Any] = {}
            wanted, certified = [], []
            for asked in self.asked:
                at, name = 3 * asked.first, asked.name
                if asked.ticks:
                    own = row[at : at + 3 * len(asked.ticks)]
                    label[name], confidences[name], standing = _ticked(asked, own[::3], own[1::3], own[2::3])
                else:
                    code, standing, confidence = row[at : at + 3]
                    label[name], confidences[name] = asked.labels[code], None if standing == IDLE else confidence
                if standing == OPEN:
                    wanted.append(name)
                elif standing == CERTIFIED:
                    certified.append(name)
            if self._named:
                yield label, confidences, wanted, certified
            else:
                standings = list(zip(self.asked[0].ticks, row[1::3], strict=True))
                wanted, certified = ([tick for tick, own in standings if own == one] for one in (OPEN, CERTIFIED))
                yield label[""], confidences[""], wanted, certified


@lru_cache(100)
def claim_reader(rulebook: Rulebook) -> Callable[[EventFields], object]:
    """It raises InputError for an event that the engine would refuse for its labels. Equal claims give equal values."""
    return Form(rulebook).replies if rulebook.parts else partial(claim_of, rulebook)


def _chance(asked: Asked, event: EventFields, chance: float) -> Claim:
    return claim_of(asked.rulebook, event | {"probabilities": {YES: chance, NO: 1 - chance}})


def _ticked(asked: Asked, codes: Any, standings: Any, confidences: Any) -> tuple[Any, Any, int]:
    """A list is open while any of its labels is, and certified once all are."""
    if standings[0] == IDLE:
        return None, None, IDLE
    yes = len(asked.rulebook.choices) - 1
    ticked = [tick for tick, code in zip(asked.ticks, codes, strict=True) if code == yes]
    return None if max(codes) == NO_LABEL else ticked, dict(zip(asked.ticks, confidences, strict=True)), min(standings)
