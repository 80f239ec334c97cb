"""Experts are given the disputed tasks, whose truths alone would make a crowd look worse than it is."""

import math

import numpy as np
from numpy.typing import NDArray

from stream_app.errors import InputError
from stream_app.formats.coded import Codes

STRATA = 10  # of the tasks, by their label's confidence
SLIGHT, LUCK = 0.02, 3  # the truths' mean rank may be below the middle by the first, and so many standard errors
MORE_ANSWERS = 1.4  # gold that gets so many times the usual answers stands out, however hard it is


def fair_sample(
    tasks: Codes, workers: Codes, labels: Codes, known: NDArray[np.bool_]
) -> tuple[NDArray[np.bool_], list[str]]:
    """Of the tasks whose truth is `known`, those to score on, and a note if that is not all.

    If they are more disputed than the rest, every stratum keeps no greater a share than the one with the fewest truths.
    """
    answers, classes = np.bincount(tasks), max(int(labels.max()) + 1, 2)
    if known.all() or not known.any() or answers[known].mean() > MORE_ANSWERS * answers[~known].mean():
        return known, []
    from stream_app.aggregation.dawid_skene import Answers  # scipy is slow to load

    # By the very confidence that chooses the tasks of `aggregate --save-review`.
    try:
        fit = Answers(tasks, workers + 1, labels, classes, workers.max() + 2).fit(np.full(len(known), -1))
    except InputError:  # too large to aggregate, so no such list was made
        return known, []
    _, places, counts = np.unique(fit.probabilities().max(axis=0), return_inverse=True, return_counts=True)
    ranks = (counts.cumsum() - counts / 2)[places] / len(known)
    if ranks[known].mean() > 0.5 - SLIGHT - LUCK * math.sqrt((1 - known.mean()) / (12 * known.sum())):
        return known, []
    _, strata = np.unique((STRATA * ranks).astype(int), return_inverse=True)
    shares = np.bincount(strata, known) / np.bincount(strata)
    kept = known & (np.random.default_rng(0).random(len(known)) * shares[strata] < shares.min())
    return kept, [
        "The tasks with a truth are more disputed than the rest. To score a fair sample, "
        f"{known.sum() - kept.sum():,} of the {known.sum():,} truths were left out."
    ]
