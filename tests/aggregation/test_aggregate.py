import numpy as np
import pandas as pd
import polars as pl
import pytest

from stream_app import InputError, aggregate
from stream_app.aggregation import Aggregation

TASKS = 3000
TRUTH = np.random.default_rng(1).integers(3, size=TASKS)


def said(skill, seed):
    rng = np.random.default_rng(seed)
    return np.where(rng.random(TASKS) < skill, TRUTH, (TRUTH + rng.integers(1, 3, TASKS)) % 3)


def crowd(columns):
    parts = [pl.DataFrame({"task": range(TASKS), "worker": w, "label": labels}) for w, labels in enumerate(columns)]
    return pl.concat(parts)


def independent(*skills):
    return [said(skill, 10 + seed) for seed, skill in enumerate(skills)]


def accuracy(labels):
    return (labels.sort("task")["label"].to_numpy() == TRUTH).mean()


def test_it_is_as_right_and_as_sure_as_one_who_knows_every_skill():
    skills = [0.4, 0.45, 0.5, 0.7, 0.8, 0.9]
    columns = independent(*skills)
    scores = sum(np.eye(3)[labels] * np.log(2 * p / (1 - p)) for labels, p in zip(columns, skills, strict=True))
    result = Aggregation(crowd(columns))
    best = (scores.argmax(axis=1) == TRUTH).mean()
    assert accuracy(result.labels) == pytest.approx(best, abs=0.01)
    assert result.labels["confidence"].mean() == pytest.approx(best, abs=0.02)
    assert result.workers["skill"].to_list() == pytest.approx(skills, abs=0.03)
    assert result.labels.select("p_0", "p_1", "p_2").sum_horizontal().to_numpy() == pytest.approx(1, abs=1e-5)


def test_copies_of_one_model_do_not_outvote_better_workers():
    result = Aggregation(crowd([*independent(0.8, 0.8, 0.8, 0.8), *[said(0.6, 0)] * 3]))
    assert accuracy(result.labels) > 0.88  # the copies have 60%
    assert result.workers["weight"][4:].max() < result.workers["weight"][:4].min()


def test_workers_with_a_few_answers_each_do_as_well_as_a_vote():
    columns = independent(0.75, 0.75, 0.75)
    answers = crowd(columns).with_columns(worker=np.random.default_rng(0).permutation(3 * TASKS) // 4)
    votes = sum(np.eye(3)[labels] for labels in columns)
    assert accuracy(aggregate(answers)) > (votes.argmax(axis=1) == TRUTH).mean() - 0.015


def test_a_truth_stands_and_shows_the_one_good_worker_among_those_who_err_alike():
    truth = pl.DataFrame({"task": range(600), "label": TRUTH[:600]})
    answers = crowd([said(0.95, 1), said(0.5, 0), said(0.5, 0)])
    labels = aggregate(answers, truth)
    assert labels.head(600).select("label", "confidence").rows() == [(label, 1) for label in TRUTH[:600]]
    assert accuracy(labels) > 0.9


def test_a_good_model_helps_and_a_useless_one_does_no_harm():
    answers = crowd(independent(0.7, 0.7, 0.7))
    good, useless = (
        pl.DataFrame({"task": range(TASKS), "label": said(p, 0), "confidence": 0.99}) for p in (0.9, 1 / 3)
    )
    alone = accuracy(aggregate(answers))
    assert accuracy(aggregate(answers, predictions=good)) > alone + 0.08
    assert accuracy(aggregate(answers, predictions=useless)) > alone - 0.015


def test_a_task_with_only_a_prediction_gets_its_label():
    answers = crowd(independent(0.8, 0.8, 0.8)).filter(pl.col("task") > 0)
    model = pl.DataFrame(np.eye(3)[TRUTH] * 0.7 + 0.1, ["0", "1", "2"]).with_row_index("task")
    assert aggregate(answers, predictions=model).select("task", "label", "answers").row(-1) == ("0", TRUTH[0], 0)


def test_the_review_list_has_the_least_sure_tasks_and_most_of_the_errors():
    result = Aggregation(crowd(independent(0.8, 0.8, 0.8)))
    review = result.review
    assert review["confidence"].is_sorted()
    assert set(review["ask"]) <= {"answer", "expert"}
    wrong = result.labels.filter(pl.col("label") != TRUTH)["task"]
    assert wrong.is_in(review["task"].implode()).mean() > 2 * review.height / TASKS


@pytest.mark.parametrize("reviewed", [150, 600])
def test_the_truth_of_the_least_sure_tasks_does_the_others_no_harm(reviewed):
    answers = crowd(independent(0.45, 0.5, 0.55, 0.6, 0.85))
    answers = answers.with_columns(worker=pl.col("worker") * 30 + pl.col("task") % 30)
    before = Aggregation(answers)
    hard = before.review["task"][:reviewed]
    after = aggregate(answers, pl.DataFrame({"task": hard, "label": TRUTH[hard]}))
    old, new = (
        labels.with_columns(right=pl.col("label") == TRUTH).filter(~pl.col("task").is_in(hard.implode()))
        for labels in (before.labels, after)
    )
    assert new["right"].mean() >= old["right"].mean() - 0.003
    assert abs((new["confidence"] - new["right"]).mean()) <= abs((old["confidence"] - old["right"]).mean()) + 0.01


@pytest.mark.parametrize(
    "ids",
    [[7, 10], ["007", " 7"], [1.5, 2.0], pd.Categorical(["b", "a"]), pd.to_datetime(["2026-01-02", "2026-01-01"])],
)
def test_pandas_in_gives_pandas_out_with_the_same_ids(ids):
    tasks = pd.Series(ids)
    answers = pd.DataFrame({"task": tasks.repeat(2), "worker": [1, 2, 1, 2], "label": [True, True, False, False]})
    result = Aggregation(answers)
    expected = pd.DataFrame({"task": tasks, "label": [True, False]})
    pd.testing.assert_frame_equal(result.labels[["task", "label"]], expected)
    assert result.workers["worker"].tolist() == [1, 2]


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ({"truth": pl.DataFrame({"task": ["x"], "label": [0]})}, "no truth is for a task that has answers"),
        ({"truth": pl.DataFrame({"task": [1], "label": ["cat"]})}, "spell them alike"),
        ({"predictions": pl.DataFrame({"task": [1], "label": ["cat"]})}, "spell them alike"),
        ({"predictions": pl.DataFrame({"task": ["x"], "label": [0]})}, "no prediction is for a task"),
    ],
)
def test_files_that_do_not_belong_together_are_refused(extra, message):
    with pytest.raises(InputError, match=message):
        aggregate(crowd(independent(0.8, 0.8)), **extra)
