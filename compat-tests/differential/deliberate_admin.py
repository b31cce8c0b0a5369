"""The deliberate differences from Kafka in topics and settings, as arguments of `Deliberate`."""

from differential.compare import MISSING

INVALID_TOPIC = 17
DEFAULT_SOURCE = 5
GROUP = 32
OWN_GROUP_SETTINGS = "share.retry.backoff.", "share.scheduled.delivery."

# The defaults that Kafka keeps under other names, and that klamm gives in milliseconds.
IN_MILLISECONDS = {
    "log.retention.hours": ("log.retention.ms", "604800000"),
    "log.roll.hours": ("log.roll.ms", "604800000"),
    "log.roll.jitter.hours": ("log.roll.jitter.ms", "0"),
    "log.flush.scheduler.interval.ms": ("log.flush.interval.ms", str(2**63 - 1)),
}


def is_default_in_milliseconds(step, found):
    """Either a setting that Kafka leaves null, or the last of its synonyms."""
    kafka, klamm = found.within
    given = klamm["name"], klamm["value"]
    if "source" in kafka:
        return kafka["source"] == DEFAULT_SOURCE and IN_MILLISECONDS.get(kafka["name"]) == given
    return kafka["value"] is None and given in IN_MILLISECONDS.values()


def has_colliding_names(step):
    names = {each["name"] for each in step.request["topics"]}
    return len({each.replace(".", "_") for each in names}) < len(names)


ADMIN = [
    (
        "Two names that differ only in `.` and `_` collide also within one request. Kafka notices "
        "that only between requests.",
        "CreateTopics",
        r".*\.error_code",
        lambda step, found: (
            (found.expected, found.actual) == (0, INVALID_TOPIC) and has_colliding_names(step)
        ),
    ),
    (
        "A default time is described under the setting that counts in milliseconds.",
        "DescribeConfigs",
        r".*\.configs\[[^]]*\](\.synonyms\[\d\])?\.(name|value)",
        is_default_in_milliseconds,
    ),
    (
        "A share group has further settings, for backoff and scheduled delivery.",
        "DescribeConfigs",
        rf"results\[{GROUP},[^]]*\]\.configs\[[^]]*\]",
        lambda step, found: (
            found.expected == MISSING and found.actual["name"].startswith(OWN_GROUP_SETTINGS)
        ),
    ),
]
