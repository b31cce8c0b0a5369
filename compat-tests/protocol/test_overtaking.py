"""A producer's first batch is refused for a passing reason, with more behind it."""

import pytest
from harness.calls import Topic, create_topic, init_producer, produce, stored_values
from harness.codes import OUT_OF_ORDER_SEQUENCE_NUMBER, UNKNOWN_TOPIC_OR_PARTITION
from harness.records import batch_of


@pytest.mark.klamm_only
def test_the_second_batch_waits_for_the_retry_of_the_first(connection, name):
    producer = init_producer(connection)["producer_id"]

    def send(sequence):
        fields = {"producer_id": producer, "producer_epoch": 0, "base_sequence": sequence}
        return produce(connection, Topic(name), batch_of(b"%d" % sequence, **fields))["error_code"]

    assert send(0) == UNKNOWN_TOPIC_OR_PARTITION
    topic = create_topic(connection, name)
    assert [send(1), send(2)] == [UNKNOWN_TOPIC_OR_PARTITION] * 2
    # A producer that has given up the first batch must not retry for ever.
    assert [send(1), send(2)] == [OUT_OF_ORDER_SEQUENCE_NUMBER] * 2
    assert [send(0), send(1), send(2)] == [0] * 3
    assert stored_values(connection, topic) == [b"0", b"1", b"2"]
