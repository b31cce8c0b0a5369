"""The differences from Apache Kafka that klamm means to have in groups.

Each row has the fields of a `deliberate.Deliberate`.
"""

UNKNOWN_SERVER_ERROR, UNKNOWN_MEMBER_ID, UNSUPPORTED_VERSION = -1, 25, 35
ASSIGNMENT_DELAYED = 5


def has_assignment(reply):
    return reply.get("active_tasks") or (reply.get("assignment") or {}).get("topic_partitions")


GROUP_DIFFERENCES = [
    (
        "klamm asks for a description of a Streams topology, and keeps it. Kafka needs a plug-in.",
        "StreamsGroupHeartbeat|StreamsGroupTopologyDescriptionUpdate",
        "topology_description_required|error_code",
        lambda step, found: found.actual is True or found.expected == UNSUPPORTED_VERSION,
    ),
    (
        "A member whose partitions or topics have just been prepared is asked to come back soon.",
        "ShareGroupHeartbeat|StreamsGroupHeartbeat",
        "heartbeat_interval_ms",
        lambda step, found: found.actual == 100 and not has_assignment(found.within[1]),
    ),
    (
        "During a Streams group's initial delay, a member is asked to come back when that ends.",
        "StreamsGroupHeartbeat",
        "heartbeat_interval_ms",
        lambda step, found: (
            found.actual < found.expected
            and any(each["status_code"] == ASSIGNMENT_DELAYED for each in found.within[1]["status"])
        ),
    ),
    (
        "A changelog's partition count shows at once. In a new group, Kafka has 0.",
        "StreamsGroupDescribe",
        r".*\.state_changelog_topics\[.*\]\.partitions",
        lambda step, found: found.expected == 0,
    ),
    (
        "A new Streams group counts its endpoints' changes from 0, even if its id had offsets.",
        "StreamsGroupHeartbeat",
        "endpoint_information_epoch",
        lambda step, found: (
            (step.request["member_epoch"], found.expected, found.actual) == (0, 1, 0)
        ),
    ),
    (
        "A member that has missed a reply is told its assignment again.",
        "ShareGroupHeartbeat",
        "assignment",
        lambda step, found: (
            found.expected is None
            and step.request["member_epoch"] < found.within[0]["member_epoch"]
        ),
    ),
    (
        "A start offset passes the records that an acknowledgement finishes. Kafka stores that "
        "only with a later one. The lag is the same.",
        "DescribeShareGroupOffsets",
        r".*\.start_offset",
        lambda step, found: 0 <= found.expected < found.actual,
    ),
    (
        "A member's topics are a set. klamm lists them by name, and Kafka by their hashes.",
        "ConsumerGroupDescribe",
        r".*\.subscribed_topic_names\[\d+\]",
        lambda step, found: (
            sorted(found.within[0]["subscribed_topic_names"])
            == found.within[1]["subscribed_topic_names"]
        ),
    ),
    (
        "A member's partitions are a set. klamm lists them by number, and Kafka in any order.",
        "ConsumerGroupDescribe",
        r".*\.partitions\[\d+\]",
        lambda step, found: sorted(found.within[0]["partitions"]) == found.within[1]["partitions"],
    ),
    (
        "A fetch that has an epoch and no member id comes from an unknown member. In Kafka it "
        "raises an exception that nothing expects.",
        "OffsetFetch",
        r"groups\[.*\]\.error_code",
        lambda step, found: (
            (found.expected, found.actual) == (UNKNOWN_SERVER_ERROR, UNKNOWN_MEMBER_ID)
            and any(each.get("member_id") is None for each in step.request["groups"])
        ),
    ),
]
