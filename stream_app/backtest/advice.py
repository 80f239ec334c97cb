"""A sweep in words that a manager can act on: what it costs now and would cost, how sure that is, and what to do."""

from stream_app.backtest.findings import Findings
from stream_app.backtest.forecast import Estimate, Forecast, weakest
from stream_app.backtest.scoring import FEWEST_TRUTHS
from stream_app.backtest.sweep import AS_ACCURATE, Sweep
from stream_app.engine.views.proportion import wilson_interval
from stream_app.parts import parts_of
from stream_app.policy import Policy

SLIGHT_SAVING = 0.02
MOSTLY_EXPERTS = 0.8


def percent(share: float | None) -> str:
    return "n/a" if share is None else f"{share:.1%}"


def measured(right: float, scored: int) -> str:
    """A share of few is told only as a range."""
    if scored >= FEWEST_TRUTHS or not scored:
        return percent(right / scored if scored else None)
    return "{:.0%} to {:.0%}".format(*wilson_interval(right, scored))


def accuracy(result: Findings, share: Estimate | None) -> str:
    truths = result.source.tape.truths
    return measured(share.value * truths, truths) if share else "n/a"


def money(amount: float) -> str:
    return f"{amount:,.2f}" if amount >= 1 or not amount else f"{amount:.3g}"


def counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'s' * (count != 1)}"


def prices(result: Findings) -> str:
    answer, expert, _ = result.source.tape.prices
    given = result.source.policy.model_fields_set
    text = f"An answer costs {answer:g}" if "price" in given else "With no --price, an answer counts as 1"
    return text + (
        f" and an expert {expert:g}." if "expert_price" in given else f", and an expert is taken to cost {expert:g}."
    )


def how(policy: Policy) -> str:
    most = counted(policy.max_answers, "answer")
    if policy.rule == "fixed" or policy.max_answers == 1:
        return f"buy {most} for each task"
    if policy.rule == "lead":
        ahead = f"{counted(policy.lead or 0, 'vote')} ahead{' in every question' * policy.is_rubric}"
        return f"stop a task when one label is {ahead}, or at {most}"
    if policy.spend_per_task:
        limit = f"{most} or an expert" if policy.expert_price else most
        return f"spend {money(policy.spend_per_task)} a task on average, and more on doubtful ones, up to {limit}"
    return f"buy up to {most} for a task, and ask an expert where that is the cheaper way to {targets(policy)}"


def targets(policy: Policy) -> str:
    if policy.all_right or not policy.is_rubric:
        return f"{100 * policy.target:g}%"
    own = {part.policy.target for part in parts_of(policy)}
    return "each question's target" if len(own) > 1 else f"{100 * own.pop():g}% for each question"


def what_is_right(result: Findings) -> str:
    """Empty for one plain label."""
    policy, sentences = result.source.policy, []
    if policy.all_right:
        sentences.append("A task is right only if every question is.")
    elif policy.is_rubric:
        sentences.append("The accuracy is the mean share of a task's questions that are right.")
    if any(own.part and own.part.tick for own in result.source.tape.parts):
        sentences.append("Each label of a list counts as one question.")
    if steps := {own.policy.tolerance for own in result.source.tape.parts} - {0}:
        within = counted(steps.pop(), "step") if len(steps) == 1 else "its tolerance"
        sentences.append(f"A rating within {within} of the truth is right, and today's is the median of its answers.")
    return " ".join(sentences)


def saved(result: Findings, forecast: Forecast) -> float:
    return 1 - forecast.cost.value / result.today.cost


def shows_saving(result: Findings, sweep: Sweep) -> bool:
    """Whether the evidence shows less money and no real loss of accuracy."""
    if sweep.evidence != "enough" or not (best := sweep.cheaper) or best.alarming:
        return False
    return best.cost.high < (1 - SLIGHT_SAVING) * result.today.cost


def is_held_back(sweep: Sweep) -> bool:
    return sweep.limited and not sweep.cheaper


def headline(result: Findings, sweep: Sweep) -> str:
    saving = saved(result, sweep.proposal)
    if sweep.evidence == "guessing":
        return "These answers are no better than guesses."
    if is_held_back(sweep):
        return f"The policy's {_limit(result, sweep)} is too low for today's labels."
    if shows_saving(result, sweep):
        return f"You could pay {saving:.0%} less, and keep today's accuracy."
    if sweep.evidence == "enough":
        return "This file shows no saving at today's accuracy."
    unknown = "Nothing shows" if sweep.evidence == "no truth" else "Too few truths show"
    same_vote = f"A shorter vote could cost {saving:.0%} less. " * (saving > SLIGHT_SAVING)
    return f"{same_vote}{unknown} how often today's labels are right."


def certainty(result: Findings, sweep: Sweep) -> str:
    best, truths = sweep.proposal, result.source.tape.truths
    text = f"Another {counted(result.score.tasks, 'task')} would cost {_between(result, best.cost)}."
    if not truths:
        return f"{text} With no true label, workers who agree may be wrong together."
    if (fewest := result.source.tape.fewest_truths) < FEWEST_TRUTHS <= truths:
        return f"{text} One of the questions has only {counted(fewest, 'true label')}."
    if sweep.evidence != "enough" or not best.gain:
        return (
            f"{text} On {counted(truths, 'true label')}, today's accuracy is {accuracy(result, result.today.accuracy)}."
        )
    low, high = (f"{100 * end:+.1f}".replace("-", "\N{MINUS SIGN}") for end in best.gain[1:])
    return f"{text} Checked on {counted(truths, 'true label')}, accuracy would change by {low} to {high} points."


