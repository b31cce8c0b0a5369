"""All that a request about a scene could change, as the administrator sees it."""

from harness import admin_calls, calls, sasl
from harness.acl_calls import listed_acls
from harness.quota_calls import USER, quotas_of
from harness.schema import Message
from harness.share import describe_offsets
from harness.storage_calls import start_offset
from harness.token_calls import listed_tokens

from security.scene import Scene


def state(admin: calls.Caller, scene: Scene) -> Message:
    topics = admin.call("Metadata", 12, topics=None)["topics"]
    groups = admin.call("ListGroups", 0)["groups"]
    transactions = admin.call("ListTransactions", 0)["transaction_states"]
    (transaction,) = admin.call(
        "DescribeTransactions", 0, transactional_ids=[scene.transactional_id]
    )["transaction_states"]
    return {
        "topics": {each["name"]: len(each["partitions"]) for each in topics},
        "starts": [start_offset(admin, scene.topic, index) for index in range(2)],
        "ends": [calls.end_offset(admin, scene.topic, index) for index in range(2)],
        "topic settings": admin_calls.configs(admin, admin_calls.TOPIC, scene.topic.name),
        "broker settings": admin_calls.configs(admin, admin_calls.BROKER, ""),
        "group settings": admin_calls.configs(admin, admin_calls.GROUP, scene.group),
        "groups": {each["group_id"] for each in groups},
        "offsets": calls.committed(admin, scene.group),
        "share offsets": describe_offsets(admin, scene.share_group),
        "transactional ids": {each["transactional_id"] for each in transactions},
        "transaction": transaction,
        "acls": listed_acls(admin),
        "quotas": quotas_of(admin, {USER: scene.name("user")}),
        "users": sasl.scram_users(admin),
        "tokens": listed_tokens(admin),
    }
