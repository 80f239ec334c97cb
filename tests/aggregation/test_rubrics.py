import numpy as np
import pandas as pd
import polars as pl
import pytest

from stream_app import InputError, Policy, aggregate
from stream_app.aggregation import Aggregation
from stream_app.formats import Columns, read_answers, with_files, write_csv
from tests.rubrics import REVIEW, reviews


def frame_of(tasks):
    return pl.DataFrame([{"task": a.task, "worker": a.worker, **a.label} for task in tasks for a in task.answers])


def test_each_question_is_aggregated_as_it_would_be_alone():
    answers = frame_of(reviews(200, offers=3))
    labels = aggregate(answers, policy=REVIEW)
    alone = aggregate(answers, columns=Columns(label="spam"))
    assert labels["label_spam", "p_spam/yes"].rows() == alone["label", "p_yes"].rows()
    cats = aggregate(answers.select("task", "worker", label=pl.col("topics").list.contains("cats")))
    assert labels["p_topics/cats"].to_list() == pytest.approx(cats["p_true"].to_list(), abs=1e-5)
    assert labels["label_topics"].list.contains("cats").to_list() == cats["label"].to_list()
    assert (labels["label_kind"].is_null() == (labels["label_spam"] == "no")).all()
    assert set(labels["answers"]) == {3}
    product = labels.select(pl.col("^confidence_.*$").fill_null(1)).to_numpy().prod(axis=1)
    assert labels["confidence"].to_list() == pytest.approx(product, abs=1e-5)


def test_an_experts_truth_opens_a_question_that_no_worker_saw():
    answers = pl.DataFrame({"task": ["t", "u"], "worker": "a", "spam": "no", "stars": [5, 1]})
    truth = pl.DataFrame({"task": ["t", "u"], "truth_spam": "yes", "truth_kind": ["scam", None], "truth_stars": 5})
    labels = aggregate(answers, truth, policy=REVIEW)
    assert labels["label_kind", "label_stars", "rating_stars"].rows() == [("scam", 5, 5.0), (None, 5, 5.0)]
    assert labels["ask"].to_list() == ["answer", "answer"]


def test_pandas_lists_come_back_as_lists():
    tags = [["cat", "dog"], {"dog", "cat"}, np.array(["dog", "cat"]), [], set(), ("cat",)]
    answers = pd.DataFrame({"task": [7, 7, 7, 8, 8, 8], "worker": list("abcabc"), "label": tags})
    result = Aggregation(answers, columns=Columns(multiple=True))
    assert result.labels[["task", "label"]].to_numpy().tolist() == [[7, ["cat", "dog"]], [8, []]]
    assert result.workers.set_index("worker")["skill"].idxmin() == "c"


def ratings(tasks, steps, seed):
    rng = np.random.default_rng(seed)
    truth = rng.integers(1, steps + 1, tasks)
    given = np.clip(np.rint(truth[:, None] + rng.normal(0, 1.2, (tasks, 3))), 1, steps).astype(int)
    workers = [rng.choice(100, 3, replace=False) for _ in truth]
    rows = {"task": np.repeat(np.arange(tasks), 3), "worker": np.ravel(workers), "label": given.ravel()}
    return pl.DataFrame(rows), truth, given


def test_on_a_scale_near_misses_count_for_the_label_between_them():
    answers, truth, given = ratings(300, 9, seed=1)
    plain, ordered = aggregate(answers), aggregate(answers, columns=Columns(ordered="1..9"))
    misses = [np.abs(np.asarray(found, float) - truth).mean() for found in (ordered["label"], plain["label"])]
    assert misses[0] < 0.9 * misses[1]
    assert np.abs(ordered["rating"].to_numpy() - truth).mean() < 1.1 * np.abs(given.mean(axis=1) - truth).mean()


def test_with_a_tolerance_the_confidence_is_that_of_being_near():
    answers, truth, _ = ratings(1000, 9, seed=2)
    labels = aggregate(answers, columns=Columns(ordered="1..9", tolerance=1))
    near = np.abs(labels["label"].cast(int).to_numpy() - truth) <= 1
    assert labels["confidence"].mean() == pytest.approx(near.mean(), abs=0.05)


def test_swapped_answers_are_turned_back():
    answers = pl.DataFrame({"task": "t", "worker": list("abc"), "label": list("AAB"), "swapped": [True, True, False]})
    assert aggregate(answers, columns=Columns(ordered="A,tie,B"))["label"].to_list() == ["B"]
    with pytest.raises(InputError, match="the labels 'C' are not on the scale"):
        aggregate(answers, pl.DataFrame({"task": ["t"], "label": ["C"]}), columns=Columns(ordered="A,tie,B"))


def test_what_is_written_reads_back_as_truth_and_as_predictions(tmp_path):
    awkward = ["a + b", "no, never", "-x", "[c]", "d"]
    policy = Policy(questions={"tags": {"labels": awkward, "multiple": True}, "confidence": {"labels": ["--", "+"]}})
    said = [{"tags": tags, "confidence": "--"} for tags in ([], awkward, ["-x", "d"], *([one] for one in awkward))]
    answers = pl.DataFrame([{"task": f"t{at}", "worker": w, **one} for at, one in enumerate(said) for w in "abcde"])
    labels = aggregate(answers, policy=policy)
    for name, write in {"out.csv": write_csv, "out.jsonl": pl.DataFrame.write_ndjson}.items():
        write(labels, path := tmp_path / name)
        back = with_files(read_answers(answers, policy=policy), path, path)
        truths = back.truth["label"].to_list()
        assert [(set(one["tags"]), one["confidence"]) for one in truths] == [(set(one["tags"]), "--") for one in said]
        chances = back.questions["tags"].predictions["probabilities"].struct.field("no, never")
        assert chances.to_list() == labels["p_tags/no, never"].to_list()
