"""A kernel's signals as alerts that a person can act on."""

from collections.abc import Callable, Iterator

import numpy as np

from stream_app.engine.detectors import records, worker_drop
from stream_app.engine.detectors.shift_report import report_settled, report_shift, report_superseded
from stream_app.engine.state.layout import ASSUMED, COIN
from stream_app.engine.state.memory import Memory
from stream_app.engine.stopping.launch import FALLBACK_ANSWERS
from stream_app.engine.views.promise import promises
from stream_app.events import Alert, AlertKind, Evidence, Severity

Wording = tuple[Severity, str, Evidence]


def word_alerts(memory: Memory, event_id: str) -> list[Alert]:
    """Called right after the event that raised the signals."""
    state, alerts = memory.state, []
    signals = int(state.progress["signals"][0])
    for signal, (kind, name, word) in _POOL_ALERTS.items():
        if signals & 1 << signal:
            turns = int(state.gauges["turns"][0, signal])
            if signal == records.POOL_SHIFT and turns % 2 and state.gauges["watch"]["finding"]["follows"][0]:
                ended = _alert(memory, f"{event_id}:ended", kind, name, turns - 1, ("info", *report_superseded(memory)))
                alerts.append(ended)
            alerts.append(_alert(memory, event_id, kind, name, turns, word(memory, turns % 2 == 1)))
    if signals & 1 << records.WORKER_DROP:
        alerts += _worker_drops(memory, event_id)
    return alerts


def resolve_blocked(memory: Memory) -> list[Alert]:
    """A blocked worker has no more checks by which to recover."""
    workers, alerts = memory.state.worker_gauges, [alert for part in memory.parts for alert in resolve_blocked(part)]
    for name in memory.rulebook.policy.blocked:
        if (row := memory.workers.get(name)) and workers["turns"][row] % 2:
            workers["turns"][row] += 1
            wording: Wording = "info", f"Worker {name!r} is blocked.", _worker_evidence(memory, name, "blocked")
            cause = f"{(memory.whole or memory).queue}:policy:{memory.rulebook.version}"
            alerts.append(_alert(memory, cause, "worker_drop", f"worker_drop:{name}", workers["turns"][row], wording))
    return alerts


def _alert(memory: Memory, cause: str, kind: AlertKind, name: str, turns: int, wording: Wording) -> Alert:
    severity, message, evidence = wording
    queue = (memory.whole or memory).queue
    if part := memory.rulebook.part:
        name = f"{part.key}:{name}"
        message, evidence = f"On {part.name!r}: {message}", evidence | {"question": part.name}
    about = f"{cause}:{name}", queue, kind, f"{name}:{(turns + 1) // 2}"
    if turns % 2:
        return Alert(*about, "firing", severity, message, evidence)
    return Alert(*about, "resolved", "info", message, evidence)


def _pool_shift(memory: Memory, firing: bool) -> Wording:
    message, evidence = report_shift(memory) if firing else report_settled(memory)
    return "info" if evidence.get("direction") == "up" else "warning", message, evidence


def _answers_per_task(memory: Memory, firing: bool) -> Wording:
    cost, answers = memory.state.gauges["cost"][0], np.arange(records.COST_BINS)
    before, after = (round(float(cost[side] @ answers), 2) for side in ("before", "after"))
    shares = {side: cost[side].round(3).tolist() for side in ("before", "after")}
    sample = int(cost["sample"])
    evidence = {"before": before, "after": after, "sample_size": sample, "distribution": shares}
    if not firing:
        return (
            "info",
            f"Tasks have settled at {after:.1f} answers each. Before the change it was {before:.1f}.",
            evidence,
        )
    moved = f"went from {before:.1f} to {after:.1f}"
    if abs(after - before) < 0.15:
        moved = f"kept a mean of about {after:.1f} but were spread differently"
    message = (
        f"Answers per task {moved} over the last {sample:,} tasks, under "
        "the same policy. Check whether the tasks, the workers or the gold changed, and that the budget still fits."
    )
    return "warning" if after > before else "info", message, evidence


def _target_at_risk(memory: Memory, firing: bool) -> Wording:
    count, wrong, allowed = memory.state.gauges["verdict"][0].tolist()
    policy = memory.rulebook.policy
    least = min(FALLBACK_ANSWERS, int(memory.state.rules["cap"][0]))
    evidence = {
        "before": round(1 - allowed, 4),
        "after": round(1 - wrong / count, 4),
        "sample_size": round(count),
        "min_answers": least if firing and policy.rule != "adaptive" else None,
    }
    found = (
        f"Audits found {count - wrong:.0f} of {count:.0f} labels right, against a target of {100 - 100 * allowed:g}%."
    )
    if policy.is_whole_job:
        found = f"Audits put all labels at {evidence['after']:.1%} right, for a target of {policy.target:.1%}."
        advice = " The engine sends more tasks to experts, as far as the budget allows." * firing
        return "critical", found + advice, evidence
    if policy.rule == "adaptive":
        advice = " Only labels that audits prove are certified. Review the wrong labels, or set an expert_price."
        return "critical", found + advice * firing, evidence
    if not firing:
        return "info", f"{found} The fallback has ended, and the policy decides alone again.", evidence
    fallback = f"The queue falls back to at least {least} answers a task until audits clear the policy."
    if least < FALLBACK_ANSWERS:
        fallback = (
            f"The queue would fall back to {FALLBACK_ANSWERS} answers a task, but its policy allows only {least}."
        )
    return "critical", f"{found} {fallback} Review the wrong labels, and keep answering audits.", evidence


