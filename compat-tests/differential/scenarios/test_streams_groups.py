"""Streams groups: topologies, their internal topics, and members."""

import pytest
from harness.admin_calls import TOPIC, configs
from harness.calls import committed, describe_group, describe_topic
from harness.consumer import LEAVE, STEP_AWAY
from harness.streams import subtopology
from harness.wire import Connection

from differential.groups import assignable_topic, consumer, stable
from differential.queues import configure
from differential.streams import describe, join, thread
from differential.versions import every_version


@every_version("StreamsGroupHeartbeat")
def test_the_internal_topics_are_created(pair, version):
    wide, narrow = assignable_topic(pair, "wide", 4), assignable_topic(pair, "narrow", 2)
    keyed, fixed, store = internal = [pair.name(it) for it in ("keyed", "fixed", "store")]
    joined = [{"source_topics": [0], "repartition_source_topics": [0]}]
    topology = [
        subtopology("0", [wide.name], repartition_sink_topics=[keyed]),
        subtopology(
            "1",
            [narrow.name],
            [store],
            {keyed: 0},
            repartition_sink_topics=[fixed],
            copartition_groups=joined,
        ),
        subtopology("2", repartitioned={fixed: 3}),
    ]
    member = thread(pair, "a", topology, version=version)
    member.profile = {"user_endpoint": {"host": "a", "port": 80}}
    join(pair, member, *internal)
    assert [len(describe_topic(pair, it)["partitions"]) for it in internal] == [2, 3, 2]
    assert configs(pair, TOPIC, store)["cleanup.policy"] == "compact"
    member.acknowledge()
    describe(pair, member.group)


def test_source_topics_that_are_missing_or_do_not_fit(pair):
    joined = [{"source_topics": [0, 1]}]
    names = [pair.name("left"), pair.name("right")]
    member = thread(pair, "a", [subtopology("0", names, copartition_groups=joined)])
    member.beat()
    describe(pair, member.group)
    assignable_topic(pair, "left", 2)
    assignable_topic(pair, "right", 1)
    member.beat()
    grown = {"name": names[1], "count": 2, "assignments": None}
    pair.call("CreatePartitions", 3, topics=[grown], timeout_ms=10_000)
    pair.topic("later")
    member.beat()
    describe(pair, member.group)


def test_a_changelog_with_other_partitions(pair):
    source, store = assignable_topic(pair, "source", 2), assignable_topic(pair, "store", 3)
    thread(pair, "a", [subtopology("0", [source.name], [store.name])]).beat()


def test_wrong_heartbeats(pair):
    topic = assignable_topic(pair)
    member = thread(pair, "a", [subtopology("0", [topic.name])])
    sized = [{"name": pair.name("store"), "partitions": 1}]
    for part in (
        subtopology("0", ["__consumer_offsets"]),
        subtopology("0", ["not a name"]),
        subtopology("0", [topic.name], source_topic_regex=["t.*"]),
        subtopology("0", [topic.name], state_changelog_topics=sized),
        subtopology("0", [topic.name], repartitioned={pair.name("unwritten"): 0}),
    ):
        member.attempt(topology={"epoch": 0, "subtopologies": [part]})
    task = [{"subtopology_id": "0", "partitions": [0]}]
    for wrong in (
        {"group_id": ""},
        {"member_id": ""},
        {"instance_id": ""},
        {"rack_id": ""},
        {"topology": None},
        {"rebalance_timeout_ms": -1},
        {"active_tasks": task},
        {"warmup_tasks": None},
        *({"member_epoch": epoch} for epoch in (-3, STEP_AWAY, LEAVE, 1)),
    ):
        member.attempt(**wrong)
    member.beat()
    for wrong in (
        {"member_id": "stranger"},
        {"member_epoch": member.epoch + 1},
        {"active_tasks": task},
        {"topology": {"epoch": 0, "subtopologies": member.subtopologies}},
        member.tasks | {"active_tasks": [{"subtopology_id": "0", "partitions": [1]}]},
        member.tasks | {"standby_tasks": [{"subtopology_id": "1", "partitions": [0]}]},
    ):
        member.attempt(**wrong)


