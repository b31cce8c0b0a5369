"""A new cluster has no topic for offsets when its first transaction commits some."""

import pytest
from harness import calls
from harness.transactions import (
    COMMIT,
    ONE_REPLICA,
    Transactor,
    codes,
    wait_for_transaction_coordinators,
)
from harness.wire import Connection

# Its offsets lie neither in the first partition, nor in the same one of 7 and of 50.
GROUP = "first"


@pytest.mark.parametrize(("protocol", "partitions"), [(1, 50), (1, 7), (2, 50)])
def test_the_first_transaction_commits_offsets(new_broker, protocol, partitions):
    broker = new_broker(ONE_REPLICA | {"offsets.topic.num.partitions": partitions}).start()
    with Connection(broker.port) as connection:
        topic = calls.create_served_topic(connection, "input")
        wait_for_transaction_coordinators(connection)
        producer = Transactor(connection, "first", protocol)
        calls.wait_until(lambda: codes(producer.init()) == {0}, "a producer id")

        # Clients take these steps in this order.
        if protocol == 1:
            assert codes(producer.add_offsets(GROUP)) == {0}
        calls.wait_for_coordinators(connection)
        assert codes(producer.commit_offsets(GROUP, topic, {0: 7})) == {0}
        producer.finish(COMMIT)
        assert calls.committed(connection, GROUP) == {(topic.name, 0): 7}
