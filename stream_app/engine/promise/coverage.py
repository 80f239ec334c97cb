"""Audits speak only for labels like those that were audited.

Where answers are bought in rounds, the tasks that stop together have the same number of answers. A proof from the
unanimous ones of an early round says nothing about the contested ones of a later round.
"""

import math

from stream_app.engine.compiled import kernel
from stream_app.engine.promise.records import ANSWER_BINS, Certificate
from stream_app.engine.state.layout import Task

RARE, LATEST = 0.5, 12  # among so many labels, this share may be unlike those that were audited
MOST_AUDITS = 100


@kernel
def _bin(task: Task) -> int:
    return min(math.floor(4 * math.log(task.answers + 1)), ANSWER_BINS - 1)


@kernel
def audits_to_cover(certificate: Certificate) -> float:
    """Half as many as may hold one error."""
    return float(min(0.5 / max(1 - certificate.target, 1e-9), MOST_AUDITS))


@kernel
def note_audited(certificate: Certificate, task: Task, lowest: int) -> None:
    counts = certificate.audited_answers
    counts[lowest, _bin(task)] = min(counts[lowest, _bin(task)] + 1, MOST_AUDITS)


@kernel
def note_proven(certificate: Certificate, task: Task) -> None:
    certificate.unfamiliar += (_is_unfamiliar(certificate, task) - certificate.unfamiliar) / LATEST


@kernel
def is_covered(certificate: Certificate, task: Task) -> bool:
    return bool(certificate.unfamiliar < RARE or not _is_unfamiliar(certificate, task))


@kernel
def _is_unfamiliar(certificate: Certificate, task: Task) -> bool:
    lone = task.answers < 2 and _bin(task) < certificate.familiar[0]  # otherwise, fewer answers mean less dispute
    return bool(lone or _bin(task) > certificate.familiar[1])


@kernel
def mark_familiar(certificate: Certificate) -> None:
    """The bins that have enough audits at or below them, and enough at or above."""
    counts, proven, fewer, more = certificate.audited_answers, certificate.proven, 0, 0
    for place in range(ANSWER_BINS):
        if fewer < audits_to_cover(certificate):
            certificate.familiar[0] = place
        if more < audits_to_cover(certificate):
            certificate.familiar[1] = ANSWER_BINS - 1 - place
        fewer, more = fewer + counts[proven, place], more + counts[proven, ANSWER_BINS - 1 - place]
