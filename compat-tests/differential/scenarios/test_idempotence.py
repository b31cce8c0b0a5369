"""InitProducerId, and the sequence numbers of idempotent producers."""

import pytest
from harness.calls import fetch, init_producer, produce
from harness.records import Batch, Record

from differential.versions import every_version

LAST_SEQUENCE = 2**31 - 1


def producer(pair, topic, producer_id=None):
    """A function that sends a batch from a new producer."""
    if producer_id is None:
        producer_id = init_producer(pair)["producer_id"]

    def send(sequence, count=1, epoch=0, partition=0, **options):
        batch = Batch([Record()] * count, "none", producer_id, epoch, sequence, **options)
        produce(pair, topic, batch, partition)

    return send


@every_version("InitProducerId")
def test_init_producer_id(pair, version):
    def init(**fields):
        request = {"transactional_id": None, "transaction_timeout_ms": 60_000} | fields
        return pair.call("InitProducerId", version, **request)

    first = init()["producer_id"]
    init(transaction_timeout_ms=-1)
    init(producer_id=first, producer_epoch=0)
    init(producer_id=first)
    init(producer_epoch=3)
    init(transactional_id="")


def test_duplicates(pair):
    topic = pair.topic()
    send = producer(pair, topic)
    for sequence in range(0, 14, 2):
        send(sequence, 2)
    for sequence in range(0, 14, 2):
        send(sequence, 2)
    send(12, 1)
    send(12, 3)
    send(13, 1)
    send(12, 2, crc=1)
    fetch(pair, topic)


def test_duplicate_with_the_brokers_clock(pair):
    send = producer(pair, pair.topic(configs={"message.timestamp.type": "LogAppendTime"}))
    send(0)
    send(0)


def test_gaps(pair):
    topic = pair.topic(partitions=2)
    send, other = producer(pair, topic), producer(pair, topic)
    send(0, 3)
    send(4)
    send(-2)
    other(0)
    send(0, partition=1)
    send(3)
    send(4, crc=1)
    send(5)
    send(4)
    fetch(pair, topic)


def test_epochs(pair):
    topic = pair.topic()
    send = producer(pair, topic)
    send(0)
    send(1, epoch=1)
    send(0, epoch=1)
    send(0, epoch=0)
    send(1, epoch=0)
    send(1, epoch=1)
    send(0, epoch=32767)
    send(0, epoch=-1)
    fetch(pair, topic)


@pytest.mark.parametrize("empty", [True, False])
@pytest.mark.parametrize("epoch", [0, 4])
def test_unknown_producer(pair, empty, epoch):
    topic = pair.topic()
    if not empty:
        produce(pair, topic, Batch())
    send = producer(pair, topic, producer_id=10**12)
    for sequence in (7, 8, 0):
        send(sequence, epoch=epoch)
    fetch(pair, topic)


def test_sequences_wrap(pair):
    topic = pair.topic()
    produce(pair, topic, Batch())
    at_the_edge, across = producer(pair, topic), producer(pair, topic)
    at_the_edge(LAST_SEQUENCE)
    at_the_edge(0)
    across(LAST_SEQUENCE - 1, 4)
    across(LAST_SEQUENCE - 1, 4)
    across(0)
    across(2)
    fetch(pair, topic)
