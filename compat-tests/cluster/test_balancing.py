"""Brokers join, die and leave, and the cluster levels itself."""

import subprocess
import time
from collections import Counter

import pytest
from cli.command import Klamm
from cli.incidents import MIB, repeating
from harness import admin_calls, calls
from harness.cluster import wait_for
from harness.records import batch_of

from cluster.load import Load
from cluster.replicated import Replicated, create

pytestmark = pytest.mark.klamm_only
BRISK = {
    "balancer.delay.ms": 500,
    "leader.imbalance.check.interval.seconds": 1,
    "offsets.topic.num.partitions": 6,
}


def counts(cluster):
    """Replicas and leaders by broker, from plain Metadata."""
    with cluster.connect() as connection:
        topics = connection.call("Metadata", 12, topics=None)["topics"]
    partitions = [each for topic in topics for each in topic["partitions"]]
    replicas = Counter(id for each in partitions for id in each["replica_nodes"])
    return replicas, Counter(each["leader_id"] for each in partitions)


def wait_until_level(cluster, brokers):
    def is_level():
        with cluster.connect() as connection:
            is_still = not admin_calls.reassignments(connection)
        return is_still and all(
            set(count) == brokers and max(count.values()) - min(count.values()) <= 1
            for count in counts(cluster)
        )

    wait_for(is_level, f"level counts on {brokers}", 120)
    print(counts(cluster))


def test_a_broker_joins_and_is_decommissioned_under_load(new_cluster, random):
    cluster = new_cluster(BRISK, combined=0, brokers=3, controllers=1).start()
    klamm = Klamm(cluster.address)
    create(cluster, calls.new_topic("wide", 30, replication_factor=2))
    with Load(cluster, random, {"min.insync.replicas": "2"}) as load:
        load.run_a_while()
        newcomer = cluster.add()
        cluster.start(newcomer)
        assert "Nothing is left to move." in klamm.run("balance", "--wait")
        wait_until_level(cluster, {1, 2, 3, newcomer.id})
        load.run_a_while()

        assert "replicas off broker 2" in klamm.fails("broker", "decommission", 2)
        line = klamm.line(["broker", "decommission", 2, "--yes"])
        with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as command:
            assert any(b"Stop it now" in said for said in command.stderr)
            assert not any(count[2] for count in counts(cluster))
            load.run_a_while()
            assert cluster[2].stop() == 0
            assert command.communicate()[0] == b"Removed broker 2.\n"
        wait_until_level(cluster, {1, 3, newcomer.id})
        assert [each["id"] for each in klamm.json("status")["brokers"]] == [1, 3, newcomer.id]
        load.finish_and_check()


def test_a_dead_brokers_replicas_are_rebuilt(new_cluster):
    settings = BRISK | {"balancer.rebuild.after.ms": 2000}
    cluster = new_cluster(settings, combined=0, brokers=3, controllers=1).start()
    partition = Replicated(cluster, [1, 2])
    partition.write(b"a", b"b")
    cluster[1].kill()
    partition.wait_for_replicas(3, 2)
    partition.assert_whole_on([3])


def test_switched_off_it_shows_its_plan_and_only_drains(new_cluster):
    cluster = new_cluster(BRISK | {"balancer.enable": "false"}, combined=1).start()
    klamm = Klamm(cluster.address)
    create(cluster, calls.new_topic("t", 6))
    assert "keeps 6 replicas" in klamm.fails("broker", "drain", 1)
    klamm.run("broker", "drain", 1, "--cancel")
    assert "broker 2 is not registered" in klamm.fails("broker", "drain", 2)

    cluster.start(cluster.add())
    time.sleep(2)  # Well past the delay.
    plan = klamm.json("balance")
    assert [(it["replicas"], it["planned_replicas"]) for it in plan["brokers"]] == [(6, 3), (0, 3)]
    assert {(*it["from"], *it["to"], it["reason"]) for it in plan["planned"]} == {
        (1, 2, "replicas")
    }
    assert "balancer.enable is false" in klamm.fails("balance", "--wait")
    assert klamm.run("broker", "drain", 1) == "Broker 1 has no replicas.\n"
    wait_for(lambda: counts(cluster)[0] == {2: 6}, "the drain to show")

    klamm.run("broker", "drain", 1, "--cancel")
    with cluster.connect() as connection:
        admin_calls.set_config(connection, admin_calls.BROKER, "", "balancer.enable", "true")
    wait_until_level(cluster, {1, 2})


def test_a_move_is_throttled(new_cluster):
    cluster = new_cluster(BRISK | {"balancer.throttled.rate": 1}, combined=1).start()
    topic = create(cluster, calls.new_topic("t", 2))
    with cluster.connect() as connection:
        for number in range(40):
            batch = batch_of(bytes(500_000))
            assert calls.produce(connection, topic, batch, number % 2)["error_code"] == 0
        newcomer = cluster.add()
        cluster.start(newcomer)
        wait_for(lambda: admin_calls.reassignments(connection), "a move")
        time.sleep(3)
        assert admin_calls.reassignments(connection), "10 MB were copied at a byte a second"
        rate = "balancer.throttled.rate", "100000000"
        admin_calls.set_config(connection, admin_calls.BROKER, "", *rate)
    wait_until_level(cluster, {1, 2})


@pytest.mark.parametrize(("gap", "factor"), [("bytes", 1), ("bytes.per.second", 2)])
def test_two_heavy_partitions_are_parted_and_then_stay(new_cluster, gap, factor):
    """With a replica on each broker, only the leaders can change."""
    cluster = new_cluster(
        BRISK | {f"balancer.min.gap.{gap}": MIB // 4, "log.extent.bytes": MIB},
        combined=1,
        brokers=1,
    ).start()
    klamm = Klamm(cluster.address)
    klamm.run("topic", "create", "uneven", "--partitions", 4, "--replication-factor", factor)
    cluster.wait_for_isr("uneven")
    heavy = [index for index, it in enumerate(cluster.partitions("uneven")) if it.leader == 1]

    def write():
        for index in heavy:
            klamm.run("produce", "uneven", "-p", index, input=b"%0999d\n" % 0 * 500)
        time.sleep(0.2)

    def parted():
        now = [it.replicas for it in cluster.partitions("uneven")]
        return {now[index][0] for index in heavy} == {1, 2} and not klamm.json("balance")["moving"]

    with repeating(write):
        wait_for(parted, "a heavy partition on each broker", 180)
        wait_until_level(cluster, {1, 2})
        settled = [it.replicas for it in cluster.partitions("uneven")]
        time.sleep(3)
        assert [it.replicas for it in cluster.partitions("uneven")] == settled
    assert klamm.json("balance")["planned_count"] == 0
