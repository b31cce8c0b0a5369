"""Fixtures for the tests of transactional applications."""

import subprocess
from pathlib import Path

import pytest
from cluster.conftest import new_cluster, small_jvms
from durability.conftest import new_machine

from transactions.process import App

__all__ = ["new_cluster", "new_machine", "small_jvms"]


@pytest.fixture
def cluster(new_cluster, kind):
    """Three combined nodes of the test's own."""
    # Kafka looks for transactions that have timed out only every ten seconds.
    brisk = {"transaction.abort.timed.out.transaction.cleanup.interval.ms": 1000}
    return new_cluster({"min.insync.replicas": 2} | (brisk if kind == "kafka" else {})).start()


@pytest.fixture(scope="session")
def applications():
    subprocess.run([Path(__file__).with_name("prepare")], check=True)


@pytest.fixture
def new_app(applications, tmp_path):
    """Makes processes, not yet started, from a name and the arguments of `./app`."""
    made = []

    def make(name, *arguments):
        made.append(App(tmp_path, name, *arguments))
        return made[-1]

    print(f"The applications' logs are in {tmp_path}")
    yield make
    for each in made:
        each.kill()
