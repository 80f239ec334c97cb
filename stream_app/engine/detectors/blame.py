"""Who moved the pool. Each worker has had few checks by then, so only clear evidence blames a group or a worker."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from stream_app.engine.detectors.records import BOTS, SPLIT, TURNOUT, WEAK_NEWCOMERS
from stream_app.engine.detectors.standing import LATELY, NOISE
from stream_app.engine.record import Table
from stream_app.majority import Floats

SPREAD = 0.01  # the variance of accuracy between honest workers
FOUNDING = 0.25  # of the time before the shift: whoever joined by then is known
CLEAR = 2.0  # standard errors between newcomers and known workers, unless their own CUSUM fired
MUCH = 0.3  # of the pool's move: newcomers who explain this are blamed
MOST = 0.6  # and known workers only if newcomers cannot explain this
KNOWN_MOVE_SPREAD = 0.01  # the variance of known workers' move around the pool's
EARLY = 0.5  # a shift may have begun before its CUSUM did, by so much of the time since
APART = 0.3  # of accuracy: how far from the others a culprit is supposed to be
NEW_ODDS, KNOWN_ODDS = 4.0, 0.3  # that a member of the blamed group is a culprit, before their own checks
SURE = 12  # the odds at which a worker is named
CHANCE_RUN = 7.0  # nats: some worker's run of one label reaches that by chance
HONEST_SHARE = 0.15  # of those who join during a wave of bots
BOT_NATS, WAVE_NATS = 4.0, 12.0  # the most that one bot adds to the evidence for a wave, and what that needs


class Blame(NamedTuple):
    moved: str
    new: Table
    """By worker, as is the next."""
    log_odds: Floats
    """That they moved the pool."""
    label: int | None = None

    def culprits(self) -> Table:
        return np.flatnonzero(self.log_odds > math.log(SURE))


def assign_blame(watch: Table, standings: Table, answers: Table) -> Blame:
    """`standings` and `answers` are those of the workers who have had a check."""
    if not len(standings):  # every answer is anonymous
        return Blame("unknown", np.zeros(0, bool), np.zeros(0))
    return _blame_bots(watch, standings, answers) or _blame_by_accuracy(watch, standings)


def earlier_accuracies(finding: Table, standings: Table) -> tuple[Floats, Floats]:
    """Each worker's accuracy before their latest checks, and the variance of that."""
    career, lately = standings["career"], standings["lately"]
    past = np.maximum(career["weight"] - lately["weight"], 0)
    excess = (career["total"] - lately["total"] + finding["before"] * lately["weight"]) * (past > 0)
    weight = past + NOISE / SPREAD
    return finding["before"] + excess / weight, NOISE / weight


def _blame_bots(watch: Table, standings: Table, answers: Table) -> Blame | None:
    """Bots agree with each other, so they may look accurate. But they have never given a second label."""
    finding, run = watch["finding"], standings["run"]
    labels, monotone = run["label"].astype(int), run["answers"] >= answers
    if not monotone.any():
        return None
    label = int(np.bincount(labels[monotone], answers[monotone]).argmax())
    others = labels[~monotone & (standings["checked"] > finding["start"])]
    share = (np.count_nonzero(others == label) + 2) / (len(others) + 3)
    nats = np.where(monotone & (labels == label), -answers * math.log(share), -np.inf)
    gains = np.log(HONEST_SHARE + (1 - HONEST_SHARE) * np.exp(np.minimum(nats, BOT_NATS)))
    new, evidence = _newest(finding, standings, lambda order: gains[order].cumsum())
    if evidence < (0 if finding["way"] >= BOTS else WAVE_NATS):
        return None
    return Blame("newcomers", new, np.where(new, nats, -np.inf), label)


