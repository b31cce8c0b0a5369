"""A seeded random walk of one classic group, with right and wrong requests in every phase."""

import dataclasses
import itertools
import random

from harness.calls import committed, describe_group
from harness.member import NEWEST, sync_all

from differential.groups import finish_joins, form, start_rebalance
from differential.versions import VERSIONS

ROUNDS = 25
MOST_MEMBERS = 5


class Walk:
    """Each round changes a stable group in one way, and takes it back to being stable."""

    def __init__(self, pair, seed):
        self.pair = pair
        self.random = random.Random(seed)
        self.topic = pair.topic()
        self.numbers = itertools.count()
        self.members = list(form(pair, self.new_member()))
        self.departed = []

    def new_member(self):
        name = f"m{next(self.numbers)}"
        if self.random.random() < 0.4:
            return self.pair.member(name, instance_id=name)
        versions = {api: self.random.choice(VERSIONS[api]) for api in NEWEST}
        return self.pair.member(name, versions=versions)

    def round(self):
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
        describe_group(self.pair, group)
        committed(self.pair, group)


def test_group_walk(pair, seed):
    print(f"to repeat this walk: --walk-seed {seed}")
    walk = Walk(pair, seed)
    for _ in range(ROUNDS):
        walk.round()
