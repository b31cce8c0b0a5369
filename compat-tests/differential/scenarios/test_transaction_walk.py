"""A seeded random walk of several transactional producers, and of the zombies that they leave."""

from harness.calls import committed, end_offset
from harness.transactions import (
    ABORT,
    PROTOCOLS,
    describe_producers,
    fetch_committed,
    marker,
    stable_offsets,
)

from differential.walk import Walk

STATES = "Empty", "Ongoing", "CompleteCommit", "CompleteAbort"


def zombie_of(producer):
    """On the first protocol the two keep one count for as long as they have one epoch.

    Numbers of an earlier transaction would part the brokers for good, as `test_late_copy` shows.
    """
    return producer.but(sequences=producer.sequences) if producer.protocol == 1 else producer.but()


class TransactionWalk(Walk):
    APIS = """InitProducerId AddPartitionsToTxn AddOffsetsToTxn TxnOffsetCommit EndTxn
        WriteTxnMarkers DescribeProducers DescribeTransactions ListTransactions"""
    STEPS = 250

    def __init__(self, pair, seed):
        super().__init__(pair, seed)
        self.topic, self.group = pair.topic(partitions=2), pair.name("group")
        self.producers = [pair.transactor(f"id{n}", n % 2 + 1).start() for n in range(4)]
        self.zombies = [zombie_of(each) for each in self.producers]

    def step(self):
        index = self.random.randrange(len(self.producers))
        producer = self.producers[index]
        if self.chance(0.15):
            self.zombies[index] = zombie_of(producer)
        if self.chance(0.1):
            producer = zombie_of(self.zombies[index])
        producer.versions = self.versions_of(producer.protocol)
        actions = {self.write: 16, self.stage: 4, self.end: 8, self.restart: 2, self.look: 8}
        self.weighted(actions | {self.abort_by_hand: 1})(producer, self.random.randrange(2))

    def versions_of(self, protocol):
        first, second = PROTOCOLS[1], PROTOCOLS[2]
        versions = {}
        for api in first:
            if first[api] == second[api]:
                versions[api] = self.version(api)
            elif protocol == 1:
                versions[api] = self.version(api, 3 if api == "Produce" else 0, first[api])
            else:
                versions[api] = self.version(api, second[api])
        return versions

    def remembers_to_add(self, producer):
        return producer.protocol == 1 and self.chance(0.9)

    def write(self, producer, partition):
        if self.remembers_to_add(producer):
            producer.add_partitions(self.topic, [partition])
        values = [b"value"] * self.random.randint(1, 3)
        for sender in [producer.but(), producer] if self.chance(0.1) else [producer]:
            sender.produce(self.topic, *values, partition=partition)

    def stage(self, producer, partition):
        if self.remembers_to_add(producer):
            producer.add_offsets(self.group)
        producer.commit_offsets(self.group, self.topic, {partition: self.random.randrange(1000)})

    def end(self, producer, _):
        producer.end(self.chance(0.6))

    def restart(self, producer, _):
        if self.chance():
            producer.bump()
        else:
            producer.start()

    def abort_by_hand(self, producer, _):
        abort = marker(producer, ABORT, self.topic, transaction_version=self.one_of(0, 1, 2))
        self.call("WriteTxnMarkers", markers=[abort])

    def look(self, producer, partition):
        end = end_offset(self.pair, self.topic, partition)
        fetch_committed(self.pair, self.topic, self.random.randint(0, end), partition)
        describe_producers(self.pair, self.topic, partition)
        stable_offsets(self.pair, self.group, self.topic, partition)
        producer.describe()
        self.call("ListTransactions", state_filters=self.some_of(STATES, 0))


def test_walk(pair, seed):
    walk = TransactionWalk(pair, seed)
    walk.run()
    for producer in walk.producers:
        producer.start()
    for partition in (0, 1):
        fetch_committed(pair, walk.topic, 0, partition)
    committed(pair, walk.group)
