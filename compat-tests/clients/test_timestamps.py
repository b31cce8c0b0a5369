"""Both timestamp types."""

import pytest
from confluent_kafka import TIMESTAMP_CREATE_TIME, TIMESTAMP_LOG_APPEND_TIME, Producer
from confluent_kafka.admin import OffsetSpec

from clients.admin import unique
from clients.catalog import CLIENTS
from clients.samples import now, plain, without_times
from clients.stored import stored_batches

APPEND_TIME = {"message.timestamp.type": "LogAppendTime"}


def acknowledged_timestamp(broker, topic, timestamp):
    """The type and the time that the producer is told its record has."""
    producer, reports = Producer({"bootstrap.servers": broker.address}), []
    producer.produce(topic, b"value", timestamp=timestamp, on_delivery=lambda *r: reports.append(r))
    producer.flush()
    ((error, message),) = reports
    assert error is None
    return message.timestamp()


def test_by_default_a_record_keeps_the_producers_time(broker, admin):
    topic, yesterday = admin.create_topic(), now() - 86_400_000
    assert acknowledged_timestamp(broker, topic, yesterday) == (TIMESTAMP_CREATE_TIME, yesterday)
    assert admin.look_up(topic, 0, OffsetSpec.max_timestamp()) == (0, yesterday)
    assert [batch.has_append_time for batch in stored_batches(broker, topic)] == [False]


def test_the_producer_learns_the_append_time(broker, admin):
    topic, start = admin.create_topic(config=APPEND_TIME), now()
    kind, timestamp = acknowledged_timestamp(broker, topic, start - 86_400_000)
    assert kind == TIMESTAMP_LOG_APPEND_TIME
    assert start <= timestamp <= now()
    assert admin.look_up(topic, 0, OffsetSpec.max_timestamp()) == (0, timestamp)


@pytest.mark.parametrize("client", CLIENTS, ids=str)
def test_append_time_replaces_the_producers_time(broker, admin, client):
    topic, sent = admin.create_topic(config=APPEND_TIME), plain(0, 100)
    start = now()
    client.produce(broker, topic, sent, codec="gzip")
    end = now()

    received = client.consume(broker, topic, unique("group"), len(sent))
    assert without_times(received) == without_times(sent)
    assert all(start <= record.timestamp <= end for record in received)
    assert {batch.has_append_time for batch in stored_batches(broker, topic)} == {True}
    assert admin.look_up(topic, 0, OffsetSpec.for_timestamp(start)) == (0, received[0].timestamp)
