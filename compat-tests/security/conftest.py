"""Fixtures of the security tests."""

import shutil
from contextlib import contextmanager

import pytest
from cluster.conftest import assert_no_panics, make_cluster, small_jvms
from durability import clients
from harness.login import login_at
from harness.wire import KEYS

from security.secured import SecuredCluster

__all__ = ["small_jvms"]


@pytest.fixture(scope="session")
def running():
    """Runs a broker for the length of a `with` block, in which it must not panic."""

    @contextmanager
    def run(broker, env=None):
        print(f"The broker's log is {broker.log}")
        try:
            yield broker.start(env)
        finally:
            broker.kill()
            shutil.rmtree(broker.data, ignore_errors=True)
        assert "panicked" not in broker.log.read_text()

    return run


@pytest.fixture
def secured_cluster(kind, tmp_path, monkeypatch):
    """Starts three nodes with TLS and a login on every listener. Test clients then log in too."""
    cluster = make_cluster(kind, tmp_path, {})
    usual = clients.client_settings
    monkeypatch.setattr(
        clients, "client_settings", lambda to: usual(to) | login_at(to.port).librdkafka()
    )

    def start(mechanism, settings=None):
        secured = SecuredCluster(cluster, mechanism, settings or {})
        for node in cluster.brokers:
            monkeypatch.setitem(KEYS, node.port, secured.login())
        cluster.start()
        return secured

    yield start
    cluster.close()
    assert_no_panics(cluster)
