"""A producer that gives new records the sequence numbers of an aborted batch, as librdkafka can."""

from harness.codes import OUT_OF_ORDER_SEQUENCE_NUMBER
from harness.transactions import ABORT, COMMIT, Transactor, codes

from transactions.single import TOPIC, committed_values, connect, settings_for


def test_they_are_not_taken_for_a_retry(new_broker, kind):
    with connect(new_broker(settings_for(kind)).start()) as connection:
        producer = Transactor(connection, "forgetful", protocol=1).start()
        producer.write(TOPIC, b"its reply is lost")
        producer.finish(ABORT)
        assert codes(producer.add_partitions(TOPIC)) == {0}
        reply = producer.produce(TOPIC, b"other", base_sequence=0)
        # Kafka acknowledges them, and stores nothing.
        assert reply["error_code"] == (0 if kind == "kafka" else OUT_OF_ORDER_SEQUENCE_NUMBER)
        producer.finish(COMMIT)
        assert committed_values(connection) == []
