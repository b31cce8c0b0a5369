"""OffsetCommit and OffsetFetch."""

from harness.calls import Topic, commit_request, committed, describe_group, offset_fetch_request
from harness.transactions import COMMIT

from differential.groups import finish_joins, stable, start_rebalance
from differential.ids import UNKNOWN_ID
from differential.versions import every_version


@every_version("OffsetCommit")
def test_commit_from_outside(pair, version):
    topic, group = pair.topic(partitions=2), pair.name("group")

    def commit(request, **fields):
        pair.call("OffsetCommit", version, **request | fields)
        pair.call(
            "OffsetFetch", 8, **offset_fetch_request(request["group_id"], {topic.name: [0, 1]})
        )

    commit(commit_request(group, Topic(pair.name("unknown")), {0: 1}))
    commit(commit_request(group, topic, {0: 1}), topics=[])
    commit(commit_request(group, topic, {0: 1}), generation_id_or_member_epoch=1)
    describe_group(pair, group)
    commit(commit_request(group, topic, {0: 5, 1: 6, 2: 7, -1: 8}, committed_leader_epoch=3))
    for offset in (2, -1, -5, 2**63 - 1):
        commit(commit_request(group, topic, {0: offset}))
    for metadata in ("note", None, "x" * 4096, "x" * 4097, "ü" * 4096):
        commit(commit_request(group, topic, {1: 9}, committed_metadata=metadata))
    commit(commit_request(group, topic, {0: 10}), retention_time_ms=3_600_000)
    commit(commit_request(group, topic, {0: 11}), member_id="stranger")
    commit(commit_request(group, topic, {0: 12}), generation_id_or_member_epoch=0)
    commit(commit_request("", topic, {0: 13}))
    describe_group(pair, group)


@every_version("OffsetCommit")
def test_commit_from_a_member(pair, version):
    topic = pair.topic()
    leader, follower = stable(pair, "a", "b", versions={"OffsetCommit": version})
    offsets = iter(range(100))

    def commit(**fields):
        follower.commit(topic, next(offsets), **fields)
        committed(pair, follower.group)

    def commit_in_every_way():
        commit()
        commit(member_id="stranger")
        commit(generation_id_or_member_epoch=1)
        commit(generation_id_or_member_epoch=-1)
        commit(generation_id_or_member_epoch=-1, member_id="")

    commit_in_every_way()
    start_rebalance(pair, leader, [follower])
    commit_in_every_way()
    finish_joins([leader], [follower])
    commit_in_every_way()
    leader.leave()
    follower.leave()
    commit_in_every_way()


def test_partition_committed_twice(pair):
    topic, group = pair.topic(), pair.name("group")
    request = commit_request(group, topic, {0: 1})
    request["topics"] += commit_request(group, topic, {0: 2})["topics"]
    pair.call("OffsetCommit", 8, **request)
    committed(pair, group)


@every_version("OffsetFetch")
def test_fetch_offsets(pair, version):
    topic, group = pair.topic(partitions=3), pair.name("group")
    notes = {"committed_metadata": "note", "committed_leader_epoch": 0}
    pair.call("OffsetCommit", 8, **commit_request(group, topic, {0: 5, 2: 7}, **notes))
    some = {topic: [0, 1, 9, -1], Topic(pair.name("unknown"), UNKNOWN_ID): [0], "bad name": [0]}
    for each in (group, pair.name("no-group")):
        for wanted in (some, {topic: [0, 0]}, {topic: []}, {}, None):
            pair.call("OffsetFetch", version, **offset_fetch_request(each, wanted))
    pair.call("OffsetFetch", version, require_stable=True, **offset_fetch_request(group, some))
    pair.call("OffsetFetch", version, **offset_fetch_request("", some))


def test_fetch_offsets_of_several_groups(pair):
    topic, groups = pair.topic(), [pair.name(each) for each in "abc"]
    for offset, group in enumerate(groups[:2]):
        pair.call("OffsetCommit", 8, **commit_request(group, topic, {0: offset}))
    for fields in ({}, {"member_id": "stranger", "member_epoch": 5}):
        asked = [{"group_id": group, "topics": None} | fields for group in groups]
        pair.call("OffsetFetch", 9, groups=asked)
    pair.call("OffsetFetch", 9, groups=[])


def test_deleting_a_topic_deletes_its_offsets(pair):
    doomed, kept, group = pair.topic("doomed"), pair.topic("kept"), pair.name("group")
    for topic in (doomed, kept):
        pair.call("OffsetCommit", 8, **commit_request(group, topic, {0: 5}))
    pair.call("DeleteTopics", 5, topic_names=[doomed.name], timeout_ms=30_000)
    pair.wait_until(lambda connection: len(committed(connection, group)) == 1, "the deletion")
    pair.topic("doomed")
    committed(pair, group)


def test_the_id_of_a_deleted_topic_does_not_reach_its_successor(pair):
    old, group = pair.topic(), pair.name("group")
    producer = pair.transactor(versions={"TxnOffsetCommit": 6}).start()

    def fetch(*topics):
        for wanted in ({each: [0] for each in topics}, None):
            pair.call("OffsetFetch", 10, **offset_fetch_request(group, wanted))

    pair.call("OffsetCommit", 10, **commit_request(group, old, {0: 5}))
    fetch(old)
    pair.call("DeleteTopics", 5, topic_names=[old.name], timeout_ms=30_000)
    pair.wait_until(lambda connection: not committed(connection, group), "the deletion")
    new = pair.topic()
    fetch(old, new)
    for topic, offset in (new, 1), (old, 6):
        pair.call("OffsetCommit", 10, **commit_request(group, topic, {0: offset}))
        fetch(old, new)
    for topic, offset in (new, 2), (old, 7):
        producer.commit_offsets(group, topic, {0: offset})
    producer.finish(COMMIT)
    fetch(old, new)
