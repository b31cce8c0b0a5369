"""Metadata, and the creation of topics that it sets off."""

import pytest
from harness.calls import OFFSETS_TOPIC, describe_topic, is_served

from differential.ids import UNKNOWN_ID
from differential.versions import every_version


def ask(pair, version, *names, create=False, **fields):
    topics = [{"name": name} for name in names]
    pair.call("Metadata", version, topics=topics, allow_auto_topic_creation=create, **fields)


@every_version("Metadata")
def test_metadata(pair, version):
    topic = pair.topic(partitions=3)
    ask(pair, version)
    pair.call("Metadata", version, topics=None)
    ask(pair, version, topic.name, OFFSETS_TOPIC, topic.name)
    ask(pair, version, "bad name", "", "..")
    ask(pair, version, "bad name", topic.name, create=True)
    operations = {
        "include_cluster_authorized_operations": True,
        "include_topic_authorized_operations": True,
    }
    ask(pair, version, topic.name, "bad name", **operations)
    if version >= 4:
        ask(pair, version, pair.name("unknown"), **operations)
        pair.call("Metadata", version, topics=None)


@pytest.mark.parametrize("version", [0, 3, 4, 13])
def test_auto_creation(pair, version):
    name = pair.name("topic")
    ask(pair, version, name, create=version >= 4)
    pair.wait_until(lambda connection: is_served(connection, name), "the topic")
    describe_topic(pair, name)


def test_auto_creation_of_a_colliding_name(pair):
    pair.topic("a.b")
    ask(pair, 12, pair.name("a_b"), create=True)
    pair.topic("later")
    pair.call("Metadata", 12, topics=None)


@pytest.mark.parametrize("version", [10, 11, 12, 13])
def test_by_id(pair, version):
    first, second = pair.topic("first"), pair.topic("second")
    for topics in [
        [{"name": None, "topic_id": first.id}],
        [{"name": "", "topic_id": first.id}],
        [{"name": None, "topic_id": UNKNOWN_ID}],
        [{"name": second.name, "topic_id": first.id}],
        [{"name": None, "topic_id": first.id}, {"name": second.name}],
    ]:
        pair.call("Metadata", version, topics=topics, allow_auto_topic_creation=False)
