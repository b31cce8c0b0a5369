"""Apache Kafka's tools for share groups and Streams groups print the same for both brokers."""

import pytest
from harness.calls import is_gone
from harness.consumer import LEAVE
from harness.share import ACCEPT
from harness.streams import subtopology

from differential import queues, streams
from differential.groups import assignable_topic
from differential.test_tools import tool

__all__ = ["tool"]


@pytest.fixture
def worker(pair):
    """The only member of its group. It has finished two of five records."""
    topic, worker = queues.queue(pair, "worker")
    queues.join(pair, worker)
    worker.beat()
    queues.add(pair, topic, 5)
    worker.take()
    worker.settle(ACCEPT, [1, 2])
    return worker


@pytest.fixture
def thread(pair):
    """The only member of its group. It has committed two of five records."""
    source, store = assignable_topic(pair, partitions=2), pair.name("group-sums-changelog")
    thread = streams.thread(pair, "thread", [subtopology("0", [source.name], [store])])
    streams.join(pair, thread, store)
    thread.acknowledge()
    queues.add(pair, source, 5)
    thread.commit(source, {0: 2, 1: 0})
    return thread


def rows_of(group):
    """Other scenarios have left groups, whose names also set the width of the columns."""
    return lambda lines: [line.split() for line in lines if line.startswith(group)]


def test_share_group_offsets(tool, worker):
    tool(f"share-groups --describe --offsets --group {worker.group}", worker.topic.name)


def test_streams_group_members(tool, thread):
    tool(f"streams-groups --describe --members --verbose --group {thread.group}", "0:[0,1]")


@pytest.mark.full_only
def test_a_share_group_from_life_to_deletion(tool, worker):
    on_group, topic = f"share-groups --group {worker.group}", worker.topic.name
    tool("share-groups --list --state", worker.group, arranged=rows_of(worker.group))
    tool(f"{on_group} --describe --members --verbose", f"{topic}:0")
    tool(f"{on_group} --describe --state --verbose", "Stable")
    tool(f"{on_group} --delete", "GroupNotEmptyException")

    worker.acknowledge(share_session_epoch=-1)
    worker.beat(member_epoch=LEAVE)
    tool(f"{on_group} --reset-offsets --topic {topic} --to-latest --execute", topic)
    tool(f"{on_group} --describe --offsets", topic)
    tool(f"{on_group} --delete-offsets --topic {topic}", "Successful")
    tool(f"{on_group} --describe --offsets", "no offset information")
    tool(f"{on_group} --delete", "successful")


@pytest.mark.full_only
def test_a_streams_group_from_life_to_deletion(pair, tool, thread):
    on_group, topic = f"streams-groups --group {thread.group}", pair.name("topic")
    tool("streams-groups --list --state", thread.group, arranged=rows_of(thread.group))
    tool(f"{on_group} --describe --offsets --verbose", topic, arranged=sorted)
    tool(f"{on_group} --describe --state --verbose", "Stable")

    thread.beat(member_epoch=LEAVE)
    reset = f"{on_group} --reset-offsets --input-topic {topic} --to-latest --execute"
    tool(reset, topic, arranged=sorted)
    tool(f"{on_group} --delete-offsets --input-topic {topic}", "Successful", arranged=sorted)
    tool(f"{on_group} --delete --delete-all-internal-topics", "successful")
    store = pair.name("group-sums-changelog")
    pair.wait_until(lambda each: is_gone(each, store), "the changelog's deletion")
