"""A seeded random walk of one group on the consumer protocol, and of those who administer it."""

from harness.calls import committed
from harness.consumer import JOIN, LEAVE

from differential.groups import assignable_topic, consumer
from differential.walk import Walk


class ConsumerWalk(Walk):
    """Members beat in any order, so each request may meet a rebalance at any stage."""

    APIS = "ConsumerGroupHeartbeat ConsumerGroupDescribe DeleteGroups OffsetDelete"
    STEPS = 250

    def __init__(self, pair, seed):
        super().__init__(pair, seed)
        self.topics = [assignable_topic(pair, name, 3) for name in ("one", "two")]
        self.members = [consumer(pair, name, *self.some_of(self.topics)) for name in "abc"]
        self.group = pair.name("group")

    def step(self):
        member = self.one_of(*self.members)
        member.version = self.version("ConsumerGroupHeartbeat")
        weights = {
            self.beat: 16,
            self.subscribe: 2,
            self.leave: 2,
            self.commit: 4,
            self.describe: 4,
            self.delete_offsets: 1,
            self.delete: 1,
        }
        self.weighted(weights)(member)

    def beat(self, member):
        if member.epoch == JOIN or self.chance(0.3):
            member.beat()
        else:
            member.acknowledge()

    def subscribe(self, member):
        member.topics = [each.name for each in self.some_of(self.topics)]
        member.beat(subscribed_topic_names=member.topics)

    def leave(self, member):
        member.attempt(member_epoch=LEAVE)
        member.epoch, member.assigned = JOIN, []

    def commit(self, member):
        offsets = {self.random.randrange(3): self.random.randrange(1000)}
        epoch = member.epoch + self.one_of(0, 0, 0, -1, 1)
        member.commit(self.one_of(*self.topics), offsets, generation_id_or_member_epoch=epoch)

    def describe(self, _):
        self.call("ConsumerGroupDescribe", group_ids=[self.group])
        committed(self.pair, self.group)

    def delete_offsets(self, _):
        partitions = [{"partition_index": each} for each in self.some_of(range(4))]
        topics = [
            {"name": each.name, "partitions": partitions} for each in self.some_of(self.topics)
        ]
        self.call("OffsetDelete", group_id=self.group, topics=topics)

    def delete(self, _):
        if self.chance():
            for member in self.members:
                self.leave(member)
        self.call("DeleteGroups", groups_names=[self.group])


def test_consumer_walk(pair, seed):
    ConsumerWalk(pair, seed).run()
