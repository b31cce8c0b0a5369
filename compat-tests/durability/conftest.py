"""Fixtures for the crash tests."""

import shutil

import pytest
from cluster.conftest import new_cluster

from durability.disk import Disk
from durability.machine import Machine

__all__ = ["new_cluster"]


@pytest.fixture
def new_machine(new_broker, shim, random):
    """Makes brokers, not yet started, on disks that can lose power."""
    made = []

    def make(settings=None):
        broker = new_broker(settings)
        disk = Disk(broker.data.parent, shim, random, sets_synced_back=True)
        made.append(Machine(broker, disk))
        return made[-1]

    yield make
    for each in made:
        each.broker.kill()
        shutil.rmtree(each.disk.state)
