"""The broker settings that shape new topics."""

from harness.calls import create_served_topic, describe_topic, new_topic
from harness.codes import UNKNOWN_TOPIC_OR_PARTITION
from harness.wire import Connection


def test_without_auto_creation(new_broker):
    broker = new_broker({"auto.create.topics.enable": "false", "num.partitions": 3}).start()
    with Connection(broker.port) as connection:
        for version in (0, 12):
            (asked,) = connection.call("Metadata", version, topics=[{"name": "asked"}])["topics"]
            assert asked["error_code"] == UNKNOWN_TOPIC_OR_PARTITION
        (made,) = connection.call("CreateTopics", 7, topics=[new_topic("default", -1)])["topics"]
        assert made["num_partitions"] == 3

        # Topics appear in the order of their creation.
        create_served_topic(connection, "last")
        assert describe_topic(connection, "asked")["error_code"] == UNKNOWN_TOPIC_OR_PARTITION
