"""The differences from Apache Kafka that klamm means to have, each with its reason."""

import re
from collections.abc import Callable
from typing import NamedTuple

from harness.records import HOUR, YESTERDAY, Batch

from differential.compare import MISSING
from differential.deliberate_admin import ADMIN
from differential.deliberate_groups import GROUP_DIFFERENCES
from differential.deliberate_transactions import TRANSACTION_DIFFERENCES

UNKNOWN_SERVER_ERROR, CORRUPT_MESSAGE, UNKNOWN_TOPIC_OR_PARTITION = -1, 2, 3
UNKNOWN_PRODUCER_ID, INVALID_RECORD, UNKNOWN_TOPIC_ID, INCONSISTENT_TOPIC_ID = 59, 87, 100, 103
INVALID_UPDATE_VERSION = 95
BROKER_RESOURCE = 4
DEFAULT_SOURCE = 5
READ_COMMITTED = 1
VALIDATION_SETTINGS = (
    r"confluent\.(key|value)\.(schema\.validation|subject\.name\.strategy)|schema\.validation\.mode"
)


class Deliberate(NamedTuple):
    reason: str
    # Regular expressions for the whole name of the API and the whole path into the reply.
    api: str
    path: str
    # Narrows it further, given the step and the `Difference`.
    when: Callable = lambda step, found: True


def sent(step):
    topics = step.request["topic_data"]
    return [each["records"] for topic in topics for each in topic["partition_data"]]


def batches(step):
    return [each for each in sent(step) if isinstance(each, Batch)]


def codes(found):
    """Kafka's and klamm's error codes in the struct that holds the difference."""
    return tuple(each.get("error_code") for each in found.within)


