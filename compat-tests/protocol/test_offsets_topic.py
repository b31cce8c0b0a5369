"""`__consumer_offsets` holds Kafka's records, because monitoring tools read it."""

import time

from harness.calls import commit_request, wait_until
from harness.member import sync_all

from protocol.offsets_topic import GROUP_METADATA, OFFSET_COMMIT, Fields, records_of


def test_offset_commit(connection, topic, name):
    # Several groups, so that a wrong choice of partition cannot pass by luck.
    for group in (f"{name}-{number * 'x'}" for number in range(10)):
        extra = {"committed_metadata": "note", "committed_leader_epoch": 0}
        before = int(time.time() * 1000)
        connection.call("OffsetCommit", 8, **commit_request(group, topic, {1: 42}, **extra))

        ((key, data),) = records_of(connection, group, OFFSET_COMMIT)
        assert (key.string(), key.number("i")) == (topic.name, 1)
        key.expect_end()
        value = Fields(data)
        assert value.version in (3, 4)
        assert (value.number("q"), value.number("i"), value.string()) == (42, 0, "note")
        assert before <= value.number("q") <= time.time() * 1000
        value.skip_tags()
        value.expect_end()


def test_deleting_a_topic_writes_tombstones(connection, topic, name):
    connection.call("OffsetCommit", 8, **commit_request(name, topic, {0: 1}))
    connection.call("DeleteTopics", 5, topic_names=[topic.name], timeout_ms=30_000)
    wait_until(lambda: len(records_of(connection, name, OFFSET_COMMIT)) == 2, "the tombstone")
    key, value = records_of(connection, name, OFFSET_COMMIT)[-1]
    assert (key.string(), key.number("i"), value) == (topic.name, 0, None)


def test_group_metadata(connection, new_member):
    member = new_member("a", instance_id="static", rebalance_timeout_ms=90_000)
    before = int(time.time() * 1000)
    member.join()
    sync_all([member])

    key, data = records_of(connection, member.group, GROUP_METADATA)[-1]
    key.expect_end()
    value = Fields(data)
    assert value.version in (3, 4)
    assert (value.string(), value.number("i")) == (member.protocol_type, member.generation)
    assert (value.string(), value.string()) == (member.protocol, member.id)
    assert before <= value.number("q") <= time.time() * 1000
    assert value.length("i") == 1
    who = [value.string() for _ in range(4)]
    assert who == [member.id, "static", member.connection.client_id, "/127.0.0.1"]
    assert (value.number("i"), value.number("i")) == (90_000, member.session_timeout_ms)
    assert (value.blob(), value.blob()) == (b"a range", member.share(member.generation))
    value.skip_tags()
    value.skip_tags()
    value.expect_end()
