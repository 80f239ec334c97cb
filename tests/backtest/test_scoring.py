from dataclasses import replace

import numpy as np
import pytest

from stream_app.backtest import backtest
from stream_app.backtest.scoring import calibration, score
from stream_app.engine.state.layout import CLOSED, TARGET_MET
from tests.crowds import truths, votes


@pytest.fixture
def finished():
    """A replay of 200 tasks, which all say `a`."""
    tasks = [f"t{number}" for number in range(200)]
    result = backtest(votes(**dict.fromkeys(tasks, "a")), truths(t0="a"), labels=["a", "b"], target=0.9)
    return result.source.tape, result.played


@pytest.mark.parametrize(("wrong", "promise"), [(10, "kept"), (15, "within chance"), (16, "broken")])
def test_the_promise_is_about_certified_labels_only(finished, wrong, promise):
    """Wilson's upper bound is 0.907 for 85 of 100, and 0.899 for 84."""
    tape, played = finished
    played.tasks["reason"] = [TARGET_MET] * 100 + [CLOSED] * 100
    truth = np.array([0] * (100 - wrong) + [1] * (100 + wrong))
    found = score(replace(tape, truth=truth[:, None]), played)
    assert (found.promise, found.certified, found.certified_right.right) == (promise, 100, 100 - wrong)


def test_a_few_right_labels_keep_no_promise(finished):
    tape, played = finished
    played.tasks["reason"] = [TARGET_MET] * 3 + [CLOSED] * 197
    assert score(replace(tape, truth=np.zeros((200, 1), int)), played).promise == "unchecked"


def test_confidence_is_set_against_accuracy_in_bins(finished):
    tape, played = finished
    played.tasks["confidence"] = [0.625] * 100 + [0.96875] * 100
    bins = calibration(replace(tape, truth=np.array([1] * 50 + [0] * 130 + [-1] * 20)[:, None]), played)
    assert [(row["stated"], row["measured"], row["tasks"]) for row in bins] == [(0.625, 0.5, 100), (0.96875, 1, 80)]
