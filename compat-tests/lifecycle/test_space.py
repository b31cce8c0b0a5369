"""The disk gets back what the records no longer need."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from clients.admin import unique
from cluster.replicated import create
from durability.disk import Disk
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
            # The small ones are inline, and the large ones are read from their extent.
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
    """With this threshold, klamm keeps all of these batches inside RocksDB."""
    inline = {"log.extent.threshold.bytes": 32768, "log.extent.bytes": 8 * MIB}
    broker = new_broker(brisk(kind) | (inline if kind == "klamm" else {})).start()
    busy, quiet = Log.create(broker, BUSY), Log.create(broker, UNSYNCED)
    batches = [noise(random, 140, 200) for _ in range(50)]
    with busy.connect() as connection:
        for number in range(100):
            quiet.write([keyed(number)])
            for batch in batches:
                assert calls.produce(connection, busy.topic, batch)["error_code"] == 0
    written = 100 * sum(map(len, batches))
    wait_until_below(broker.data / "extents", written / 8)
    assert allocated_bytes(broker.data) > written * 0.8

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


@pytest.mark.klamm_only
def test_disk_use_stays_bounded_while_syncs_are_slow(new_broker, shim, random):
    """The producer waits for no sync, and every extent holds records that are never removed."""
    extent_bytes, limit, quiet_partitions = 4 * MIB, 8 * MIB, 200
    broker = new_broker({"log.extent.bytes": extent_bytes})
    disk = Disk(broker.data.parent, shim, random)
    broker.data = broker.settings["log.dirs"] = disk.root / "data"
    busy = Log.create(broker.start(disk.env()), UNSYNCED | {"retention.bytes": str(limit)})
    with busy.connect() as connection:
        quiet = calls.create_served_topic(connection, "quiet", quiet_partitions, UNSYNCED)
        trickle = calls.produce_request(quiet, noise(random, 1, 600))["topic_data"]
        first = trickle[0]["partition_data"][0]
        trickle[0]["partition_data"] = [first | {"index": each} for each in range(quiet_partitions)]
        bulk = calls.produce_request(busy.topic, noise(random, 10, 100_000))["topic_data"]
        disk.begin("slow-syncs")
        peak = 0
        for number in range(100):
            topics = bulk + (trickle if number % 4 == 0 else [])
            reply = connection.call("Produce", 12, acks=-1, timeout_ms=60_000, topic_data=topics)
            assert reply["responses"][0]["partition_responses"][0]["error_code"] == 0
            peak = max(peak, allocated_bytes(broker.data))
            # Far faster than space is freed, but little arrives before retention notices.
            time.sleep(0.02)
    live = limit + 25 * quiet_partitions * 700
    print(f"peak {peak // MIB} MiB, live {live // MIB} MiB")
    assert peak < 1.3 * live + 8 * extent_bytes