DELIBERATE = [
    *(Deliberate(*each) for each in [*ADMIN, *GROUP_DIFFERENCES, *TRANSACTION_DIFFERENCES]),
    Deliberate(
        "klamm lists only the APIs that it has.",
        "ApiVersions",
        r"api_keys\[\d+\]",
        lambda step, found: found.actual == MISSING,
    ),
    Deliberate(
        "Kafka lists the APIs for client metrics only if a plug-in takes the metrics.",
        "ApiVersions",
        r"api_keys\[7[12]\]",
        lambda step, found: found.expected == MISSING,
    ),
    Deliberate(
        "klamm asks clients for totals, as Prometheus wants them. Kafka asks for deltas.",
        "GetTelemetrySubscriptions",
        "delta_temporality",
        lambda step, found: found.actual is False,
    ),
    Deliberate(
        "A feature supports only the level that is in force. Kafka supports most from 0, and "
        "leaves those out of version 3.",
        "ApiVersions",
        r"supported_features\[[^]]*\](\.min_version)?",
        lambda step, found: (
            found.actual == found.within[1]["max_version"]
            if found.path.endswith("min_version")
            else step.version == 3 and found.expected == MISSING
        ),
    ),
    Deliberate(
        "No feature can be lowered.",
        "UpdateFeatures",
        r"error_code|results\[\d+\]",
        lambda step, found: (
            codes(found) == (0, INVALID_UPDATE_VERSION)
            and any(each["allow_downgrade"] for each in step.request["feature_updates"])
        ),
    ),
    Deliberate(
        "flush.messages defaults to 1, so that an acknowledged write is on disk.",
        "CreateTopics|DescribeConfigs",
        r".*\[(flush\.messages|log\.flush\.interval\.messages)\](\.synonyms\[\d\])?\.value",
        lambda step, found: (found.expected, found.actual) == (str(2**63 - 1), "1"),
    ),
    Deliberate(
        "A topic has five more settings, which validate its records against schemas.",
        "CreateTopics|DescribeConfigs",
        rf".*\.configs\[({VALIDATION_SETTINGS})\]",
        lambda step, found: found.expected == MISSING,
    ),
    Deliberate(
        "klamm describes only the broker settings that it has.",
        "DescribeConfigs",
        rf"results\[{BROKER_RESOURCE},1\]\.configs\[[^]]*\]",
        lambda step, found: found.actual == MISSING,
    ),
    Deliberate(
        "Of a broker's settings, only defaults for topics, throttles and the balancer's change at "
        "run time.",
        "DescribeConfigs",
        rf"results\[{BROKER_RESOURCE},1\]\.configs\[[^]]*\]\.read_only",
        lambda step, found: found.actual is True,
    ),
    Deliberate(
        "A setting's synonyms end with its default, also where Kafka derives that from another "
        "setting or has none.",
        "DescribeConfigs",
        r".*\.synonyms\[\d\]",
        lambda step, found: found.expected == MISSING and found.actual["source"] == DEFAULT_SOURCE,
    ),
    Deliberate(
        "CreateTopics returns values without surrounding blanks, as DescribeConfigs does in both.",
        "CreateTopics",
        r".*\.value",
        lambda step, found: str(found.expected).strip() == found.actual,
    ),
    Deliberate(
        "klamm has its own help texts.",
        "DescribeConfigs",
        r".*\.documentation",
        lambda step, found: bool(found.expected and found.actual),
    ),
    Deliberate(
        "Kafka writes a cluster-wide min.insync.replicas when it is formatted. In klamm the same "
        "value is a plain default.",
        "CreateTopics|DescribeConfigs",
        r".*\[min\.insync\.replicas\]\.(config_source|synonyms\[0\]\.source|synonyms\[1\])",
    ),
    Deliberate(
        "A batch whose offset deltas are not 0..n-1 is refused. Kafka stores it as it is, unless "
        "it is compressed.",
        "Produce",
        r".*\.(error_code|base_offset|record_errors\[\d+\])",
        lambda step, found: (
            codes(found)[1] == INVALID_RECORD and any(each.offset_deltas for each in batches(step))
        ),
    ),
    Deliberate(
        "Where a broken batch raises an exception that Kafka does not expect, klamm says why.",
        "Produce",
        r".*\.error_code",
        lambda step, found: (
            found.expected == UNKNOWN_SERVER_ERROR
            and found.actual in (CORRUPT_MESSAGE, INVALID_RECORD)
        ),
    ),
    Deliberate(
        "A refused batch may come with or without the log start offset. Kafka's choice follows the "
        "Java exception, and clients read it only after UNKNOWN_PRODUCER_ID.",
        "Produce",
        r".*\.log_start_offset",
        lambda step, found: codes(found)[1] not in (0, UNKNOWN_PRODUCER_ID),
    ),
    Deliberate(
        "With no records for a partition, its list of aborted transactions may be null or empty. "
        "Kafka sends either, and clients read neither.",
        "Fetch",
        r".*\.aborted_transactions",
        lambda step, found: (
            not (found.expected or found.actual or found.within[1]["records"])
            and (all(codes(found)) or step.request["isolation_level"] == READ_COMMITTED)
        ),
    ),
    Deliberate(
        "A duplicate has no append time on a CreateTime topic, like the original. Kafka gives the "
        "original's largest timestamp.",
        "Produce",
        r".*\.log_append_time_ms",
        lambda step, found: (
            found.actual == -1
            and found.expected < YESTERDAY + HOUR
            and any(each.producer_id >= 0 for each in batches(step))
        ),
    ),
    Deliberate(
        "The id of a deleted topic is unknown inside a fetch session as it is outside. Kafka's "
        "session remembers the name. Clients refresh their metadata after any of these codes.",
        "Fetch",
        r".*\.error_code",
        lambda step, found: (
            step.request.get("session_epoch", 0) > 0
            and found.expected in (UNKNOWN_TOPIC_OR_PARTITION, INCONSISTENT_TOPIC_ID)
            and found.actual == UNKNOWN_TOPIC_ID
        ),
    ),
    Deliberate(
        "The Metadata request that creates a topic may describe it at once. Kafka reports it as "
        "unknown, and clients ask again.",
        "Metadata",
        r"topics\[.*\]\.(error_code|topic_id|partitions\[0\])",
        lambda step, found: (
            codes(found) == (UNKNOWN_TOPIC_OR_PARTITION, 0)
            and (step.version < 4 or step.request.get("allow_auto_topic_creation", True))
        ),
    ),
    Deliberate(
        "Where a bad request raises an exception that Kafka does not expect, klamm says why.",
        "IncrementalAlterConfigs|DescribeTopicPartitions",
        r".*\.(error_code|topic_authorized_operations)",
        lambda step, found: codes(found)[0] == UNKNOWN_SERVER_ERROR and codes(found)[1] != 0,
    ),
]


def excuses(step, found):
    return any(
        re.fullmatch(each.api, step.api)
        and re.fullmatch(each.path, found.path)
        and each.when(step, found)
        for each in DELIBERATE
    )
