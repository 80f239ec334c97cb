"""A policy as the arrays that kernels read."""

import math
from contextlib import suppress
from functools import cached_property
from typing import cast

import numpy as np

from stream_app.engine.record import Array
from stream_app.engine.state import layout
from stream_app.errors import InputError
from stream_app.majority import FOOLED_DIFFICULTY, least_skills
from stream_app.parts import Part, parts_of
from stream_app.policy import Policy, label_key


def unknown(kind: str, name: object, known: list[str]) -> InputError:
    listed = ", ".join(map(repr, known[:10])) + ", ..." * (len(known) > 10)
    return InputError(f"unknown {kind} {name!r}: the policy has {listed}")


def ratings_of(labels: list[str]) -> list[float]:
    """What each step of a scale is worth: its label if all are numbers, or else its place from 1.

    >>> ratings_of(["0", "5", "10"]), ratings_of(["A", "tie", "B"])
    ([0.0, 5.0, 10.0], [1.0, 2.0, 3.0])
    """
    with suppress(ValueError):
        if all(map(math.isfinite, numbers := list(map(float, labels)))) and len(set(numbers)) > 1:
            return numbers
    return [place + 1.0 for place in range(len(labels))]


class Rulebook:
    """One version of a queue's policy, or of one part of it."""

    def __init__(
        self, policy: Policy, version: int, part: Part | None = None, promises: bool = True, sharers: int = 1
    ) -> None:
        self.policy, self.version, self.part, self._sharers = policy, version, part, sharers
        # One price of an error for all parts can come only from the whole.
        as_one = policy.all_right or policy.spend_per_task is not None
        parts = parts_of(policy)
        self.parts = [Rulebook(own.policy, version, own, not as_one, len(parts)) for own in parts]
        self.promises = as_one if self.parts else promises
        if self.parts:
            simple = {"labels": ["right", "wrong"], "label_targets": {}, "recall_targets": {}}
            policy = policy.model_copy(update=simple)
        self.choices = policy.labels
        self.all_labels: int = len(policy.labels) + sum(own.all_labels for own in self.parts)
        self.first_label = int(bool(part and part.condition))
        self.codes = {spelt: code for code, label in enumerate(policy.labels) for spelt in (label, label_key(label))}
        self.exact_codes = {label: code for code, label in enumerate(policy.labels) if code >= self.first_label}
        self.labels: list[str | None] = [*policy.labels, None]  # so that NO_LABEL indexes None
        self.blocked = frozenset(policy.blocked)
        self.rules = self._rules(policy)
        self.label_rules = layout.LabelRules.zeros(len(policy.labels))
        self.label_rules["target"] = policy.target
        for field, targets in (("target", policy.label_targets), ("recall", policy.recall_targets)):
            for label, target in targets.items():
                self.label_rules[field][self.code(label)] = target
        own = [self.code(label) for label in policy.label_targets]
        self.label_rules["certificate"] = min(set(range(len(policy.labels))).difference(own), default=0)
        self.label_rules["certificate"][own] = own
        if policy.ordered:
            ratings = np.array(ratings_of(policy.labels[self.first_label :]))
            self.label_rules["rating"][self.first_label :] = (ratings - ratings.min()) / np.ptp(ratings)
        binomial = policy.rule == "binomial"
        skills = least_skills(len(self.exact_codes), policy.target, policy.bias, policy.max_answers) if binomial else ()
        self.least_skills = cast(Array[float], np.array(skills, float))

    def code(self, label: object) -> int:
        if label is None:
            return layout.NO_LABEL
        if not isinstance(label, str):
            raise InputError("label: one label is wanted here. A list needs multiple = true, and an object questions")
        code = self.codes.get(label)
        if code is None and (code := self.codes.get(label_key(label))) is None:
            raise unknown("label", label, list(self.exact_codes))
        return code

    @cached_property
    def full_labels(self) -> list[str]:
        """Each with the name of its part, if any."""
        return [f"{self.part.name}: {label}" for label in self.choices] if self.part else self.choices

    def mirrored(self, code: int) -> int:
        """The label as far from the other end of the scale."""
        return code if code < self.first_label else self.first_label + len(self.choices) - 1 - code

    def _rules(self, policy: Policy) -> Array[layout.Rules]:
        guess = 1 / (options := len(self.exact_codes))
        for_answers = (policy.task_budget or math.inf) - (policy.expert_price or 0)  # any task may need an expert
        affordable = self._answers_within(for_answers)
        whole_job = policy.is_whole_job and self.promises
        paced = bool(policy.budget and policy.expected_tasks) and policy.rule == "adaptive"
        audit_share = policy.audit_share * self.promises
        fields = {
            "version": self.version,
            "rule": layout.RULE_NAMES.index(policy.rule),
            "labels": len(policy.labels),
            "options": options,
            "choices": max(options / (2 * policy.tolerance + 1), 2),
            "ordered": policy.ordered,
            "tolerance": policy.tolerance,
            "is_whole": bool(self.parts),
            "sharers": self._sharers,
            "is_part": bool(self.part),
            "condition": self.part.condition[0] if self.part and self.part.condition else -1,
            "first_label": self.first_label,
            "promises": self.promises,
            "target": policy.target,
            "least": policy.min_answers,
            "cap": min(policy.max_answers, affordable),
            "cap_reason": layout.BUDGET if affordable < policy.max_answers else layout.MAX_ANSWERS,
            "price": policy.price,
            "expert_price": policy.expert_price or 0,
            "spend": policy.spend_per_task or 0,
            "budget": policy.budget or math.inf,
            "task_budget": for_answers,
            "expected_tasks": policy.expected_tasks or 0,
            "whole_job": whole_job,
            "paced": paced,
            "prices_errors": whole_job or paced or policy.spend_per_task is not None,
            "seeks_proof": audit_share > 0 and not (whole_job or policy.spend_per_task),
            "gold_is_random": policy.gold_is_random,
            "answers": policy.answers or 0,
            "lead": policy.lead or 0,
            "k": policy.k or 0,
            "positive": self.code(policy.positive),
            "skill": guess + (policy.skill - guess) * (1 - policy.difficulty) * (1 - FOOLED_DIFFICULTY * policy.bias),
            "audit_share": audit_share,
            "spot_checks": 0 if policy.expert_price else policy.spot_checks * self.promises,  # the ledger draws its own
            "strictness": self._strictness(policy, min(policy.max_answers, affordable)),
        }
        rules = layout.Rules.zeros(1)
        rules[0] = tuple(fields[name] for name in rules.dtype.names or ())
        return rules

    def _strictness(self, policy: Policy, cap: int) -> list[float]:
        """Another rule, or another k, may be looser for some tasks, so either direction counts."""
        rule, k = layout.RULE_NAMES.index(policy.rule), policy.k or 0
        targets = [policy.target, *policy.label_targets.values()]
        own_targets = sum(targets) - len(targets) * policy.target
        promises = policy.target, min(targets), round(own_targets, 9), sum(policy.recall_targets.values())
        counts = policy.min_answers, cap, policy.answers or 0, policy.lead or 0
        money = policy.is_whole_job, -policy.is_whole_job, -1 / (policy.spend_per_task or math.inf)
        return [rule, -rule, k, -k, *promises, *counts, policy.difficulty - policy.skill, policy.bias, *money]

    def _answers_within(self, money: float) -> int:
        """Rounded first, so that 0.3 buys three answers at 0.1."""
        return math.floor(round(min(money / self.policy.price, 2**62), 6))
