"""Writes the records that a test then damages, on a lone broker or on a cluster."""

from collections.abc import Sequence
from random import Random

from cluster.replicated import Replicated
from harness import calls
from harness.broker import Broker
from harness.cluster import Cluster
from harness.records import batch_of
from harness.wire import Connection

HIT, SPARED = calls.Topic("hit"), calls.Topic("spared")
# No replica or leader moves unless a test moves it.
STEADY = {"balancer.enable": "false", "auto.leader.rebalance.enable": "false"}
SMALL_EXTENTS = {"log.extent.bytes": 16384}
# A batch of one such value is kept in its entry. About 50 of them share a block of RocksDB's.
INLINE_BYTES = 250


def fill(broker: Broker, random: Random, count: int, size: int) -> dict[calls.Topic, list[bytes]]:
    """Starts the broker, and gives both topics `count` records. Returns the values of each."""
    values = {topic: [random.randbytes(size) for _ in range(count)] for topic in (HIT, SPARED)}
    with Connection(broker.start().port) as connection:
        for topic in values:
            calls.create_topic(connection, topic.name)
        for offset in range(count):
            for topic, each in values.items():
                reply = calls.produce(connection, topic, batch_of(each[offset]))
                assert reply["base_offset"] == offset, reply
    return values


def filled(
    cluster: Cluster, random: Random, count: int, size: int, replicas: Sequence[int] = (1, 2, 3)
) -> Replicated:
    partition = Replicated(cluster, replicas)
    for _ in range(count):
        partition.write(random.randbytes(size))
    return partition


def outlive_frames(broker: Broker, topic: calls.Topic, random: Random) -> None:
    """Writes to `topic`, which the broker leads, until its present extents are gone.

    The broker needs SMALL_EXTENTS. Its inline batches are then in RocksDB alone.
    """
    with Connection(broker.port) as connection:
        newest = max(broker.data.glob("extents/0*.extent"))
        while min(broker.data.glob("extents/*.extent")) <= newest:
            calls.produce(connection, topic, batch_of(random.randbytes(INLINE_BYTES)))
