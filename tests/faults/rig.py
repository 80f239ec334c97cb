"""Real servers, some instances and a platform, and each fault that can be done to them."""

import random
import signal
import time
import uuid
from contextlib import ExitStack, suppress

from confluent_kafka.admin import AdminClient, NewPartitions

from stream_app import Policy
from stream_app.commit.rebuild import rebuild
from stream_app.engine.warm_up import compile_engine
from stream_app.errors import ServerError
from stream_app.settings import Settings
from stream_app.store import Store, progress
from tests.faults.audit import Audit
from tests.faults.crowd import LABELS, Platform
from tests.faults.instance import MODEL_STEPS, STEPS, Instance
from tests.servers.client import Client
from tests.servers.process import eventually
from tests.servers.real import Redis

POLICY = Policy(labels=LABELS, target=0.98, max_answers=9)
SESSION_SECONDS = 3  # below what the settings allow, so that a dead instance is missed sooner
BROKER = {"group.min.session.timeout.ms": 1000, "broker.session.timeout.ms": 3000, "broker.heartbeat.interval.ms": 500}


class Rig(ExitStack):
    def __init__(
        self, folder, kafka, seed=0, answers_per_second=300, instances=2, outage_seconds=12, without=None, redis=Redis
    ):
        super().__init__()
        self.folder, self.kafka, self.outage_seconds = folder, kafka, outage_seconds
        self.random = random.Random(seed)
        self.redis = self.enter_context(redis(folder))
        settings = Settings(kafka=kafka.address, redis=self.redis.url, namespace=uuid.uuid4().hex[:8], partitions=4)
        self.settings = settings.model_copy(update={"session_seconds": SESSION_SECONDS})
        client = Client(self.settings)
        client.set_policy(POLICY)
        compile_engine()  # or every instance would compile it
        self.cluster, self.store = client.cluster, Store(self.settings)
        self.instances = [Instance(self.settings, folder / f"instance-{n}.log", without) for n in range(instances)]
        for instance in self.instances:
            instance.start()
            self.callback(instance.kill)
        self.platform = Platform(self.cluster, seed, answers_per_second)
        self.platform.start()
        self.callback(self._abandon)

    def inflict(self, fault):
        """And wait until every partition has moved on."""
        self.catch_up()
        method, *arguments = (FAULTS | FAILOVERS)[fault]
        method(self, *arguments)
        self.catch_up()

    def catch_up(self, patience=300):
        ends = self.cluster.end_offsets("events")
        eventually(lambda: self._has_reached(ends), patience)

    def _has_reached(self, ends):
        for instance in self.instances:
            assert instance.process.is_alive(), f"an instance ended by itself:\n{instance.log.read_text()[-3000:]}"
        if not all(instance.ready for instance in self.instances):
            return False
        with suppress(ServerError):
            return not any(progress.lag(self.store, ends).values()) and progress.await_learning(self.store)

    def audit(self, patience=60):
        self.platform.closing = True
        self.platform.join(patience)
        self._abandon()
        with suppress(AssertionError):  # the audit says what is missing
            self.catch_up(patience)
        for instance in self.instances:
            instance.process.terminate()
            instance.process.join()
        return Audit(self.cluster, self.store, self.platform)

    def audit_a_rebuild(self):
        """After `audit`: the whole history, with all that the faults left in it."""
        published = self.cluster.end_offsets("decisions")
        self.flush_redis()
        rebuild(self.settings)
        assert self.cluster.end_offsets("decisions") == published
        return Audit(self.cluster, self.store, self.platform)

    def _abandon(self):
        self.platform.abandoned = True
        self.platform.join()

    def _spring(self, action, step):
        victim = self.random.choice(self.instances)
        if step in MODEL_STEPS:  # only one of them owns the queue's model
            victim = eventually(lambda: next(filter(self._owns_model, self.instances), None))
        victim.arm(action, step)
        eventually(lambda: victim.sprung)
        return victim

    def _owns_model(self, instance):
        instance.arm("pass", MODEL_STEPS[0])
        time.sleep(1)
        sprung = instance.sprung
        instance.disarm()
        return sprung

    def _restart(self, instance):
        instance.process.join(30)
        assert instance.process.exitcode is not None, "the instance did not end"
        instance.start()

    def kill_at(self, step):
        self._restart(self._spring("kill", step))

    def kill_at_random(self):
        time.sleep(self.random.random())
        victim = self.random.choice(self.instances)
        victim.kill()
        victim.start()

    def freeze_at(self, step):
        """Until the others have taken over its partitions, and gone on."""
        victim = self._spring("freeze", step)
        time.sleep(SESSION_SECONDS)
        self.catch_up()
        victim.signal(signal.SIGCONT)
        time.sleep(1)

    def raise_at(self, step):
        victim = self._spring("raise", step)
        victim.process.join(30)
        assert victim.process.exitcode == 1
        victim.start()

    def lose_reply(self):
        self._spring("lose the reply", "after the commit")

    def leave_and_join(self):
        leaver = self.random.choice(self.instances)
        leaver.signal(signal.SIGTERM)
        leaver.process.join(30)
        assert leaver.process.exitcode in (0, -signal.SIGTERM)
        leaver.start()

    def restart_broker(self, how):
        getattr(self.kafka, how)()
        self.kafka.start()
        self.cluster.create_topics()  # which waits for their leaders

    def fail_over_broker(self):
        """The leader of the first partition of events dies, and the service must go on without it."""
        events = self.settings.topic("events")
        admin = AdminClient(self.cluster.config)

        def partitions():
            return admin.list_topics(events, timeout=30).topics[events].partitions

        eventually(lambda: all(len(partition.isrs) == 3 for partition in partitions().values()))
        victim = self.kafka.nodes[partitions()[0].leader - 1]
        victim.kill()
        time.sleep(2 * SESSION_SECONDS)
        self.cluster.create_topics()
        self.catch_up()
        victim.start()

    def fail_over_redis(self):
        self.redis.fail_over(self.random, self.catch_up)

    def add_partition(self):
        admin, count = AdminClient(self.cluster.config), len(self.platform.partitions) + 1
        (added,) = admin.create_partitions([NewPartitions(self.settings.topic("events"), count)]).values()
        added.result()
        eventually(lambda: len(self.cluster.partitions("events")) == count)
        self.cluster.create_topics()
        self.platform.use_partitions(count)
        time.sleep(1)

    def restart_redis(self):
        self.store.client.shutdown(save=True)
        self.redis.process.wait()
        self.redis.start()

    def silence_redis(self):
        """What was sent meanwhile is carried out when it wakes, long after its sender gave up."""
        self.redis.process.send_signal(signal.SIGSTOP)
        time.sleep(self.outage_seconds)
        self.redis.process.send_signal(signal.SIGCONT)

    def exhaust_redis(self):
        self.store.client.config_set("maxmemory", 1)
        time.sleep(2)
        self.store.client.config_set("maxmemory", 0)

    def _has_saved(self):
        state = self.store.client.info("persistence")
        return not (state["rdb_bgsave_in_progress"] or state["aof_rewrite_in_progress"])

    def roll_back_redis(self):
        self.store.client.bgsave()  # a large state takes longer than the client waits
        eventually(self._has_saved)
        time.sleep(self.random.uniform(1, 3))
        self.catch_up()
        self.redis.kill()
        self.redis.start()

    def kill_in_restore(self):
        for instance in self.instances:
            instance.arm("kill", "in a restore")
        self.roll_back_redis()
        eventually(lambda: any(instance.sprung for instance in self.instances))
        for instance in self.instances:
            instance.disarm()
        time.sleep(0.5)
        for instance in self.instances:
            if not instance.process.is_alive():
                instance.start()

    def flush_redis(self):
        self.store.client.flushall()

    def rebuild(self):
        for instance in self.instances:
            instance.kill()
        self.flush_redis()
        rebuild(self.settings)
        for instance in self.instances:
            instance.start()


