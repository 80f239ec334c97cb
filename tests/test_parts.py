"""Policies with several questions, several labels or a scale."""

import pytest

from stream_app.errors import InputError
from stream_app.parts import check_succession, parts_of, with_labels_of
from stream_app.policy import make_policy, read_policy
from tests.rubrics import REVIEW

XY = {"labels": ["x", "y"]}


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({}, "labels: there must be at least 2"),
        (XY | {"questions": {"a": XY}}, "each question has its own"),
        (XY | {"tolerance": 1}, "needs ordered"),
        (XY | {"ordered": True, "multiple": True}, "an answer is one of them"),
        (XY | {"all_right": True}, "needs multiple"),
        ({"labels": [1, 2, 3], "ordered": True, "tolerance": 1}, "a guess already reaches"),
        ({"labels": list(range(201)), "multiple": True}, "201 questions, and the limit is 200"),
        ({"questions": dict.fromkeys(range(201), XY)}, "201 questions, and the limit is 200"),
        ({"questions": {name: {"labels": list(range(700))} for name in "abc"}}, "2100 labels in all"),
        ({"questions": {"a": XY, "A ": XY}}, "a name of its own"),
        ({"questions": {"a": XY | {"when": {"b": "x"}}, "b": XY}}, "questions.a: when: 'b' is not an earlier"),
        ({"questions": {"a": XY, "b": XY | {"when": {"a": "z"}}}}, "'z' is not one of the labels of 'a'"),
        ({"questions": {"a": XY | {"target": 0.9}}, "all_right": True}, "its own target"),
    ],
)
def test_a_policy_that_cannot_work_is_refused(fields, cause):
    with pytest.raises(InputError, match=cause):
        make_policy(fields)


def test_each_label_of_a_list_is_a_part_with_its_own_targets():
    own = {"label_targets": {"X": 0.99}, "recall_targets": {"y": 0.9}}
    parts = parts_of(make_policy(XY | own | {"multiple": True, "expert_price": 20, "target": 0.8}))
    found = [(part.name, part.policy.target, part.policy.recall_targets) for part in parts]
    assert found == [("x", 0.99, {}), ("y", 0.8, {"yes": 0.9})]


def test_a_rubric_survives_its_file_also_with_every_default(tmp_path):
    for policy in (REVIEW, make_policy(REVIEW.model_dump())):
        (tmp_path / "p.toml").write_text(policy.to_toml())
        assert read_policy(tmp_path / "p.toml").model_dump() == REVIEW.model_dump()


@pytest.mark.parametrize(
    ("earlier", "later"),
    [
        (XY, XY | {"multiple": True}),
        ({"labels": [1, 2, 3], "ordered": True}, {"labels": [1, 2, 3, 4], "ordered": True}),
        ({"questions": {"a": XY, "b": XY}}, {"questions": {"a": XY}}),
        ({"questions": {"a": XY}}, {"questions": {"a": {"labels": ["y", "x"]}}}),
        ({"questions": {"a": XY}}, {"questions": {"a": XY | {"multiple": True}}}),
        ({"questions": {"a": XY, "b": XY}}, {"questions": {"a": XY, "b": XY | {"when": {"a": "x"}}}}),
    ],
)
def test_a_change_that_would_spoil_stored_answers_is_refused(earlier, later):
    with pytest.raises(InputError, match="a new queue"):
        check_succession(make_policy(earlier), make_policy(later))


def test_a_rollback_keeps_what_was_added():
    later = make_policy({"questions": {"a": {"labels": ["x", "y", "z"], "target": 0.8}, "b": XY}})
    back = with_labels_of(make_policy({"questions": {"a": XY | {"target": 0.9}}}), later)
    assert [(q.labels, q.target) for q in back.questions.values()] == [(["x", "y", "z"], 0.9), (["x", "y"], None)]
