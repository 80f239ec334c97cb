"""A replay in words, for the terminal and the report."""

from collections.abc import Iterator
from typing import Any

from stream_app.backtest import advice
from stream_app.backtest.advice import counted, percent
from stream_app.backtest.findings import QUESTIONS, Findings
from stream_app.backtest.marking import Rate
from stream_app.backtest.planner_check import PlannerCheck
from stream_app.backtest.scoring import FEWEST_TRUTHS, WORST_FIRST, Score
from stream_app.formats.columns import listed
from stream_app.policy import Policy

_SLIGHTLY_MORE = 1.02
_SHOWN = 5  # labels in the terminal
QUESTIONS_SHOWN = 30
_VERDICTS = {"kept": "Kept", "within chance": "Too close to call", "broken": "Broken", "unchecked": "Not checked"}


def rule_name(policy: Policy) -> str:
    if policy.spend_per_task:
        return f"spend of {policy.spend_per_task:g} a task"
    if policy.is_whole_job:
        return f"with experts, target {100 * policy.target:g}%"
    return {
        "fixed": f"fixed overlap of {policy.answers}",
        "lead": f"lead of {policy.lead}",
        "k_of_n": f"{policy.k} of {policy.answers}",
    }.get(policy.rule, f"{policy.rule}, target {100 * policy.target:g}%")


def promise(score: Score, has_truth: bool) -> str:
    checked, target = score.certified_right, f"{100 * score.policy.target:g}%"
    target = "the labels' targets" if score.policy.label_targets else f"the target of {target}"
    if not has_truth:
        return "Not checked: that needs the truth for some tasks."
    whole_job = score.policy.is_whole_job
    if score.policy.is_rubric and not score.policy.all_right:
        return _promise_by_question(score)
    checked, label = (score.right, "label") if whole_job else (checked, "certified label")
    if not (score.certified or whole_job):
        return "None was made: no label was certified."
    if score.promise == "unchecked":
        return f"Not checked: a truth is known for {counted(checked.scored, label)}, which is too few."
    found = f"{_rate(checked)} of the {counted(checked.scored, label)} with a truth were right"
    below = f"which is below {target}" + " but within chance" * (score.promise == "within chance")
    verdict = f"{_VERDICTS[score.promise]}: {found}, {f'against {target}' if score.promise == 'kept' else below}."
    rest = 1 - score.certified / score.tasks
    return verdict + f" It says nothing of the other {percent(rest)} of the labels." * (rest > 0 and not whole_job)


def _promise_by_question(score: Score) -> str:
    made = [part for part in score.parts if part.certified or score.policy.is_whole_job]
    if not made:
        return "None was made: no label was certified."
    sentences = [
        f"{_VERDICTS[verdict]} for {listed(names, _SHOWN)}{', with too few truths' * (verdict == 'unchecked')}."
        for verdict in WORST_FIRST
        if (names := [part.name for part in made if part.promise == verdict])
    ]
    if unpromised := [part.name for part in score.parts if part not in made]:
        sentences.append(f"No label was certified for {listed(unpromised, _SHOWN)}.")
    return " ".join(sentences + ["It says nothing of labels that are not certified."] * (not score.policy.is_whole_job))


def cautions(result: Findings, score: Score) -> Iterator[str]:
    """What keeps a replay's figures from being those of a live queue."""
    if score.live_answers > _SLIGHTLY_MORE * score.answers_per_task:
        yield (
            f"{counted(score.ran_out, 'task')} wanted more answers than were recorded. Live, the policy would buy more "
            f"than this replay could: up to {score.live_answers:.2f} a task, against {result.today.answers:.2f} today."
        )
    if score.unanswered:
        yield f"It asked an expert about {counted(score.unanswered, 'task')} with no known truth: paid, but not learnt."
    if not result.source.tape.truths and score.bought == len(result.source.tape.tasks):
        yield "It bought every answer, so its agreement only compares them with themselves."


def saving(result: Findings, score: Score) -> str:
    """Of money. A replay that ran out of answers shows only the most that could be saved."""
    saved = 1 - score.cost / score.tasks / result.today.cost
    bound = "at most " * (score.live_answers > _SLIGHTLY_MORE * score.answers_per_task)
    return bound + percent(saved) if saved > 0 else "none"


def comparison(result: Findings) -> list[list[str]]:
    """A table's rows, with a column for the recording and one for each policy that was replayed."""
    today, tasks, measure = result.today, result.score.tasks, result.measure
    scores = [result.score, *filter(None, [result.compared])]
    return [
        ["", "recorded", *(rule_name(score.policy) for score in scores)],
        ["answers", f"{len(result.source.tape.tasks):,}", *(f"{score.bought:,}" for score in scores)],
        ["per task", f"{today.answers:.2f}", *(f"{score.answers_per_task:.2f}" for score in scores)],
        ["experts", f"{today.experts * tasks:,.0f}", *(f"{score.experts:,}" for score in scores)],
        ["cost", advice.money(today.cost * tasks), *(advice.money(score.cost) for score in scores)],
        ["money saved", "", *(saving(result, score) for score in scores)],
        [measure, advice.accuracy(result, today.accuracy), *(_rate(score.right) for score in scores)],
        ["certified", "", *(percent(score.certified / score.tasks) for score in scores)],
        [f"  their {measure}", "", *(_rate(score.certified_right) for score in scores)],
        ["ran out of answers", "", *(f"{score.ran_out:,}" for score in scores)],
    ]


