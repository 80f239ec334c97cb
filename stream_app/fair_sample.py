"""Experts are given the disputed tasks, whose truths alone would make a crowd look worse than it is."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_app.errors import InputError
from stream_app.formats.coded import Codes
lazy from stream_app.aggregation.dawid_skene import Answers  # scipy is slow to load

SURE_STRATA, AGREED_STRATA = 10, 3  # of the tasks, by their label's confidence and their answers' agreement
LEAST_CHECKED = 0.15  # of the tasks: the very least checked stratum is so partly by luck
SLIGHT, LUCK = 0.02, 3  # the truths' mean rank may be below the middle by the first, and so many standard errors
MORE_ANSWERS = 1.4  # gold that gets so many times the usual answers stands out, however hard it is


def fair_sample(
    tasks: Codes, workers: Codes, labels: Codes, known: NDArray[np.bool_]
) -> tuple[NDArray[np.bool_], list[str]]:
    """Of the tasks whose truth is `known`, those to score on, and a note if that is not all.

    If they are more disputed than the rest, every stratum keeps no greater a share than the least checked.
    For a rubric, `labels` has a column for each part, which is negative where there is no reply.
    """
    answers = np.bincount(tasks)
    if known.all() or not known.any() or answers[known].mean() > MORE_ANSWERS * answers[~known].mean():
        return known, []

    # By the very confidence that chooses the tasks of `aggregate --save-review`.
    confidence, agreement = np.ones((2, len(known)))
    for part in labels.reshape(len(tasks), -1).T:
        if not (given := part >= 0).any():
            continue
        answered, own = np.unique(tasks[given], return_inverse=True)
        try:
            replies = Answers(own, workers[given] + 1, part[given], max(int(part.max()) + 1, 2), int(workers.max()) + 2)
        except InputError:  # too large to aggregate, so no such list was made
            return known, []
        fit = replies.fit(np.full(len(answered), -1))
        confidence[answered] *= fit.probabilities().max(axis=0)
        agreement[answered] *= np.round(fit.votes.max(axis=0), 3)
    sure, agreed = _ranks(confidence), _ranks(agreement)
    luck = LUCK * math.sqrt((1 - known.mean()) / (12 * known.sum()))
    if min(sure[known].mean(), agreed[known].mean()) > 0.5 - SLIGHT - luck:
        return known, []
    strata = (SURE_STRATA * sure).astype(int) * AGREED_STRATA + (AGREED_STRATA * agreed).astype(int)
    shares = np.bincount(strata, known)[strata] / np.bincount(strata)[strata]
    kept = known & (np.random.default_rng(0).random(len(known)) * shares < np.quantile(shares, LEAST_CHECKED))
    return kept, [
        "The tasks with a truth are more disputed than the rest. To score a fair sample, "
        f"{known.sum() - kept.sum():,} of the {known.sum():,} truths were left out."
    ]


def _ranks(values: NDArray[Any]) -> NDArray[np.float64]:
    """From 0 to 1. Equal values share theirs."""
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    ranks: NDArray[np.float64] = (counts.cumsum() - counts / 2)[places] / len(values)
    return ranks
