"""Brokers and clusters that look after their logs without delay."""

import functools
import shutil

import pytest
from cluster.conftest import assert_no_panics, make_cluster, new_cluster, small_jvms
from durability.conftest import new_machine
from harness.broker import Broker
from harness.records import MIB

from lifecycle.log import Log
from lifecycle.settings import brisk

__all__ = ["new_cluster", "new_machine", "small_jvms"]

# Just above the least that Kafka accepts.
SMALL_KEY_MAP = {"log.cleaner.dedupe.buffer.size": MIB + 1024}


@pytest.fixture(scope="package")
def broker(kind, tmp_path_factory, small_jvms):
    with Broker(kind, tmp_path_factory.mktemp("lifecycle"), brisk(kind) | SMALL_KEY_MAP) as running:
        yield running
    shutil.rmtree(running.data)
    assert "panicked" not in running.log.read_text()


@pytest.fixture
def new_log(broker):
    """Makes topics of one partition on the shared broker, from their settings."""
    return functools.partial(Log.create, broker)


@pytest.fixture(scope="module")
def shared_cluster(kind, tmp_path_factory):
    with make_cluster(kind, tmp_path_factory.mktemp("cluster"), brisk(kind)) as running:
        yield running
    assert_no_panics(running)


@pytest.fixture
def cluster(shared_cluster):
    """Three combined nodes, all up. Leaders move only if need be."""
    return shared_cluster.start()
