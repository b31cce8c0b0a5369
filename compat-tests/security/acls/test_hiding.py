"""A caller learns nothing about a topic, a group or a transaction that it may not describe."""

import pytest
from clients.admin import unique
from harness import calls
from harness.acl_calls import Acl, Operation, Resource, replace_acls

from security.apis import GROUP, ROWS, TOPIC, TRANSACTION
from security.guarded import ALICE
from security.scene import Scene, leaves

# From these versions on a request holds a topic's id, which only one who knew the topic can have.
BY_ID = {"Fetch": 13, "Produce": 13, "OffsetCommit": 10, "OffsetFetch": 10, "TxnOffsetCommit": 6}
ONLY_BY_ID = "by id", "with a replica's state"


def describing(type, name):
    return Acl(f"User:{ALICE}", Operation.DESCRIBE, type, name)


@pytest.mark.parametrize("types", [[], [Resource.GROUP, Resource.TRANSACTIONAL_ID]], ids=len)
def test_what_exists_is_refused_like_what_does_not(admin, alice, scene, types):
    replace_acls(admin, *(Acl(f"User:{ALICE}", Operation.ALL, each, "*") for each in types))
    absent = Scene(unique("scene") + "-")
    if types:
        # Only the topics differ then.
        absent.group, absent.consumer_group = scene.group, scene.consumer_group
        absent.share_group = scene.share_group
    rows = [row for row in ROWS if row.refusal in (TOPIC, GROUP, TRANSACTION)]
    for row in (each for each in rows if each.variant not in ONLY_BY_ID):
        if types and absent.topic.name not in repr(row.request(absent)):
            continue
        version = max(each for each in row.versions if each < BY_ID.get(row.api, 99))
        replies = [alice.call(row.api, version, **row.request(each)) for each in (scene, absent)]
        assert repr(replies[0]) == repr(replies[1]).replace(absent.prefix, scene.prefix), row


def test_listings_hold_only_what_may_be_described(admin, alice, scene):
    other = Scene(unique("scene") + "-").create(admin).begin_transaction(admin)
    scene.begin_transaction(admin)
    admin.call("OffsetCommit", 8, **calls.commit_request(scene.group, other.topic, {0: 1}))
    replace_acls(
        admin,
        describing(Resource.TOPIC, scene.topic.name),
        describing(Resource.GROUP, scene.group),
        describing(Resource.TRANSACTIONAL_ID, scene.transactional_id),
    )

    def names(api, version, **fields):
        found = (value for _, value in leaves(alice.call(api, version, **fields)))
        return {each for each in found if str(each).startswith(("scene-", "__"))}

    assert names("Metadata", 0, topics=[]) == {scene.topic.name}
    assert names("Metadata", 12, topics=None) == {scene.topic.name}
    assert names("DescribeTopicPartitions", 0, topics=[]) == {scene.topic.name}
    assert names("DescribeTopicPartitions", 0, response_partition_limit=2) == {scene.topic.name}
    assert names("ListGroups", 5) == {scene.group}
    assert names("ListTransactions", 0) == {scene.transactional_id}
    everything = calls.offset_fetch_request(scene.group)
    assert names("OffsetFetch", 7, **everything) == {scene.topic.name}
    assert names("OffsetFetch", 9, **everything) == {scene.group, scene.topic.name}

    replace_acls(admin, describing(Resource.TRANSACTIONAL_ID, scene.transactional_id))
    asked = [scene.transactional_id]
    assert names("DescribeTransactions", 0, transactional_ids=asked) == set(asked)
