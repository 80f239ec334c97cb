import pytest

from stream_app.backtest import backtest
from stream_app.backtest.planner_check import check_planner
from stream_app.planner.recorded_votes import recorded_votes
from stream_app.simulation.crowd import Crowd
from tests.crowds import frames, truths, votes


def check(crowd, **policy):
    source = backtest(*frames(crowd, tasks=8000, offers=9), **policy).source
    return check_planner(source.tape, source.policy)


def test_resamples_match_a_count_of_all_draws():
    """Of a, a, b, c: one answer is right in 2 of 4 draws, two in 1 of 6, three in 2 of 4, and four always."""
    tasks = [f"t{number}" for number in range(100)]
    tape = backtest(votes(**dict.fromkeys(tasks, "abac")), truths(**dict.fromkeys(tasks, "a"))).source.tape
    found = recorded_votes(tape.tasks, tape.labels[:, 0], tape.truth[:, 0], 4)
    assert found.won == pytest.approx([1 / 2, 1 / 6, 1 / 2, 1], abs=0.01)
    assert found.drawn == pytest.approx([1 / 2, 1 / 2, 2 / 3, 1], abs=0.01)


def test_independent_workers_are_not_flagged():
    assert not check(Crowd(skill=0.75)).flagged


@pytest.mark.parametrize("classes", [2, 4])
def test_difficulty_and_bias_are_recovered(classes):
    found = check(Crowd(skill=0.9, spread=0, classes=classes, difficulty=0.3, bias=0.2), skill=0.9, difficulty=0)
    assert found.flagged
    assert (found.fitted.skill, found.fitted.difficulty, found.fitted.bias) == pytest.approx((0.9, 0.3, 0.2), abs=0.03)
    assert abs(found.fitted_gap) < 0.01


def test_with_no_stated_skill_the_difficulty_is_part_of_the_skill():
    fitted = check(Crowd(skill=0.9, spread=0, difficulty=0.25, bias=0.2)).fitted
    assert (fitted.skill, fitted.difficulty, fitted.bias) == pytest.approx((0.8, 0, 0.2), abs=0.03)
