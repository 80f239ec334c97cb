"""Which labels count as right. A policy with one question is marked as a rubric with one part."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_app.engine.state.layout import NO_LABEL
from stream_app.engine.state.rulebook import Rulebook
from stream_app.engine.views.proportion import wilson_interval
from stream_app.formats.coded import Codes
from stream_app.majority import Floats

type Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Rate:
    """So many right of so many scored. A task can be right in part."""

    right: float
    scored: int

    @classmethod
    def of(cls, right: Mask | Floats) -> Rate:
        return cls(float(right.sum()), len(right))

    @property
    def value(self) -> float | None:
        return self.right / self.scored if self.scored else None

    @property
    def interval(self) -> tuple[float, float]:
        return wilson_interval(self.right, self.scored)


class Choice(NamedTuple):
    """The labels that tasks get in one part. A tie gives its task several."""

    tasks: Codes
    labels: Codes


class Marks(NamedTuple):
    """By task and part. They are shares, as a tie is settled by lot."""

    right: Floats
    scored: Floats

    def by_task(self, chosen: Mask, all_right: bool) -> Floats:
        """The share of each chosen task's parts that are right or, with `all_right`, whether all are."""
        right, scored = self.right[chosen], self.scored[chosen]
        shares: Floats = (1 - scored + right).prod(axis=1) if all_right else right.sum(axis=1) / scored.sum(axis=1)
        return shares

    def rate(self, place: int, chosen: Mask | slice = slice(None)) -> Rate:
        """Of one part."""
        right, scored = (float(shares[chosen, place].sum()) for shares in self)
        return Rate(right * (round(scored) / (scored or 1)), round(scored))


def is_right(part: Rulebook, labels: Codes, truth: Codes) -> Mask:
    near = (abs(labels - truth) <= part.policy.tolerance) & (np.minimum(labels, truth) >= part.first_label)
    right: Mask = near | ((labels == truth) & (truth != NO_LABEL))
    return right


def mark(parts: Sequence[Rulebook], choices: Sequence[Choice], truth: Codes) -> Marks:
    """As in the promise, a part is scored where the chosen labels make it apply, and is wrong if it truly does not."""

    def share(choice: Choice, holds: Mask) -> Floats:
        held, ties = (np.bincount(choice.tasks, weights, len(truth)) for weights in (holds, None))
        shares: Floats = held / np.maximum(ties, 1)
        return shares

    applies, right = np.ones(truth.shape, order="F"), np.empty(truth.shape, order="F")
    for place, (part, choice) in enumerate(zip(parts, choices, strict=True)):
        if part.part and part.part.condition:
            earlier, opening = part.part.condition
            opens = np.isin(choices[earlier].labels, list(map(parts[earlier].code, opening)))
            applies[:, place] = applies[:, earlier] * share(choices[earlier], opens)
        right[:, place] = share(choice, is_right(part, choice.labels, truth[choice.tasks, place]))
    return Marks(right * applies, applies * (truth != NO_LABEL))
