"""The backtest as one HTML page."""

import re
from datetime import date

import jinja2
import polars as pl
from markupsafe import Markup, escape

from stream_app.backtest import advice, charts, wording
from stream_app.backtest.findings import QUESTIONS, Findings
from stream_app.backtest.scoring import FEWEST_TRUTHS

WORKERS_SHOWN = 8
LABELS_SHOWN = 30
ALERTS_SHOWN = 30
FEWEST_SCORED = 10  # answers, below which a worker's accuracy is mostly luck

REASON_WORDS = {
    "target_met": "Certified",
    "unverified": "Settled, but not certified",
    "unreachable": "More answers would not help: one for an expert",
    "max_answers": "Reached the cap on answers",
    "budget": "Out of budget",
    "closed": "Ran out of recorded answers",
    "rule_met": "Ended by the rule, not certified",
    "escalated": "Sent to an expert",
}
ALERT_WORDS = {
    "pool_shift": "The crowd changed",
    "worker_drop": "A worker got worse",
    "answers_per_task": "The cost of a task changed",
    "stalled": "Answers stopped coming",
}


def render(result: Findings) -> str:
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__ or "", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters |= {
        "percent": advice.percent,
        "money": advice.money,
        "counted": advice.counted,
        "commands": _commands,
    }
    pages.filters |= {"count": "{:,}".format, "decimal": "{:,.2f}".format}
    workers = result.workers.filter(pl.col("scored") > 0)
    pool_errors = 1 - pl.col("right").sum() / pl.col("scored").sum()
    excess = pl.col("scored") - pl.col("right") - pool_errors * pl.col("scored")
    costliest = (
        workers.filter(excess > 0, pl.col("scored") >= FEWEST_SCORED).sort(-excess, "worker").head(WORKERS_SHOWN)
    )
    return pages.get_template("report.html").render(
        result=result,
        summary=result.summary,
        measure=result.measure,
        has_truth=result.source.tape.truths > 0,
        well_scored=result.score.right.scored >= FEWEST_TRUTHS,
        has_workers=workers.height > 0,
        costliest=costliest.to_dicts(),
        made=date.today(),
        questions=QUESTIONS,
        advice=advice,
        charts=charts,
        wording=wording,
        reason_words=REASON_WORDS,
        alert_words=ALERT_WORDS,
        labels_shown=LABELS_SHOWN,
        alerts_shown=ALERTS_SHOWN,
    )


def _commands(text: str) -> Markup:
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))))
