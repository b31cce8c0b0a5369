"""A seeded random walk of several transactional producers, and of the zombies that they leave."""

import random

from harness.calls import committed, end_offset
from harness.transactions import describe_producers, fetch_committed, stable_offsets

STEPS = 250


class Walk:
    def __init__(self, pair, seed):
        self.pair = pair
        self.random = random.Random(seed)
        self.topic, self.group = pair.topic(partitions=2), pair.name("group")
        self.producers = [pair.transactor(f"id{n}", n % 2 + 1).start() for n in range(4)]
        self.zombies = [each.but() for each in self.producers]

    def step(self):
        index = self.random.randrange(len(self.producers))
        producer = self.producers[index]
        if self.random.random() < 0.15:
            self.zombies[index] = producer.but()
        if self.random.random() < 0.1:
            producer = self.zombies[index].but()
        actions = {self.write: 8, self.stage: 2, self.end: 4, self.restart: 1, self.look: 4}
        (action,) = self.random.choices(list(actions), list(actions.values()))
        action(producer, self.random.randrange(2))

    def remembers_to_add(self, producer):
        return producer.protocol == 1 and self.random.random() < 0.9

    def write(self, producer, partition):
        if self.remembers_to_add(producer):
            producer.add_partitions(self.topic, [partition])
        producer.produce(self.topic, *[b"value"] * self.random.randint(1, 3), partition=partition)

    def stage(self, producer, partition):
        if self.remembers_to_add(producer):
            producer.add_offsets(self.group)
        producer.commit_offsets(self.group, self.topic, {partition: self.random.randrange(1000)})

    def end(self, producer, _):
        producer.end(self.random.random() < 0.6)

    def restart(self, producer, _):
        if self.random.random() < 0.5:
            producer.bump()
        else:
            producer.start()

    def look(self, producer, partition):
        end = end_offset(self.pair, self.topic, partition)
        fetch_committed(self.pair, self.topic, self.random.randint(0, end), partition)
        describe_producers(self.pair, self.topic, partition)
        stable_offsets(self.pair, self.group, self.topic, partition)
        producer.describe()


def test_walk(pair, seed):
    walk = Walk(pair, seed)
    for _ in range(STEPS):
        walk.step()
    for producer in walk.producers:
        producer.start()
    for partition in (0, 1):
        fetch_committed(pair, walk.topic, 0, partition)
    committed(pair, walk.group)
