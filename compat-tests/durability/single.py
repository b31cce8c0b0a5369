"""Single requests to partition 0, for where a real client's retries would hide the answer."""

from typing import NamedTuple

from harness import calls
from harness.broker import Broker
from harness.records import batch_of, read_batches
from harness.wire import Connection

TOPIC = calls.Topic("single")


class Produced(NamedTuple):
    error: int
    offset: int


class Fetched(NamedTuple):
    error: int
    end_offset: int
    values: dict[int, bytes]


def create_topic(broker: Broker) -> None:
    with Connection(broker.port) as connection:
        calls.create_topic(connection, TOPIC.name)
    wait_until_served(broker)


def wait_until_served(broker: Broker) -> None:
    with Connection(broker.port) as connection:
        calls.wait_until(lambda: calls.is_served(connection, TOPIC.name), "the topic")


def produce(broker: Broker, value: bytes) -> Produced:
    with Connection(broker.port) as connection:
        answer = calls.produce(connection, TOPIC, batch_of(value))
    return Produced(answer["error_code"], answer["base_offset"])


def fetch(broker: Broker, offset: int) -> Fetched:
    """Fails if any batch comes with a wrong CRC."""
    with Connection(broker.port) as connection:
        answer = calls.fetch(connection, TOPIC, offset)
    values: dict[int, bytes] = {}
    for batch in read_batches(answer["records"]):
        assert batch["crc_matches"], f"wrong CRC at offset {batch['base_offset']}"
        values |= {record["offset"]: record["value"] for record in batch["records"]}
    return Fetched(answer["error_code"], answer["high_watermark"], values)


def read_values(broker: Broker) -> list[bytes]:
    """The whole partition, whose offsets must count up from 0."""
    wait_until_served(broker)
    values: list[bytes] = []
    while True:
        error, end_offset, more = fetch(broker, len(values))
        assert error == 0
        if len(values) == end_offset:
            return values
        assert more and list(more) == list(range(len(values), len(values) + len(more)))
        values += more.values()
