"""The differences from Apache Kafka that klamm means to have in groups.

Each row has the fields of a `deliberate.Deliberate`.
"""

UNKNOWN_SERVER_ERROR, UNKNOWN_MEMBER_ID = -1, 25

GROUP_DIFFERENCES = [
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
