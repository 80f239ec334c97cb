import pytest

from stream_app import Policy
from stream_app.connectors.label_studio.api import Project
from stream_app.connectors.label_studio.questions import read_questions
from tests.servers.label_studio import BETTER, KIND, PETS, SPAM, STARS, TOPICS, configuration, shown

MOOD = '<Choices name="mood" toName="text"><Choice value="$glad" alias="+"/><Choice value="R &amp; D"/></Choices>'


def project(*questions):
    return Project(7, "", configuration(*questions), None, 1)


def read(*questions):
    found = {name: one.model_dump(exclude_unset=True) for name, one in read_questions(project(*questions)).items()}
    Policy(questions=found)
    return found


def test_labels_are_what_an_annotation_would_hold():
    assert read(f"<View>{MOOD}</View>", STARS, BETTER, TOPICS) == {
        "mood": {"labels": ["+", "R & D"]},
        "stars": {"labels": ["1", "2", "3"], "ordered": True},
        "better": {"labels": ["left", "right"], "ordered": True},
        "topics": {"labels": ["price", "a + b"], "multiple": True},
    }


@pytest.mark.parametrize(
    ("question", "when"),
    [
        (shown(PETS), {"spam": ["yes"]}),
        (shown(PETS, values="yes,no,emu"), {"spam": ["no", "yes"]}),
        (shown(PETS, values=""), {"spam": ["no", "yes"]}),
        (shown(PETS, when="choice-unselected"), {"spam": ["no"]}),
        (shown(PETS, "mood", "$glad"), {"mood": ["+"]}),
        (shown(PETS, "mood", "+"), {"mood": ["+"]}),
        (shown(PETS, "topics", "price"), {"topics": ["price"]}),
        (shown(shown(PETS, "kind", "ad")), {"kind": ["ad"]}),
        (shown(shown(PETS), values="no,yes"), {"spam": ["yes"]}),
        (PETS.replace("toName", 'visibleWhen="choice-selected" whenTagName="kind" toName'), {"kind": ["ad", "scam"]}),
        (PETS.replace("toName", 'whenChoiceValue="scam" toName'), {"kind": ["scam"]}),
    ],
)
def test_a_question_that_shows_after_a_choice_applies_only_then_wherever_it_stands(question, when):
    assert read(question, shown(KIND), SPAM, MOOD, TOPICS)["pet"]["when"] == when


@pytest.mark.parametrize(
    "question",
    [
        *(PETS.replace("toName", f"{one} toName") for one in ('perRegion="true"', 'value="$a"', 'allowNested="true"')),
        '<Choices name="best" toName="text"><Choice value="$a"/><Choice value="Take $b"/></Choices>',
        '<Choices name="flag" toName="text"><Choice value="unsafe"/></Choices>',
        f'<Repeater on="$items">{PETS}</Repeater>',
        '<Labels name="spans" toName="text"><Label value="cat"/><Label value="dog"/></Labels>',
        f'<View visibleWhen="choice-selected">{PETS}</View>',
        shown(PETS, when="region-selected"),
        shown(PETS, values="emu"),
        shown(PETS, "pet", "cat"),
        shown(PETS, "topics", "price,a + b"),
        shown(PETS, "topics", "price", "choice-unselected"),
        shown(shown(PETS, "topics", "price")),
    ],
)
def test_a_question_that_a_policy_cannot_ask_is_left_out_with_those_that_depend_on_it(question):
    assert list(read(SPAM, TOPICS, question, shown(STARS, "pet", "cat"))) == ["spam", "topics"]
