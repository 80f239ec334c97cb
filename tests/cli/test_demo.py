import json
from pathlib import Path

import pytest


def test_the_simulated_job_shows_each_source_the_saving_and_only_then_the_alert(minanswers):
    result = json.loads(minanswers("demo --json").out)
    bill = result["bill"]
    model, crowd, expert, usual = (bill[name] for name in ("model", "crowd", "expert", "overlap_with_review"))
    assert result["accuracy"] >= 0.95
    assert min(part["decided"] for part in (model, crowd, expert)) > 0
    assert bill["cost"] == pytest.approx(0.002 * 4000 + 0.05 * result["answers_bought"] + expert["bought"])
    assert usual["accuracy"] == result["accuracy"] == bill["model_with_review"]["accuracy"]
    assert usual["cost"] == pytest.approx(0.05 * 4000 * usual["overlap"] + usual["reviews"])
    assert usual["cost"] > 1.5 * bill["cost"]
    assert result["alerts"][0]["kind"] == "pool_shift"
    shift = result["alerts"][0]["evidence"]
    assert shift["moved"] == "newcomers"
    assert all(int(row["worker"][1:]) >= 60 for row in shift["contributors"])


def test_the_readme_shows_what_the_demo_prints(minanswers):
    readme = (Path(__file__).parents[2] / "README.md").read_text()
    shown = readme.partition("$ make demo\n")[2].partition("```")[0].splitlines()
    assert len(shown) > 1
    assert set(shown) <= set(map(str.rstrip, minanswers("demo").out.splitlines()))


def test_a_recorded_task_is_closed_when_its_answers_run_out(minanswers):
    Path("answers.csv").write_text("task,worker,label\n1,a,cat\n1,b,cat\n2,a,dog\n")
    Path("truth.csv").write_text("task,label\n1,cat\n2,cat\n")
    result = json.loads(minanswers("demo answers.csv --truth truth.csv --json").out)
    counts = {"tasks": 2, "answers_recorded": 3, "answers_bought": 3}
    assert result == {**counts, "accuracy": 0.5, "certified": 0, "alerts": []}
