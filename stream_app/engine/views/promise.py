"""What the audits show so far, and what is still missing."""

import math

import msgspec

from stream_app.engine.compiled import entry_point
from stream_app.engine.promise.audits import is_stale
from stream_app.engine.promise.certificate import COMFORT, PROOF, evidence_for, tallied
from stream_app.engine.promise.ledger import most_errors
from stream_app.engine.promise.records import UNGRADED
from stream_app.engine.promise.seeking import audits_needed, comes_too_late, worth_proving
from stream_app.engine.state.layout import State
from stream_app.engine.state.memory import Memory


class Promise(msgspec.Struct, frozen=True):
    """At 90% confidence, at least the share `bound` is right, of labels that are the share `covers` of all."""

    holds: bool
    bound: float
    covers: float
    audits_needed: int | None
    """Until it is likely to hold; null if no proof is in sight."""
    too_small: bool
    """The job is expected to end first."""
    summary: str


def promises(memory: Memory) -> tuple[Promise, dict[str, Promise]]:
    """The queue's, and that of each label with a target of its own."""
    rulebook = memory.rulebook
    if memory.parts and not rulebook.promises:
        return _of_parts(memory)
    if rulebook.policy.is_whole_job:
        return _whole_job(memory), {}
    own = {label: rulebook.code(label) for label in rulebook.policy.label_targets}
    shared = (code for code in range(len(rulebook.choices)) if code not in own.values())
    return _certified(memory, next(shared, 0)), {label: _certified(memory, code) for label, code in own.items()}


def _of_parts(memory: Memory) -> tuple[Promise, dict[str, Promise]]:
    """The queue's promise is that of the part which is furthest from its target."""
    each, margins = dict[str, Promise](), {}
    for part in memory.parts:
        assert part.rulebook.part
        name, (promise, own) = part.rulebook.part.name, promises(part)
        each |= {name: promise} | {f"{name}: {label}": one for label, one in own.items()}
        margins[name] = promise.holds, promise.bound - part.rulebook.policy.target
    weakest, kept = min(margins, key=margins.__getitem__), sum(holds for holds, _ in margins.values())
    summary = f"Shown for {kept} of {len(margins)}. The weakest is {weakest!r}: {each[weakest].summary}"
    return msgspec.structs.replace(each[weakest], summary=summary), each


def _certified(memory: Memory, label: int) -> Promise:
    state, policy = memory.state, memory.rulebook.policy
    holds, bound, covers, needed, late, stale = _certificate(state, label)
    too_small = late and not holds and math.isfinite(needed)
    shown = f"Audits show that at least {_down(bound)} are right" if bound else "No audit has shown anything yet"
    if holds:
        summary = f"Kept. {shown}, of the surest {covers:.0%} of the labels, which are certified."
    elif not (policy.audit_share or policy.gold_is_random or state.pool["awaited"][0]):
        summary = "Nothing is certified, as the policy asks for no more audits. For a promise, set audit_share."
    elif not math.isfinite(needed):
        summary = f"Nothing is certified. {shown}, and more audits of such labels would not prove the target."
    elif too_small:
        summary = f"This job is too small to certify: that takes about {needed:,.0f} more audits. {shown}."
    elif stale:
        summary = "Nothing is certified, as no audit has been answered for too long. Answer the latest ones."
    else:
        summary = f"Nothing is certified yet. {shown}. It should take about {max(needed, 1):,.0f} more."
    if passed_over := round(state.gauges["audit_log"]["passed_over"][0]):
        summary += f" Audits that were passed over count as wrong until they are answered: {passed_over:,} now."
    count = max(round(needed), int(not holds)) if math.isfinite(needed) else None
    return Promise(holds, round(bound, 4), round(covers, 4), count, too_small, summary)


def _whole_job(memory: Memory) -> Promise:
    state, target = memory.state, memory.rulebook.policy.target
    pace, labels = state.gauges["pace"][0], round(state.gauges["ledger"]["labels"][0])
    waiting = int(state.pool["awaited"][0])
    earlier = max(int(pace["tasks"] - pace["waiting"].sum()) - labels, 0)  # the counts can be ahead of the ledger
    covers = round(labels / (labels + earlier), 4) if earlier else 1.0
    left_out = f" The {earlier:,} labels that stopped without an expert_price are not covered." if earlier else ""
    needed = max(math.ceil(PROOF / max(1 - target, 1e-9)) - int(state.gauges["audit_log"]["returned"][0]), 0)
    if needed and target < 1:
        summary = f"Not shown yet: that takes {needed:,} more checks by experts."
        return Promise(False, 0.0, covers, needed, False, summary + left_out)
    if not labels:
        return Promise(False, 0.0, covers, None, False, "Not shown yet: the job has no labels." + left_out)
    errors = _most_errors(state)
    done, now = (max(float(1 - wrong / labels), 0.0) for wrong in (errors, errors + waiting))
    holds = bool(state.controls["job_on_target"][0]) and now >= target
    which = f"the {labels:,} later labels" if earlier else "all labels"
    summary = f"{'Kept' if holds else 'Not shown now'}. Audits show that at least {_down(now)} of {which} are right"
    summary += f", and {_down(done)} once experts have done the {waiting:,} that wait for them." if waiting else "."
    return Promise(holds, round(now, 4), covers, 0 if holds else waiting or None, False, summary + left_out)


def _down(share: float) -> str:
    """A bound must not be rounded up to its target."""
    return f"{math.floor(1000 * share) / 10:.1f}%"


@entry_point
def _certificate(state: State, label: int) -> tuple[bool, float, float, float, bool, bool]:
    """For the labels that are certified, or else for those that are nearest to it."""
    certificate = state.certificates[label]
    lowest, needed = certificate.proven, 0.0
    if lowest == UNGRADED:
        lowest = worth_proving(state, certificate)[0] or 1
        needed = audits_needed(state, certificate, lowest, PROOF + COMFORT)
    audits, wrong = tallied(state, certificate, lowest)
    low, high = wrong / max(audits, 1.0), 1.0
    for _ in range(30):
        middle = (low + high) / 2
        low, high = (low, middle) if evidence_for(audits, wrong, middle) >= PROOF else (middle, high)
    covers = certificate.labels[lowest] / max(certificate.labels[UNGRADED], 1e-9)
    return certificate.proven != UNGRADED, 1 - high, covers, needed, comes_too_late(state, needed), is_stale(state)


@entry_point
def _most_errors(state: State) -> float:
    return most_errors(state) if state.gauges[0].ledger.weight else 0.0  # experts may have seen them all
