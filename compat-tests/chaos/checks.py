"""What each kind of topic must hold in the end, beyond or instead of `durability.history`."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

from confluent_kafka import AcknowledgeType
from durability.history import Anomaly, History, Kind, Placed, Value, check_records

from chaos.clients import is_tombstone, key_of
from chaos.share_group import Deliveries, Delivery

GAPS = {Kind.OFFSET_GAP, Kind.SEQUENCE_GAP}


def _without(kinds: set[Kind], anomalies: Iterable[Anomaly]) -> Iterator[Anomaly]:
    return (each for each in anomalies if each.kind not in kinds)


def check_plain(history: History, log: list[Placed]) -> Iterator[Anomaly]:
    """A write that failed may be missing, or may have arrived after later ones."""
    failed = set(log) - set(history.acked)
    for each in _without({Kind.SEQUENCE_GAP}, check_records(history, log)):
        if not (each.kind == Kind.REORDER and each.detail in failed):
            yield each


def check_retained(
    history: History, log: list[Placed], sizes: dict[int, int], limit_bytes: int
) -> Iterator[Anomaly]:
    """Each partition is the end of what was acked, and has lost no more than retention may take.

    `sizes` are the bytes that the partitions hold.
    """
    starts = {each.partition: each.offset for each in reversed(log)}
    for partition, start in starts.items():
        if start > 0 and sizes[partition] < limit_bytes:
            yield Anomaly(Kind.LOST_WRITE, f"partition {partition} has {sizes[partition]} bytes")
    acked = [each for each in history.acked if each.offset >= starts.get(each.partition, 0)]
    kept = replace(history, acked=acked, acked_without_offset=[])
    for each in check_records(kept, log):
        record = each.detail
        is_first = isinstance(record, Placed) and record.offset == starts.get(record.partition)
        if not (each.kind in GAPS and is_first):
            yield each


def check_compacted(history: History, log: list[Placed]) -> Iterator[Anomaly]:
    """All that was sent is acked. Each key ends as it was last written, and no record has moved."""
    stored = {each.value for each in log}
    unmoved = replace(history, acked_without_offset=[])
    unmoved.acked = [each for each in history.acked if each.value in stored]
    yield from _without(GAPS, check_records(unmoved, log))
    found = {key_of(each.value): each.value for each in log}
    for key, last in {key_of(value): value for value in sorted(history.sent)}.items():
        if found.get(key) != last and not (is_tombstone(last) and key not in found):
            yield Anomaly(Kind.STALE_VALUE, f"{last} was acked, but {found.get(key)} is stored")


def check_transactions(
    history: History, transactions: list[tuple[list[Value], bool | None]], log: list[Placed]
) -> Iterator[Anomaly]:
    """`log` is what a read_committed consumer gets."""
    # Markers and aborted records leave gaps, and a commit gives no offsets.
    yield from _without(GAPS | {Kind.NOTHING_ACKED}, check_records(history, log))
    if not any(committed for _, committed in transactions):
        yield Anomaly(Kind.NOTHING_ACKED, "no transaction")
    stored = {each.value for each in log}
    for values, committed in transactions:
        found = stored.intersection(values)
        if found and committed is False:
            yield Anomaly(Kind.ABORTED_READ, values)
        elif found and len(found) < len(values):
            yield Anomaly(Kind.TORN_TRANSACTION, values)
        elif committed and not found:
            yield Anomaly(Kind.LOST_WRITE, values)


def _is_delivered_after(confirmed: Delivery, received: list[Delivery]) -> bool:
    if not confirmed.may_repeat and [each.number for each in received].count(confirmed.number) > 1:
        return True
    return any(each.number > confirmed.number or each.time >= confirmed.time for each in received)


def check_queue(
    deliveries: Deliveries, log: list[Placed], dead_letters: set[Value]
) -> Iterator[Anomaly]:
    """Each record is accepted or has a dead letter, and a confirmed answer stands.

    A delivery can arrive long after it was made, so their order is that of their numbers. Where
    a failover may repeat a number, the times decide.
    """
    if not deliveries.confirmed:
        yield Anomaly(Kind.NOTHING_ACKED, "no delivery")
    given_up = {each.record.value for each in deliveries.confirmed if each.gives_up}
    for value in sorted(given_up - dead_letters):
        yield Anomaly(Kind.LOST_WRITE, f"{value} was given up, but has no dead letter")
    stored = {each.value for each in log}
    for value in sorted(stored - deliveries.accepted() - dead_letters - given_up):
        yield Anomaly(Kind.SKIPPED_RECORD, f"{value} is neither accepted nor a dead letter")

    received = defaultdict(list)
    for each in deliveries.received:
        received[each.record].append(each)
    for each in deliveries.confirmed:
        is_accepted = each.answer == AcknowledgeType.ACCEPT
        if (is_accepted or each.gives_up) and _is_delivered_after(each, received[each.record]):
            detail = f"{each} was confirmed, but there were {received[each.record]}"
            yield Anomaly(Kind.COMMIT_REGRESSION, detail)
        if is_accepted and each.record.value in dead_letters:
            yield Anomaly(Kind.COMMIT_REGRESSION, f"{each} was confirmed, but has a dead letter")
