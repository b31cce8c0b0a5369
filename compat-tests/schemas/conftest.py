"""A registry that the tests share, and clusters of their own."""

import pytest
from cli.command import Klamm
from clients.admin import unique
from cluster.conftest import new_cluster

from schemas.registry import Registry

__all__ = ["new_cluster"]


@pytest.fixture
def registry(broker):
    return Registry(broker)


@pytest.fixture
def klamm(broker):
    return Klamm(broker.address)


@pytest.fixture
def name():
    """For this test's subjects, topics and records."""
    return unique("name").replace("-", "_")