@pytest.mark.parametrize("epoch", [0, 1, 2])
def test_a_member_with_another_topology(pair, epoch):
    topic = assignable_topic(pair)
    a, b = thread(pair, "a", []), thread(pair, "b", [])
    a.beat(topology={"epoch": 1, "subtopologies": [subtopology("0", [topic.name])]})
    b.attempt(topology={"epoch": epoch, "subtopologies": [subtopology("1", [topic.name])]})


def test_a_static_member_keeps_its_task(pair):
    topology = [subtopology("0", [assignable_topic(pair).name])]
    options = {"instance_id": "one", "profile": {"process_id": "process"}}
    first, second = (thread(pair, name, topology, **options) for name in ("first", "second"))
    first.beat()
    second.attempt()
    epoch = first.epoch
    first.beat(member_epoch=STEP_AWAY)
    describe(pair, first.group)
    second.beat()
    first.attempt(member_epoch=epoch)
    describe(pair, first.group)


def test_one_member_stops_the_application(pair):
    topology = [subtopology("0", [assignable_topic(pair).name])]
    a, b = thread(pair, "a", topology), thread(pair, "b", topology)
    for member in a, b:
        member.beat()
    a.beat(member_epoch=LEAVE, shutdown_application=True)
    b.beat()
    b.beat(member_epoch=LEAVE)
    a.beat()


def test_the_first_assignment_waits_and_tags_are_asked_for(pair):
    settings = {"initial.rebalance.delay.ms": "600000", "rack.aware.assignment.tags": "zone"}
    configure(pair, {f"streams.{name}": value for name, value in settings.items()})
    topology = [subtopology("0", [assignable_topic(pair).name])]
    for version in 0, 1:
        thread(pair, f"v{version}", topology, version=version).beat()
    describe(pair, pair.name("group"))


@every_version("StreamsGroupDescribe")
def test_an_application_changes_its_protocol_and_keeps_its_offsets(pair, version):
    topic = assignable_topic(pair)
    member = thread(pair, "a", [subtopology("0", [topic.name])])
    (classic,) = stable(pair, "classic")
    classic.commit(topic, 7)
    member.attempt()
    describe(pair, member.group, pair.name("none"), "", version=version)
    classic.leave()
    offsets = [{"subtopology_id": "0", "partition": 0, "offset": 5}]
    member.beat(rack_id="rack", client_tags=[{"key": "zone", "value": "z"}])
    member.beat(task_offsets=offsets)
    wanted = {"include_authorized_operations": True, "include_topology_description": True}
    describe(pair, member.group, version=version, **wanted)
    assert committed(pair, member.group) == {(topic.name, 0): 7}
    pair.call("ListGroups", 5, types_filter=["streams"])
    describe_group(pair, member.group)
    consumer(pair, "consumer", topic).attempt()
    member.beat(member_epoch=LEAVE)
    stable(pair, "again")
    assert committed(pair, member.group) == {(topic.name, 0): 7}


@every_version("StreamsGroupTopologyDescriptionUpdate")
def test_klamm_alone_keeps_a_description_of_the_topology(pair, version):
    topic = assignable_topic(pair)
    member = thread(pair, "a", [subtopology("0", [topic.name])])
    member.beat()
    source = {"name": "in", "node_type": 1, "source_topics": [topic.name], "sink_topic": None}
    nodes = [source | {"stores": [], "successors": []}]
    description = {"subtopologies": [{"subtopology_id": "0", "nodes": nodes}], "global_stores": []}
    member.send_description(description)
    if pair.brokers[1].kind == "klamm":
        with Connection(pair.brokers[1].port) as member.connection:
            wanted = {"group_ids": [member.group], "include_topology_description": True}
            (group,) = member.connection.call("StreamsGroupDescribe", 1, **wanted)["groups"]
            assert group["topology_description"] == description
            assert not member.beat()["topology_description_required"]
