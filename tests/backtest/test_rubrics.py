import json
import random
from itertools import product

import polars as pl
import pytest

from stream_app import Answer, Close, Engine, InputError, Policy, Prediction, Truth
from stream_app.backtest import TopicRange, backtest
from stream_app.formats import Columns, write_csv
from tests import rubrics
from tests.rubrics import REVIEW
from tests.servers.client import Client

YES_NO = {"labels": ["no", "yes"]}
TWO = Policy(questions={"spam": YES_NO, "rude": YES_NO})
TOPICS = REVIEW.questions["topics"].labels


def saved(path, events):
    path.write_text("".join(event.model_dump_json(exclude_defaults=True) + "\n" for event in events))
    return path


def files(folder, tasks):
    """The answers as events, and the truth as a table of JSON Lines."""
    (truth := folder / "truth.jsonl").write_text(
        "".join(json.dumps({"task": task.name, "label": task.truth}) + "\n" for task in tasks)
    )
    return saved(folder / "answers.jsonl", [answer for task in tasks for answer in task.answers]), truth


def by_part(label):
    return [label["spam"], label["kind"], *(topic in label["topics"] for topic in TOPICS), label["stars"]]


def accuracies(labels, tasks):
    """Of each part of REVIEW, where it has a label."""
    pairs = [zip(by_part(label), by_part(task.truth), strict=True) for label, task in zip(labels, tasks, strict=True)]
    *exact, stars = zip(*pairs, strict=True)
    rights = [[given == true for given, true in part if given is not None] for part in exact]
    rights.append([abs(int(given) - int(true)) <= 1 for given, true in stars])
    return [sum(right) / len(right) for right in rights]


def predictions_of(tasks):
    rng = random.Random(1)
    chances = [rng.choice([0.5625, 0.75, 0.9375]) if task.truth["spam"] == "yes" else 0.25 for task in tasks]
    said = [{"spam": {"yes": chance, "no": 1 - chance}} for chance in chances]
    return [
        Prediction(task=task.name, probabilities=own | {"topics": dict.fromkeys(task.truth["topics"] or ["owls"], 0.8)})
        for task, own in zip(tasks, said, strict=True)
    ]


@pytest.mark.parametrize("changes", [{}, {"expert_price": 20}, {"expert_price": 20, "all_right": True}])
def test_a_replay_decides_as_the_engine_does_for_a_platform(tmp_path, changes):
    tasks, policy = rubrics.reviews(300, offers=5), REVIEW.revised(price=2, **changes)
    engine, said, stops, finals = Engine(policy), predictions_of(tasks), [], []
    for task, prediction in zip(tasks, said, strict=True):
        for event in [prediction, *task.answers, Close(task=task.name)]:
            if (decision := engine.observe(event)).action == "stop":
                break
        stops.append(decision)
        finals.append(engine.observe(Truth(task=task.name, label=task.truth)) if decision.audit else decision)
    answers, truth = files(tmp_path, tasks)
    result = backtest(answers, truth, policy, predictions=saved(tmp_path / "said.jsonl", said))
    labels = [decision.label for decision in (finals if changes else stops)]
    assert result.labels["answers"].to_list() == [decision.answers for decision in stops]
    assert result.labels["label_topics"].to_list() == [label["topics"] for label in labels]
    assert result.labels["label_kind"].to_list() == [label["kind"] for label in labels]
    kinds = sum("kind" in decision.certified and decision.label["kind"] is not None for decision in stops)
    assert changes or result.summary["by_question"]["kind"]["certified"] == kinds / 300
    experts, summary = sum(decision.audit for decision in stops), result.summary
    bought = sum(decision.answers for decision in stops)
    assert summary["experts"] == experts > 0
    assert summary["cost"] == 2 * bought + changes.get("expert_price", 40) * experts
    assert [part["accuracy"] for part in summary["by_question"].values()] == pytest.approx(accuracies(labels, tasks))


def table(header, *rows):
    return pl.DataFrame([row.split(",") for row in rows], header.split(","), orient="row")