def _blame_by_accuracy(watch: Table, standings: Table) -> Blame:
    finding, career, lately = watch["finding"], standings["career"], standings["lately"]
    way, start, before, after = finding[["way", "start", "before", "after"]].tolist()
    by_mean = way not in (SPLIT, TURNOUT) and way < WEAK_NEWCOMERS
    sign = 1 if after > before and by_mean else -1
    edge, edge_variance = career["total"] / career["weight"], NOISE / career["weight"] + SPREAD
    new, _ = _newest(
        finding,
        standings,
        lambda order: sign * (edge / edge_variance)[order].cumsum() / np.sqrt((1 / edge_variance)[order].cumsum()),
    )
    if finding["turnover"]:
        new = standings["joined"] > finding["turnover"] - LATELY / 2
        return Blame("newcomers", new, np.where(new, _apart(sign * edge, edge_variance), -np.inf))
    onset = max(standings["joined"][new].min(initial=start), start - EARLY * (watch["clock"] - start))
    known = ~new & (standings["checked"] > onset)

    # Known workers' latest checks reach back before the onset, so they show only a part of their move.
    weight = lately["weight"] * np.exp(-np.abs(watch["clock"] - standings["checked"]) / LATELY)
    since = weight.sum() * math.expm1((onset - watch["clock"] - 1) / LATELY) / math.expm1(-watch["clock"] / LATELY)
    new_share = min(weight[new].sum() / since, 1)
    part = np.clip(since * (1 - new_share) / (weight[known].sum() or 1), 0.05, 1)
    earlier, earlier_variance = earlier_accuracies(finding, standings)
    move, move_variance = lately["total"] / lately["weight"] - earlier, NOISE / lately["weight"] + earlier_variance
    known_move, known_variance = _pooled(
        move[known] / part, move_variance[known] / part**2, after - before, KNOWN_MOVE_SPREAD
    )
    new_edge, new_variance = _pooled(edge[new], edge_variance[new], 0.0, 1.0)

    gap, error = sign * (new_edge - known_move), math.sqrt(new_variance + known_variance)
    shift = abs(after - before)
    stand_out = way != SPLIT and way < WEAK_NEWCOMERS and gap > CLEAR * error and new_share * gap > MUCH * shift
    if stand_out or way >= WEAK_NEWCOMERS:
        nats = _apart(sign * (edge - known_move), edge_variance)
        return Blame("newcomers", new, np.where(new, nats + math.log(NEW_ODDS), -np.inf))
    if way == SPLIT:
        form = standings["deviation"]
        # Half of them fell, and lie APART from the half that rose.
        log_odds = -APART * form["score"]
    elif way == TURNOUT:
        log_odds = _apart(-edge, NOISE / career["weight"]) + np.log(weight / weight.mean() + 1e-9)
    elif by_mean and new_share * (gap + error) < MOST * shift:
        log_odds = _apart(sign * (move - part * known_move), move_variance) + math.log(KNOWN_ODDS)
        if sign < 0:
            log_odds = np.maximum(log_odds, standings["run"]["evidence"] - CHANCE_RUN)
    else:
        return Blame("unknown", new, np.full(len(new), -np.inf))
    return Blame("known workers", new, np.where(known, log_odds, -np.inf))


def _newest(finding: Table, standings: Table, score: Callable[[Table], Floats]) -> tuple[Table, float]:
    """Those who joined after the moment that scores best. A CUSUM dates a shift too roughly to say who is new."""
    order = np.argsort(-standings["joined"], kind="stable")
    joined = standings["joined"][order]
    cuts = (joined > FOUNDING * finding["start"]) & (joined > np.append(joined[1:], np.inf))
    if not cuts.any():
        return np.zeros(len(joined), bool), -math.inf
    scores = score(order)[cuts]
    return standings["joined"] >= joined[cuts][scores.argmax()], float(scores.max())


def _pooled(values: Floats, variances: Floats, prior: float, prior_variance: float) -> tuple[float, float]:
    """The values' common mean, and its variance."""
    variance = 1 / ((1 / variances).sum() + 1 / prior_variance)
    return variance * ((values / variances).sum() + prior / prior_variance), variance


def _apart(distance: Floats, variance: Floats) -> Floats:
    """The log-likelihood ratio of being APART from the others."""
    return APART * (distance - APART / 2) / variance
