"""DescribeProducers, DescribeTransactions, ListTransactions and the state topic."""

from harness import calls
from harness.records import Batch
from harness.transactions import ABORT, COMMIT, STATE_TOPIC

from differential.versions import every_version


def one_in_each_state(pair, topic):
    names = "empty", "ongoing", "committed", "aborted"
    _, ongoing, committed, aborted = all = [pair.transactor(name).start() for name in names]
    for producer in (committed, ongoing, aborted):
        producer.write(topic, b"a", b"b")
    ongoing.write(topic, b"c", partition=1)
    ongoing.stage(pair.name("group"), topic, {0: 1})
    committed.finish(COMMIT)
    aborted.finish(ABORT)
    return all


@every_version("DescribeProducers")
def test_describe_producers(pair, version):
    topic = pair.topic(partitions=3)
    one_in_each_state(pair, topic)
    idempotent = calls.init_producer(pair)["producer_id"]
    calls.produce(pair, topic, Batch(producer_id=idempotent, producer_epoch=0, base_sequence=0))
    for wanted in (
        {topic.name: [0, 1, 2, 3, -1]},
        {pair.name("unknown"): [0], "bad name": [0]},
        {topic.name: []},
        {},
    ):
        topics = [{"name": name, "partition_indexes": each} for name, each in wanted.items()]
        pair.call("DescribeProducers", version, topics=topics)


@every_version("DescribeTransactions")
def test_describe_transactions(pair, version):
    ids = [each.id for each in one_in_each_state(pair, pair.topic(partitions=2))]
    for wanted in (ids, [pair.name("unknown"), ""], [ids[0], ids[0]], []):
        pair.call("DescribeTransactions", version, transactional_ids=wanted)


@every_version("ListTransactions")
def test_list_transactions(pair, version):
    empty, ongoing, *_ = one_in_each_state(pair, pair.topic(partitions=2))
    for filters in (
        {},
        {"state_filters": ["Ongoing"]},
        {"state_filters": ["Empty", "CompleteAbort", "PrepareEpochFence", "Dead"]},
        {"state_filters": ["ongoing"]},
        {"state_filters": ["Nonsense", "CompleteCommit"]},
        {"producer_id_filters": [empty.producer_id, 10**12]},
        {"producer_id_filters": [empty.producer_id], "state_filters": ["Ongoing"]},
        {"duration_filter": 0, "producer_id_filters": [ongoing.producer_id]},
        {"duration_filter": 3_600_000},
        *({"transactional_id_pattern": each} for each in (".*ted", "ted", "", "(")),
    ):
        pair.call("ListTransactions", version, **filters)


def test_the_state_topic(pair):
    calls.describe_topic(pair, STATE_TOPIC)
    calls.produce(pair, calls.Topic(STATE_TOPIC), Batch())
    names = ["cleanup.policy", "compression.type", "segment.bytes"]
    resources = [{"resource_type": 2, "resource_name": STATE_TOPIC, "configuration_keys": names}]
    pair.call("DescribeConfigs", 4, resources=resources)
