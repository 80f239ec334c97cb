"""Answers, predictions and truth, weighed together."""

from itertools import product
from typing import NamedTuple

import numpy as np
import polars as pl

from stream_app.aggregation.dawid_skene import Answers, Chances, Fit
from stream_app.formats.coded import Coded, Codes
from stream_app.soft_labels import within

CONFIDENCE_BANDS = 4  # a model counts as one worker for each band of its confidence, and each earns its own trust
SHARPNESSES, VOTE_SHARES = (0.25, 0.35, 0.5, 0.7, 1, 1.4), (0, 0.05, 0.1, 0.2, 0.35, 0.5)
FEWEST_TRUTHS = 50  # fewer say less about the confidence than the defaults do
MOST_TRUTHS = 5_000  # more add only time
STRATA = 5  # of the tasks, by confidence
BELIEF_STRENGTH = 2  # truths that the model's belief is worth in each
STRANGE_TRUTH = 0.002  # the chance of a truth that nothing explains, so that one slip cannot flatten all the rest


class Inference(NamedTuple):
    probabilities: Chances
    """At [label, task]. A task with a truth has that for certain."""
    fit: Fit

    def answer_gains(self, tasks: Codes, tolerance: int = 0) -> Chances:
        """How much one more answer of a usual worker would add to the chance that each task's label is right."""
        chances = self.probabilities[:, tasks]
        if tolerance:
            afterwards = sum(within(chances * said[:, None], tolerance).max(axis=0) for said in self.fit.confusion)
            added: Chances = afterwards - within(chances, tolerance).max(axis=0)
            return added
        leaders = np.argpartition(-chances, 1, axis=0)[:2]
        first, second = np.take_along_axis(chances, leaders, 0)[:, None] * self.fit.confusion[:, leaders].swapaxes(0, 1)
        gains: Chances = np.maximum(second - first, 0).sum(axis=0)
        return gains


def infer(coded: Coded, ordered: bool = False) -> Inference:
    """Anonymous answers count as one worker's, whose code is 0. A named worker's is 1 more than in `coded`."""
    voters, predicted = len(coded.worker_names) + 1, coded.predictions
    rank = pl.col("confidence").rank("min").over("model").fill_null(1) - 1
    bands = (pl.col("model").rank("dense") - 1) * CONFIDENCE_BANDS + rank * CONFIDENCE_BANDS // pl.len().over("model")
    answers = Answers(
        np.append(coded.tasks, predicted["task"].to_numpy()),
        np.append(coded.workers + 1, predicted.select(voters + bands.cast(pl.Int32)).to_series().to_numpy()),
        np.append(coded.labels, predicted["label"].to_numpy()),
        len(coded.label_names),
        voters,
        ordered,
    )
    fit, known = answers.fit(coded.truth), np.flatnonzero(coded.truth >= 0)
    if FEWEST_TRUTHS <= len(known) < len(coded.truth):
        fit = _tempered(fit, *_calibrate(answers, coded.truth))
    probabilities = fit.probabilities()
    probabilities[:, known] = np.arange(len(probabilities))[:, None] == coded.truth[known]
    return Inference(probabilities, fit)


def _calibrate(answers: Answers, truth: Codes) -> tuple[float, float]:
    """The sharpness and vote share that best foretell each half of the truths from a fit that lacks it."""
    order = np.random.default_rng(0).permutation(len(truth))
    known, sample = order[truth[order] >= 0][:MOST_TRUTHS], order[:MOST_TRUTHS]
    settings = list(product(SHARPNESSES, VOTE_SHARES))
    scores = np.zeros(len(settings))
    for half in (known[::2], known[1::2]):
        others, tasks = truth.copy(), np.append(half, sample)
        others[half] = -1
        fit = answers.fit(others)
        fit = fit._replace(evidence=fit.evidence[:, tasks], votes=fit.votes[:, tasks])
        outcomes = _outcomes(fit.probabilities(), truth[half])
        scores += [np.vdot(outcomes, np.log(_tempered(fit, *s).probabilities() + STRANGE_TRUTH)) for s in settings]
    return settings[scores.argmax()]


def _outcomes(chances: Chances, truth: Codes) -> Chances:
    """At [label, task], the weight of each outcome. The first tasks have a truth, and the rest are a random sample.

    Truths speak only for tasks that are about as sure as theirs. Where there are few, the model's own belief stands.
    """
    confidence, checked = chances.max(axis=0), np.arange(chances.shape[1]) < len(truth)
    strata = np.quantile(confidence[~checked], np.arange(1, STRATA) / STRATA).searchsorted(confidence)
    truths, tasks = (np.bincount(strata[part], minlength=STRATA)[strata] for part in (checked, ~checked))
    outcomes: Chances = chances * BELIEF_STRENGTH
    outcomes[:, checked] = (np.arange(len(chances))[:, None] == truth) * tasks[checked]
    outcomes /= truths + BELIEF_STRENGTH
    return outcomes


def _tempered(fit: Fit, sharpness: float, vote_share: float) -> Fit:
    return fit._replace(sharpness=sharpness, vote_share=vote_share)
