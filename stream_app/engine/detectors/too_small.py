"""`too_small`: the job is expected to end before audits can prove its target."""

from stream_app.engine.compiled import kernel
from stream_app.engine.detectors.incidents import is_open, set_open
from stream_app.engine.detectors.records import TOO_SMALL
from stream_app.engine.promise.certificate import PROOF, certificate_of
from stream_app.engine.promise.seeking import audits_needed, comes_too_late
from stream_app.engine.state.layout import TARGET_MET, State, Task


@kernel
def check_size(state: State) -> None:
    """Under a new version of the policy, when something can still be done about it."""
    certificate = certificate_of(state, 0)
    needed = audits_needed(state, certificate, 1, PROOF)
    untried = state.rules[0].seeks_proof and not certificate.proven and not state.gauges[0].audit_log.stops
    set_open(state, TOO_SMALL, untried and needed < 1e9 and comes_too_late(state, needed))


@kernel
def note_certified(state: State, task: Task) -> None:
    if task.reason == TARGET_MET and is_open(state, TOO_SMALL):
        set_open(state, TOO_SMALL, False)
