"""Fixtures for the crash tests. TEST_SEED repeats a run's random choices, though not its timing."""

import os
import shutil
from random import Random

import pytest

from durability.disk import Disk, build_shim
from durability.machine import Machine


@pytest.fixture(scope="session")
def shim(tmp_path_factory):
    return build_shim(tmp_path_factory.mktemp("shim"))


@pytest.fixture
def random():
    seed = int(os.environ.get("TEST_SEED") or Random().getrandbits(32))
    print(f"TEST_SEED={seed}")
    return Random(seed)


@pytest.fixture
def new_machine(new_broker, shim, random):
    """Makes brokers, not yet started, on disks that can lose power."""
    made = []

    def make(settings=None):
        broker = new_broker(settings)
        made.append(Machine(broker, Disk(broker.data.parent, shim, random)))
        return made[-1]

    yield make
    for each in made:
        each.broker.kill()
        shutil.rmtree(each.disk.state)
