"""Brokers that tier to SeaweedFS through a proxy, or to a directory that a test can look into."""

from pathlib import Path

import pytest
from cli.command import Klamm
from harness.cluster import Cluster
from harness.share import ONE_STATE_REPLICA
from harness.transactions import ONE_REPLICA
from harness.wire import Connection

from tiering.seaweed import Proxy, Seaweed, credentials
from tiering.tiers import BRISK

LONE = BRISK | ONE_REPLICA | ONE_STATE_REPLICA


def pytest_itemcollected(item):
    if item.path.is_relative_to(Path(__file__).parent):
        item.add_marker(pytest.mark.klamm_only)


@pytest.fixture(scope="package")
def seaweed(tmp_path_factory):
    with Seaweed(tmp_path_factory.mktemp("s3") / "seaweed") as running:
        yield running


@pytest.fixture
def proxy(seaweed):
    made = Proxy(seaweed.port)
    yield made
    made.close()


@pytest.fixture
def s3_url(seaweed):
    return seaweed.new_url()


@pytest.fixture
def on_s3(new_broker, proxy, s3_url):
    """Starts a lone broker."""

    def start(settings=None):
        broker = new_broker(LONE | {"remote.log.storage.url": s3_url} | (settings or {}))
        return broker.start(credentials(proxy.port))

    return start


@pytest.fixture
def directory(tmp_path):
    return tmp_path / "bucket"


@pytest.fixture
def on_files(new_broker, directory):
    """Starts a lone broker."""

    def start(settings=None):
        url = {"remote.log.storage.url": f"file://{directory}"}
        return new_broker(LONE | url | (settings or {})).start()

    return start


@pytest.fixture
def broker(on_s3):
    return on_s3()


@pytest.fixture
def caller(broker):
    with Connection(broker.port) as connection:
        yield connection


@pytest.fixture
def klamm(broker):
    return Klamm(broker.address)


@pytest.fixture
def new_cluster(tmp_path, proxy, s3_url):
    """Starts a cluster."""
    made = []

    def start(settings=None, **layout):
        settings = BRISK | {"remote.log.storage.url": s3_url} | (settings or {})
        made.append(Cluster("klamm", tmp_path / f"cluster-{len(made)}", settings, **layout))
        for node in made[-1].nodes.values():
            node.env = credentials(proxy.port)
        return made[-1].start()

    yield start
    for each in made:
        each.close()
