"""The deliberate differences from Apache Kafka in settings, as arguments of `Deliberate`."""

from differential.compare import MISSING

INVALID_CONFIG = 40
BROKER_LOGGER, GROUP = 8, 32
GROUP_SETTINGS = "consumer.session.timeout.ms", "consumer.heartbeat.interval.ms"

# Those in the scenarios that mean nothing to klamm, with the defaults that it accepts.
FIXED = {"compression.lz4.level": "9", "preallocate": "false"}


def is_refusal_of_a_fixed_setting(step, found):
    entries = step.request.get("topics") or step.request["resources"]
    changes = [each for entry in entries for each in entry["configs"]]
    return (found.expected, found.actual) == (0, INVALID_CONFIG) and any(
        each["value"] != FIXED.get(each["name"], each["value"]) for each in changes
    )


ADMIN = [
    (
        "A setting that klamm cannot honour is refused, unless it has its default.",
        "CreateTopics|AlterConfigs|IncrementalAlterConfigs",
        r".*\.error_code",
        is_refusal_of_a_fixed_setting,
    ),
    (
        "A group has only the settings of its members' timing.",
        "DescribeConfigs",
        rf"results\[{GROUP},[^]]*\]\.configs\[[^]]*\]",
        lambda step, found: found.actual == MISSING and found.expected["name"] not in GROUP_SETTINGS,
    ),
    (
        "klamm has no loggers that can be set at run time.",
        "ListConfigResources",
        rf"config_resources\[{BROKER_LOGGER},1\]",
        lambda step, found: found.actual == MISSING,
    ),
]
