"""The disk gets back what the records no longer need."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from clients.admin import unique
from cluster.replicated import create
from harness import calls
from harness.records import MIB, Batch

from lifecycle.log import Log, keyed
from lifecycle.removals import REMOVALS, delete_records, delete_topic, retention_by_time
from lifecycle.settings import EAGER, SMALL_SEGMENTS, UNSYNCED, brisk
from lifecycle.space import ALLOWANCE, allocated_bytes, noise, wait_until_below

# DeleteRecords and compaction leave Kafka's newest segment on disk.
BUSY = UNSYNCED | {"segment.bytes": str(32 * MIB)}


def compact(log):
    """All of the busy topic's batches have the same keys."""
    for setting, value in EAGER.items():
        log.configure(setting, value)


def write_together(connection, batches):
    """One request, so that the batches of these logs end up side by side."""
    topics = [calls.produce_request(log.topic, batch)["topic_data"][0] for log, batch in batches]
    reply = connection.call("Produce", 12, acks=-1, timeout_ms=30_000, topic_data=topics)
    assert not any(each["partition_responses"][0]["error_code"] for each in reply["responses"])


@pytest.mark.parametrize("remove", [*REMOVALS, compact], ids=lambda each: each.__name__)
def test_a_quiet_topic_does_not_pin_the_space_of_a_busy_one(new_broker, kind, random, remove):
    broker = new_broker(brisk(kind)).start()
    busy = Log.create(broker, BUSY)
    quiet, bulk = Log.create(broker, UNSYNCED), noise(random, 10, 100_000)
    with busy.connect() as connection:
        for number in range(600):
            # The large ones go to an extent even if they are committed by themselves.
            record = keyed(number, random.randbytes(100 if number % 10 else 40_000))
            write_together(connection, [(busy, bulk), (quiet, Batch([record]))])
            quiet.written.append(record)
    assert allocated_bytes(broker.data) > 2 * ALLOWANCE

    remove(busy)
    wait_until_below(broker.data, ALLOWANCE)
    quiet.assert_holds_all_from(0)
    broker.kill()
    broker.start()
    quiet.wait_until_served()
    quiet.assert_holds_all_from(0)


@pytest.mark.parametrize(
    "remove", [retention_by_time, delete_records, delete_topic], ids=lambda each: each.__name__
)
def test_the_space_of_tiny_records_comes_back(new_broker, kind, random, remove):
    """Each commit is too small for an extent, so klamm keeps all of this inside RocksDB."""
    broker = new_broker(brisk(kind)).start()
    busy, quiet = Log.create(broker, BUSY), Log.create(broker, UNSYNCED)
    batches = [noise(random, 140, 200) for _ in range(50)]
    with busy.connect() as connection:
        for number in range(100):
            quiet.write([keyed(number)])
            for batch in batches:
                assert calls.produce(connection, busy.topic, batch)["error_code"] == 0
    written = 100 * sum(map(len, batches))
    assert allocated_bytes(broker.data / "extents") < MIB
    assert allocated_bytes(broker.data) > written * 0.9

    remove(busy)
    wait_until_below(broker.data, written / 2)
    quiet.assert_holds_all_from(0)


def test_disk_use_levels_off_on_every_replica(new_cluster, kind, random):
    partitions, limit = 3, 20 * MIB
    bound = 1.5 * partitions * limit + ALLOWANCE
    assert 10 * partitions * limit > 1.5 * bound, "a broker that frees nothing must fail"
    cluster = new_cluster(brisk(kind)).start()
    configs = SMALL_SEGMENTS | {"retention.bytes": str(limit)}
    entry = calls.new_topic(unique("topic"), partitions, configs, replication_factor=3)
    topic, bulk = create(cluster, entry), noise(random, 10, 100_000)
    logs = [Log(cluster, topic, partition) for partition in range(partitions)]

    def write_the_limit(log):
        with log.connect() as connection:
            for _ in range(limit // len(bulk) + 1):
                assert calls.produce(connection, topic, bulk, log.partition)["error_code"] == 0

    with ThreadPoolExecutor() as pool:
        for _ in range(10):
            list(pool.map(write_the_limit, logs))
            print("MiB on each node:", [allocated_bytes(n.data) // MIB for n in cluster.brokers])
            for node in cluster.brokers:
                wait_until_below(node.data, bound)

    cluster.wait_for_isr(topic.name)
    for log in logs:
        calls.wait_until(lambda log=log: log.size() < limit + MIB, "retention", pause=0.05)
        assert len(log.batches(log.start())) * len(bulk) >= limit
