import numpy as np
import pytest

from stream_app import Policy
from stream_app.engine.replay import replay

ONE_ANSWER = Policy(labels=["cat", "dog"], rule="fixed", answers=1)


def confidences(*offers):
    """Task 0 is gold, and its one worker gets it wrong."""
    tasks, labels = zip(*offers, strict=True)
    return replay(ONE_ANSWER, tasks, [0] * len(tasks), labels, [1, -1, -1], ["w"]).tasks["confidence"].tolist()


def test_gold_teaches_nothing_before_it_has_arrived():
    first, before, after = confidences((0, 0), (1, 0), (0, -1), (2, 0))
    assert first == before > after


def test_gold_that_came_early_waits_until_its_task_has_stopped():
    assert confidences((0, -1), (0, 0), (1, 0), (2, 0)) == confidences((0, 0), (1, 0), (2, 0))


def test_a_weak_crowds_labels_do_not_all_become_the_one_that_was_common_at_first():
    confusion = np.array([[45, 30, 20, 5], [30, 40, 25, 5], [25, 35, 35, 5], [10, 20, 10, 60]]).cumsum(axis=1) / 100
    rng, count = np.random.default_rng(0), 8000
    truth = rng.integers(4, size=count)
    truth[:1000][rng.random(1000) < 0.6] = 2
    said = (rng.random((count, 5, 1)) > confusion[truth, None]).sum(axis=2)
    offers = np.arange(count).repeat(5), np.arange(5 * count) % 100, said.ravel()
    policy, names = Policy(labels=list("abcd"), target=0.9), list(map(str, range(100)))
    labels = replay(policy, *offers, np.full(count, -1), names, truth=truth).tasks["label"]
    assert np.bincount(labels[1000:]) / 7000 == pytest.approx([0.25] * 4, abs=0.12)
