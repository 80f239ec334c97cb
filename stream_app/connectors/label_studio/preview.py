"""A dry run: what the connector would do, worked out without writing anywhere."""

from collections.abc import Iterator
from dataclasses import dataclass

from stream_app.connectors.label_studio.annotations import Said, add_review, changes, read_annotations
from stream_app.connectors.label_studio.api import Api, Project, Task
from stream_app.connectors.label_studio.ledger import Ledger, Row
from stream_app.connectors.label_studio.overlap import new_overlap
from stream_app.connectors.label_studio.queues import Queues, asked_in, current_policy, policy_for
from stream_app.connectors.label_studio.results import Results
from stream_app.engine import Engine
from stream_app.events import Event
from stream_app.kafka import Cluster, PolicyLog
from stream_app.store import Store


@dataclass
class Step:
    task: Task
    events: list[Event]
    request: int
    overlap: int | None


def preview(
    api: Api,
    cluster: Cluster,
    store: Store,
    project: Project,
    queues: Queues,
    experts: frozenset[str] = frozenset(),
) -> Iterator[Step]:
    """A step for each task that would be touched. An engine in memory stands in for decisions that are not yet made."""
    policies, fed = PolicyLog(cluster), []
    for queue, names in queues.items():
        policy = policy_for(asked := asked_in(project, names), current_policy(policies, queue))
        ledger = Ledger(cluster, store, project, queue)
        ledger.catch_up(policies.erasures)
        fed.append((Results(policy, asked), ledger, Engine(policy, queue)))
    for page in api.pages():
        for task in page:
            events, requests = [], []
            for results, ledger, engine in fed:
                said, row = read_annotations(task, results, experts), ledger.rows.get(task.id, Row())
                said.erase(policies.erasures)
                add_review(said, None, row)
                news = list(changes(row, said, task=task.id, queue=ledger.queue))
                if news and ledger.expired([task.id]):
                    news = [event for event in news if event.type == "truth"]
                guesses = engine.observe_all(list(changes(Said(), said, task=task.id)))
                if news or row.awaited:
                    requests.append(guesses[-1].request if guesses else 1)
                elif row.sent:
                    requests.append(row.request or 0)
                events += news
            requests += [1] * (0 < len(requests) < len(queues))
            overlap = new_overlap(project, task, max(requests)) if requests else None
            if events or overlap is not None:
                yield Step(task, events, max(requests), overlap)
