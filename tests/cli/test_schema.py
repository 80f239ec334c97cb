import json
import re
from pathlib import Path

import jsonschema
import msgspec
import pytest

from stream_app import Engine
from tests.rubrics import REVIEW, reviews

EXAMPLES = re.findall(r"```json\n(.*?)```", (Path(__file__).parents[2] / "docs/wire-format.md").read_text(), re.DOTALL)


@pytest.mark.parametrize(("name", "example"), list(zip(["event", "decision"], map(json.loads, EXAMPLES), strict=True)))
def test_the_manuals_example_fits_the_schema_but_not_without_its_task(minanswers, name, example):
    validator = jsonschema.Draft202012Validator(json.loads(minanswers(f"schema {name}").out))
    assert validator.is_valid(example)
    assert not validator.is_valid({field: value for field, value in example.items() if field != "task"})


def test_a_rubrics_records_fit_the_schemas(minanswers):
    answer = reviews(1)[0].answers[0]
    for name, record, nested in [
        ("policy", REVIEW.model_dump(), "questions"),
        ("event", answer.model_dump() | {"swapped": ["stars"]}, "label"),
        ("decision", msgspec.to_builtins(Engine(REVIEW).observe(answer)), "confidences"),
    ]:
        validator = jsonschema.Draft202012Validator(json.loads(minanswers(f"schema {name}").out))
        validator.validate(record)
        assert not validator.is_valid(record | {nested: {"spam": {"too": {"deep": 1}}}})
