"""Fills logs on both brokers."""

from harness.calls import produce
from harness.records import YESTERDAY, Batch, Record, batch_of

BATCH = batch_of(b"a" * 100, b"b" * 100)
# Three batches, offsets 0 to 8. The greatest timestamp is in the middle of the second.
TIMES = [10, 30, 20], [40, 90, 50], [60, 80, 70]


def filled(pair, partitions=1):
    """A topic with three batches, offsets 0 to 5, in each partition."""
    topic = pair.topic(partitions=partitions)
    for partition in list(range(partitions)) * 3:
        produce(pair, topic, BATCH, partition)
    return topic


def produce_at(pair, topic, times, **options):
    produce(pair, topic, Batch([Record(timestamp=YESTERDAY + each) for each in times], **options))
