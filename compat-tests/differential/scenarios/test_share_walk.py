"""A seeded random walk of one share group, and of those who watch it."""

from harness.consumer import LEAVE
from harness.share import (
    ACCEPT,
    RECORD_LIMIT,
    REJECT,
    RELEASE,
    acquired,
    alter_offsets,
    describe_offsets,
)

from differential.queues import add, configure, queue
from differential.walk import Walk


class ShareWalk(Walk):
    """The topic has one partition, since the brokers' assignors share more in different ways."""

    APIS = (
        "ShareGroupHeartbeat ShareGroupDescribe ShareFetch ShareAcknowledge "
        "DescribeShareGroupOffsets AlterShareGroupOffsets DeleteShareGroupOffsets"
    )
    STEPS = 200

    def __init__(self, pair, seed):
        super().__init__(pair, seed)
        # Between half of the limit and the last delivery, the brokers bundle records differently.
        configure(pair, {"share.delivery.count.limit": str(self.one_of(2, 3, 10))})
        self.topic, *self.members = queue(pair, "a", "b", "c")
        self.group = pair.name("group")
        # The group does not subscribe to this one.
        self.other = pair.topic("other")
        self.held = {member.id: set() for member in self.members}

    def step(self):
        weights = {
            self.produce: 4,
            self.fetch: 8,
            self.acknowledge: 8,
            self.acknowledge_for_another: 1,
            self.beat: 2,
            self.leave: 4,
            self.describe: 3,
            self.administer: 2,
        }
        self.weighted(weights)(self.one_of(*self.members))

    def produce(self, _):
        add(self.pair, self.topic, self.random.randint(1, 5))

    def fetch(self, member):
        member.version = self.version("ShareFetch")
        limit = {"max_records": self.random.randint(1, 6), "share_acquire_mode": RECORD_LIMIT}
        reply = member.fetch(**limit if member.version >= 2 else {})
        self.held[member.id] |= acquired(reply).keys()

    def acknowledge(self, member):
        member.version = self.version("ShareAcknowledge")
        offsets = self.some_of(sorted(self.held[member.id]), 0, 6)
        kinds = {ACCEPT: 6, RELEASE: 2, REJECT: 1}
        if offsets:
            member.acknowledge(*((it, it, [self.weighted(kinds)]) for it in sorted(offsets)))
        self.held[member.id] -= set(offsets)

    def acknowledge_for_another(self, member):
        if offsets := self.held[self.one_of(*self.members).id] - self.held[member.id]:
            member.acknowledge((min(offsets), min(offsets), [ACCEPT]))

    def beat(self, member):
        member.beat()

    def leave(self, member):
        member.beat(member_epoch=LEAVE)

    def describe(self, _):
        self.call("ShareGroupDescribe", group_ids=[self.group])
        describe_offsets(self.pair, self.group, self.version("DescribeShareGroupOffsets"))

    def administer(self, _):
        if self.chance():
            alter_offsets(self.pair, self.group, self.other.name, {0: 0})
        else:
            topics = [{"topic_name": self.other.name}]
            self.call("DeleteShareGroupOffsets", group_id=self.group, topics=topics)


def test_share_walk(pair, seed):
    ShareWalk(pair, seed).run()