def by_question(result: Findings, swept: bool) -> list[list[str]]:
    """The rows of a table of a rubric's accuracies, under the sweep's policies or else under those replayed."""
    if not result.source.policy.is_rubric:
        return []
    parts, voted = result.score.parts, result.today.parts
    columns = {"question": [part.name for part in parts]}
    if not result.source.policy.all_right:
        columns["target"] = [f"{100 * part.target:g}%" for part in parts]
    if voted:
        columns["today"] = [_rate(voted[part.name]) for part in parts]
    if swept and result.sweep and voted:
        for number, found in enumerate(result.sweep.answers, 1):
            if found:
                shares = [(found.parts.get(part.name), voted[part.name].scored) for part in parts]
                columns[f"policy {number}"] = [advice.measured(own.value * n, n) if own else "n/a" for own, n in shares]
    elif swept:
        return []
    else:
        columns[result.measure] = [_rate(part.right) for part in parts]
        columns["certified"] = [percent(part.certified / result.score.tasks) for part in parts]
        if result.compared:
            columns["compared"] = [_rate(part.right) for part in result.compared.parts]
    rows = list(map(list, zip(*columns.values(), strict=True)))
    weakest = sorted(range(len(parts)), key=lambda place: (parts[place].right.value or 1) - parts[place].target)
    title = f"the {QUESTIONS_SHOWN} weakest questions" if len(parts) > QUESTIONS_SHOWN else "question"
    return [[title, *list(columns)[1:]], *(rows[place] for place in sorted(weakest[:QUESTIONS_SHOWN]))]


def _table(rows: list[list[str]]) -> list[str]:
    """With a blank line after it."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [[title.ljust(widths[0]), *map(str.rjust, cells, widths[1:], strict=True)] for title, *cells in rows]
    return [*map("   ".join, lines), ""] if rows else []


def _rate(rate: Rate) -> str:
    return advice.measured(rate.right, rate.scored)


def planner_verdict(check: PlannerCheck) -> str:
    fitted = check.fitted
    values = f"skill {fitted.skill:g}, difficulty {fitted.difficulty:g} and group bias {fitted.bias:g}"
    if not check.flagged:
        return f"The prediction holds to within one point. The closest fit has {values}."
    return (
        f"The prediction is up to {100 * abs(check.gap):.1f} points too {'high' if check.gap > 0 else 'low'}. "
        f"With {values}, it would be off by at most {100 * abs(check.fitted_gap):.1f}."
    )


def first_alerts(alerts: list[dict[str, Any]]) -> list[tuple[dict[str, Any], int]]:
    """The first alert of each kind, and how often that kind fired."""
    kinds: dict[str, list[dict[str, Any]]] = {}
    for alert in alerts:
        if alert["status"] == "firing":
            kinds.setdefault(alert["kind"], []).append(alert)
    return [(fired[0], len(fired)) for fired in kinds.values()]


def left_out(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {reason}" for reason, count in counts.items())


def summary_text(result: Findings) -> str:
    summary, has_truth = result.summary, bool(result.source.tape.truths)
    weakest = sorted((row for row in summary["classes"] if row["tasks"]), key=lambda row: row["recall"])
    weakest = weakest if result.score.right.scored >= FEWEST_TRUTHS else []
    alerts = first_alerts(summary["alerts"])
    remarks = [
        ("Promise", promise(result.score, has_truth)),
        *(("Caution", caution) for caution in cautions(result, result.score)),
        (
            "Compared",
            result.compared and " ".join([promise(result.compared, has_truth), *cautions(result, result.compared)]),
        ),
        (
            "Recall" if len(weakest) <= _SHOWN else "Lowest recall",
            ", ".join(f"{row['label']!r} {percent(row['recall'])}" for row in weakest[:_SHOWN]),
        ),
        *(
            (f"Alert at answer {first['answer']:,}" + f" (the first of {times:,})" * (times > 1), first["message"])
            for first, times in alerts
        ),
        ("Alerts", not alerts and "none"),
        ("Planner", result.planner_check and planner_verdict(result.planner_check)),
        ("Left out", left_out(summary["left_out"])),
        *(("Note", note) for note in summary["notes"]),
    ]
    basis = (
        f"a truth for {summary['scored']:,}"
        if has_truth
        else "no truth, so labels are compared with the consensus of all recorded answers"
    )
    lines = [f"{result.name}: {counted(summary['tasks'], 'task')}, and {basis}. {advice.prices(result)}"]
    lines += [*filter(None, [advice.what_is_right(result)]), ""]
    if sweep := result.sweep:
        lines += [advice.headline(result, sweep), advice.certainty(result, sweep), ""]
        for number, (question, answer) in enumerate(zip(QUESTIONS, advice.answers(result, sweep), strict=True), 1):
            lines += [f"{number}. {question}. {answer}"]
        lines += [
            "",
            *_table(by_question(result, swept=True)),
            f"Next: {advice.next_step(result, sweep)}",
            "",
            "For comparison, the policy that was given, or else the default one:",
        ]
    else:
        remarks.append(("Next", "--sweep finds the policy that gives today's labels for the least money."))
    lines += [*_table(comparison(result)), *_table(by_question(result, swept=False))]
    return "\n".join([*lines, *(f"{title}: {text}" for title, text in remarks if text)])
