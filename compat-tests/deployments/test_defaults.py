"""Every broker setting, as Kafka's own definitions give it, spelled out at its default."""

import pytest
from harness import calls
from harness.admin_calls import BROKER, configs
from harness.broker import write_properties
from harness.records import batch_of
from harness.wire import Connection

from deployments.container import check

pytestmark = pytest.mark.klamm_only

# Its default binds every interface, so it is only checked and never started.
LISTENERS = "listeners"


def test_each_default_is_accepted_and_known(defaults, tmp_path):
    assert len(defaults) > 300
    complaints = {}
    for name, value in defaults.items():
        given, log = check(write_properties(tmp_path / "server.properties", {name: value}))
        if given is None or "unknown setting" in log:
            complaints[name] = log
    assert complaints == {}


@pytest.mark.full_only
def test_each_default_starts(defaults, new_broker):
    for name, value in defaults.items():
        if name != LISTENERS:
            broker = new_broker({name: value})
            broker.start().kill()


def test_all_defaults_together_serve_clients(defaults, new_broker):
    broker = new_broker()
    broker.settings = defaults | broker.settings
    with Connection(broker.start().port) as connection:
        topic = calls.create_served_topic(connection, "topic")
        calls.produce(connection, topic, batch_of(b"value"))
        assert calls.stored_values(connection, topic) == [b"value"]
        calls.wait_for_coordinators(connection)


def test_a_setting_with_a_value_in_kafka_has_one_here(defaults, broker):
    with Connection(broker.port) as connection:
        described = configs(connection, BROKER, "1")
    assert [name for name, value in described.items() if value is None and defaults.get(name)] == []


def test_values_that_follow_from_other_settings_are_described(new_broker):
    broker = new_broker({"broker.heartbeat.interval.ms": 2000})
    broker.settings["log.dir"] = broker.settings.pop("log.dirs")
    broker.settings["listener.name.plaintext.max.connections"] = 50
    broker.settings["listener.name.plaintext.ssl.key.password"] = "hidden"
    del broker.settings["advertised.listeners"]
    expected = {
        "advertised.listeners": f"PLAINTEXT://{broker.address}",
        "broker.heartbeat.interval.ms": "750",
        "broker.id": "1",
        "default.replication.factor": "1",
        "inter.broker.listener.name": "PLAINTEXT",
        "listener.name.plaintext.max.connections": "50",
        "listener.name.plaintext.ssl.key.password": None,
        "log.dirs": str(broker.data),
        "security.inter.broker.protocol": "PLAINTEXT",
        "transaction.state.log.min.isr": "1",
    }
    with Connection(broker.start().port) as connection:
        described = configs(connection, BROKER, "1")
    assert {name: described[name] for name in expected} == expected
