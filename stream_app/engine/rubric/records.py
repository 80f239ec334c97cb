"""What a rubric's kernels are given and give back, for each event and part."""

from stream_app.engine.record import Int8, Int16, Record, UInt8

SILENT = -2  # in place of a label: the event says nothing about this part
DOES_NOT_APPLY = 0  # the first label of a part with a condition
RIGHT, WRONG = 0, 1  # the whole's labels
IDLE, OPEN, ENOUGH, CERTIFIED = range(4)  # a part's standing; the first where it does not apply


class Reply(Record):
    label: Int16
    second: Int16
    lead: UInt8
    second_lead: UInt8
    swapped: bool


class Finding(Record):
    label: Int16
    standing: Int8
    confidence: float
