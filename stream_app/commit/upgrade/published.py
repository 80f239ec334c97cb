"""What format 1 has published, although its Redis may not know it."""

import struct
from collections import defaultdict
from collections.abc import Mapping

import msgspec
import numpy as np

from stream_app.commit.servers import Servers
from stream_app.engine.record import Table
from stream_app.engine.state.layout import NO_LABEL, REASONS
from stream_app.kafka import read
from stream_app.kafka.cluster import Offsets
from stream_app.settings import Topic

DEAD = -1  # in place of a policy version
OUTPUT_TOPICS: tuple[Topic, ...] = ("decisions", "dead-letters")

_FIELDS = {
    "offset": "q",
    "policy_version": "i",
    "revision": "q",
    "reason": "b",
    "label": "h",
    "confidence": "f",
    "audit": "?",
}
OUTPUT = np.dtype([(name, f"<{code}") for name, code in _FIELDS.items()])
_pack = struct.Struct("<" + "".join(_FIELDS.values())).pack


class _Output(msgspec.Struct):
    """A decision, or a dead letter."""

    id: str
    queue: str | None = None
    policy_version: int = DEAD
    revision: int = 0
    action: str = ""
    reason: str = ""
    label: str | None = None
    confidence: float = 0
    audit: bool = False
    gold: bool = False


_decode = msgspec.json.Decoder(_Output).decode


def event_offset(output: bytes) -> int:
    return int(_decode(output).id.rpartition("-")[2])


class Published:
    def __init__(self, servers: Servers, marks: Mapping[Topic, Offsets]) -> None:
        """Reads the output topics from these offsets on."""
        cluster = servers.cluster
        self.reach: Offsets = {}  # of each partition, the offset after its last event that has an output
        self.truncated: Topic | None = None  # a topic that has dropped records beyond the marks
        rows: defaultdict[int, bytearray] = defaultdict(bytearray)
        for topic in OUTPUT_TOPICS:
            firsts, own = cluster.first_offsets(topic), marks.get(topic, {})
            if any(first > own.get(p, 0) for p, first in firsts.items()):
                self.truncated = topic
            starts = {p: max(first, own.get(p, 0)) for p, first in firsts.items()}
            for records in read(cluster, topic, starts, cluster.end_offsets(topic)):
                for record in records:
                    try:
                        output = _decode(record.value() or b"")
                        source, *position = output.id.split("-")
                        partition, offset = map(int, position)
                    except ValueError:
                        continue  # not ours
                    servers.check_source(source)
                    self.reach[partition] = max(self.reach.get(partition, 0), offset + 1)
                    rows[partition] += _row(servers, offset, output)
        self._outputs: dict[int, Table] = {}  # by partition, in the order of their events
        self._offsets: dict[int, Table] = {}
        while rows:
            partition, packed = rows.popitem()
            outputs = np.frombuffer(packed, OUTPUT)
            self._offsets[partition], places = np.unique(outputs["offset"], return_index=True)
            self._outputs[partition] = outputs[places]

    def find(self, partitions: list[int], offsets: list[int]) -> Table:
        """Each event's OUTPUT, whose policy version is 0 if it has none."""
        found, wanted = np.zeros(len(offsets), OUTPUT), np.array(offsets, int)
        for partition in set(partitions) & self._outputs.keys():
            known = self._offsets[partition]
            places = known.searchsorted(wanted).clip(max=len(known) - 1)
            own = (np.array(partitions) == partition) & (known[places] == wanted)
            found[own] = self._outputs[partition][places[own]]
        return found


def _row(servers: Servers, offset: int, output: _Output) -> bytes:
    if output.policy_version == DEAD:
        return _pack(offset, DEAD, 0, 0, 0, 0, False)
    rulebook = servers.rulebooks.at(output.queue or "", output.policy_version)
    label = NO_LABEL if output.gold and output.action == "stop" else rulebook.code(output.label)
    reason = REASONS.index(output.reason)
    return _pack(offset, output.policy_version, output.revision, reason, label, output.confidence, output.audit)
