"""A lone broker with one topic, reached by single requests."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from harness import calls
from harness.broker import Broker, Kind
from harness.calls import Caller, Topic
from harness.transactions import ONE_REPLICA, read_committed, wait_for_transaction_coordinators
from harness.wire import Connection

TOPIC = Topic("ledger")
GROUP = "clerks"

KAFKA_SETTINGS = {
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": 200,
    "producer.id.expiration.check.interval.ms": 200,
    # A killed broker cannot register again until its old session has expired.
    "broker.session.timeout.ms": 2000,
    "broker.heartbeat.interval.ms": 300,
}


def settings_for(kind: Kind, extra: Mapping[str, object] | None = None) -> dict[str, object]:
    return {**ONE_REPLICA, **(KAFKA_SETTINGS if kind == "kafka" else {}), **(extra or {})}


@contextmanager
def connect(broker: Broker) -> Iterator[Connection]:
    """Waits for both coordinators and for the topic, which the first call creates."""
    with Connection(broker.port) as connection:
        calls.wait_for_coordinators(connection)
        wait_for_transaction_coordinators(connection)
        if calls.is_gone(connection, TOPIC.name):
            calls.create_topic(connection, TOPIC.name)
        calls.wait_until(lambda: calls.is_served(connection, TOPIC.name), "the topic")
        yield connection


def committed_values(caller: Caller) -> list[bytes]:
    return [each["value"] for each in read_committed(caller, TOPIC)]
