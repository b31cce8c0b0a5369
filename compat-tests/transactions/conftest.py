"""Fixtures for the tests of transactional applications."""

import pytest
from applications.conftest import applications, new_app
from cluster.conftest import new_cluster, small_jvms
from durability.conftest import new_machine

__all__ = ["applications", "new_app", "new_cluster", "new_machine", "small_jvms"]

SETTINGS = {
    "min.insync.replicas": 2,
    # The brokers set these for a Streams group. Members of a classic group bring their own.
    **{f"group.streams.{each}session.timeout.ms": 6000 for each in ("", "min.")},
    **{f"group.streams.{each}heartbeat.interval.ms": 300 for each in ("", "min.")},
    "group.streams.initial.rebalance.delay.ms": 0,
}


@pytest.fixture
def cluster(new_cluster, kind):
    """Three combined nodes of the test's own."""
    # Kafka looks for transactions that have timed out only every ten seconds.
    brisk = {"transaction.abort.timed.out.transaction.cleanup.interval.ms": 1000}
    return new_cluster(SETTINGS | (brisk if kind == "kafka" else {})).start()