def test_each_question_is_scored_and_a_row_is_paid_once():
    answers = table("task,worker,spam,rude", "1,a,yes,no", "1,b,yes,yes", "2,a,no,yes", "2,b,no,yes")
    truth = table("task,spam,rude", "1,yes,no", "2,yes,yes")
    summary = backtest(answers, truth, columns=Columns(questions="spam,rude"), rule="fixed", answers=1).summary
    assert (summary["cost_recorded"], summary["answers_bought"]) == (4, 2)
    found = {name: (own["accuracy_recorded"], own["accuracy"]) for name, own in summary["by_question"].items()}
    assert found == {"spam": (0.5, 0.5), "rude": (0.75, 1)}
    assert (summary["accuracy_recorded"], summary["accuracy"]) == (0.625, 0.75)
    assert backtest(answers, truth, TWO, all_right=True).summary["accuracy_recorded"] == 0.25


def test_a_question_without_a_reply_or_a_truth_is_not_scored():
    answers = table("task,worker,spam,rude", "1,a,yes,", "2,a,no,yes", "3,a,no,no")
    summary = backtest(answers, table("task,spam,rude", "1,yes,no", "2,no,no", "3,no,"), TWO).summary
    assert {name: (own["scored"], own["accuracy"]) for name, own in summary["by_question"].items()} == {
        "spam": (3, 1),
        "rude": (1, 0),
    }


def test_each_label_of_a_list_is_scored_and_the_empty_list_is_an_answer():
    answers = pl.DataFrame({"task": [1, 2, 3], "worker": "a", "label": ["cat + dog", "[]", "dog"]})
    result = backtest(answers, pl.DataFrame({"task": [1, 2, 3], "label": ["cat", "[]", "cat + dog"]}), multiple=True)
    assert result.labels["label"].to_list() == [["cat", "dog"], [], ["dog"]]
    found = [(row["label"], row["recall"], row["precision"]) for row in result.summary["classes"]]
    assert found == [("cat", 0.5, 1), ("dog", 1, 0.5)]
    assert result.summary["accuracy"] == pytest.approx(4 / 6)


@pytest.mark.parametrize(("tolerance", "today", "replayed"), [("0", 1 / 4, 0), ("1", 3 / 4, 1 / 2)])
def test_a_rating_is_right_within_the_tolerance_and_todays_is_then_the_median(tolerance, today, replayed):
    """The first task's votes are 1 or 4, and its median 4. The second's are 1 or 3, and so are its medians."""
    answers = pl.DataFrame({"task": [1] * 5 + [2] * 2, "worker": list("abcdeab"), "label": [5, 1, 1, 4, 4, 1, 3]})
    truth, columns = pl.DataFrame({"task": [1, 2], "label": [4, 4]}), Columns(ordered="1..5", tolerance=tolerance)
    summary = backtest(answers, truth, columns=columns, rule="fixed", answers=1).summary
    assert (summary["accuracy_recorded"], summary["accuracy"]) == (today, replayed)


def test_swapped_preferences_are_turned_back_and_who_picks_the_first_is_found_out():
    rng, rows, truth = random.Random(0), [], {}
    for task in range(300):
        truth[task] = rng.choice("AB")
        for worker in ["lazy", *rng.sample("abcdefgh", 3)]:
            swapped = rng.random() < 0.5
            rows.append((task, worker, "A" if worker == "lazy" or (truth[task] == "A") != swapped else "B", swapped))
    answers = pl.DataFrame(rows, ["task", "worker", "label", "swapped"], orient="row")
    truths = pl.DataFrame({"task": truth.keys(), "label": truth.values()})
    summary = backtest(answers, truths, columns=Columns(ordered="A,tie,B"), rule="fixed", answers=4).summary
    assert summary["accuracy_recorded"] == summary["accuracy"] == 1
    assert any("'lazy' gave 'A' to all" in alert["message"] for alert in summary["alerts"])


