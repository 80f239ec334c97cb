"""What the options or a policy say of a file's questions: which take several labels, and which have a scale."""

import re
from dataclasses import dataclass, field, replace

from stream_app.errors import InputError
from stream_app.formats.columns import Columns, listed, split
from stream_app.formats.names import column_key
from stream_app.policy import MAX_STEPS, Policy, Question


@dataclass(frozen=True)
class Asking:
    """The default is one label out of a list."""

    multiple: bool | None = False
    """None if the cells decide."""
    any_separator: bool = True
    """Whether commas and the like separate labels, as ` + ` always does."""
    labels: list[str] = field(default_factory=list)
    """Those that are known beforehand."""
    scales: list[list[str]] = field(default_factory=list)
    """The labels are ordered as in the shortest of these that has them all."""
    tolerance: int = 0
    is_certain: bool = False
    """A policy said all this, so it holds whatever the cells are."""
    questions: dict[str, Asking] = field(default_factory=dict)
    """A policy's."""
    condition: tuple[str, list[str]] | None = None

    @classmethod
    def of(cls, columns: Columns | None = None, policy: Policy | None = None) -> Asking:
        """A policy with one plain label leaves it to the options."""
        if policy and (policy.is_rubric or policy.ordered):
            return cls.stated(policy, {name: cls.stated(one, {}) for name, one in policy.questions.items()})
        columns = columns or Columns()
        scales = [_scale(text) for text in (columns.ordered or "").split(";") if text.strip()]
        tolerance = str(columns.tolerance or 0)
        if not re.fullmatch(r"[0-9]{1,3}", tolerance) or (int(tolerance) and not scales):
            raise InputError("--tolerance: give a whole number of steps, and the scale with --ordered 1..5")
        if scales and columns.multiple and not columns.questions:
            raise InputError("--ordered: an answer on a scale is one label, so it does not go with --multiple")
        return cls(columns.multiple, scales=scales, tolerance=int(tolerance))

    @classmethod
    def stated(cls, one: Policy | Question, questions: dict[str, Asking]) -> Asking:
        scales, condition = [one.labels] * one.ordered, one.condition if isinstance(one, Question) else None
        return cls(one.multiple, True, one.labels, scales, one.tolerance, True, questions, condition)

    def name_for(self, found: str) -> str | None:
        """The policy's name for a question of the file, if it has one."""
        if not self.questions or found in self.questions:
            return found
        return next((name for name in self.questions if column_key(name) == column_key(found)), None)

    def question(self, name: str) -> Asking:
        return self.questions.get(name) or replace(self, multiple=None, any_separator=bool(self.multiple))


def _scale(text: str) -> list[str]:
    """
    >>> _scale("-1..1"), _scale("A, tie, B")
    (['-1', '0', '1'], ['A', 'tie', 'B'])
    """
    steps = split(text.strip())
    if ends := re.fullmatch(r"\s*(-?[0-9]{1,9})\.\.(-?[0-9]{1,9})\s*", text):
        steps = list(map(str, range(int(ends[1]), int(ends[2]) + 1)[: MAX_STEPS + 1]))
    if not 1 < len(steps) <= MAX_STEPS:
        raise InputError(f"--ordered: give 2 to {MAX_STEPS} steps, as in 1..5 or A,tie,B, and not {listed([text])}")
    return steps
