"""Each transactional request in each state, from the rightful producer and from wrong ones."""

import itertools

import pytest
from harness.calls import fetch
from harness.transactions import ABORT, COMMIT, protocol_of

from differential.versions import every_version

STRANGER = 10**12


def states(producer, topic, group):
    """Takes the producer through its states, and stops in each."""

    def work():
        producer.write(topic, b"value")
        producer.stage(group, topic, {0: 1})

    yield "empty"
    work()
    yield "ongoing"
    producer.finish(COMMIT)
    yield "committed"
    work()
    producer.finish(ABORT)
    yield "aborted"
    producer.bump()
    yield "bumped"
    work()
    producer.start()
    yield "taken over"


def in_every_state(pair, api, version, request):
    """Sends `request(producer, topic, group)`. Whatever it changes, the next case starts afresh."""
    topic, group = pair.topic(partitions=2), pair.name("group")
    numbers = itertools.count()

    def prepared(state):
        producer = pair.transactor(f"id{next(numbers)}", protocol_of(api, version))
        producer.start().start().start()
        assert state in states(producer, topic, group)
        return producer

    for state in ("empty", "ongoing", "committed", "aborted", "bumped", "taken over"):
        producer = prepared(state)
        for changes in (
            lambda _: {"producer_id": STRANGER},
            lambda own: {"epoch": own.epoch + 1},
            lambda own: {"epoch": own.epoch - 2},
            lambda own: {"epoch": own.epoch - 1},
            lambda own: {"id": f"{own.id}-unknown"},
            lambda _: {},
        ):
            before = producer.describe()
            sender = producer.but(versions={api: version}, **changes(producer))
            request(sender, topic, group)
            producer.sequences = sender.sequences or producer.sequences
            if producer.describe() != before and changes(producer):
                producer = prepared(state)
    for partition in (0, 1):
        fetch(pair, topic, partition=partition)


@every_version("InitProducerId")
def test_bump(pair, version):
    in_every_state(pair, "InitProducerId", version, lambda sender, *_: sender.bump())


@every_version("AddPartitionsToTxn")
def test_add_partitions(pair, version):
    in_every_state(
        pair, "AddPartitionsToTxn", version, lambda sender, to, _: sender.add_partitions(to, [1])
    )


@every_version("AddOffsetsToTxn")
def test_add_offsets(pair, version):
    in_every_state(
        pair, "AddOffsetsToTxn", version, lambda sender, _, group: sender.add_offsets(group + "2")
    )


@every_version("EndTxn")
def test_commit(pair, version):
    in_every_state(pair, "EndTxn", version, lambda sender, *_: sender.end(COMMIT))


@every_version("EndTxn")
def test_abort(pair, version):
    in_every_state(pair, "EndTxn", version, lambda sender, *_: sender.end(ABORT))


@every_version("TxnOffsetCommit")
def test_commit_offsets(pair, version):
    def commit(sender, topic, group):
        for each in (group, group + "2"):
            sender.commit_offsets(each, topic, {0: 2})

    in_every_state(pair, "TxnOffsetCommit", version, commit)


@pytest.mark.parametrize("version", [3, 10, 11, 12, 13])
def test_produce(pair, version):
    def produce(sender, topic, _):
        for partition in (0, 1):
            sender.produce(topic, partition=partition)

    in_every_state(pair, "Produce", version, produce)
