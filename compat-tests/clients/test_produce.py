"""Acknowledgement modes, topic auto-creation and refused records."""

import random

import pytest

from clients.admin import unique, wait_until
from clients.catalog import CLIENTS, FRANZ_GO, ClientError
from clients.samples import plain, without_times

TOO_LARGE = {
    "kcat": "Broker: Message size too large",
    "java": "RecordTooLargeException: .*(larger than the max|raise max.message.bytes)",
    "confluent-kafka": "Broker: Message size too large",
    "kafka-python": "MessageSizeTooLargeError",
    "franz-go": "MESSAGE_TOO_LARGE",
    "kafkajs": "The request included a message larger than the max",
}


def contents(broker, admin, topic, count):
    """All of a topic's one partition, which must grow to `count` records and no more."""
    wait_until(lambda: admin.end_offset(topic, 0) >= count, f"{count} records have arrived")
    assert admin.end_offset(topic, 0) == count
    return without_times(FRANZ_GO.consume(broker, topic, unique("group"), count))


@pytest.mark.parametrize("acks", ["0", "1", "all"])
@pytest.mark.parametrize("client", CLIENTS, ids=str)
def test_records_arrive_in_order_with_any_acks(broker, admin, client, acks):
    topic = admin.create_topic()
    sent = plain(0, 200)
    client.produce(broker, topic, sent, acks=acks)
    assert contents(broker, admin, topic, len(sent)) == without_times(sent)


@pytest.mark.parametrize("client", [each for each in CLIENTS if each is not FRANZ_GO], ids=str)
def test_producing_creates_the_topic(broker, admin, client):
    """franz-go alone does not ask for that by default."""
    topic = unique("topic")
    sent = plain(0, 1)
    client.produce(broker, topic, sent)
    assert contents(broker, admin, topic, 1) == without_times(sent)


@pytest.mark.parametrize("client", CLIENTS, ids=str)
def test_an_oversized_record_gets_a_clear_error_and_harms_nothing(broker, admin, client):
    topic = admin.create_topic(config={"max.message.bytes": "10000"})
    first, second = plain(0, 2)
    FRANZ_GO.produce(broker, topic, [first])

    oversized = second._replace(value=random.Random(0).randbytes(12_000))
    with pytest.raises(ClientError, match=TOO_LARGE[client.name]):
        client.produce(broker, topic, [oversized])

    FRANZ_GO.produce(broker, topic, [second])
    assert contents(broker, admin, topic, 2) == without_times([first, second])
