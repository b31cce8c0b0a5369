"""A data directory that fills up, and one that fails."""

import os
import re
import shutil
import time
from itertools import cycle

import pytest
from cli.command import Klamm
from cluster.load import Load
from cluster.replicated import Replicated, create
from durability.clients import PARTITIONS
from durability.disk import Disk
from harness import calls
from harness.admin_calls import PREFERRED, election_request, reassignment
from harness.cluster import wait_for
from harness.codes import KAFKA_STORAGE_ERROR
from harness.records import MIB, Batch
from harness.storage_calls import log_dirs
from monitoring.metrics import Scrape

from lifecycle.directories import move, use_directories
from lifecycle.log import Log, keyed
from lifecycle.removals import REMOVALS, delete_topic
from lifecycle.settings import brisk
from lifecycle.space import allocated_bytes, noise, wait_until_below

DEFAULT_FLOOR = 256 * MIB
NEARLY_FULL, OFFLINE = "the data directory is nearly full", "the data directory is offline"


def fill(disk, ballast, free_bytes=128 * MIB):
    with ballast.open("wb") as file:
        os.posix_fallocate(file.fileno(), 0, shutil.disk_usage(disk).free - free_bytes)


def assert_advises(broker, news, directory, advice):
    def lines():
        return [each for each in broker.log.read_text().splitlines() if news in each]

    line = wait_for(lines, f'"{news}" in the log')[0]
    assert str(directory) in line and re.search(advice, line, re.IGNORECASE), line


def spread(cluster, topic, node, directories):
    """Gives each directory of the node a partition that it leads, and one that it follows."""
    with cluster.connect() as connection:
        others = [id for id in cluster.nodes if id != node.id]
        orders = {p: [node.id, *others] if p < 2 else [*others, node.id] for p in range(PARTITIONS)}
        topics = [reassignment(topic, orders)]
        connection.call("AlterPartitionReassignments", 1, topics=topics, timeout_ms=30_000)
        wait_for(
            lambda: [p.replicas for p in cluster.partitions(topic)] == [*orders.values()], "it"
        )
        cluster.wait_for_isr(topic)
        connection.call("ElectLeaders", 2, **election_request(PREFERRED, topic, orders))
    cluster.wait_for_partitions(topic, lambda each: each.leader == each.replicas[0], "leaders")
    move(node, topic, {p: directories[p % 2] for p in range(PARTITIONS)})


def wait_for_absence(cluster, topic, node, partitions):
    """Waits until the node is out of the ISR of just these partitions."""

    def absent():
        return {p for p, each in enumerate(cluster.partitions(topic)) if node.id not in each.isr}

    wait_for(lambda: absent() == partitions, f"{node} to leave {partitions}")


@pytest.mark.klamm_only
@pytest.mark.parametrize("remove", REMOVALS, ids=lambda each: each.__name__)
def test_a_full_broker_refuses_only_writes_until_there_is_room(
    small_disk, new_broker, random, remove
):
    broker = new_broker(brisk("klamm"))
    (directory,) = use_directories(broker, small_disk / "data")
    broker.start()
    kept, filler, bulk = Log.create(broker), Log.create(broker), noise(random, 10, 100_000)
    kept.write([keyed("before")])
    with filler.connect() as connection:
        calls.wait_for_coordinators(connection)
        acked = 0
        while not (reply := calls.produce(connection, filler.topic, bulk))["error_code"]:
            acked += 10
        assert (reply["error_code"], reply["base_offset"]) == (KAFKA_STORAGE_ERROR, -1)
        assert DEFAULT_FLOOR / 2 < shutil.disk_usage(small_disk).free < DEFAULT_FLOOR * 1.25
        assert_advises(broker, NEARLY_FULL, directory, "free|delete|retention")

        assert filler.end() == acked
        assert filler.fetch(acked - 1)["records"]
        kept.assert_holds_all_from(0)
        connection.call("OffsetCommit", 8, **calls.commit_request("group", kept.topic, {0: 1}))
        assert calls.committed(connection, "group") == {(kept.topic.name, 0): 1}

    remove(filler)
    after = Batch([keyed("after")])
    wait_for(lambda: kept.produce(after)["error_code"] == 0, "writes to resume")
    kept.written += after.records
    kept.assert_holds_all_from(0)
    assert OFFLINE not in broker.log.read_text()


