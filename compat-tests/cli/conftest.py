"""One broker for the tests that need nothing special."""

import pytest
from harness.broker import Broker

from cli.command import Klamm
from cli.queues import LONE_WITH_QUEUES
from cli.witness import Witness


@pytest.fixture(scope="package")
def lone(tmp_path_factory):
    with Broker("klamm", tmp_path_factory.mktemp("cli"), LONE_WITH_QUEUES) as broker:
        yield broker
    assert "panicked" not in broker.log.read_text()


@pytest.fixture
def klamm(lone):
    return Klamm(lone.address)


@pytest.fixture(scope="package")
def witness(lone):
    return Witness(lone.address)


@pytest.fixture
def name(request):
    """For the test's own topic or group."""
    return request.node.name.replace("[", ".").replace("]", "")
