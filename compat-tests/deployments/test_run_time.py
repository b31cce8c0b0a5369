"""The limits on connections and the levels of loggers, changed while a broker runs."""

import time
from contextlib import ExitStack

import pytest
from harness import calls
from harness.admin_calls import APPEND, BROKER, DELETE, SET, configs
from harness.codes import INVALID_CONFIG
from harness.login import Login
from harness.wire import Connection
from security.guarded import is_let_in
from security.listeners import ManyListeners

from deployments.changes import BROKER_LOGGER, INVALID_REQUEST, alter, change


@pytest.fixture
def broker(kind, tmp_path):
    # Kafka measures a rate over eleven seconds otherwise.
    made = ManyListeners(kind, tmp_path, {"quota.window.num": 2})
    made.listen("OUTSIDE", "PLAINTEXT", {})
    with made:
        yield made


@pytest.fixture
def admin(broker):
    with Connection(broker.port) as connection:
        yield connection


def test_a_limit_on_a_listener_counts_open_connections_and_can_be_raised(broker, admin):
    setting, port = "listener.name.outside.max.connections", broker.ports["OUTSIDE"]
    with Connection(port) as first:
        first.call("ApiVersions", 0)
        change(admin, BROKER, "1", setting, "1")
        with Connection(port) as second, Connection(port) as third:
            # Kafka had already made room for one more when the limit fell.
            waiting = third if broker.kind == "kafka" else second
            waiting.send("ApiVersions", 0)
            assert waiting.is_silent_for(0.5)
            first.call("ApiVersions", 0)
            change(admin, BROKER, "1", setting, "5")
            assert waiting.receive()["error_code"] == 0


@pytest.mark.klamm_only
def test_the_brokers_limit_spares_the_inter_broker_listener(broker, admin):
    change(admin, BROKER, "", "max.connections", "0")
    with Connection(broker.ports["OUTSIDE"]) as waiting:
        waiting.send("ApiVersions", 0)
        assert is_let_in(broker.port, Login()) and waiting.is_silent_for(0.5)
        assert alter(admin, BROKER, "", DELETE, "max.connections", None) == 0
        assert waiting.receive()["error_code"] == 0


def test_limits_on_addresses(broker, admin):
    change(admin, BROKER, "1", "max.connections.per.ip.overrides", "127.0.0.1:100,127.0.0.3:0")
    change(admin, BROKER, "1", "max.connections.per.ip", "1")
    assert not is_let_in(broker.port, Login(), "127.0.0.3")
    with Connection(broker.port, source="127.0.0.2") as held:
        held.call("ApiVersions", 0)
        assert not is_let_in(broker.port, Login(), "127.0.0.2")
        assert is_let_in(broker.port, Login())


@pytest.mark.klamm_only
def test_a_rate_of_new_connections(broker, admin):
    change(admin, BROKER, "1", "max.connection.creation.rate", "10")
    started = time.monotonic()
    with ExitStack() as stack:
        for _ in range(20):
            stack.enter_context(Connection(broker.ports["OUTSIDE"])).call("ApiVersions", 0)
    # The first second's worth comes at once.
    assert time.monotonic() - started > 0.9


def test_bad_limits_are_refused(broker, admin):
    bad = {
        "max.connections.per.ip": "0",
        "max.connections.per.ip.overrides": "no-count",
        "max.connection.creation.rate": "0",
        "listener.name.outside.max.connections": "many",
    }
    if broker.kind == "klamm":
        bad["listener.name.misspelt.max.connections"] = "5"
    for setting, value in bad.items():
        assert alter(admin, BROKER, "1", SET, setting, value) == INVALID_REQUEST, setting


def test_the_root_logger(admin):
    change(admin, BROKER_LOGGER, "1", "root", "WARN")
    for name, operation, logger, level, expected in [
        ("1", SET, "root", "LOUD", INVALID_CONFIG),
        ("1", SET, "no.such.logger", "INFO", INVALID_CONFIG),
        ("1", SET, "root", None, INVALID_REQUEST),
        ("1", DELETE, "root", None, INVALID_REQUEST),
        ("1", APPEND, "root", "INFO", INVALID_REQUEST),
        ("2", SET, "root", "INFO", INVALID_REQUEST),
        ("", SET, "root", "INFO", INVALID_REQUEST),
    ]:
        assert alter(admin, BROKER_LOGGER, name, operation, logger, level) == expected
    assert configs(admin, BROKER_LOGGER, "1")["root"] == "WARN"


@pytest.mark.klamm_only
def test_a_level_filters_lines_until_the_restart(broker, admin):
    def lines_after_a_bad_request():
        with Connection(broker.port) as connection:
            connection.socket.sendall(b"\0\0\0\x08\x7f\x7f\0\0\0\0\0\0")
            assert connection.socket.recv(1) == b""
        return broker.log.read_text().count("API 32639")

    change(admin, BROKER_LOGGER, "1", "root", "ERROR")
    # Changing other settings leaves the levels alone.
    change(admin, BROKER, "1", "log.retention.ms", "987654321")
    assert configs(admin, BROKER_LOGGER, "1")["klamm.server"] == "ERROR"
    assert lines_after_a_bad_request() == 0
    change(admin, BROKER_LOGGER, "1", "klamm.server", "INFO")
    calls.wait_until(lines_after_a_bad_request, "a line about the request")

    broker.stop()
    with Connection(broker.start().port) as connection:
        levels = configs(connection, BROKER_LOGGER, "1")
    assert (levels["root"], levels["kafka.request.logger"]) == ("INFO", "WARN")
