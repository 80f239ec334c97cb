"""What a `pool_shift` says: how accuracy was spread before and after, and who moved it."""

import numpy as np

from stream_app.engine.detectors.blame import assign_blame, earlier_accuracies
from stream_app.engine.detectors.records import SPLIT, TURNOUT, WEAK_NEWCOMERS
from stream_app.engine.detectors.standing import LATELY, NOISE
from stream_app.engine.record import Table
from stream_app.engine.state.memory import Memory
from stream_app.events import Evidence
from stream_app.majority import Floats

BINS = np.linspace(0, 1, 11)
NAMED = 10  # contributors in the evidence; the sentence has three
CLEAR_MOVE = 0.03  # of accuracy: a sentence gives no figures for less
MOVED_SPREAD = 0.02  # the variance of how far single workers moved, around their group's move


def report_shift(memory: Memory) -> tuple[str, Evidence]:
    watch = memory.state.gauges["watch"][0]
    way, start, before, after = watch["finding"][["way", "start", "before", "after"]].tolist()
    checks = round(watch["clock"] - start)
    standings = memory.state.worker_gauges[: len(memory.workers)]
    rows = np.flatnonzero((standings["career"]["weight"] > 0) & (standings["lately"]["weight"] > 0))
    standings = standings[rows]
    blame = assign_blame(watch, standings, standings["answers"])
    new, idle = blame.new, np.abs(watch["clock"] - standings["checked"])

    kept = np.where(new | (way == SPLIT), 1, np.exp(-idle / LATELY))
    weight, total = standings["lately"]["weight"] * kept, standings["lately"]["total"] * kept
    earlier = np.where(new, before, earlier_accuracies(watch["finding"], standings)[0])
    volume = weight * (standings["checked"] > start)
    later = _later_accuracies(earlier, weight, total, new, volume, after)

    names = list(memory.workers)
    contributors = [
        {
            "worker": names[rows[at]],
            "newcomer": bool(new[at]),
            "before": None if new[at] else round(float(earlier[at].clip(0, 1)), 3),
            "after": round(float(later[at]), 3),
        }
        for at in sorted(blame.culprits(), key=lambda at: (-blame.log_odds[at], names[rows[at]]))[:NAMED]
    ]
    direction = "split" if way == SPLIT and abs(after - before) < CLEAR_MOVE else "up" if after > before else "down"
    evidence = {
        "direction": "down" if way >= WEAK_NEWCOMERS or blame.label is not None else direction,
        "before": round(before, 3),
        "after": round(after, 3),
        "sample_size": checks,
        "distribution": {
            "bins": BINS.round(1).tolist(),
            "before": _shares(earlier, standings["career"]["weight"] * ~new * (idle < 2 * checks + LATELY)),
            "after": _shares(later, volume),
        },
        "moved": blame.moved,
        "newcomer_share": round(float(volume[new].sum() / (volume.sum() or 1)), 3),
        "label": None if blame.label is None else memory.rulebook.labels[blame.label],
        "contributors": contributors,
    }
    return _sentence(evidence, way == TURNOUT), evidence


def report_settled(memory: Memory) -> tuple[str, Evidence]:
    watch = memory.state.gauges["watch"][0]
    before, after = float(watch["finding"]["before"]), float(watch["baseline"]["accuracy"])
    checks = round(watch["baseline"]["checks"])
    message = f"The pool has held steady at {after:.0%} for {checks:,} checks. Before the shift it was at {before:.0%}."
    return message, {"before": round(before, 3), "after": round(after, 3), "sample_size": checks}


def report_superseded(memory: Memory) -> tuple[str, Evidence]:
    before, after, checks = memory.state.gauges["watch"]["finding"][["first_before", "before", "held"]][0].tolist()
    message = "The pool has shifted again before it settled. A new alert takes the place of this one."
    return message, {"before": round(before, 3), "after": round(after, 3), "sample_size": round(checks)}


def _above(weight: Floats | float, total: Floats | float, level: Floats | float, spread: float) -> Floats:
    return (total - level * weight) / (np.maximum(weight, 0) + NOISE / spread)


def _later_accuracies(
    earlier: Floats, weight: Floats, total: Floats, new: Table, volume: Floats, mean: float
) -> Floats:
    """Each worker has few checks since the shift, so they lean on how newcomers, or known workers, moved together."""
    later = earlier.copy()
    for group in (new, ~new):
        later[group] += _above(weight[group].sum(), total[group].sum() - (earlier * weight)[group].sum(), 0.0, 0.1)
    later += _above(weight, total, later, MOVED_SPREAD)
    if volume.any() and volume[new].sum() < volume.sum() / 5:
        later += mean - np.average(later, weights=volume)  # known workers' recent checks reach back before the shift
    return later.clip(0, 1)


def _shares(accuracies: Floats, weights: Floats) -> list[float]:
    counts = np.histogram(accuracies.clip(0, 1), BINS, weights=weights)[0]
    shares: list[float] = (counts / (counts.sum() or 1)).round(3).tolist()
    return shares


def _sentence(evidence: Evidence, by_turnout: bool) -> str:
    before, after, direction = evidence["before"], evidence["after"], evidence["direction"]
    if direction == "split":
        what = f"The pool has split into better and worse workers around {after:.0%}"
    elif (after - before if direction == "up" else before - after) >= CLEAR_MOVE:
        what = f"The pool's accuracy {'rose' if direction == 'up' else 'fell'} from {before:.0%} to about {after:.0%}"
    else:  # bots agree with each other, and near guessing or perfection a move has little room
        what = f"The pool's answers got {'better' if direction == 'up' else 'worse'}"
    who = {
        "newcomers": "Newcomers moved it",
        "known workers": "Known workers moved it" + ", as the weaker ones now give more of the answers" * by_turnout,
        "unknown": "It is not clear whether newcomers or known workers moved it",
    }[evidence["moved"]]
    if evidence["label"] is not None:
        who += f" by answering {evidence['label']!r} whatever the task"
    if evidence["contributors"]:
        who += ", most of all " + ", ".join(repr(row["worker"]) for row in evidence["contributors"][:3])
    else:
        who += ", and the checks single nobody out"
    if direction == "up":
        advice = "If nothing explains it, check with gold that workers are not copying each other."
    elif evidence["moved"] == "known workers" and direction == "down" and not by_turnout:
        advice = "Check what changed in the tasks or the instructions."
    else:
        advice = "Review the weakest with `minanswers pool`, and block those who do not work in earnest."
    return f"{what} over the last {evidence['sample_size']:,} checks. {who}. {advice}"
