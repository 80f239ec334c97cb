"""What a test does to a queue from outside, as a platform and its operator would."""

import json

from stream_app.commit.expiry import expire
from stream_app.commit.protocol import Protocol
from stream_app.commit.recovery import recover
from stream_app.commit.servers import Servers
from stream_app.events import event_json
from stream_app.kafka import Cluster, PolicyLog, Publisher, read
from stream_app.store import Store
from stream_app.store.reader import Reader
from stream_app.store.shard import FencedError
from tests.servers.process import eventually


class Client:
    def __init__(self, settings):
        self.settings, self.cluster = settings, Cluster(settings)
        self.cluster.create_topics()
        self.publisher = Publisher(self.cluster)

    def set_policy(self, policy, queue="default"):
        return PolicyLog(self.cluster).propose(queue, policy, "test", "")

    def send(self, *events, **options):
        """Events, or the bytes of records."""
        records = [(b"raw", e) if isinstance(e, bytes | None) else (e.task, event_json(e)) for e in events]
        self.publisher.send("events", records, **options)
        self.publisher.wait()

    def outputs(self):
        return sum(sum(self.cluster.end_offsets(topic).values()) for topic in ("decisions", "dead-letters"))

    def reader(self):
        return Reader(Store(self.settings), PolicyLog(self.cluster))

    def expire(self):
        """Every settled task, taking its shard from the service for a moment."""
        brief = self.settings.model_copy(update={"settled_days": 1e-9})
        protocol = Protocol(Servers(Cluster(brief), Store(brief)), "tasks")
        for shard in recover(protocol, range(protocol.servers.shards)).values():
            try:
                for _ in expire(shard, lambda *_: None):
                    protocol.commit([shard])
            except FencedError:  # the service took it back first
                self.expire()
                return

    def wipe_redis(self):
        redis = Store(self.settings).client
        redis.delete(*redis.scan_iter(f"{self.settings.namespace}:*", 1000))

    def read(self, topic, count=0):
        """Everything on a topic, once it has this many records."""
        eventually(lambda: sum(self.cluster.end_offsets(topic).values()) >= count)
        batches = read(self.cluster, topic, self.cluster.first_offsets(topic), self.cluster.end_offsets(topic))
        return [json.loads(record.value()) for records in batches for record in records]

    def decisions(self, count=0):
        """In the order of their events within each partition."""
        return sorted(self.read("decisions", count), key=lambda output: list(map(int, output["id"].split("-")[1:])))
