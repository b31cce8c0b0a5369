"""A seeded random walk of one Streams group, and of those who administer it."""

from harness.calls import committed
from harness.consumer import JOIN, LEAVE
from harness.streams import subtopology

from differential.groups import assignable_topic
from differential.queues import configure
from differential.streams import thread
from differential.walk import Walk


class StreamsWalk(Walk):
    """Two members share one task and its standby copy. With more, the assignors have a choice."""

    APIS = "StreamsGroupHeartbeat StreamsGroupDescribe StreamsGroupTopologyDescriptionUpdate"
    STEPS = 200

    def __init__(self, pair, seed):
        super().__init__(pair, seed)
        configure(pair, {"streams.num.standby.replicas": "1"})
        self.topic, store = (assignable_topic(pair, name) for name in ("source", "store"))
        topology = [subtopology("0", [self.topic.name], [store.name])]
        self.members = [thread(pair, name, topology) for name in "ab"]
        self.members[0].profile = {"user_endpoint": {"host": "a", "port": 80}}
        self.group = pair.name("group")

    def step(self):
        member = self.one_of(*self.members)
        member.version = self.version("StreamsGroupHeartbeat")
        weights = {self.beat: 12, self.leave: 2, self.commit: 4, self.describe: 3, self.delete: 1}
        self.weighted(weights)(member)

    def beat(self, member):
        if member.epoch == JOIN or self.chance(0.3):
            member.beat()
        else:
            member.acknowledge()

    def leave(self, member):
        (member.attempt if member.epoch == JOIN else member.beat)(member_epoch=LEAVE)

    def commit(self, member):
        epoch = member.epoch + self.one_of(0, 0, 0, -1, 1)
        offsets = {0: self.random.randrange(1000)}
        member.commit(self.topic, offsets, generation_id_or_member_epoch=epoch)

    def describe(self, member):
        member.send_description({})
        self.call("StreamsGroupDescribe", group_ids=[self.group])
        committed(self.pair, self.group)

    def delete(self, _):
        topics = [{"name": self.topic.name, "partitions": [{"partition_index": 0}]}]
        self.call("OffsetDelete", group_id=self.group, topics=topics)
        self.call("DeleteGroups", groups_names=[self.group])


def test_streams_walk(pair, seed):
    StreamsWalk(pair, seed).run()
