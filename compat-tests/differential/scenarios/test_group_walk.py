"""A seeded random walk of one classic group, with right and wrong requests in every phase."""

import dataclasses
import itertools

from harness.calls import committed
from harness.member import NEWEST, sync_all

from differential.groups import finish_joins, form, start_rebalance
from differential.walk import Walk

MOST_MEMBERS = 5


class GroupWalk(Walk):
    """Each step changes a stable group in one way, and takes it back to being stable."""

    APIS = "JoinGroup SyncGroup Heartbeat LeaveGroup DescribeGroups ListGroups"
    STEPS = 25

    def __init__(self, pair, seed):
        super().__init__(pair, seed)
        self.topic = pair.topic()
        self.numbers = itertools.count()
        self.members = list(form(pair, self.new_member()))
        self.departed = []

    def new_member(self):
        name = f"m{next(self.numbers)}"
        return self.pair.member(name, instance_id=name if self.chance(0.4) else None)

    def step(self):
        for member in self.members:
            if not member.instance_id:
                member.versions = {api: self.version(api) for api in NEWEST if api != "LeaveGroup"}
        self.random.choice([self.arrive, self.arrive, self.leave, self.change, self.restart])()
        self.probe(self.members)

    def arrive(self):
        if len(self.members) < MOST_MEMBERS:
            self.members.append(self.new_member())
            self.rebalance(self.members[-1])

    def leave(self):
        member = self.random.choice(self.members)
        # Among several followers, Kafka picks the next leader by the hash of their random ids.
        if member.leads and len(self.members) > 2:
            return
        if not member.instance_id:
            member.versions = member.versions | {"LeaveGroup": self.version("LeaveGroup")}
        member.leave()
        self.members.remove(member)
        self.departed.append(member)
        self.probe(self.members)
        if self.members:
            self.complete([], self.members)
        else:
            self.members = list(form(self.pair, self.new_member()))

    def change(self):
        member = self.random.choice(self.members)
        member.subscription = f"{member.name} change {next(self.numbers)}".encode()
        self.rebalance(member)

    def restart(self):
        if static := [each for each in self.members if each.instance_id]:
            member = self.random.choice(static)
            self.departed.append(dataclasses.replace(member))
            member.id = ""
            member.join()
            member.sync()

    def rebalance(self, joiner):
        others = [each for each in self.members if each is not joiner]
        if others:
            start_rebalance(self.pair, joiner, others)
            self.probe(others)
            self.complete([joiner], others)
        else:
            self.complete([], [joiner])

    def complete(self, waiting, others):
        finish_joins(waiting, self.random.sample(others, len(others)))
        self.probe(self.members)
        sync_all(self.members)

    def probe(self, idle):
        """Sends requests that leave the membership as it is."""
        group = self.pair.name("group")
        for member in self.random.choices(idle + self.departed[-2:], k=3):
            sender = dataclasses.replace(member, connection=self.pair)
            sender.generation += self.random.choice([0, 0, 0, -1, 1])
            sender.heartbeat()
            sender.commit(self.topic, next(self.numbers))
        stranger = {"member_id": "stranger"}
        self.call("LeaveGroup", group_id=group, members=[stranger], **stranger)
        self.call("DescribeGroups", groups=[group])
        self.call("ListGroups")
        committed(self.pair, group)


def test_group_walk(pair, seed):
    GroupWalk(pair, seed).run()
