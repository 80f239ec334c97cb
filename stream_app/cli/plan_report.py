"""A plan in the terminal."""

import math
from collections.abc import Iterator

from stream_app.cli.printing import console
from stream_app.planner import Job, Plan
from stream_app.planner.results import Adaptive, KOfN, RareClass, Remedies
from stream_app.policy import EXPERT_ANSWERS

BAR_WIDTH = 36
CURVE_ROWS = 12
TYPES_SHOWN = 20


def print_plan(job: Job, plan: Plan) -> None:
    console.print(_verdict(job, plan), style="bold", soft_wrap=True)
    for note in [_assumptions(job, plan), *plan.notes]:
        console.print(note, soft_wrap=True)
    sections = {
        "What would work": plan.remedies and _remedies(job, plan, plan.remedies),
        f"Accuracy by answers (| marks {_percent(plan.target)})": _curve(plan),
        "N_min over the plausible skill": _sensitivity(plan),
        "Task types": plan.task_types and _task_types(plan),
        "The rare class": plan.rare_class and _rare_class(job, plan, plan.rare_class),
        "Adaptive stopping (simulated, ± one standard error)": plan.adaptive and _adaptive(job, plan, plan.adaptive),
    }
    for title, lines in sections.items():
        if lines:
            console.print(f"\n{title}", style="bold")
            console.print("\n".join(f"  {line}" for line in lines), soft_wrap=True)


def _verdict(job: Job, plan: Plan) -> str:
    target = _percent(plan.target)
    if unreachable := plan.unreachable:
        ceiling = f"The ceiling is {_accuracy(unreachable.ceiling.accuracy)}, with {_answers(unreachable.ceiling.n)}."
        return f"{target} is unreachable: {unreachable.message}. {ceiling}"
    verdict = f"N_min is {plan.n_min}: a vote of {plan.n_min} is {_accuracy(plan.accuracy)} right (target {target})."
    if job.model_fields_set & {"price", "tasks", "budget"}:
        verdict += f"\nThat costs {_cost(job, plan.cost)}"
        if job.budget:
            verdict += f", {'over' if plan.remedies else 'within'} the budget of {_money(job.budget)}"
        verdict += "."
    return verdict


def _assumptions(job: Job, plan: Plan) -> str:
    given = {"difficulty": plan.difficulty, "offset": job.offset, "bias": plan.bias}
    parts = [f"Skill {plan.skill:.3g}", *(f"{name} {value:g}" for name, value in given.items() if value)]
    if plan.difficulty or job.offset:
        parts.append(f"effective skill {plan.effective_skill:.3g}")
    method = "exact" if plan.exact else "weighted votes, sampled (± one standard error)"
    return f"{', '.join(parts)}, {plan.classes} classes; {method}."


def _remedies(job: Job, plan: Plan, remedies: Remedies) -> Iterator[str]:
    if best := remedies.affordable:
        limit = f" (the budget pays for {plan.affordable_answers:,})" if plan.affordable_answers else ""
        per_mille = min(math.floor(best.accuracy * 1000 + 1e-6), 999)  # rounded down, so that it can be met
        yield f"a lower target: {per_mille / 10:g}%, with {_answers(best.n)}{limit}"
        needed = remedies.skill_needed
        yield f"better workers: skill {needed:g}" if needed else "better workers: not even flawless ones would do"
    else:
        yield "the budget does not pay for one answer to each task"
    if remedies.answers_needed:
        what = "a larger budget" if plan.n_min else "a higher cap, and its budget"
        yield f"{what}: {_cost(job, remedies.budget_needed)}, at {_answers(remedies.answers_needed)}"
    if workers := remedies.workers_needed:
        yield f"more workers: {workers} like these, at a cost of {_cost(job, job.cost(workers))}"
    for option in remedies.dropping:
        within = f", {_accuracy(option.accuracy)} within the limits" if option.accuracy is not None else ""
        yield f"without the weakest {option.dropped:,}: skill {option.skill:.3f}, N_min {_n_min(option.n_min)}{within}"
    if remedies.weakest:
        yield f"the weakest, in order: {', '.join(f'{name[:40]!r}' for name in remedies.weakest)}"


def _curve(plan: Plan) -> Iterator[str]:
    points = plan.curve_worth_showing()
    ceiling = plan.unreachable and plan.unreachable.ceiling.n
    marks = {"N_min": plan.n_min, "ceiling": ceiling, "knee": plan.knee, "budget": plan.affordable_answers}
    step = 1 if plan.classes > 2 and len(points) <= CURVE_ROWS else 2 * math.ceil(len(points) / (2 * CURVE_ROWS))
    shown = [point for point in points if (point.n - 1) % step == 0 or point.n in marks.values()]
    left = min(1 / plan.classes, plan.target, *(point.accuracy for point in shown))

    def width(accuracy: float) -> int:
        return round((accuracy - left) / (1 - left) * BAR_WIDTH)

    line = width(plan.target)
    for point in shown:
        bar = ("█" * width(point.accuracy)).ljust(BAR_WIDTH)
        error = f" ± {point.error:.1%}" if point.error else ""
        names = ", ".join(name for name, n in marks.items() if n == point.n)
        yield f"{point.n:>4} {_accuracy(point.accuracy):>6}{error} {bar[:line]}|{bar[line:]} {names}".rstrip()


