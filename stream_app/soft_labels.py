"""A probability for every label, in keeping with a decision."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def around_confidence(
    chances: NDArray[Any], labels: NDArray[Any], confidences: NDArray[Any], tolerance: int = 0
) -> NDArray[Any]:
    """The labels within the tolerance of a task's own share its confidence, and the others share the rest.

    Both do so as in `chances`, at [task, label].

    >>> around_confidence(np.array([[0.96, 0.03, 0.01]]), np.array([0]), np.array([0.8])).tolist()
    [[0.8, 0.15, 0.05]]
    >>> around_confidence(np.array([[0.6, 0.2, 0.2]]), np.array([0]), np.array([0.9]), 1).tolist()
    [[0.675, 0.225, 0.1]]
    """
    near = np.abs(np.arange(chances.shape[1]) - labels[:, None]) <= tolerance
    inside, outside = (np.where(side, chances + 1e-12, 0) for side in (near, ~near))
    sure = confidences[:, None]
    shared: NDArray[Any] = inside * sure / inside.sum(axis=1, keepdims=True).clip(1e-12)
    shared += outside * (1 - sure) / outside.sum(axis=1, keepdims=True)
    return shared.round(6)


def within(chances: NDArray[Any], tolerance: int) -> NDArray[Any]:
    """From each step's chance of being the truth, at [step, ...], its chance of being so near it.

    >>> within(np.array([0.5, 0.25, 0.25]), 1).tolist()
    [0.75, 1.0, 0.5]
    """
    if not tolerance:
        return chances
    steps = np.arange(len(chances))
    return np.tensordot(np.abs(steps - steps[:, None]) <= tolerance, chances, 1).clip(max=1)