@pytest.mark.klamm_only
@pytest.mark.parametrize("threshold", [512, -1], ids=["extents", "inline"])
def test_deleting_half_of_a_full_disk_frees_space_without_a_restart(
    small_disk, new_broker, random, threshold
):
    """The two topics' batches alternate, so no file is left without live ones. The reserve is
    enough for one compaction of RocksDB, and not for two."""
    settings = {"log.dir.min.free.bytes": 90 * MIB, "log.extent.threshold.bytes": threshold}
    broker = new_broker(brisk("klamm") | settings)
    use_directories(broker, small_disk / "data")
    kept, deleted = Log.create(broker.start()), Log.create(broker)
    batches = [noise(random, 1, 200_000) for _ in range(10)]
    with kept.connect() as connection:
        for log, batch in zip(cycle([kept, deleted]), cycle(batches)):
            if calls.produce(connection, log.topic, batch)["error_code"]:
                break
    end = kept.end()
    assert end * 200_000 > 80 * MIB

    delete_topic(deleted)
    wait_until_below(small_disk, end * 200_000 * 1.3 + 64 * MIB)
    wait_for(lambda: kept.produce(Batch([keyed("after")]))["error_code"] == 0, "writes to resume")
    assert len(kept.batches(0)) == end + 1
    assert OFFLINE not in broker.log.read_text()


@pytest.mark.klamm_only
def test_a_store_that_lacked_space_to_shrink_does_so_once_it_has_some(
    small_disk, new_broker, random
):
    """The records fill too few tables for RocksDB to begin a compaction of its own."""
    settings = {"log.dir.min.free.bytes": 100 * MIB, "log.extent.threshold.bytes": -1}
    broker, ballast = new_broker(brisk("klamm") | settings), small_disk / "ballast"
    (directory,) = use_directories(broker, small_disk / "data")
    kept, deleted = Log.create(broker.start()), Log.create(broker)
    with kept.connect() as connection:
        for log in [kept, deleted] * 35:
            reply = calls.produce(connection, log.topic, noise(random, 1, 200_000))
            assert reply["error_code"] == 0
    # A clean start leaves the extents nothing to hold, and the store nothing to flush.
    broker.stop()
    broker.start()
    wait_for(lambda: shutil.disk_usage(small_disk).used < 20 * MIB, "the extents to go")
    fill(small_disk, ballast, 18 * MIB)
    wait_for(lambda: Scrape([broker]).total("klamm_log_dir_free_bytes") < 21 * MIB, "a measurement")

    delete_topic(deleted)
    time.sleep(3)
    assert allocated_bytes(directory / "db") > 13 * MIB
    ballast.unlink()
    wait_until_below(directory / "db", 8 * MIB)
    assert len(kept.batches(0)) == 35


