"""A policy as the arrays that kernels read."""

import math
from typing import cast

import numpy as np

from stream_app.engine.record import Array
from stream_app.engine.state import layout
from stream_app.errors import InputError
from stream_app.majority import FOOLED_DIFFICULTY, least_skills
from stream_app.policy import Policy, label_key


class Rulebook:
    """One version of a queue's policy."""

    def __init__(self, policy: Policy, version: int) -> None:
        self.policy, self.version = policy, version
        self.codes = {spelt: code for code, label in enumerate(policy.labels) for spelt in (label, label_key(label))}
        self.exact_codes = {label: code for code, label in enumerate(policy.labels)}
        self.labels: list[str | None] = [*policy.labels, None]  # so that NO_LABEL indexes None
        self.blocked = frozenset(policy.blocked)
        self.rules = self._rules()
        self.label_rules = layout.LabelRules.zeros(len(policy.labels))
        self.label_rules["target"] = policy.target
        for field, targets in (("target", policy.label_targets), ("recall", policy.recall_targets)):
            for label, target in targets.items():
                self.label_rules[field][self.code(label)] = target
        own = [self.code(label) for label in policy.label_targets]
        self.label_rules["certificate"] = min(set(range(len(policy.labels))).difference(own), default=0)
        self.label_rules["certificate"][own] = own
        binomial = policy.rule == "binomial"
        skills = least_skills(len(policy.labels), policy.target, policy.bias, policy.max_answers) if binomial else ()
        self.least_skills = cast(Array[float], np.array(skills, float))

    def code(self, label: str | None) -> int:
        if label is None:
            return layout.NO_LABEL
        code = self.codes.get(label)
        if code is None and (code := self.codes.get(label_key(label))) is None:
            known = ", ".join(map(repr, self.policy.labels[:10])) + ", ..." * (len(self.policy.labels) > 10)
            raise InputError(f"unknown label {label!r}: the policy has {known}")
        return code

    def _rules(self) -> Array[layout.Rules]:
        policy = self.policy
        guess = 1 / len(policy.labels)
        for_answers = (policy.task_budget or math.inf) - (policy.expert_price or 0)  # any task may need an expert
        affordable = self._answers_within(for_answers)
        whole_job, paced = (
            policy.is_whole_job,
            bool(policy.budget and policy.expected_tasks) and policy.rule == "adaptive",
        )
        fields = {
            "version": self.version,
            "rule": layout.RULE_NAMES.index(policy.rule),
            "labels": len(policy.labels),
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
            "seeks_proof": policy.audit_share > 0 and not (whole_job or policy.spend_per_task),
            "gold_is_random": policy.gold_is_random,
            "answers": policy.answers or 0,
            "lead": policy.lead or 0,
            "k": policy.k or 0,
            "positive": self.code(policy.positive),
            "skill": guess + (policy.skill - guess) * (1 - policy.difficulty) * (1 - FOOLED_DIFFICULTY * policy.bias),
            "audit_share": policy.audit_share,
            "spot_checks": 0 if policy.expert_price else policy.spot_checks,  # the ledger draws its own
            "strictness": self._strictness(min(policy.max_answers, affordable)),
        }
        rules = layout.Rules.zeros(1)
        rules[0] = tuple(fields[name] for name in rules.dtype.names or ())
        return rules

    def _strictness(self, cap: int) -> list[float]:
        """Another rule, or another k, may be looser for some tasks, so either direction counts."""
        policy = self.policy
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
