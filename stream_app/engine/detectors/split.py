"""A split: some workers got better and others worse, so the mean shows nothing.

Each worker's residuals against their own past are noise while nothing changes. After a split they keep their sign. The
statistic adds up each residual times the worker's earlier ones, which is a score test for a variance between workers.
"""

import math

from stream_app.engine.compiled import kernel
from stream_app.engine.detectors.baseline import Expectation, common_move
from stream_app.engine.detectors.checks import Check, checked_worker
from stream_app.engine.detectors.means import add
from stream_app.engine.detectors.records import Split
from stream_app.engine.detectors.turnout import BURST
from stream_app.engine.state.layout import ANONYMOUS, Evidence, State

LEAST_WINDOW, WINDOW_GAPS = 500, 12  # the queue's checks, plus as many as give each worker so many
GAP_MEMORY = 2000  # checks
KNOWN_AFTER = 15  # information about a worker, of which a check has about three
MOST_DEVIATIONS = 2.0  # what one worker can add: a single one who changes is a `worker_drop`


@kernel
def weigh_split(state: State, evidence: Evidence, check: Check, expected: Expectation) -> None:
    watch = state.gauges[0].watch
    split, window = watch.split, LEAST_WINDOW + WINDOW_GAPS * watch.split.gap
    residual = check.agreed - expected.typical
    common, step = check.slope * common_move(watch.baseline), 0.0
    for place in range(evidence.witness_count + 1):
        worker, slope = checked_worker(evidence, place), watch.slopes[place]
        if worker == ANONYMOUS:
            continue
        form, information = state.worker_gauges[worker].deviation, slope * slope / expected.variance
        if form.checked <= watch.baseline.start:
            for slot in range(len(form.by_reference)):
                add(form.by_reference[slot], 0.0, 0.0, 0.0)
            form.score = form.variance = 0.0
        else:
            split.gap += (watch.clock - form.checked - split.gap) / min(watch.clock, GAP_MEMORY)
        keep = math.exp((form.checked - watch.clock) / window)
        form.score, form.variance, form.checked = keep * form.score, keep * keep * form.variance, watch.clock
        past = form.by_reference[check.reference % len(form.by_reference)]  # many workers lean to a label
        if past.weight > KNOWN_AFTER:
            score = slope * (residual - common) / expected.variance - information * past.total / past.weight
            score *= past.weight / (past.weight + information)
            form.variance += information
            scale = math.sqrt(form.variance + KNOWN_AFTER)
            step += min(max(form.score / scale, -MOST_DEVIATIONS), MOST_DEVIATIONS) * score / scale
            form.score += score
        add(past, 1.0, information, slope * residual / expected.variance)
    keep, step = 1 - 2 / window, step * min(watch.turnout.spacing / BURST, 1.0) ** 2
    split.statistic, split.variance = keep * split.statistic + step, keep * keep * split.variance + step * step


@kernel
def split_deviations(split: Split) -> float:
    """The statistic in standard deviations. A handful of workers cannot make it large."""
    return float(split.statistic / math.sqrt(split.variance + 1))