def next_step(result: Findings, sweep: Sweep) -> str:
    if sweep.evidence == "guessing":
        return (
            "Check that the truth and the answers mean the same by each label. Then mend the instructions or the pool."
        )
    if is_held_back(sweep):
        within = " Question 2 has the best policy within it." * bool(sweep.better)
        return f"Raise the {_limit(result, sweep)} or take it out, and backtest again.{within}"
    if sweep.evidence != "enough":
        if result.score.tasks < FEWEST_TRUTHS:
            return f"Collect at least {FEWEST_TRUTHS} tasks with their true labels, and backtest again."
        return (
            f"Have an expert label {counted(len(result.wanted), 'task')}: `--save-review review.csv` "
            "lists them. Then backtest again with `--truth review.csv`."
        )
    if shows_saving(result, sweep):
        return "Try it on your next batch. `--save-policy FILE` writes the policy for the service."
    gains = [str(number) for number, found in enumerate(sweep.answers[1:], 2) if _is_better(found, sweep)]
    return "Keep what you do now" + f", or get more accuracy with question {' or '.join(gains)}" * bool(gains) + "."


def answers(result: Findings, sweep: Sweep) -> list[str]:
    """To each of the three questions."""
    cheaper, better, whole_job = (_described(result, answer) if answer else "" for answer in sweep.answers)
    if not cheaper:
        within = f" within the {_limit(result, sweep)}" * sweep.limited
        cheaper = f"No policy{within} was shown to keep today's accuracy."
    if sweep.better and sweep.better is sweep.cheaper:
        better = "No policy that was tried is more accurate than that of question 1."
    if sweep.evidence != "enough":
        return [
            cheaper,
            *[f"This file cannot tell: it takes {FEWEST_TRUTHS} truths, and answers that beat a guess."] * 2,
        ]
    best = sweep.crowd_alone
    assert best
    where, reached = f" for {best.name!r}" * bool(best.name), percent(best.accuracy.value)
    alone = f"Without experts, the best that this crowd reached{where} is {reached}"
    if best.lead < 0:
        limit = f"With up to {counted(sweep.cap, 'answer')}"
        limit = f"Within the {_limit(result, sweep)}" if sweep.limited else limit
        alone = f"{limit}, this crowd cannot reach {100 * best.target:g}% alone{where}: its best is {reached}"
    if sweep.whole_job and sweep.whole_job.experts.value > MOSTLY_EXPERTS:
        alone += ", and experts would do nearly all of the work"
    if result.source.tape.complete.sum() < FEWEST_TRUTHS:
        whole_job = f"To replay experts, it takes {FEWEST_TRUTHS} tasks with a truth for every question."
    elif not sweep.whole_job:
        whole_job = "No policy with experts reached it within the given policy's limits."
    elif (short := weakest(sweep.whole_job.aims)).lead < 0:
        whole_job += f" {repr(short.name) if short.name else 'That'} is short of the target, by no more than chance."
    met = [p for p in (*sweep.points, sweep.better) if p and all(aim.accuracy.low >= aim.target for aim in p.aims)]
    plain = min(met, key=lambda point: point.cost.value, default=None)
    if sweep.whole_job and plain and plain.cost.value < sweep.whole_job.cost.value:
        whole_job += (
            f" Part of that pays for audits, which keep the promise if the crowd changes. Without them, the target was "
            f"met here for {money(plain.cost.value * result.score.tasks)}: {how(plain.policy)}."
        )
    return [cheaper, better or "No policy that was tried costs as little as today.", f"{alone}. {whole_job}".strip()]


def _limit(result: Findings, sweep: Sweep) -> str:
    policy = result.source.policy
    if sweep.same_vote.starved:
        return "budget"
    return "budget for a task" if sweep.same_vote.policy.max_answers < policy.max_answers else "cap on answers"


def _is_better(forecast: Forecast | None, sweep: Sweep) -> bool:
    return bool(forecast and forecast is not sweep.cheaper and forecast.gain and forecast.gain.value > AS_ACCURATE)


def _described(result: Findings, forecast: Forecast) -> str:
    saving, cost = saved(result, forecast), money(forecast.cost.value * result.score.tasks)
    change = (
        f"{saving:.0%} less than"
        if saving >= 0
        else f"{1 - saving:.1f} times"
        if saving < -1
        else f"{-saving:.0%} more than"
    )
    experts = f", with an expert for {percent(forecast.experts.value)} of the tasks" * (forecast.experts.value > 0)
    right = f", and {accuracy(result, forecast.accuracy)} of the labels are right" * bool(forecast.accuracy)
    right = right.replace("labels", "tasks") if result.source.policy.all_right else right
    if forecast.accuracy and result.source.tape.truths >= FEWEST_TRUTHS:
        right += f" (from {percent(forecast.accuracy.low)} to {percent(forecast.accuracy.high)})"
    most = "up to " * forecast.policy.is_whole_job
    way = how(forecast.policy)
    return (
        f"{way[0].upper()}{way[1:]}. That takes {most}{forecast.answers.value:.2f} answers a task{experts}. "
        f"It costs {most}{cost}, which is {change} today{right}."
    )


def _between(result: Findings, cost: Estimate) -> str:
    low, high = (money(end * result.score.tasks) for end in cost[1:])
    return low if low == high else f"{low} to {high}"
