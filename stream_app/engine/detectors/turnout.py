"""Who gives the answers: how many come from newcomers, and how good the workers are known to be."""

from stream_app.engine.compiled import kernel
from stream_app.engine.detectors.means import kept
from stream_app.engine.detectors.records import PoolWatch, TurnoutMeans
from stream_app.engine.detectors.standing import edge
from stream_app.engine.state.layout import ANONYMOUS, State

NEWCOMER_ANSWERS = 12
WAVE_ANSWERS, WAVE = 60, 0.08  # a wave: among so many answers, newcomers give this much more than their usual share
WAVE_LASTS, USUAL_ANSWERS = 400, 1500  # answers
TURNOVER_LASTS = 3000  # checks
LATEST, RECENT = 100, 400  # answers, over which the workers' mean edge is taken
BURST = 20  # answers: one worker's closer ones count less, so that a long session is no change of the pool
LEAST_FALL, FALL_DEVIATIONS = 0.03, 4.0  # of the mean edge: in accuracy, and in its own standard deviations


@kernel
def is_newcomer(state: State, worker: int) -> bool:
    return bool(worker != ANONYMOUS and state.worker_gauges[worker].answers <= NEWCOMER_ANSWERS)


@kernel
def is_wave(turnout: TurnoutMeans) -> bool:
    return bool(turnout.answers < turnout.wave_until)


@kernel
def is_turnover(watch: PoolWatch) -> bool:
    """Whether most of the pool has just been replaced."""
    return bool(watch.turnout.turnover > max(watch.finding.end, watch.clock - TURNOVER_LASTS))


@kernel
def note_turnout(state: State, worker: int) -> None:
    watch, standing = state.gauges[0].watch, state.worker_gauges[worker]
    turnout = watch.turnout
    newcomer, known_edge = is_newcomer(state, worker), edge(state, worker)
    turnout.answers += 1
    turnout.regulars += ((not newcomer) - turnout.regulars) / WAVE_ANSWERS
    memory = min(turnout.answers / 4 + 1, USUAL_ANSWERS)  # at first everyone is new, which must soon be forgotten
    turnout.usual_regulars += ((not newcomer) - turnout.usual_regulars) / memory
    turnout.latest += (known_edge - turnout.latest) / min(turnout.answers, LATEST)

    noise = (turnout.usual_regulars * (1 - turnout.usual_regulars) / (2 * WAVE_ANSWERS)) ** 0.5
    if turnout.answers > 4 * WAVE_ANSWERS and turnout.usual_regulars - turnout.regulars > max(WAVE, 3 * noise):
        turnout.wave_until = turnout.answers + WAVE_LASTS
        if turnout.regulars < turnout.usual_regulars / 2 and not is_turnover(watch):
            turnout.turnover = watch.clock

    turnout.spacing = BURST if worker == ANONYMOUS else abs(turnout.answers - standing.answered)
    weight = min(turnout.spacing / BURST, 1.0) ** 2
    standing.answered = turnout.answers
    turnout.weight += weight
    pace = weight * (1 - kept(turnout.weight + 1))
    turnout.recent += weight * (known_edge - turnout.recent) / min(turnout.weight + 1, RECENT)
    turnout.usual += pace * (turnout.recent - turnout.usual)
    square = min((turnout.recent - turnout.usual) ** 2, 4 * turnout.variance + 1e-4)  # or a fall would hide itself
    turnout.variance += pace * (square - turnout.variance)


@kernel
def have_weaker_taken_over(turnout: TurnoutMeans) -> bool:
    """Their past checks say so long before new ones could. A queue whose workers take turns has a wide variance."""
    fall = turnout.usual - turnout.recent
    return bool(turnout.weight > 2 * RECENT and fall > max(LEAST_FALL, FALL_DEVIATIONS * turnout.variance**0.5))


@kernel
def restart_turnout(turnout: TurnoutMeans) -> None:
    turnout.answers = turnout.wave_until = turnout.weight = turnout.recent = turnout.usual = turnout.variance = 0.0
