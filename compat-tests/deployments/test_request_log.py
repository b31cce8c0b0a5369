"""`kafka.request.logger`, turned on with Kafka's own tool."""

import subprocess

import pytest
from harness import calls, sasl
from harness.admin_calls import DELETE
from harness.broker import ROOT
from harness.records import batch_of
from harness.wire import Connection

from deployments.changes import BROKER_LOGGER, alter

pytestmark = pytest.mark.klamm_only

LOGGER = "kafka.request.logger"


def test_the_request_log_names_requests_and_shows_no_body(new_broker):
    broker = new_broker().start()
    tool = [ROOT / "scripts/kafka", "configs", "--bootstrap-server", broker.address]
    tool += ["--entity-type", "broker-loggers", "--entity-name", "1"]
    subprocess.run([*tool, "--alter", "--add-config", f"{LOGGER}=DEBUG"], check=True)
    assert f"{LOGGER}=DEBUG" in subprocess.check_output([*tool, "--describe"], text=True)

    with Connection(broker.port) as connection:
        topic = calls.create_served_topic(connection, "topic")
        calls.produce(connection, topic, batch_of(b"private record"))
        sasl.add_user(connection, "private user", sasl.SCRAM_256, "private password")
        connection.call("SaslAuthenticate", 2, auth_bytes=b"\0private\0private")
        log = broker.log.read_text()
        (line,) = (each for each in log.splitlines() if "api=Produce" in each)
        assert 'principal="User:ANONYMOUS"' in line and "client_id=" in line
        assert "api=SaslAuthenticate" in log and "private" not in log

        def is_silent():
            before = broker.log.stat().st_size
            connection.call("ApiVersions", 0)
            return broker.log.stat().st_size == before

        assert alter(connection, BROKER_LOGGER, "1", DELETE, LOGGER, None) == 0
        calls.wait_until(is_silent, "the end of the request log")
