import pytest

from stream_app.store.history import Sample
from stream_app.web.trends import before_shift, fitting_period, trends

HOUR = 3600


def sample(hours, settled, crowd, experts=0.0, skills=(1.0,)):
    spent = {"models": 0.0, "crowd": crowd, "experts": experts}
    return Sample(hours * HOUR, settled, 2 * settled, spent, 0.95, 0.9, None, 0.8 - hours / 100, list(skills))


DAY = [sample(0, 0, 0), sample(1, 100, 10), sample(20, 200, 40, 5), sample(21, 205, 45, 5), sample(24, 300, 90, 5)]


def test_a_point_of_cost_is_that_of_its_own_stretch_and_needs_enough_tasks():
    costs = trends(DAY, "2d")["costs"]
    assert [cost["to"] / 1000 / HOUR for cost in costs] == [1, 20, 24]
    assert [cost["crowd"] for cost in costs] == pytest.approx([0.1, 0.3, 0.5])
    assert [cost["experts"] for cost in costs] == pytest.approx([0, 0.05, 0])


def test_a_period_begins_with_the_level_that_held_then():
    levels = trends(DAY, "6h")["levels"]
    assert [level["time"] / 1000 / HOUR for level in levels] == [18, 20, 21, 24]
    assert levels[0]["skill"] == pytest.approx(0.79)


def test_the_first_period_shown_is_the_shortest_that_has_the_whole_queue():
    assert [fitting_period(DAY[:count]) for count in (1, 2, 5)] == ["15m", "6h", "2d"]


def test_the_skills_before_a_shift_are_from_before_the_checks_that_showed_it():
    assert before_shift(DAY, 22 * HOUR, checks=100) == DAY[1]
    assert before_shift(DAY, -1, checks=100) is None