FAULTS = {
    "Redis is flushed": (Rig.flush_redis,),
    "Redis is rebuilt": (Rig.rebuild,),
    **{f"kill -9 {step}": (Rig.kill_at, step) for step in (*STEPS, *MODEL_STEPS)},
    "kill -9 in a restore": (Rig.kill_in_restore,),
    "kill -9 at random": (Rig.kill_at_random,),
    **{f"freeze {step}": (Rig.freeze_at, step) for step in (*STEPS[:3], MODEL_STEPS[0])},
    "an exception after the commit": (Rig.raise_at, "after the commit"),
    "a commit's reply is lost": (Rig.lose_reply,),
    "an instance leaves and joins": (Rig.leave_and_join,),
    "the broker restarts": (Rig.restart_broker, "stop"),
    "the broker is killed": (Rig.restart_broker, "kill"),
    "a partition is added": (Rig.add_partition,),
    "Redis restarts": (Rig.restart_redis,),
    "Redis is unreachable": (Rig.silence_redis,),
    "Redis is out of memory": (Rig.exhaust_redis,),
    "Redis goes back to a snapshot": (Rig.roll_back_redis,),
}
FAILOVERS = {
    "a broker among three dies": (Rig.fail_over_broker,),
    "a primary of Redis dies": (Rig.fail_over_redis,),
}