def _too_small(memory: Memory, firing: bool) -> Wording:
    tasks, needed = memory.rulebook.policy.expected_tasks, promises(memory)[0].audits_needed
    evidence = {"before": tasks, "after": needed, "sample_size": 0}
    if not firing:
        return "info", "The job is no longer too small to certify.", evidence
    message = (
        f"A job of {tasks:,} tasks is likely too small to certify: proving the target takes about {needed or 0:,} "
        "audits. Its labels will be the same, but unverified. Lower the target, or let one queue serve several jobs."
    )
    return "warning", message, evidence


def _spending(memory: Memory) -> tuple[str, Evidence]:
    policy, bought = memory.rulebook.policy, int(memory.state.gauges["bought"][0])
    spent = round(COIN * int(memory.state.gauges["spent"][0, :ASSUMED].sum()), 6)
    limit = f"of its budget of {policy.budget:,.10g}" if policy.budget else "and has no budget any more"
    return f"The queue has spent {spent:,.10g} {limit}.", {
        "before": policy.budget,
        "after": spent,
        "sample_size": bought,
    }


def _budget_low(memory: Memory, firing: bool) -> Wording:
    message, evidence = _spending(memory)
    return "warning", message + " Raise the budget, or lower the target to make it last." * firing, evidence


def _budget_spent(memory: Memory, firing: bool) -> Wording:
    message, evidence = _spending(memory)
    then = "Tasks now stop with the answers that they have. Raise the budget." if firing else "It buys answers again."
    return "critical", f"{message} {then}", evidence


def _worker_drops(memory: Memory, event_id: str) -> Iterator[Alert]:
    gauges, names = memory.state.worker_gauges, list(memory.workers)
    for worker in np.flatnonzero(gauges["unreported"]):
        gauges["unreported"][worker] = 0
        name, turns = str(names[worker]), int(gauges["turns"][worker])
        word = _model_drop if gauges["model_number"][worker] else _worker_drop
        yield _alert(memory, event_id, "worker_drop", f"worker_drop:{name}", turns, word(memory, name, turns % 2 == 1))


def _model_drop(memory: Memory, name: str, firing: bool) -> Wording:
    number = memory.state.worker_gauges["model_number"][memory.workers[name]]
    less_sure = memory.state.gauges["models"][0, number % records.WATCHED_MODELS]["less_sure"]
    evidence = _worker_evidence(memory, name, "recovered" if not firing else "confidence" if less_sure else "agreement")
    before, after, count = evidence["before"], evidence["after"], evidence["sample_size"]
    if not firing:
        return "info", f"Model {name!r} has recovered.", evidence
    what = f"got worse: {after:.0%} of its last {count} checked predictions were confirmed, where {before:.0%} is usual"
    if less_sure:
        what = f"is less sure: its mean confidence fell from {before:.0%} to {after:.0%} over {count} predictions"
    return "warning", f"Model {name!r} {what}. Check what changed in the model, its prompt or the tasks.", evidence


def _worker_drop(memory: Memory, name: str, firing: bool) -> Wording:
    run = memory.state.worker_gauges["run"][memory.workers[name]]
    stuck = run["evidence"] > worker_drop.RUN_THRESHOLD and run["misses"] >= worker_drop.RUN_MISSES
    evidence = _worker_evidence(memory, name, "recovered" if not firing else "one_label" if stuck else "accuracy")
    checks = f"{evidence['after']:.0%} over their last {evidence['sample_size']} checks"
    if not firing:
        return "info", f"Worker {name!r} has recovered, to {checks}.", evidence
    what = f"fell from an accuracy of {evidence['before']:.0%} to {checks}"
    if stuck:
        label, answers = memory.rulebook.labels[int(run["label"])], round(run["answers"])
        evidence |= {"label": label, "sample_size": answers}
        what = f"gave {label!r} to all of their last {answers} tasks, {run['misses']:.0f} times against the others"
    return "warning", f"Worker {name!r} {what}. Look at their answers, and if need be use `minanswers block`.", evidence


def _worker_evidence(memory: Memory, name: str, cause: str) -> Evidence:
    standing = memory.state.worker_gauges[memory.workers[name]]
    before, after = (round(float(standing[side].clip(0, 1)), 3) for side in ("before", "after"))
    return {"worker": name, "cause": cause, "before": before, "after": after, "sample_size": round(standing["checks"])}


_POOL_ALERTS: dict[int, tuple[AlertKind, str, Callable[[Memory, bool], Wording]]] = {
    records.POOL_SHIFT: ("pool_shift", "pool_shift", _pool_shift),
    records.ANSWERS_PER_TASK: ("answers_per_task", "answers_per_task", _answers_per_task),
    records.TARGET_AT_RISK: ("target_at_risk", "target_at_risk", _target_at_risk),
    records.TOO_SMALL: ("too_small", "too_small", _too_small),
    records.BUDGET_LOW: ("budget", "budget_low", _budget_low),
    records.BUDGET_SPENT: ("budget", "budget_spent", _budget_spent),
}