@pytest.mark.klamm_only
def test_retention_keeps_a_small_disk_from_filling(small_disk, new_broker, random):
    """Twice the disk's size goes through it, in batches of 16 KB that are sent one at a time."""
    broker = new_broker({"log.dir.min.free.bytes": 64 * MIB})
    use_directories(broker, small_disk / "data")
    log = Log.create(broker.start(), {"retention.bytes": str(64 * MIB)})
    request = calls.produce_request(log.topic, noise(random, 1, 16_000))
    with log.connect() as connection:
        for _ in range(2 * shutil.disk_usage(small_disk).total // 16_000):
            reply = connection.call("Produce", 12, **request)
            assert reply["responses"][0]["partition_responses"][0]["error_code"] == 0
    assert NEARLY_FULL not in broker.log.read_text()


@pytest.mark.klamm_only
def test_a_directory_fills_up_under_load(small_disk, new_cluster, random):
    cluster = new_cluster(brisk("klamm") | {"replica.lag.time.max.ms": 3000})
    node, ballast = cluster[1], small_disk / "ballast"
    directories = use_directories(node, node.data, small_disk / "data")
    with Load(cluster.start(), random) as load:
        spread(cluster, load.topic, node, directories)
        led, followed, spared = (Replicated(cluster, ids) for ids in ([1, 2], [2, 1], [1, 2]))
        for partition, place in (led, 1), (followed, 1), (spared, 0):
            partition.write(b"before")
            move(node, partition.name, {0: directories[place]})
        load.run_a_while()
        fill(small_disk, ballast)
        assert_advises(node, NEARLY_FULL, directories[1], "free|delete|retention")

        led.wait_for_leader(2)
        led.write(b"during")
        assert led.read() == led.written
        followed.write(b"during")
        followed.wait_for_isr(2)
        spared.write(b"during")
        assert (spared.state().leader, spared.state().isr) == (1, {1, 2})

        ballast.unlink()
        load.wait_until_replicated()
        load.finish_and_check()
    for partition in led, followed, spared:
        partition.write(b"after")
        partition.assert_whole_on([1, 2])
    assert OFFLINE not in node.log.read_text()


@pytest.mark.klamm_only
def test_a_full_broker_leads_nothing_that_others_can(small_disk, new_cluster):
    cluster = new_cluster({"leader.imbalance.check.interval.seconds": 1})
    node, ballast = cluster[1], small_disk / "ballast"
    use_directories(node, small_disk / "data")
    partition = Replicated(cluster.start(), [1, 2, 3])
    partition.write(b"before")
    fill(small_disk, ballast)
    cluster.wait_for_partitions(partition.name, lambda each: each.isr == {2, 3}, "the handover", 8)
    partition.write(b"during")

    create(cluster, calls.new_topic("pairs", 6, replication_factor=2))
    assert {id for each in cluster.partitions("pairs") for id in each.replicas} == {2, 3}
    create(cluster, calls.new_topic("everywhere", 6, replication_factor=3))
    assert [each.isr for each in cluster.partitions("everywhere")] == [{2, 3}] * 6

    ballast.unlink()
    partition.wait_for_leader(1)
    assert partition.read() == partition.written


@pytest.mark.klamm_only
def test_a_new_broker_with_a_small_disk_gets_what_fits(small_disk, new_cluster, random):
    """Its share by count would be 160 MB, and it has room for 80."""
    settings = {"balancer.delay.ms": 0, "log.dir.min.free.bytes": 16 * MIB}
    cluster, batch = new_cluster(settings, combined=1).start(), noise(random, 10, 100_000)
    topic = create(cluster, calls.new_topic("large", 32))
    with cluster.connect() as connection:
        for number in range(32 * 10):
            assert calls.produce(connection, topic, batch, number % 32)["error_code"] == 0
    newcomer = cluster.add()
    use_directories(newcomer, small_disk / "data")
    fill(small_disk, small_disk / "ballast", 96 * MIB)
    # A report of the partitions' sizes may be a second old.
    time.sleep(1.5)
    cluster.start(newcomer)

    Klamm(cluster.address).run("balance", "--wait")
    assert 0 < sum(newcomer.id in each.replicas for each in cluster.partitions("large")) < 8
    for index in range(32):
        with cluster.leader("large", index).connect() as connection:
            assert calls.produce(connection, topic, batch, index)["error_code"] == 0


@pytest.mark.klamm_only
def test_the_first_writes_take_little_of_the_free_space_that_was_reported(small_disk, new_broker):
    broker = new_broker()
    use_directories(broker, small_disk / "data")
    Log.create(broker.start()).write([keyed("first")])
    assert shutil.disk_usage(small_disk).used < 4 * MIB


def test_a_directory_fails_under_load(new_cluster, kind, shim, random):
    cluster = new_cluster(brisk(kind))
    node = cluster[1]
    disk = Disk(node.log.parent, shim, random)
    directories, node.env = use_directories(node, node.data, disk.root / "data"), disk.env()
    with Load(cluster.start(), random, {"flush.messages": "1"}) as load:
        spread(cluster, load.topic, node, directories)
        load.run_a_while()
        disk.begin("fail-syncs")
        wait_for_absence(cluster, load.topic, node, {1, 3})
        load.run_a_while()

        def offline_replicas():
            with cluster[2].connect() as connection:
                found = calls.describe_topic(connection, load.topic)["partitions"]
            return {each["partition_index"]: each["offline_replicas"] for each in found}

        wait_for(lambda: offline_replicas() == {0: [], 1: [1], 2: [], 3: [1]}, "offline replicas")
        leads = [each.leader == node.id for each in cluster.partitions(load.topic)]
        assert leads == [True, False, False, False]
        with node.connect() as connection:
            errors = {path: each["error_code"] for path, each in log_dirs(connection).items()}
        assert errors == {directories[0]: 0, directories[1]: KAFKA_STORAGE_ERROR}
        if kind == "klamm":
            assert_advises(node, OFFLINE, directories[1], "restart")

        node.kill()
        disk.lose_power()
        node.start()
        load.wait_until_replicated()
        spread(cluster, load.topic, node, directories)
        load.finish_and_check()
    shutil.rmtree(disk.root)
    shutil.rmtree(disk.state)


@pytest.mark.klamm_only
def test_a_node_stops_when_the_directory_with_its_metadata_fails(new_cluster, shim, random):
    cluster = new_cluster(brisk("klamm"))
    node = cluster[1]
    disk = Disk(node.log.parent, shim, random)
    use_directories(node, disk.root / "data", node.data)
    node.env = disk.env()
    with Load(cluster.start(), random) as load:
        load.run_a_while()
        load.wait_until_replicated()
        disk.begin("fail-syncs")
        assert node.wait_for_exit() > 0
        assert str(disk.root) in node.output()
        load.finish_and_check()
    shutil.rmtree(disk.root)
    shutil.rmtree(disk.state)
