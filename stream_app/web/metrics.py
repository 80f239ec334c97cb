"""Prometheus's metrics. Latency is this instance's; the rest are the whole cluster's, read when they are asked for."""

import time
from collections import Counter
from collections.abc import Iterator
from operator import attrgetter
from typing import get_args

import numpy as np
from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector

from stream_app.engine.views import Status
from stream_app.errors import ServerError
from stream_app.events import AlertKind, Reason
from stream_app.kafka import Cluster
from stream_app.store.reader import Reader

LATENCY_BOUNDS = np.array([0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60, 600, np.inf])

_QUEUE_GAUGES = {
    "events_per_second": ("events_per_second", "Events decided, over the last minute."),
    "open_tasks": ("open", "Tasks that want more answers."),
    "answers_per_task": ("answers_per_task", "Of the settled tasks."),
    "money_saved": ("money_saved", "On the tasks that the service decided, less the cost of experts."),
    "money_spent": ("money_spent", "On answers and experts."),
    "awaiting_expert_tasks": ("awaiting_expert", "Tasks that wait for an expert's truth."),
    "settled_tasks": ("settled", "Tasks that have stopped."),
    "promise_kept": ("promise.holds", "1 while audits prove the target."),
    "promise_bound_ratio": ("promise.bound", "The accuracy that audits prove."),
    "audited_accuracy_ratio": ("audited.value", "Of certified labels."),
    "certified_ratio": ("certified", "Of the settled tasks."),
    "target_ratio": ("promise_target", "The accuracy that the policy promises. With questions, for the weakest."),
    "pool_skill_ratio": ("pool_skill", "The chance that an answer is right."),
}


class Metrics(Collector):
    def __init__(self, cluster: Cluster, reader: Reader) -> None:
        self._cluster, self._reader = cluster, reader
        self._latencies, self._seconds = np.zeros(len(LATENCY_BOUNDS), int), 0.0

    def time_records(self, timestamps: list[int]) -> None:
        """Call it once their output is published."""
        stamps = np.array(timestamps, float)
        seconds = np.maximum(time.time() - stamps[stamps > 0] / 1000, 0)
        self._latencies += np.bincount(LATENCY_BOUNDS.searchsorted(seconds), minlength=len(LATENCY_BOUNDS))
        self._seconds += seconds.sum()

    def collect(self) -> Iterator[Metric]:
        """What cannot be read is left out, and `servers_up` says so."""
        bounds = [f"{bound:g}".replace("inf", "+Inf") for bound in LATENCY_BOUNDS]
        yield HistogramMetricFamily(
            "minanswers_latency_seconds",
            "From an event's timestamp in Kafka until this instance had published its output.",
            list(zip(bounds, self._latencies.cumsum().tolist(), strict=True)),
            self._seconds,
        )
        up = True
        for family in (self._queues, self._topics):
            try:
                yield from list(family())
            except ServerError:
                up = False
        yield GaugeMetricFamily("minanswers_servers_up", "Whether Kafka and Redis answered this scrape.", up)

    def _topics(self) -> Iterator[Metric]:
        lag = GaugeMetricFamily("minanswers_lag_events", "Events that wait for a decision.", labels=["partition"])
        for partition, behind in self._reader.lag(self._cluster.end_offsets("events")).items():
            lag.add_metric([str(partition)], behind)
        yield lag
        letters = sum(self._cluster.end_offsets("dead-letters").values())
        yield CounterMetricFamily("minanswers_dead_letters", "Records on the dead-letters topic.", letters)

    def _queues(self) -> Iterator[Metric]:
        statuses = self._reader.statuses()
        for name, (field, text) in _QUEUE_GAUGES.items():
            gauge = GaugeMetricFamily(f"minanswers_{name}", text, labels=["queue"])
            for status in statuses:
                if (value := attrgetter(field)(status)) is not None:
                    gauge.add_metric([status.queue], value)
            yield gauge
        yield from _own_promises(statuses)
        decisions = CounterMetricFamily("minanswers_decisions", "One for each event.", labels=["queue", "reason"])
        answers = CounterMetricFamily("minanswers_answers", "Answers bought.", labels=["queue"])
        spent = GaugeMetricFamily("minanswers_money_spent_on", "By who was paid.", labels=["queue", "source"])
        alerts = GaugeMetricFamily("minanswers_open_alerts", "Incidents not yet resolved.", labels=["queue", "kind"])
        for status in statuses:
            by_reason = self._reader.notes(status.queue).decisions
            answers.add_metric([status.queue], status.answers)
            for source, money in status.spent_on.items():
                spent.add_metric([status.queue, source], money)
            for reason in get_args(Reason):
                decisions.add_metric([status.queue, reason], by_reason.get(reason, 0))
            by_kind = Counter(alert.kind for alert in status.alerts)
            for kind in get_args(AlertKind):
                alerts.add_metric([status.queue, kind], by_kind[kind])
        yield from (decisions, answers, spent, alerts)


def _own_promises(statuses: list[Status]) -> list[GaugeMetricFamily]:
    kept, bound, target = families = [
        GaugeMetricFamily(f"minanswers_question_{name}", text, labels=["queue", "question"])
        for name, text in [
            ("promise_kept", "1 while audits prove the target of this question, or label."),
            ("promise_bound_ratio", "The accuracy that audits prove for it."),
            ("target_ratio", "The accuracy that the policy promises for it."),
        ]
    ]
    for status in statuses:
        for name, promise in status.label_promises.items():
            kept.add_metric([status.queue, name], promise.holds)
            bound.add_metric([status.queue, name], promise.bound)
            target.add_metric([status.queue, name], status.label_targets[name])
    return families
