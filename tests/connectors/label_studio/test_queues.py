import pytest

from stream_app import InputError, Policy
from stream_app.connectors.label_studio.queues import asked_in, choose_queues, policy_for
from stream_app.kafka import PolicyLog
from tests.connectors.label_studio.test_questions import project
from tests.servers.label_studio import KIND, PETS, REVIEW, SPAM, STARS, TOPICS, shown

ONE = Policy(labels=["no", "yes"])
RUBRIC = Policy(questions={"spam": {"labels": ["no", "yes"]}})


@pytest.mark.parametrize(
    ("questions", "wanted", "named", "existing", "queues"),
    [
        (REVIEW, [], [], {}, {"project-7": []}),
        (REVIEW, [], ["a"], {}, {"a": []}),
        (REVIEW, ["spam", "kind"], ["a"], {}, {"a": ["spam", "kind"]}),
        ([TOPICS], [], [], {}, {"project-7-topics": ["topics"]}),
        ([SPAM], [], [], {"project-7": RUBRIC}, {"project-7": []}),
        (REVIEW, [], [], {"project-7": RUBRIC, "project-7-spam": ONE}, {"project-7": []}),
        # As in release 0.1.0, where only a question with one label that was always shown could decide.
        (REVIEW, ["stars", "spam"], [], {}, {"project-7-stars": ["stars"], "project-7-spam": ["spam"]}),
        (REVIEW, ["stars", "spam"], ["a", "b"], {}, {"a": ["stars"], "b": ["spam"]}),
        (REVIEW[:3], [], [], {"project-7-spam": ONE}, {"project-7-spam": ["spam"]}),
        (REVIEW[:3], [], ["a"], {"a": ONE}, {"a": ["spam"]}),
    ],
)
def test_a_new_project_gets_one_queue_and_one_that_has_queues_keeps_them(
    client, questions, wanted, named, existing, queues
):
    for queue, policy in existing.items():
        client.set_policy(policy, queue)
    assert choose_queues(project(*questions), wanted, named, PolicyLog(client.cluster)) == queues


def test_an_unclear_choice_is_refused(client):
    client.set_policy(ONE, "one")
    policies = PolicyLog(client.cluster)
    for wanted, named, message in [
        (["pets"], [], "'pets' is not among"),
        (["pet"], ["a", "b"], "a queue of its own"),
        (["pet", "stars"], ["a", "a"], "a queue of its own"),
        (["pet"], [""], "1 to 256 characters"),
        ([], ["one"], "takes one question: name it with --label"),
    ]:
        with pytest.raises(InputError, match=message):
            choose_queues(project(PETS, STARS), wanted, named, policies)
    with pytest.raises(InputError, match="no question with fixed labels"):
        choose_queues(project(), [], [], policies)


def test_new_labels_go_to_the_end_and_the_rest_of_the_policy_stays():
    current = Policy(labels=["owl", "DOG"], target=0.9)
    assert policy_for(asked_in(project(PETS), []), current) == Policy(labels=["owl", "DOG", "cat"], target=0.9)
    assert policy_for(asked_in(project(STARS), []), Policy(labels=[1, 2])) == Policy(labels=[1, 2, 3])


def test_a_rubric_gets_the_questions_that_it_lacks_and_keeps_what_was_set():
    own = {"Stars": {"labels": [1, 2, 3]}, "spam": {"labels": ["yes", "maybe"], "target": 0.99}}
    policy = policy_for(asked := asked_in(project(*REVIEW), []), Policy(questions=own, price=2))
    own["spam"]["labels"].append("no")
    added = {
        "kind": {"labels": ["ad", "scam"], "when": {"spam": ["yes"]}},
        "topics": {"labels": ["price", "a + b"], "multiple": True},
    }
    assert policy_for(asked, policy) == policy == Policy(questions=own | added, price=2)


@pytest.mark.parametrize(
    ("questions", "names", "current", "message"),
    [
        ([PETS], [], ONE, "none of its queue's labels"),
        ([PETS], ["spam"], ONE, "no longer has a question 'spam'"),
        ([PETS, STARS], [], RUBRIC, "also asks 'spam'"),
        ([SPAM, STARS], ["spam", "stars"], ONE, "takes one question"),
        ([TOPICS], [], Policy(labels=["price", "size"]), "several labels in Label Studio"),
        ([SPAM, shown(KIND)], ["kind"], None, "only after a choice in 'spam'"),
        ([STARS], [], Policy(labels=[1, 2], ordered=True), "Start a new queue"),
    ],
)
def test_a_queue_that_cannot_take_the_questions_is_left_alone(questions, names, current, message):
    with pytest.raises(InputError, match=message):
        policy_for(asked_in(project(*questions), names), current)
