"""Moves a group through its states on both brokers, leaving no race between connections."""

from harness.calls import describe_group
from harness.consumer import Consumer, assignment, subscription
from harness.member import sync_all


def wait_for(pair, group, state, size):
    def reached(connection):
        found = describe_group(connection, group)
        return (found["group_state"], len(found["members"])) == (state, size)

    pair.wait_until(reached, f"{group} to be {state} with {size} members")


def start_rebalance(pair, joiner, others):
    """Leaves `joiner` waiting in JoinGroup for the others."""
    joiner.start_join()
    wait_for(pair, joiner.group, "PreparingRebalance", len(others) + 1)


def finish_joins(waiting, others):
    """The others rejoin, which leaves the group waiting for the leader's assignment."""
    for member in others:
        member.send_join()
    for member in [*waiting, *others]:
        member.finish_join()


def form(pair, *members):
    """Makes a stable group. The first member leads it."""
    members[0].join()
    for count, joiner in enumerate(members[1:], start=1):
        start_rebalance(pair, joiner, members[:count])
        finish_joins([joiner], members[:count])
    sync_all(members)
    return members


def stable(pair, *names, **options):
    return form(pair, *(pair.member(name, **options) for name in names))


def assignable_topic(pair, suffix="topic", partitions=1):
    """A new topic that the coordinators know too. Kafka's hear of it after its broker does, but
    before the broker takes on the next change."""
    topic = pair.topic(suffix, partitions)
    pair.topic(f"after-{suffix}")
    return topic


def consumer(pair, name, *topics, group="group", **options):
    """It asks for the range assignor, the one whose result follows from the members' names."""
    options = {"id": pair.name(name), "assignor": "range"} | options
    names = [topic.name for topic in topics]
    return Consumer(pair.connect(name), pair.name(group), topics=names, **options)


def classic_consumer(pair, name, topic, **options):
    return pair.member(name, protocol_type="consumer", subscription=subscription(topic), **options)


def lone_classic_consumer(pair, name, topic, partitions, user_data=None, **options):
    """The only member of a stable classic group."""
    member = classic_consumer(pair, name, topic, **options)
    member.join()
    assigned = assignment(topic, partitions, user_data)
    member.sync(assignments=[{"member_id": member.id, "assignment": assigned}])
    return member
