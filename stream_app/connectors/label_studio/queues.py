"""Which queue a project's questions go to, and the policy that it needs for them."""

from typing import Any

from stream_app.connectors.label_studio.api import Project
from stream_app.connectors.label_studio.questions import read_questions
from stream_app.errors import InputError
from stream_app.events import MAX_ID_LENGTH
from stream_app.formats.columns import listed
from stream_app.kafka import PolicyLog
from stream_app.parts import check_succession
from stream_app.policy import Policy, Question, label_key, make_policy

Queues = dict[str, list[str]]
"""The names of each queue's questions. A queue with none takes all, including those that the project gets later."""


def choose_queues(project: Project, wanted: list[str], named: list[str], policies: PolicyLog) -> Queues:
    """`wanted` are the values of --label, and `named` those of --queue."""
    questions, wanted = read_questions(project), list(dict.fromkeys(wanted))
    if not questions:
        raise InputError(
            f"project {project.id} has no question with fixed labels for the whole task: it needs a Choices, "
            "a Rating or a Pairwise. A Choice whose value comes from the task, as in $a, needs an alias"
        )
    if unknown := [name for name in wanted if name not in questions]:
        raise InputError(f"--label: {unknown[0]!r} is not among the questions that can decide, {listed([*questions])}")
    if not all(0 < len(queue) <= MAX_ID_LENGTH for queue in named):
        raise InputError(f"--queue: must be text of 1 to {MAX_ID_LENGTH} characters")
    if len(named) == 1:
        return {named[0]: wanted or _taken_by(named[0], questions, current_policy(policies, named[0]))}
    if named:
        if not len(set(named)) == len(named) == len(wanted):
            raise InputError("--queue: name one for all questions, or a queue of its own for each --label, in order")
        return {queue: [name] for queue, name in zip(named, wanted, strict=True)}
    whole = f"project-{project.id}"
    if not wanted:
        if (current := current_policy(policies, whole)) and current.questions:
            return {whole: []}
        # Moving them to a rubric would start their queues again from nothing.
        wanted = [name for name in questions if f"{whole}-{name}" in policies.history.keys() | policies.retired]
        if not wanted and (len(questions) > 1 or whole in policies.retired):
            return {whole: []}
    return {f"{whole}-{name}": [name] for name in wanted or questions}


def current_policy(policies: PolicyLog, queue: str) -> Policy | None:
    return policies.latest(queue).policy if queue in policies.history else None


def _taken_by(queue: str, questions: dict[str, Question], current: Policy | None) -> list[str]:
    if current is None or current.questions:
        return [] if current or len(questions) > 1 else [*questions]
    fitting = [name for name, one in questions.items() if one.multiple == current.multiple and not one.when]
    if len(fitting) != 1:
        raise InputError(f"the queue {queue!r} takes one question: name it with --label, or name another --queue")
    return fitting


def asked_in(project: Project, names: list[str]) -> dict[str, Question]:
    questions = read_questions(project)
    if gone := [name for name in names if name not in questions]:
        raise InputError(f"project {project.id} no longer has a question {gone[0]!r} that can decide: see --label")
    return {name: question for name, question in questions.items() if name in names or not names}


def policy_for(asked: dict[str, Question], current: Policy | None) -> Policy:
    """The current policy, with the questions and labels that it lacks added at the end."""
    try:
        policy = make_policy((current.model_dump(exclude_unset=True) if current else {}) | _changes(asked, current))
        if current:
            check_succession(current, policy)
    except InputError as error:
        raise InputError(f"the queue for {listed([*asked], 5)}: {error}") from None
    return policy


def _changes(asked: dict[str, Question], current: Policy | None) -> dict[str, Any]:
    is_rubric = bool(current.questions) if current else len(asked) > 1
    if is_rubric or not current:
        for name, question in asked.items():
            if question.condition and (other := question.condition[0]) not in asked:
                raise InputError(f"{name!r} is shown only after a choice in {other!r}: give both one --queue")
    if not is_rubric:
        if len(asked) != 1:
            raise InputError("it takes one question: name another --queue")
        ((name, question),) = asked.items()
        return _extended(name, question, current)
    earlier = current.questions if current else {}
    spelt = {label_key(name): name for name in earlier}
    if gone := spelt.keys() - map(label_key, asked):  # no task could ever stop
        raise InputError(f"it also asks {spelt[min(gone)]!r}, which would get no replies: name another --queue")
    questions = {name: question.model_dump(exclude_unset=True) for name, question in earlier.items()}
    for name, question in asked.items():
        own = spelt.get(label_key(name), name)
        when = {"when": question.when} if question.when else {}
        questions[own] = questions.get(own, {}) | _extended(name, question, earlier.get(own)) | when
    return {"questions": questions}


def _extended(name: str, question: Question, current: Policy | Question | None) -> dict[str, Any]:
    if current is None:
        return question.model_dump(exclude_unset=True)
    if current.multiple != question.multiple:
        takes = "several labels" if question.multiple else "one label"
        raise InputError(f"{name!r} takes {takes} in Label Studio, but not in the policy: name another --queue")
    known = set(map(label_key, current.labels))
    added = [label for label in question.labels if label_key(label) not in known]
    if added == question.labels:  # a label cannot be taken out of a policy again
        raise InputError(f"{name!r} has none of its queue's labels, {listed(current.labels)}: name another --queue")
    return {"labels": current.labels + added}
