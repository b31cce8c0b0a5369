"""Steps that the scenarios of Streams groups have in common."""

from harness.calls import is_served
from harness.streams import Thread


def thread(pair, name, subtopologies, **options):
    return Thread(pair.connect(name), pair.name("group"), pair.name(name), subtopologies, **options)


def join(pair, member, *internal_topics):
    """The first heartbeat has the topics created, and the second gets the tasks."""
    member.beat()
    for name in internal_topics:
        pair.wait_until(lambda each, name=name: is_served(each, name), f"topic {name}")
    pair.topic("after-the-internal-topics")
    member.beat()


def describe(pair, *groups, version=1, **fields):
    pair.call("StreamsGroupDescribe", version, group_ids=list(groups), **fields)
