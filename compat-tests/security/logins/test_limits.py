"""How many connections a broker takes, how fast, and for how long."""

import time
from contextlib import ExitStack

import pytest
from harness.calls import wait_until
from harness.login import Login
from harness.sasl import PLAIN
from harness.wire import ClosedError, Connection

from security import listeners
from security.certificates import Authority
from security.guarded import ALICE, as_user, is_let_in
from security.listeners import ManyListeners

RATE = 20


@pytest.fixture(scope="module")
def limited(kind, running, tmp_path_factory):
    # Kafka measures a rate over eleven seconds otherwise.
    settings = {"max.connections.per.ip.overrides": "127.0.0.2:2", "quota.window.num": 2}
    broker = ManyListeners(kind, tmp_path_factory.mktemp("limited"), settings)
    broker.listen("FEW", "PLAINTEXT", {"max.connections": 2})
    broker.listen("SLOW", "PLAINTEXT", {"max.connection.creation.rate": RATE})
    with running(broker):
        yield broker


def greet(connection):
    assert connection.call("ApiVersions", 0)["error_code"] == 0
    return connection


def test_connections_per_address(limited):
    with ExitStack() as stack:
        held = [stack.enter_context(Connection(limited.port, source="127.0.0.2")) for _ in range(2)]
        for each in held:
            greet(each)
        assert not is_let_in(limited.port, Login(), "127.0.0.2")
        assert is_let_in(limited.port, Login(), "127.0.0.3")
        held[0].close()
        wait_until(lambda: is_let_in(limited.port, Login(), "127.0.0.2"), "a free place")
        greet(held[1])


def test_connections_per_listener(limited):
    with ExitStack() as stack:
        first, second, third = (
            stack.enter_context(Connection(limited.ports["FEW"])) for _ in range(3)
        )
        greet(first), greet(second)
        third.send("ApiVersions", 0)
        assert is_let_in(limited.port, Login())
        assert third.is_silent_for(0.3)
        first.close()
        assert third.receive()["error_code"] == 0


def test_the_rate_of_new_connections(limited):
    """All are served. However much a broker allows at once, four seconds' worth take over one."""
    start = time.monotonic()
    assert all(is_let_in(limited.ports["SLOW"], Login()) for _ in range(4 * RATE))
    assert time.monotonic() - start > 1


def test_an_idle_connection_is_closed(new_broker):
    broker = new_broker({"connections.max.idle.ms": 2000}).start()
    start = time.monotonic()
    with Connection(broker.port) as busy, greet(Connection(broker.port)) as idle:
        wait_until(lambda: greet(busy) and not idle.is_silent_for(0.1), "the close")
        assert time.monotonic() - start >= 2
        greet(busy)
        with pytest.raises(ClosedError):
            idle.receive_frame()


@pytest.mark.klamm_only
def test_a_login_has_a_deadline(kind, running, tmp_path):
    broker = ManyListeners(kind, tmp_path, {"connections.login.timeout.ms": 2000})
    broker.listen("SASL", "SASL_PLAINTEXT", listeners.plain())
    broker.listen("TLS", "SSL", listeners.pem_keystore(Authority(tmp_path).client("CN=broker")))
    with running(broker), ExitStack() as stack:
        inside = stack.enter_context(Connection(broker.ports["SASL"], key=as_user(ALICE)))
        start = time.monotonic()
        silent, greeted, trickling, without_tls = (
            stack.enter_context(Connection(broker.ports[each], timeout=8))
            for each in ["SASL"] * 3 + ["TLS"]
        )
        greeted.call("SaslHandshake", 1, mechanism=PLAIN)
        with pytest.raises(ClosedError):
            for byte in trickling.frame("SaslHandshake", 1, mechanism="A" * 50):
                trickling.send_bytes(bytes([byte]))
                time.sleep(0.1)
        assert time.monotonic() - start >= 2
        for each in silent, greeted, without_tls:
            with pytest.raises(ClosedError):
                each.receive_frame()
        greet(inside)
