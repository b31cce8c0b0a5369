"""Fixtures of the monitoring tests."""

import pytest
from cluster.conftest import assert_no_panics, make_cluster

# Nothing moves unless a test moves it, and a busy machine gets no node fenced.
STEADY = {
    "auto.leader.rebalance.enable": "false",
    "balancer.enable": "false",
    "broker.session.timeout.ms": 120_000,
    "replica.lag.time.max.ms": 120_000,
    "offsets.topic.num.partitions": 6,
    "transaction.state.log.num.partitions": 3,
    "share.coordinator.state.topic.num.partitions": 3,
}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """Three nodes, which the tests of a file share."""
    with make_cluster("klamm", tmp_path_factory.mktemp("cluster"), STEADY) as running:
        yield running
    assert_no_panics(running)


@pytest.fixture
def lone(tmp_path):
    """Starts a cluster of one node, with extra settings."""
    made = []

    def start(settings=None):
        home = tmp_path / f"lone-{len(made)}"
        made.append(make_cluster("klamm", home, STEADY | (settings or {}), combined=1))
        return made[-1].start()

    yield start
    for each in made:
        each.close()
        assert_no_panics(each)
