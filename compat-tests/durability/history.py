"""What clients sent and were told, and the checker that holds the broker's final state to it."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple


class Value(NamedTuple):
    """Names one record. Each producer counts from 0 in each partition."""

    producer: str
    partition: int
    sequence: int
    checksum: int = 0


class Placed(NamedTuple):
    partition: int
    offset: int
    value: Value


# Offsets by group and partition.
Commits = dict[tuple[str, int], int]


@dataclass
class History:
    sent: set[Value] = field(default_factory=set)
    acked: list[Placed] = field(default_factory=list)
    # librdkafka gives no offset when it infers an acknowledgement from that of a later batch.
    acked_without_offset: list[Value] = field(default_factory=list)
    consumed: list[Placed] = field(default_factory=list)
    commits_sent: Commits = field(default_factory=dict)
    commits_acked: Commits = field(default_factory=dict)


class Kind(Enum):
    NOTHING_ACKED = "the run proves nothing"
    LOST_WRITE = "an acked or once-read record is missing below the end of the log"
    UNSEEN_WRITE = "an acked or once-read record lies past the end of the log"
    INCONSISTENT_OFFSET = "a record is not at the offset that a client was given"
    DUPLICATE = "a record is stored twice"
    REORDER = "a producer's records are out of order"
    OFFSET_GAP = "offsets do not count up from 0"
    SEQUENCE_GAP = "a producer's record is stored without an earlier one"
    INVENTED_RECORD = "nobody sent this record to this partition"
    COMMIT_REGRESSION = "an acked offset commit is undone"
    INVENTED_COMMIT = "nobody committed this offset"
    ABORTED_READ = "a read_committed consumer got a record of an aborted transaction"
    TORN_TRANSACTION = "only a part of a transaction can be read"
    STALE_VALUE = "a compacted topic's last word on a key is not the last that was acked"
    SKIPPED_RECORD = "no member of a group got this record"
    DIVERGED = "two replicas in sync hold different records"
    CLIENT_ERROR = "a client showed its caller an error"


class Anomaly(NamedTuple):
    kind: Kind
    detail: object


def check(history: History, log: list[Placed], commits: Commits) -> list[Anomaly]:
    """`log` is every partition read to its end, and `commits` is what the broker now reports."""
    return [*check_records(history, log), *_check_commits(history, commits)]


def check_records(history: History, log: list[Placed]) -> Iterator[Anomaly]:
    if not history.acked:
        yield Anomaly(Kind.NOTHING_ACKED, "no record")
    yield from _check_promises(history, log)
    yield from _check_offsets(log)
    yield from _check_values(history, log)


def summary(anomalies: list[Anomaly]) -> str:
    first = {kind: detail for kind, detail in reversed(anomalies)}
    counts = Counter(kind for kind, _ in anomalies)
    return "\n".join(
        f"{count} x {kind.name} ({kind.value}), first: {first[kind]}"
        for kind, count in counts.items()
    )


def _check_promises(history: History, log: list[Placed]) -> Iterator[Anomaly]:
    stored = set(log)
    values = {each.value for each in log}
    last_offsets = {each.partition: each.offset for each in log}
    for promised in dict.fromkeys(history.acked + history.consumed):
        if promised in stored:
            continue
        if promised.value in values:
            yield Anomaly(Kind.INCONSISTENT_OFFSET, promised)
        elif promised.offset <= last_offsets.get(promised.partition, -1):
            yield Anomaly(Kind.LOST_WRITE, promised)
        else:
            yield Anomaly(Kind.UNSEEN_WRITE, promised)
    for value in history.acked_without_offset:
        if value not in values:
            yield Anomaly(Kind.UNSEEN_WRITE, value)


def _check_offsets(log: list[Placed]) -> Iterator[Anomaly]:
    expected: dict[int, int] = defaultdict(int)
    for each in log:
        if each.offset != expected[each.partition]:
            yield Anomaly(Kind.OFFSET_GAP, each)
        expected[each.partition] = each.offset + 1


def _check_values(history: History, log: list[Placed]) -> Iterator[Anomaly]:
    everything = {(v.producer, v.partition, v.sequence) for _, _, v in log}
    seen: set[Value] = set()
    highest: dict[tuple[str, int], int] = {}
    for each in log:
        producer, partition, sequence, _ = each.value
        if each.value not in history.sent or partition != each.partition:
            yield Anomaly(Kind.INVENTED_RECORD, each)
            continue
        if each.value in seen:
            yield Anomaly(Kind.DUPLICATE, each)
        elif sequence < highest.get((producer, partition), 0):
            yield Anomaly(Kind.REORDER, each)
        elif sequence > 0 and (producer, partition, sequence - 1) not in everything:
            yield Anomaly(Kind.SEQUENCE_GAP, each)
        seen.add(each.value)
        highest[producer, partition] = max(sequence, highest.get((producer, partition), 0))


def _check_commits(history: History, commits: Commits) -> Iterator[Anomaly]:
    if not history.commits_acked:
        yield Anomaly(Kind.NOTHING_ACKED, "no offset commit")
    for key, sent in history.commits_sent.items():
        acked, stored = history.commits_acked.get(key, -1), commits.get(key, -1)
        if stored < acked:
            yield Anomaly(Kind.COMMIT_REGRESSION, f"{key}: acked {acked}, stored {stored}")
        if stored > sent:
            yield Anomaly(Kind.INVENTED_COMMIT, f"{key}: sent {sent}, stored {stored}")
