"""What a cluster guarantees, and admits to, when nobody has set anything."""

import pytest
from cli.command import Klamm
from cli.problems import await_status
from harness import admin_calls, calls
from harness.codes import NOT_ENOUGH_REPLICAS
from harness.records import batch_of
from monitoring.metrics import Scrape
from monitoring.routes import coordinator

from cluster.replicated import Replicated, create

pytestmark = pytest.mark.klamm_only
LOSS = "klamm_cluster_data_loss_partitions"


def min_isr(cluster, topic):
    with cluster.connect() as connection:
        return admin_calls.configs(connection, admin_calls.TOPIC, topic)["min.insync.replicas"]


def test_nothing_is_acknowledged_on_one_disk_of_three(new_cluster):
    cluster = new_cluster().start()
    coordinator(cluster, "group")
    partition, pair = Replicated(cluster, [3, 1, 2]), Replicated(cluster, [3, 1])
    topics = partition.name, calls.OFFSETS_TOPIC, pair.name
    assert [min_isr(cluster, each) for each in topics] == ["2", "2", "1"]
    partition.write(b"before")
    cluster[1].stop()
    partition.write(b"with two")
    cluster[2].stop()
    partition.wait_for_isr(3)
    assert partition.produce(batch_of(b"alone"))["error_code"] == NOT_ENOUGH_REPLICAS

    cluster[3].kill()
    cluster[3].wipe()
    cluster.start()
    partition.assert_whole_on([1, 2, 3])


def test_a_loss_is_reported_until_it_is_acknowledged(new_cluster):
    cluster = new_cluster().start()
    klamm = Klamm(cluster.address)
    partition = Replicated(cluster, [3, 1, 2], {"min.insync.replicas": "1"})
    for id in (1, 2):
        cluster[id].stop()
    partition.wait_for_isr(3)
    partition.write(b"on one disk")
    cluster[3].kill()
    cluster[3].wipe()
    cluster.start()
    partition.wait_for_isr()
    assert partition.read() == []
    assert (
        f"{partition.name}-0" in await_status(klamm, 4, {"records-lost"})["records-lost"]["summary"]
    )

    for node in cluster.nodes.values():
        node.kill()
    cluster.start()
    await_status(klamm, 4, {"records-lost"})
    assert Scrape(cluster.brokers).values(LOSS) == [1, 1, 1]
    assert "No problems found" in klamm.run("status", "--acknowledge-loss")
    calls.wait_until(lambda: Scrape(cluster.brokers).total(LOSS) == 0, "the metric to clear")


@pytest.mark.parametrize(("combined", "brokers", "controllers"), [(0, 1, 3), (1, 0, 2), (2, 0, 1)])
def test_the_default_factor_counts_only_brokers(new_cluster, combined, brokers, controllers):
    cluster = new_cluster(combined=combined, brokers=brokers, controllers=controllers).start()
    create(cluster, calls.new_topic("t", 1, replication_factor=-1))
    assert len(cluster.partition("t").replicas) == combined + brokers


def test_status_sees_a_stuck_drain_and_a_decommissioned_node(new_cluster):
    cluster = new_cluster({"balancer.delay.ms": 0}).start()
    klamm = Klamm(cluster.address)
    create(cluster, calls.new_topic("everywhere", 2, replication_factor=3))
    assert "keeps 2 replicas" in klamm.fails("broker", "drain", 3)
    stuck = await_status(klamm, 3, {"drain-stuck"})["drain-stuck"]
    assert stuck["summary"] == "Broker 3 is draining, but 2 replicas cannot leave it."

    klamm.run("topic", "delete", "everywhere", "--yes")
    cluster[3].stop()
    for problem in await_status(klamm, 3, {"broker-down", "controller-down"}).values():
        assert "start it" not in problem["advice"].lower()
    assert klamm.json("broker", "decommission", 3, "--yes")["voter"]
    await_status(klamm, 0, set())

    cluster.start()
    create(cluster, calls.new_topic("later", 6, replication_factor=-1))
    assert {id for each in cluster.partitions("later") for id in each.replicas} == {1, 2}
    planned = [each["planned_replicas"] for each in klamm.json("balance")["brokers"]]
    assert planned == [6, 6, 0]
