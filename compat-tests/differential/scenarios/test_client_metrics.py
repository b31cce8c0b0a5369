"""Client metrics (KIP-714). Stock Kafka does not list their two APIs, but answers them."""

import itertools
from uuid import UUID

import pytest
from harness import codes
from harness.admin_calls import APPEND, DELETE, SET, SUBTRACT, config_changes
from harness.telemetry import CLIENT_METRICS, ask, metric, push

from differential.configs import alter, describe, replace, settings, wait_for_value
from differential.versions import VERSIONS, every_version
from differential.walk import Walk

PAYLOAD = metric("org.apache.kafka.producer.record.send.total", 7, is_counter=True)
# So long that no scenario sees an interval end.
INTERVAL = "200000"

numbers = itertools.count(2)


class Subscriptions:
    """Each matches only the clients of its scenario, and is deleted after it."""

    def __init__(self, pair):
        self.pair, self.names = pair, set()

    def set(self, suffix, metrics, *patterns, interval=INTERVAL):
        name = self.pair.name(suffix)
        self.names.add(name)
        match = ",".join([f"client_id={self.pair.name('.*')}", *patterns])
        values = ("metrics", metrics), ("interval.ms", interval), ("match", match)
        replace(self.pair, settings(CLIENT_METRICS, name, *values))
        self.wait_until_applied()

    def delete(self, name):
        replace(self.pair, settings(CLIENT_METRICS, name))
        self.wait_until_applied()

    def wait_until_applied(self):
        """Kafka applies changes late, but in order."""
        self.pair.topic(f"later-{next(numbers)}")


@pytest.fixture
def subscriptions(pair):
    made = Subscriptions(pair)
    yield made
    for name in made.names:
        made.delete(name)


def client(pair, suffix="client", software="library"):
    connection = pair.connect(pair.name(suffix))
    connection.call("ApiVersions", 3, client_software_name=software, client_software_version="1.2")
    return connection


def test_settings(pair, subscriptions):
    resource = CLIENT_METRICS, pair.name("first")
    describe(pair, 4, resource, (CLIENT_METRICS, ""), include_synonyms=True)
    subscriptions.set("first", "a.b,c")
    for version in VERSIONS["DescribeConfigs"]:
        describe(pair, version, resource, include_synonyms=True)
    for version in VERSIONS["ListConfigResources"]:
        for kinds in [], [CLIENT_METRICS]:
            pair.call("ListConfigResources", version, resource_types=kinds)
    for operation in APPEND, SUBTRACT:
        alter(pair, config_changes(*resource, (operation, "metrics", "c")))
    alter(pair, config_changes(*resource, (DELETE, "interval.ms", None)))
    wait_for_value(pair, resource, "interval.ms", "300000")
    describe(pair, 4, resource, include_synonyms=True)
    subscriptions.delete(resource[1])
    pair.call("ListConfigResources", 1, resource_types=[CLIENT_METRICS])


def test_values(pair):
    for setting, values in {
        "metrics": ["*", "", "a, b", None],
        "interval.ms": ["100", "3600000", "99", "3600001", "-1", "long", ""],
        "match": ["", " client_id = a.* ", "client_id", "client_id=", "client_id=a=b", "id=a"],
        "no.such.config": ["1"],
    }.items():
        for value in values:
            change = config_changes(CLIENT_METRICS, pair.name("any"), (SET, setting, value))
            alter(pair, change, validate_only=True)
    for name, match in (pair.name("any"), "client_id=("), ("", "client_id=a"):
        alter(pair, config_changes(CLIENT_METRICS, name, (SET, "match", match)), validate_only=True)


@every_version("GetTelemetrySubscriptions")
def test_a_client_gets_the_union_of_what_matches_it(pair, subscriptions, version):
    assert ask(client(pair))["requested_metrics"] == []
    subscriptions.set("all", "a,b")
    subscriptions.set("java", "b,c", "client_software_name=ja.a", interval="100000")
    subscriptions.set("local", "d", r"client_source_address=127\.0\.0\.1")
    subscriptions.set("part of a version", "never", "client_software_version=1")
    subscriptions.set("slow", "*", f"client_id={pair.name('slow')}", interval="3600000")
    assert sorted(ask(client(pair))["requested_metrics"]) == ["a", "b", "d"]
    assert ask(client(pair, software="java"))["push_interval_ms"] == 100_000
    assert ask(client(pair, "slow"))["requested_metrics"] == ["*"]
    assert ask(pair)["requested_metrics"] == []


@every_version("PushTelemetry")
def test_a_client_is_held_to_its_interval(pair, subscriptions, version):
    subscriptions.set("all", "*")
    connection = client(pair)
    asked = ask(connection)
    assert (
        ask(connection, asked["client_instance_id"])["error_code"]
        == codes.THROTTLING_QUOTA_EXCEEDED
    )
    assert push(connection, asked, PAYLOAD) == 0
    assert push(connection, asked, PAYLOAD) == codes.THROTTLING_QUOTA_EXCEEDED
    assert push(connection, asked, PAYLOAD, terminating=True) == 0
    assert push(connection, asked, PAYLOAD, terminating=True) == codes.INVALID_REQUEST


def test_a_changed_subscription_makes_the_client_ask_again(pair, subscriptions):
    subscriptions.set("all", "a")
    connection = client(pair)
    asked = ask(connection)
    subscriptions.set("all", "b")
    assert push(connection, asked) == codes.UNKNOWN_SUBSCRIPTION_ID
    asked = ask(connection, asked["client_instance_id"])
    assert asked["requested_metrics"] == ["b"]
    assert push(connection, asked) == codes.THROTTLING_QUOTA_EXCEEDED


def test_bad_pushes(pair, subscriptions):
    subscriptions.set("all", "*")
    for fields in [
        {"client_instance_id": UUID(int=0)},
        {"client_instance_id": UUID(int=1)},
        {"client_instance_id": UUID(int=next(numbers) << 64)},
        {"subscription_id": 1},
        {"compression_type": 5},
        {"compression_type": -1},
        {"metrics": bytes((1 << 20) + 1)},
    ]:
        connection = client(pair)
        asked = ask(connection)
        assert push(connection, asked, **fields)
        ask(connection, asked["client_instance_id"])


class TelemetryWalk(Walk):
    APIS = "GetTelemetrySubscriptions PushTelemetry"
    STEPS = 80

    def __init__(self, pair, seed, subscriptions):
        super().__init__(pair, seed)
        self.subscriptions = subscriptions
        self.clients = [client(pair, name, name) for name in ("a", "b", "c")]
        self.asked = {each: ask(each) for each in self.clients}

    def step(self):
        self.weighted({self.subscribe: 1, self.ask: 3, self.push: 5})(self.one_of(*self.clients))

    def subscribe(self, _):
        # Kafka forgets what its clients have sent only if the subscription really changes.
        metrics = ",".join([*self.some_of(["x", "y", "z", "*"], 0, 2), f"n{next(numbers)}"])
        pattern = f"client_software_name={self.one_of('a', 'b|c', '.*')}"
        self.subscriptions.set(self.one_of("first", "second"), metrics, pattern)

    def ask(self, connection):
        reply = ask(connection, self.asked[connection]["client_instance_id"])
        if not reply["error_code"]:
            self.asked[connection] = reply

    def push(self, connection):
        fields = {"terminating": self.chance(0.2), "compression_type": self.rarely(9, 0)}
        push(connection, self.asked[connection], PAYLOAD, **fields)


def test_telemetry_walk(pair, seed, subscriptions):
    TelemetryWalk(pair, seed, subscriptions).run()
