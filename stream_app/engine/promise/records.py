"""The promise's part of a queue's arrays."""

from typing import Annotated

from stream_app.engine.record import Array, Float32, Int8, Record, UInt8

GRADES = 6  # from 1, for the least sure labels that may be certified
ANSWER_BINS = 12  # of a task's number of answers, which widen with it
UNGRADED, ESCALATION = 0, -1  # in place of a grade: too unsure to be certified, and sent to an expert to decide


class Certificate(Record):
    target: float  # that the audits were counted against
    # By grade, for the labels of that grade or a higher one:
    audits: Annotated[Array[Float32], GRADES + 1]
    wrong: Annotated[Array[Float32], GRADES + 1]
    audited_weakness: Annotated[Array[Float32], GRADES + 1]
    labels: Annotated[Array[Float32], GRADES + 1]
    doubt: Annotated[Array[Float32], GRADES + 1]
    weakness: Annotated[Array[Float32], GRADES + 1]
    audited_answers: Annotated[Array[UInt8], GRADES + 1, ANSWER_BINS]  # the audits by bin, up to as many as are needed
    familiar: Annotated[Array[Int8], 2]  # the first and the last bin that the certified labels' audits speak for
    unfamiliar: Float32  # the share of the latest such labels that lay outside
    suspicion: Float32  # a CUSUM, in nats, that the certified labels have got much worse
    proven: Int8  # the lowest grade that is certified, or UNGRADED
    covering: bool  # labels that are unlike the audited ones are audited
    sought: Int8  # the lowest grade that further audits are drawn from
    audit_chance: Float32  # of such a label
    slack: Float32  # the log-odds by which ample evidence lowers the bar


class AuditLog(Record):
    asked: int
    returned: int
    newest: int  # a serial number
    asked_before: int  # audits up to this number were drawn under an earlier policy
    stops: int  # under this policy
    stops_covered: int  # when an audit last came back
    passed_over: float  # audits that are still out, although later ones are in
    written_off: float  # those that are no longer waited for
    neglect: float  # the share of the latest audits that came back after a gap


class Ledger(Record):
    """A label's weight is the number of unchecked labels that its audit would stand for."""

    labels: float
    errors: float
    doubt: float
    checked_doubt: float
    weight: float
    weighted_doubt: float
