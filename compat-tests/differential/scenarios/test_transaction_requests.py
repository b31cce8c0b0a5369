"""The coordinator's requests, with right and wrong fields."""

import pytest
from harness.calls import Topic, fetch
from harness.transactions import ABORT, COMMIT, TRANSACTION_KEY, describe_producers

from differential.versions import every_version

LONGEST_TIMEOUT_MS = 900_000


@every_version("FindCoordinator")
def test_find_coordinator(pair, version):
    for keys in (["id"], [""], ["a", "b", "a"], ["ü" * 300]):
        fields = {"key": keys[0], "coordinator_keys": keys, "key_type": TRANSACTION_KEY}
        pair.call("FindCoordinator", version, **fields)


@every_version("InitProducerId")
def test_init(pair, version):
    producer = pair.transactor(versions={"InitProducerId": version})
    for timeout in (0, -1, LONGEST_TIMEOUT_MS + 1, LONGEST_TIMEOUT_MS, 1, 0, 60_000):
        producer.init(transaction_timeout_ms=timeout)
        producer.describe()
    producer.init(producer_id=producer.producer_id)
    producer.init(producer_epoch=producer.epoch)
    producer.init(transactional_id="")
    pair.transactor("ü" * 300, versions=producer.versions).start().describe()


@pytest.mark.parametrize("protocol", [1, 2])
@pytest.mark.parametrize("own_epoch", [False, True])
def test_init_aborts_the_open_transaction(pair, protocol, own_epoch):
    topic, old = pair.topic(), pair.transactor(protocol=protocol).start()
    old.write(topic, b"old")
    new = old.but()
    for _ in range(2):
        new.bump() if own_epoch else new.init()
        new.describe()
    old.produce(topic)
    old.but().end(COMMIT)
    old.but().end(ABORT)
    new.start().write(topic, b"new")
    new.finish(COMMIT)
    fetch(pair, topic)
    describe_producers(pair, topic)


def test_a_bump_whose_reply_was_lost(pair):
    producer = pair.transactor().start()
    for _ in range(3):
        producer.but().bump()
    pair.transactor().start()
    producer.but().bump()
    producer.but(epoch=1).bump()


@pytest.mark.parametrize("protocol", [1, 2])
def test_timeout(pair, protocol):
    topic, producer = pair.topic(), pair.transactor(protocol=protocol, timeout_ms=4000).start()
    producer.write(topic, b"late")
    pair.wait_until(
        lambda probe: producer.but(caller=probe).describe()["transaction_state"] == "CompleteAbort",
        "the timeout",
    )
    producer.describe()
    fetch(pair, topic)
    producer.produce(topic)
    producer.add_partitions(topic)
    producer.but().end(COMMIT)
    producer.but().end(ABORT)
    producer.bump()
    producer.describe()


@every_version("AddPartitionsToTxn")
def test_add_partitions(pair, version):
    topic, other = pair.topic(partitions=3), pair.topic("other")
    producer = pair.transactor(versions={"AddPartitionsToTxn": version}).start()
    for topics in (
        {topic.name: [0, 3]},
        {topic.name: [0], pair.name("unknown"): [0]},
        {topic.name: [-1]},
        {"bad name": [0]},
        {topic.name: [2, 2]},
        {topic.name: [2]},
        {topic.name: [0, 2], other.name: [0]},
        {topic.name: []},
        {},
    ):
        producer.add_topics(topics)
        producer.describe()
    producer.but(id="").add_partitions(topic)
    producer.but(protocol=1).finish(COMMIT)
    for partition in range(3):
        fetch(pair, topic, partition=partition)


@pytest.mark.parametrize("version", [4, 5])
def test_verify_only(pair, version):
    topic = pair.topic(partitions=2)
    busy, idle = (pair.transactor(name, 1).start() for name in ("busy", "idle"))
    busy.add_partitions(topic)

    def verify(*producers):
        asked = [each.addition({topic.name: [0, 1]}) | {"verify_only": True} for each in producers]
        pair.call("AddPartitionsToTxn", version, transactions=asked)

    verify(busy, idle, busy.but(id=pair.name("unknown")))
    verify(busy.but(epoch=1), idle.but(producer_id=10**12))
    busy.describe()
    busy.finish(ABORT)
    verify(busy)


@every_version("AddOffsetsToTxn")
def test_add_offsets(pair, version):
    producer = pair.transactor(protocol=1, versions={"AddOffsetsToTxn": version}).start()
    for group in (pair.name("group"), pair.name("group"), "", "ü" * 300):
        producer.add_offsets(group)
        producer.describe()
    producer.but(id="").add_offsets("group")
    producer.finish(COMMIT)


@every_version("EndTxn")
def test_end(pair, version):
    topic = pair.topic()
    producer = pair.transactor(protocol=1, versions={"EndTxn": version}).start()
    producer.but(id="").end(COMMIT)
    for outcome in (COMMIT, ABORT):
        producer.add_partitions(topic)
        for each in (outcome, outcome, not outcome):
            producer.but().end(each)
        producer.end(outcome)
        producer.describe()
    fetch(pair, topic)


@pytest.mark.parametrize("protocol", [1, 2])
def test_a_topic_deleted_during_a_transaction(pair, protocol):
    doomed, kept = pair.topic("doomed"), pair.topic("kept")
    producer = pair.transactor(protocol=protocol).start()
    for topic in (doomed, kept):
        producer.write(topic, b"value")
    pair.call("DeleteTopics", 5, topic_names=[doomed.name], timeout_ms=30_000)
    producer.produce(Topic(doomed.name))
    producer.finish(COMMIT)
    fetch(pair, kept)