def test_the_saved_policies_do_on_the_next_job_what_was_forecast(tmp_path):
    result = backtest(*files(tmp_path, rubrics.reviews(600, offers=7)), REVIEW, sweep=True, shuffles=2, price=0.1)
    future = rubrics.reviews(600, seed=1)
    assert result.sweep.cheaper.cost.high < result.today.cost
    for told in result.sweep.answers:
        stops, finals = rubrics.play(Engine(told.policy), future)
        assert sum(decision.answers for decision in stops) / 600 <= 1.1 * told.answers.value
        got = accuracies([decision.label for decision in finals], future)
        assert all(low <= share <= high for share, (_, low, high) in zip(got, told.parts.values(), strict=True))
    result.write_report(report := tmp_path / "report.html")
    for text, name in product([str(result), report.read_text()], result.summary["forecast"]["by_question"]):
        assert text.count(name) >= 2


def test_easy_questions_do_not_hide_a_hard_one_that_misses_its_target(tmp_path):
    skills = {"a": 0.99, "b": 0.99, "c": 0.99, "d": 0.99, "hard": 0.75}
    tasks = rubrics.tasks(
        500,
        lambda rng: {name: rng.choice(["no", "yes"]) for name in skills},
        lambda rng, _, truth: {name: rubrics.noisy(rng, truth[name], ["no", "yes"], skills[name]) for name in skills},
        offers=5,
    )
    result = backtest(*files(tmp_path, list(tasks)), questions=dict.fromkeys(skills, YES_NO), sweep=True, shuffles=1)
    assert result.today.accuracy.value > 0.95
    assert "cannot reach 95% alone for 'hard'" in str(result)
    assert result.sweep.cheaper.parts["hard"].value >= result.today.parts["hard"].value - 0.01


def test_the_review_list_can_be_filled_in_and_given_back(tmp_path):
    tasks = rubrics.reviews(40, offers=3)
    answers, _ = files(tmp_path, tasks)
    (tmp_path / "some").mkdir()
    review = backtest(answers, files(tmp_path / "some", tasks[:25])[1], REVIEW).review
    assert review.columns == ["task", "truth_spam", "truth_kind", "truth_topics", "truth_stars"]
    assert review["truth_spam"].is_null().to_list() == [True] * 15 + [False] * 25
    write_csv(review, path := tmp_path / "review.csv")
    scored = {name: own["scored"] for name, own in backtest(answers, path, REVIEW).summary["by_question"].items()}
    assert scored["spam"] == scored["topics/cats"] == 25


def test_policies_that_ask_different_things_are_not_compared():
    answers = table("task,worker,spam,rude", "1,a,yes,no", "1,b,yes,no")
    assert backtest(answers, compare=TWO.revised(rule="fixed", answers=1)).compared.bought == 1
    with pytest.raises(InputError, match="same labels, questions"):
        backtest(answers, None, TWO, compare=Policy(questions={"rude": YES_NO, "spam": YES_NO}))


def test_a_rubrics_topic_is_replayed_without_its_dead_letters(embedded_settings):
    client, sides = Client(embedded_settings), {"labels": ["A", "tie", "B"], "ordered": True}
    client.set_policy(Policy(questions={"pets": {"labels": ["cat", "dog"], "multiple": True}, "better": sides}))
    client.send(
        Prediction(task=1, probabilities={"pets": {"cat": 0.9}}),
        Answer(task=1, worker="ann", label={"pets": ["Cat"]}),
        Answer(task=1, worker="ann", label={"better": "A"}, swapped=True),
        Answer(task=1, worker="bob", label={"pets": ["owl"]}),
        Answer(task=2, worker="bob", label={"pets": [], "better": "A"}),
        Truth(task=1, label={"pets": ["cat"], "better": "B"}),
        partition=0,
    )
    result = backtest(TopicRange(embedded_settings))
    assert result.labels["label_pets", "label_better"].rows() == [(["cat"], "B"), ([], "A")]
    assert result.played.tasks["predictions"].tolist() == [1, 0]
    summary = result.summary
    assert (summary["answers_recorded"], summary["accuracy"], summary["gold"]) == (2, 1, 1)
    assert summary["left_out"] == {"with an unknown label": 1}
