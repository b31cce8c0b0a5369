"""Fixtures for the tests of transactional applications."""

import pytest
from applications.conftest import applications, new_app
from cluster.conftest import new_cluster, small_jvms
from durability.conftest import new_machine

__all__ = ["applications", "new_app", "new_cluster", "new_machine", "small_jvms"]


@pytest.fixture
def cluster(new_cluster, kind):
    """Three combined nodes of the test's own."""
    # Kafka looks for transactions that have timed out only every ten seconds.
    brisk = {"transaction.abort.timed.out.transaction.cleanup.interval.ms": 1000}
    return new_cluster({"min.insync.replicas": 2} | (brisk if kind == "kafka" else {})).start()
