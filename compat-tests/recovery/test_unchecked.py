"""`fetch.check.crcs=false` leaves the check to consumers, and to nobody else."""

import pytest
from harness import calls
from harness.cluster import wait_for
from harness.probes import kcat
from harness.records import read_batches
from harness.wire import Connection

from recovery.filling import HIT, STEADY, fill, filled
from recovery.tools import by_offset, find, flip

pytestmark = pytest.mark.klamm_only

UNCHECKED = {"fetch.check.crcs": "false", "log.tail.cache.bytes": 0}


def test_a_consumer_gets_what_was_written_in_batches_of_every_size(new_broker, random):
    broker = new_broker(UNCHECKED).start()
    lines = [random.randbytes(random.choice([20, 3000, 90_000])).hex() for _ in range(500)]
    kcat(broker.address, "-Ptmixed", "-Xbatch.num.messages=2", input="\n".join(lines))
    assert kcat(broker.address, "-Cetmixed", "-Xcheck.crcs=true").splitlines() == lines


def test_damage_reaches_a_consumer_who_can_tell(new_broker, random):
    broker = new_broker(UNCHECKED)
    values = fill(broker, random, 5, 64_000)[HIT]
    with Connection(broker.port) as connection:
        assert [*by_offset(connection, HIT).values()] == values
        flip(*find(values[2], broker.data.glob("extents/*")))
        batches = read_batches(calls.fetch(connection, HIT)["records"])
    assert [each["crc_matches"] for each in batches] == [True, True, False, True, True]


def test_a_follower_is_still_given_nothing_damaged(new_cluster, random):
    cluster = new_cluster(STEADY | UNCHECKED).start()
    partition = filled(cluster, random, 5, 64_000)
    cluster[3].kill()
    cluster[3].wipe()
    flip(*find(partition.written[2], cluster[1].data.glob("extents/*")))
    cluster.start()
    wait_for(
        lambda: "replaced from another replica" in cluster[1].output(), "the leader to repair it"
    )
    partition.wait_for_isr()
    with cluster[3].connect() as connection:
        wait_for(
            lambda: [*by_offset(connection, partition.topic).values()] == partition.written, "all"
        )
