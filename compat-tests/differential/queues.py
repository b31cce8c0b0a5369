"""Steps that the scenarios of share groups have in common."""

from harness.admin_calls import GROUP, SET, config_changes
from harness.calls import produce
from harness.records import batch_of
from harness.share import Worker, alter_offsets, describe_offsets

from differential.configs import alter, wait_for_value
from differential.groups import assignable_topic


def configure(pair, settings, group="group"):
    resource = GROUP, pair.name(group)
    alter(pair, config_changes(*resource, *((SET, *each) for each in settings.items())))
    for setting, value in settings.items():
        wait_for_value(pair, resource, setting, value)


def worker(pair, name, topic, **options):
    return Worker(pair.connect(name), pair.name("group"), pair.name(name), topic, **options)


def queue(pair, *names, **options):
    """An empty topic, and workers with open sessions on it. They need not be members to fetch."""
    topic = assignable_topic(pair)
    alter_offsets(pair, pair.name("group"), topic.name, {0: 0})
    workers = [worker(pair, name, topic, **options) for name in names]
    for each in workers:
        # A broker loads the group's progress while the first fetch waits.
        each.fetch(max_wait_ms=300)
    return topic, *workers


def add(pair, topic, *sizes):
    """One batch of each size."""
    for size in sizes:
        produce(pair, topic, batch_of(*[b"job"] * size))


def join(pair, member):
    """Kafka initializes the partitions after it has answered."""
    member.beat()
    pair.wait_until(lambda each: describe_offsets(each, member.group), "the partitions' state")
