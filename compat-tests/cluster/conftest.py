"""Clusters for one test, and one that the tests of a file share."""

import pytest
from harness.broker import LIGHT_JVM
from harness.cluster import Cluster

# Kafka by default waits nine seconds for a dead broker, and as long before it may register again.
KAFKA_SETTINGS = {"broker.session.timeout.ms": 4000, "broker.heartbeat.interval.ms": 300}
SMALL_JVM = LIGHT_JVM | {"KAFKA_HEAP_OPTS": "-Xmx400M"}
SHARED_SETTINGS = {
    "auto.leader.rebalance.enable": "false",
    "balancer.enable": "false",
    "replica.selector.class": "org.apache.kafka.common.replica.RackAwareReplicaSelector",
}


@pytest.fixture(scope="package", autouse=True)
def small_jvms():
    with pytest.MonkeyPatch.context() as patch:
        for name, value in SMALL_JVM.items():
            patch.setenv(name, value)
        yield


def make_cluster(kind, home, settings, **layout):
    print(f"The nodes' logs are in {home}")
    return Cluster(kind, home, (KAFKA_SETTINGS if kind == "kafka" else {}) | settings, **layout)


def assert_no_panics(cluster):
    logs = [node.log for node in cluster.nodes.values() if node.log.exists()]
    assert [log for log in logs if b"panicked" in log.read_bytes()] == []


@pytest.fixture
def new_cluster(kind, tmp_path):
    """Makes clusters of the test's own, not yet started. The default is three combined nodes."""
    made = []

    def make(settings=None, **layout):
        made.append(make_cluster(kind, tmp_path / f"cluster-{len(made)}", settings or {}, **layout))
        return made[-1]

    yield make
    for each in made:
        each.close()
    for each in made:
        assert_no_panics(each)


@pytest.fixture(scope="module")
def controllers():
    return 1


@pytest.fixture(scope="module")
def shared_cluster(kind, tmp_path_factory, controllers):
    home = tmp_path_factory.mktemp("cluster")
    shared = make_cluster(
        kind, home, SHARED_SETTINGS, combined=0, brokers=4, controllers=controllers
    )
    for node in shared.brokers:
        node.settings["broker.rack"] = f"rack-{node.id}"
    with shared:
        yield shared
    assert_no_panics(shared)


@pytest.fixture
def cluster(shared_cluster):
    """Brokers 1 to 4, each in its own rack, then the controllers. Leaders move only if need be."""
    for node in shared_cluster.nodes.values():
        if node.process and not node.is_up:
            assert node.paused, f"{node} has ended by itself"
            node.resume()
    return shared_cluster.start()
