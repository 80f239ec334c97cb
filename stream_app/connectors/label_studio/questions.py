"""The questions in a project's labeling configuration."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple
from xml.etree import ElementTree

from stream_app.connectors.label_studio.api import Project
from stream_app.errors import InputError
from stream_app.policy import MAX_STEPS, Question

Options = dict[str, str]
Needs = dict[str, set[str]]
"""By question, the labels of which one must have been chosen."""


class _Control(NamedTuple):
    fields: dict[str, Any]
    """Of its `Question`."""
    choices: dict[str, str]
    """A choice's label, by its value and by its alias: a condition can name either."""
    conditions: list[Options]
    """Its own, and those of the views around it."""


def read_questions(project: Project) -> dict[str, Question]:
    """Those that a policy can ask, each after the one on which it depends. A policy checks them when it takes them."""
    try:
        controls = dict(_controls(_root(project), []))
    except (KeyError, ValueError) as error:
        raise _unreadable(project, error) from None
    questions: dict[str, Question] = {}
    needs: dict[str, Needs] = {}
    while True:
        for name, control in controls.items():
            if name not in questions and (found := _condition(control, controls, needs)):
                when, needs[name] = found
                fields: dict[str, Any] = control.fields | ({"when": when} if when else {})
                questions[name] = Question.model_construct(**fields)
                break
        else:
            return questions


def control_names(project: Project) -> list[str]:
    """Of all that workers fill in, whether or not a policy can ask it."""
    return [own["name"] for own in map(_options, _root(project).iter()) if own.keys() >= {"name", "toname"}]


def _root(project: Project) -> ElementTree.Element:
    try:
        return ElementTree.fromstring(project.label_config.strip())
    except ElementTree.ParseError as error:
        raise _unreadable(project, error) from None


def _unreadable(project: Project, error: Exception) -> InputError:
    return InputError(f"cannot read the labeling configuration of project {project.id}: {error!r}")


def _options(element: ElementTree.Element) -> Options:
    return {name.lower(): value for name, value in element.attrib.items()}


def _controls(element: ElementTree.Element, conditions: list[Options]) -> Iterator[tuple[str, _Control]]:
    """Those that are about the whole task, and have the same two or more labels for every task."""
    options = _options(element)
    if element.tag == "Repeater" or "true" in (options.get("perregion"), options.get("peritem")):
        return
    if options.get("visiblewhen") or options.get("whenchoicevalue"):
        conditions = [*conditions, options]
    choices: dict[str, str] = {}
    if element.tag == "Choices":
        # An annotation holds the alias, if there is one. In a value, $name stands for each task's own data.
        offered = [(one.attrib["value"], one.get("alias")) for one in element.iter("Choice")]
        varies = options.get("value") or any(re.search(r"\$\w", value) for value, alias in offered if not alias)
        labels = [] if varies or options.get("allownested") == "true" else [alias or value for value, alias in offered]
        choices = {spelt: alias or value for value, alias in offered for spelt in (value, alias) if spelt}
        shape = {"multiple": True} if options.get("choice") == "multiple" else {}
    elif element.tag == "Rating":
        labels = [str(stars + 1) for stars in range(int(options.get("maxrating", 5)))]
        shape = {"ordered": len(labels) <= MAX_STEPS}
    elif element.tag == "Pairwise":
        labels, shape = ["left", "right"], {"ordered": True}
    else:
        for child in element:
            yield from _controls(child, conditions)
        return
    if len(labels) > 1:
        yield options["name"], _Control({"labels": labels, **shape}, choices, conditions)


def _condition(
    control: _Control, controls: dict[str, _Control], earlier: dict[str, Needs]
) -> tuple[dict[str, list[str]], Needs] | None:
    """Its `when`, and all that this implies. None unless one earlier question's label tells whether it is shown."""
    needs: Needs = {}
    for options in control.conditions:
        name, labels = _opening(options, controls)
        if name not in earlier:
            return None
        needs[name] = needs.get(name, labels) & labels
    if not needs:
        return {}, {}
    for name, labels in needs.items():
        implied, fields = earlier[name] | {name: labels}, controls[name].fields
        fits = len(labels) == 1 if fields.get("multiple") else bool(labels)
        if fits and all(other in implied and implied[other] <= wanted for other, wanted in needs.items()):
            return {name: [label for label in fields["labels"] if label in labels]}, implied
    return None


def _opening(options: Options, controls: dict[str, _Control]) -> tuple[str, set[str]]:
    """The question on which a condition depends, and the labels that meet it. There are none if they cannot be told."""
    kind, name = options.get("visiblewhen") or "choice-selected", options.get("whentagname", "")
    values = list(filter(None, options.get("whenchoicevalue", "").split(",")))
    if not name:
        offering = [other for other, control in controls.items() if control.choices.keys() & values]
        name = offering[0] if len(offering) == 1 else ""
    if (control := controls.get(name)) is None:
        return name, set()
    labels = set(control.choices.values())
    named = {control.choices[value] for value in values if value in control.choices} if values else labels
    if kind == "choice-unselected" and not control.fields.get("multiple"):
        return name, labels - named
    return name, named if kind == "choice-selected" else set()
