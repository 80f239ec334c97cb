"""The report's charts, as inline SVG. They hold no text of the user's."""

import io
from collections.abc import Callable
from typing import Any

import matplotlib
import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter, StrMethodFormatter

from stream_app.backtest.findings import Findings

BLUE, ORANGE, PURPLE, GREY, INK = "#1d62c4", "#d97706", "#9553b8", "#aab2bd", "#1c2430"
RULES = {"adaptive": ("adaptive", BLUE), "fixed": ("fixed number", ORANGE), "lead": ("until one leads", PURPLE)}
SIZE = (4.2, 3.2)  # inches: on a phone, a wider chart would shrink its text past reading
MOST_WORKERS = 1500  # dots; more would only swell the page
LAST_BAR = 20

_STYLE: Any = {
    "svg.fonttype": "none",
    "font.size": 10,
    "text.color": INK,
    "axes.edgecolor": GREY,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#eceff3",
    "xtick.major.size": 0,
    "ytick.major.size": 0,
    "legend.frameon": False,
}


def chart(draw: Callable[[Axes, Findings], None], result: Findings) -> Markup:
    with matplotlib.rc_context(_STYLE | {"svg.hashsalt": draw.__name__}):
        figure = Figure(SIZE, layout="constrained")
        draw(axes := figure.subplots(), result)
        if isinstance(axes.yaxis.get_major_formatter(), PercentFormatter):
            low, high = axes.get_ylim()
            axes.set_yticks([tick for tick in axes.get_yticks() if max(low, 0) - 1e-9 <= tick <= min(high, 1) + 1e-9])
        text = io.StringIO()
        figure.savefig(text, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    return Markup(text.getvalue()[text.getvalue().index("<svg") :])


def cost_against_accuracy(axes: Axes, result: Findings) -> None:
    assert result.sweep
    assert result.today.accuracy
    for rule, (name, colour) in RULES.items():
        points = [(p.cost.value, p.accuracy.value) for p in result.sweep.points if p.policy.rule == rule and p.accuracy]
        if points:
            axes.plot(*zip(*sorted(points), strict=True), "o-", color=colour, markersize=3.5, label=name)
    axes.plot(result.today.cost, result.today.accuracy.value, "s", color=INK, label="today")
    if (best := result.sweep.cheaper) and best.accuracy:
        axes.plot(best.cost.value, best.accuracy.value, "*", color=INK, mfc="none", markersize=16, label="for less")
    axes.set(xlabel="Cost of a task", ylabel="Accuracy")
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.legend()


def calibration(axes: Axes, result: Findings) -> None:
    bins = result.summary["calibration"]
    stated, measured, interval = (np.array([row[key] for row in bins]) for key in ("stated", "measured", "interval"))
    lowest = max(min(stated.min(), measured.min()) - 0.1, 0)
    axes.plot([lowest, 1], [lowest, 1], "--", color=GREY, label="as stated")
    axes.errorbar(stated, measured, np.abs(interval.T - measured), fmt="o", color=BLUE, elinewidth=1, label="measured")
    axes.set(xlabel="Stated confidence", ylabel=f"Measured {result.measure}", ylim=(lowest, 1.01))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1, 0))
    axes.legend()


def answers_per_task(axes: Axes, result: Findings) -> None:
    rows = result.summary["answers_per_task"]
    answers = np.minimum([row["answers"] for row in rows], LAST_BAR)
    for key, name, colour, offset in (("recorded", "recorded", GREY, -0.2), ("bought", "this policy", BLUE, 0.2)):
        tasks = np.bincount(answers, [row[key] for row in rows])[1:]
        axes.bar(np.arange(1, len(tasks) + 1) + offset, tasks, 0.4, color=colour, label=name)
    capped = f" ({LAST_BAR} stands for {LAST_BAR} or more)" if rows[-1]["answers"] > LAST_BAR else ""
    axes.set(xlabel=f"Answers{capped}", ylabel="Tasks")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
        axis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.legend()


def workers(axes: Axes, result: Findings) -> None:
    busiest = result.workers.filter(result.workers["scored"] > 0).sort("scored", "worker").tail(MOST_WORKERS)
    axes.scatter(busiest["scored"], busiest["right"] / busiest["scored"], 14, color=BLUE, alpha=0.45, linewidths=0)
    axes.axhline(result.source.tape.guesses.mean(), linestyle="--", color=ORANGE, label="guessing")
    axes.set(xscale="log", xlabel="Scored answers", ylabel=result.measure.capitalize(), ylim=(-0.03, 1.03))
    axes.set_xlim(0.8, 2 * max(busiest["scored"][-1], 5))
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.tick_params(which="minor", length=0, labelbottom=False)
    axes.legend(loc="lower right")


def planner(axes: Axes, result: Findings) -> None:
    assert result.planner_check
    curve = result.planner_check.curve
    counts = [point.n for point in curve]
    axes.plot(counts, [point.predicted for point in curve], color=ORANGE, label="predicted")
    axes.plot(counts, [point.fitted for point in curve], "--", color=BLUE, label="fitted")
    axes.plot(counts, [point.measured for point in curve], "o", color=INK, markersize=4.5, label="measured")
    axes.set(xlabel="Answers in the vote", ylabel="Accuracy of the majority")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.legend(loc="lower right")
