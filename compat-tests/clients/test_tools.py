"""Apache Kafka's own command-line tools."""

import re
from functools import partial

import pytest

from clients.admin import unique
from clients.catalog import CONFLUENT, FRANZ_GO
from clients.group import Group
from clients.samples import plain
from clients.tools import run_tool, table


@pytest.fixture
def tool(broker):
    return partial(run_tool, broker.address)


def test_topics(tool, admin):
    topic = unique("topic")
    tool(f"topics --create --topic {topic} --partitions 2 --config max.message.bytes=5000")
    admin.wait_for_topic(topic, 2)
    assert "already exists" in tool(f"topics --create --topic {topic}", succeeds=False)
    assert topic in tool("topics --list").split()

    tool(f"topics --alter --topic {topic} --partitions 3")
    admin.wait_for_topic(topic, 3)
    summary, *partitions = tool(f"topics --describe --topic {topic}").splitlines()
    assert re.search(r"TopicId: [\w-]{22}\tPartitionCount: 3\tReplicationFactor: 1\t", summary)
    assert "max.message.bytes=5000" in summary
    assert len(partitions) == 3
    for number, line in enumerate(partitions):
        assert f"Partition: {number}\tLeader: 1\tReplicas: 1\tIsr: 1" in line

    tool(f"topics --delete --topic {topic}")
    assert topic not in tool("topics --list").split()


def test_configs_describes_a_topic(tool, admin):
    topic = admin.create_topic(config={"max.message.bytes": "5000"})
    own = tool(f"configs --describe --topic {topic}").splitlines()[1:]
    assert [line.split()[0] for line in own] == ["max.message.bytes=5000"]
    assert "DYNAMIC_TOPIC_CONFIG:max.message.bytes=5000" in own[0]

    every = set(tool(f"configs --describe --all --topic {topic}").split())
    defaults = {"cleanup.policy=delete", "message.timestamp.type=CreateTime"}
    assert defaults | {"max.message.bytes=5000"} <= every


def test_configs_describes_a_broker(tool, broker):
    every = set(tool("configs --describe --all --broker 1").split())
    assert {"node.id=1", f"log.dirs={broker.data}", "auto.create.topics.enable=true"} <= every


def test_get_offsets(tool, broker, admin):
    topic, sent = admin.create_topic(2), plain(0, 50)
    FRANZ_GO.produce(broker, topic, sent)

    def offsets(time):
        lines = tool(f"get-offsets --topic {topic} --time {time}").split()
        return [line.removeprefix(f"{topic}:") for line in lines]

    assert offsets("earliest") == ["0:0", "1:0"]
    assert offsets("latest") == ["0:50", "1:0"]
    newest = max(sent, key=lambda record: record.timestamp)
    assert offsets("max-timestamp") == [f"0:{newest.offset}"]
    time = sent[25].timestamp
    assert offsets(time) == [f"0:{next(r.offset for r in sent if r.timestamp >= time)}"]


def test_consumer_groups_shows_the_lag_of_an_empty_group(tool, broker, admin):
    topic, group = admin.create_topic(), unique("group")
    FRANZ_GO.produce(broker, topic, plain(0, 50))
    FRANZ_GO.consume(broker, topic, group, 20)

    assert group in tool("consumer-groups --list").split()
    assert {"GROUP": group, "STATE": "Empty"} in table(tool("consumer-groups --list --state"))
    (row,) = table(tool(f"consumer-groups --describe --group {group}"))
    assert (row["TOPIC"], row["PARTITION"], row["CONSUMER-ID"]) == (topic, "0", "-")
    assert (row["CURRENT-OFFSET"], row["LOG-END-OFFSET"], row["LAG"]) == ("20", "50", "30")


def test_consumer_groups_shows_live_members(tool, broker, admin, tmp_path, request):
    group = Group(broker, admin.create_topic(2), 2, tmp_path)
    request.addfinalizer(group.close)
    group.join("a", CONFLUENT, "eager")
    group.join("b", CONFLUENT, "eager")
    owned = group.settle()

    rows = table(tool(f"consumer-groups --describe --group {group.id}"))
    assert {row["CLIENT-ID"]: {int(row["PARTITION"])} for row in rows} == owned
    assert {row["HOST"] for row in rows} == {"/127.0.0.1"}
    state = tool(f"consumer-groups --describe --state --group {group.id}")
    assert state.split()[-5:] == [broker.address, "(1)", "range", "Stable", "2"]


def test_console_producer_and_consumer(tool, admin):
    topic, lines = admin.create_topic(), "one\ntwo\nthree\n"
    tool(f"console-producer --topic {topic}", stdin=lines)
    assert tool(f"console-consumer --topic {topic} --from-beginning --max-messages 3") == lines
