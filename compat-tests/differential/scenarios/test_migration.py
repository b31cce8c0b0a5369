"""Groups that change their protocol, and classic members inside a consumer group."""

import pytest
from harness.calls import commit_request, committed, describe_group
from harness.consumer import describe_consumers, settle, subscription

from differential.groups import (
    assignable_topic,
    classic_consumer,
    consumer,
    lone_classic_consumer,
    stable,
)


def describe(pair, group):
    describe_consumers(pair, group)
    describe_group(pair, group)


@pytest.mark.parametrize("cooperative", [False, True])
def test_there_and_back(pair, cooperative):
    topic = assignable_topic(pair, partitions=4)
    # Static members come first in a range, whatever ids the brokers have made up.
    old = lone_classic_consumer(pair, "a", topic, range(4), instance_id="a")
    new = consumer(pair, "b", topic)
    new.attempt(member_epoch=1)
    new.beat()
    describe(pair, new.group)
    old.commit(topic, 1)
    old.sync()
    for owned in (range(4), range(2)) if cooperative else ([],):
        old.heartbeat()
        old.subscription = subscription(topic, owned)
        old.join()
        old.sync()
        new.acknowledge()
        describe(pair, new.group)
    old.heartbeat()
    old.commit(topic, 2)
    new.leave()
    describe(pair, new.group)
    old.heartbeat()
    old.commit(topic, 3)
    old.join()
    describe(pair, new.group)
    committed(pair, new.group)


@pytest.mark.parametrize("version", [0, 3])
def test_a_classic_member_joins_a_consumer_group(pair, version):
    topic = assignable_topic(pair, partitions=2)
    host = consumer(pair, "a", topic, instance_id="a")
    settle(host)
    guest = classic_consumer(pair, "b", topic, protocols=["sticky", "range"])
    guest.subscription = subscription(topic, version=version)
    for wrong in [{"protocol_type": "connect"}, {"protocols": []}, {"session_timeout_ms": 1}]:
        guest.try_join(**wrong)
    guest.join()
    guest.sync()
    guest.heartbeat()
    settle(host)
    guest.heartbeat()
    guest.join()
    guest.sync()
    describe(pair, host.group)

    for wrong in [
        {"member_id": "stranger"},
        {"member_id": host.id},
        {"generation_id": 9},
        {"group_instance_id": "a"},
        {"group_instance_id": "stranger"},
    ]:
        guest.heartbeat(**wrong)
        guest.sync(**wrong)
    guest.sync(protocol_type="connect")
    guest.sync(protocol_name="other")
    guest.commit(topic, 1, generation_id_or_member_epoch=9)
    guest.commit(topic, 1, generation_id_or_member_epoch=1)
    classic_consumer(pair, "c", topic, protocols=["other"]).try_join()
    guest.leave()
    describe(pair, host.group)


def test_a_static_member_comes_back_on_the_consumer_protocol(pair):
    topic = assignable_topic(pair, partitions=2)
    old = lone_classic_consumer(pair, "a", topic, range(2), instance_id="x")
    consumer(pair, "b", topic, instance_id="x", assignor=None).beat()
    old.heartbeat()
    describe(pair, old.group)


def test_groups_that_cannot_be_upgraded(pair):
    topic = assignable_topic(pair)
    stable(pair, "a", group="other")
    stable(pair, "a", group="malformed", protocol_type="consumer")
    lone_classic_consumer(pair, "a", topic, [0], user_data=b"state", group="custom")
    for group in ("other", "malformed", "custom"):
        consumer(pair, "b", topic, group=group).attempt()
        describe(pair, pair.name(group))


def test_an_empty_group_takes_either_protocol(pair):
    topic = assignable_topic(pair)
    pair.call("OffsetCommit", 8, **commit_request(pair.name("group"), topic, {0: 5}))
    for _ in range(2):
        member = consumer(pair, "a", topic)
        member.beat()
        member.leave()
        describe(pair, member.group)
        classic = classic_consumer(pair, "b", topic)
        classic.heartbeat(member_id="stranger")
        classic.join()
        classic.leave()
        describe(pair, member.group)
    committed(pair, member.group)
