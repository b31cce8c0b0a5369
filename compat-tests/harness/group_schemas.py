"""The messages of the consumer protocol (KIP-848), for which kafka-python has no schemas."""

from typing import Any

Spec = dict[str, Any]


def _field(name: str, type: str, *fields: Spec, **more: str) -> Spec:
    return {"name": name, "type": type, "versions": "0+", "fields": fields} | more


def _optional(name: str, type: str = "string", *fields: Spec, **more: str) -> Spec:
    return _field(name, type, *fields, nullableVersions="0+", default="null", **more)


def _message(key: int, *fields: Spec) -> Spec:
    return {"apiKey": key, "validVersions": "0-1", "flexibleVersions": "0+", "fields": fields}


_THROTTLE = _field("ThrottleTimeMs", "int32")
_OUTCOME = _field("ErrorCode", "int16"), _optional("ErrorMessage")
_TOPIC_ID, _INDEXES = _field("TopicId", "uuid"), _field("Partitions", "[]int32")
_BY_ID = _field("TopicPartitions", "[]Topic", _TOPIC_ID, _INDEXES)
_NAMED = _field("TopicPartitions", "[]Topic", _TOPIC_ID, _field("TopicName", "string"), _INDEXES)
_MEMBERS = _field(
    "Members",
    "[]Member",
    _field("MemberId", "string"),
    _optional("InstanceId"),
    _optional("RackId"),
    _field("MemberEpoch", "int32"),
    _field("ClientId", "string"),
    _field("ClientHost", "string"),
    _field("SubscribedTopicNames", "[]string"),
    _optional("SubscribedTopicRegex"),
    _field("Assignment", "Assignment", _NAMED),
    _field("TargetAssignment", "Assignment", _NAMED),
    _field("MemberType", "int8", versions="1+"),
)

GROUP_SCHEMAS = {
    "ConsumerGroupHeartbeatRequest": _message(
        68,
        _field("GroupId", "string"),
        _field("MemberId", "string"),
        _field("MemberEpoch", "int32"),
        _optional("InstanceId"),
        _optional("RackId"),
        _field("RebalanceTimeoutMs", "int32", default="-1"),
        _optional("SubscribedTopicNames", "[]string"),
        _optional("SubscribedTopicRegex", versions="1+"),
        _optional("ServerAssignor"),
        _optional("TopicPartitions", "[]Topic", _TOPIC_ID, _INDEXES),
    ),
    "ConsumerGroupHeartbeatResponse": _message(
        68,
        _THROTTLE,
        *_OUTCOME,
        _optional("MemberId"),
        _field("MemberEpoch", "int32"),
        _field("HeartbeatIntervalMs", "int32"),
        _optional("Assignment", "Assignment", _BY_ID),
    ),
    "ConsumerGroupDescribeRequest": _message(
        69, _field("GroupIds", "[]string"), _field("IncludeAuthorizedOperations", "bool")
    ),
    "ConsumerGroupDescribeResponse": _message(
        69,
        _THROTTLE,
        _field(
            "Groups",
            "[]Group",
            *_OUTCOME,
            _field("GroupId", "string"),
            _field("GroupState", "string"),
            _field("GroupEpoch", "int32"),
            _field("AssignmentEpoch", "int32"),
            _field("AssignorName", "string"),
            _MEMBERS,
            _field("AuthorizedOperations", "int32"),
        ),
    ),
}
