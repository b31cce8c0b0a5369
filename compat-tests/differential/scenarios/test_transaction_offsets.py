"""Group offsets that commit or abort with a transaction."""

import pytest
from harness.calls import Topic, commit_request, committed, describe_group, offset_fetch_request
from harness.transactions import ABORT, COMMIT, protocol_of, stable_offsets

from differential.groups import assignable_topic, consumer, stable
from differential.versions import every_version


def staging(pair, version, group):
    """A producer that may commit the group's offsets."""
    protocol = protocol_of("TxnOffsetCommit", version)
    producer = pair.transactor(protocol=protocol, versions={"TxnOffsetCommit": version}).start()
    if protocol == 1:
        producer.add_offsets(group)
    return producer


@every_version("TxnOffsetCommit")
def test_commit_from_outside(pair, version):
    topic, group = pair.topic(partitions=3), pair.name("group")
    producer = staging(pair, version, group)
    producer.commit_offsets(group, topic, {0: 1}, generation_id=1)
    producer.commit_offsets(group, Topic(pair.name("unknown")), {0: 1})
    producer.commit_offsets(group, topic, {0: 1}, topics=[])
    producer.commit_offsets(group, topic, {0: 5, 3: 6, -1: 7})
    producer.commit_offsets(group, topic, {0: 6}, member_id="stranger")
    for partition, metadata in [(1, "note"), (2, "x" * 4097), (2, None)]:
        notes = {"committed_metadata": metadata, "committed_leader_epoch": 3}
        topics = commit_request(group, topic, {partition: 9}, **notes)["topics"]
        producer.commit_offsets(group, topic, {}, topics=topics)
    committed(pair, group)
    describe_group(pair, group)
    producer.describe()
    producer.finish(COMMIT)
    committed(pair, group)


@every_version("TxnOffsetCommit")
def test_commit_from_a_classic_member(pair, version):
    topic = pair.topic()
    (member,) = stable(pair, "a", instance_id="static")
    producer = staging(pair, version, member.group)
    own = {"member_id": member.id, "generation_id": member.generation}
    for offset, fields in enumerate(
        [
            {},
            own,
            own | {"group_instance_id": "static"},
            own | {"group_instance_id": "other"},
            own | {"generation_id": 7},
            own | {"generation_id": -1},
            own | {"member_id": ""},
            own | {"member_id": "stranger"},
            own | {"member_id": "stranger", "group_instance_id": "static"},
        ]
    ):
        producer.commit_offsets(member.group, topic, {0: offset}, **fields)
    producer.finish(COMMIT)
    committed(pair, member.group)


@pytest.mark.parametrize("version", [2, 3, 5, 6])
def test_commit_from_a_consumer(pair, version):
    topic = assignable_topic(pair)
    member = consumer(pair, "a", topic)
    member.beat()
    producer = staging(pair, version, member.group)
    own = {"member_id": member.id, "generation_id": member.epoch}
    wrong = [{"generation_id": each} for each in (member.epoch + 1, 0, -1)] + [{"member_id": "x"}]
    for offset, fields in enumerate([{}, own, *(own | each for each in wrong)]):
        producer.commit_offsets(member.group, topic, {0: offset}, **fields)
    producer.finish(COMMIT)
    committed(pair, member.group)


@every_version("OffsetFetch")
def test_require_stable(pair, version):
    topic, group = pair.topic(partitions=3), pair.name("group")
    producer = pair.transactor().start()
    pair.call("OffsetCommit", 8, **commit_request(group, topic, {0: 1, 1: 1}))

    def look():
        for wanted in ({topic: [0, 1, 2]}, None):
            for require_stable in (False, True):
                request = offset_fetch_request(group, wanted)
                pair.call("OffsetFetch", version, require_stable=require_stable, **request)

    for outcome in (ABORT, COMMIT):
        producer.stage(group, topic, {0: 5, 2: 5})
        look()
        producer.finish(outcome)
        look()


@pytest.mark.parametrize("outcome", [COMMIT, ABORT])
def test_the_latest_write_wins(pair, outcome):
    topic, group = pair.topic(partitions=2), pair.name("group")
    first, second = (pair.transactor(name).start() for name in "ab")
    first.stage(group, topic, {0: 1, 1: 1})
    pair.call("OffsetCommit", 8, **commit_request(group, topic, {0: 2}))
    second.stage(group, topic, {1: 3})
    for producer, each in [(second, outcome), (first, COMMIT)]:
        producer.finish(each)
        committed(pair, group)
        stable_offsets(pair, group, topic, 1)


@pytest.mark.parametrize("what", ["group", "offset", "topic"])
def test_deletion_of_staged_offsets(pair, what):
    topic, kept, group = pair.topic(), pair.topic("kept"), pair.name("group")
    producer = pair.transactor().start()
    pair.call("OffsetCommit", 8, **commit_request(group, topic, {0: 1}))
    for each in (topic, kept):
        producer.stage(group, each, {0: 5})
    if what == "group":
        pair.call("DeleteGroups", 2, groups_names=[group])
    elif what == "offset":
        topics = [{"name": topic.name, "partitions": [{"partition_index": 0}]}]
        pair.call("OffsetDelete", 0, group_id=group, topics=topics)
    else:
        pair.call("DeleteTopics", 5, topic_names=[topic.name], timeout_ms=30_000)
        pair.wait_until(lambda probe: not committed(probe, group), "the deletion")
    stable_offsets(pair, group, topic)
    producer.finish(COMMIT)
    committed(pair, group)
    describe_group(pair, group)