def _sensitivity(plan: Plan) -> Iterator[str]:
    rows = {
        "skill": [f"{scenario.skill:.3f}" for scenario in plan.sensitivity],
        "difficulty": [f"{scenario.difficulty:.3f}" for scenario in plan.sensitivity],
        "N_min": [_n_min(scenario.n_min) for scenario in plan.sensitivity],
    }
    if len(set(rows["difficulty"])) == 1:
        del rows["difficulty"]
    for name, cells in rows.items():
        yield f"{name:<10}" + "".join(f"{cell:>12}" for cell in cells)


def _task_types(plan: Plan) -> Iterator[str]:
    hardest = sorted(plan.task_types.items(), key=lambda entry: entry[1].skill)[:TYPES_SHOWN]
    rows = [(f"{name[:24]!r}", typed) for name, typed in hardest]
    yield f"{'':<26}{'skill':>7}{'offset':>8}{'bias':>6}{'N_min':>13}"
    for name, typed in [*rows, ("a new type", plan.new_task_type)]:
        if typed:
            yield f"{name:<26}{typed.skill:>7.3f}{typed.offset:>+8.2f}{typed.bias:>6.2f}{_n_min(typed.n_min):>13}"
    if len(plan.task_types) > TYPES_SHOWN:
        yield f"and {len(plan.task_types) - TYPES_SHOWN:,} easier ones, which --json lists"


def _rare_class(job: Job, plan: Plan, rare: RareClass) -> Iterator[str]:
    def describe(rule: KOfN) -> str:
        over = " (over the budget)" if plan.affordable_answers is not None and rule.n > plan.affordable_answers else ""
        figures = f"recall {_accuracy(rule.recall)}, precision {_accuracy(rule.precision)}"
        return f"at least {rule.k} of {rule.n}: {figures}, cost {_money(rule.cost)}{over}"

    wanted = f"recall {_percent(rare.recall_target)}"
    wanted += f" and precision {_percent(rare.precision_target)}" if rare.precision_target else ""
    yield f"{rare.positive!r}: {rare.prevalence * 100:.3g}% of the tasks, skill {rare.skill:.3g}, for {wanted}"
    yield describe(rare.rule) if rare.rule else f"unreachable with {_answers(len(plan.curve))}"
    if rare.larger_rules:
        yield "more answers buy precision (--precision asks for it):"
        yield from map(describe, rare.larger_rules)


def _adaptive(job: Job, plan: Plan, adaptive: Adaptive) -> Iterator[str]:
    if plan.n_min:
        yield f"fixed:    {_answers(plan.n_min)}, {_accuracy(plan.accuracy)} right, {_cost(job, plan.cost)}"
    yield (
        f"adaptive: {adaptive.answers:.2f} ± {adaptive.answers_error:.2f} answers, "
        f"{adaptive.accuracy:.1%} ± {adaptive.accuracy_error:.1%} right, {_cost(job, adaptive.cost)}"
    )
    price = job.expert_price or EXPERT_ANSWERS * job.price
    experts = f"an expert at {price:g} for {adaptive.experts:.1%} of the tasks" if adaptive.experts else "no expert"
    yield f"          {adaptive.certified:.0%} certified, with {experts} and a cap of {adaptive.max_answers}"
    if adaptive.expert_use != "audits":
        yield "          the budget has no room for the audits that certify labels"
    if adaptive.recall is not None:
        yield f"          {adaptive.recall:.1%} of the rare class is found"
    if adaptive.accuracy + 2 * adaptive.accuracy_error < plan.target:
        yield f"          that is below the target of {_percent(plan.target)}"


def _answers(count: int | None) -> str:
    return "1 answer" if count == 1 else f"{count} answers"


def _n_min(n_min: int | None) -> str:
    return str(n_min or "unreachable")


def _percent(share: float) -> str:
    return f"{share * 100:.10g}%"


def _accuracy(share: float | None) -> str:
    return ">99.9%" if share and 0.9995 <= share < 1 else f"{share:.1%}"


def _money(amount: float | None) -> str:
    return f"{amount:,.2f}" if amount and amount >= 1 else f"{amount:.3g}"


def _cost(job: Job, amount: float | None) -> str:
    return f"{_money(amount)} for {f'{job.tasks:,} tasks' if (job.tasks or 1) > 1 else 'each task'}"
