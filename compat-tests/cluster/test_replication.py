"""What followers copy, when a record counts as stored, and who may be read from."""

import pytest
from harness import calls
from harness.calls import fetched, produced
from harness.cluster import NO_LEADER, wait_for
from harness.codes import (
    NOT_ENOUGH_REPLICAS_AFTER_APPEND,
    NOT_LEADER_OR_FOLLOWER,
    REQUEST_TIMED_OUT,
)
from harness.records import batch_of, read_records

from cluster.replicated import Replicated


def test_every_replica_holds_every_record(cluster):
    partition = Replicated(cluster, [1, 2, 3])
    partition.write(b"small", b"records")
    partition.write_megabytes(2)
    assert partition.size_on(4) is None
    partition.assert_whole_on([2, 3, 1])


def test_a_record_is_neither_acknowledged_nor_shown_until_the_whole_isr_has_it(cluster):
    partition = Replicated(cluster, [1, 2, 3])
    partition.write(b"first")
    cluster[3].pause()
    timed_out = partition.produce(batch_of(b"timed out"), timeout_ms=100)
    assert timed_out["error_code"] == REQUEST_TIMED_OUT
    with cluster[1].connect() as waiting:
        waiting.send("Produce", 12, **calls.produce_request(partition.topic, batch_of(b"waiting")))
        assert waiting.is_silent_for(0.2)
        assert partition.read() == [b"first"]
        cluster[3].resume()
        assert produced(waiting.receive())["base_offset"] == 2
    assert partition.read() == [b"first", b"timed out", b"waiting"]


def test_a_frozen_follower_leaves_the_isr_and_returns(cluster):
    partition = Replicated(cluster, [1, 2, 3])
    partition.write(b"first")
    cluster[3].pause()
    partition.write(b"acknowledged once the ISR has shrunk")
    partition.wait_for_isr(1, 2)
    partition.write_megabytes(3)
    cluster[3].resume()
    partition.assert_whole_on([3])


@pytest.mark.klamm_only
def test_a_waiting_write_fails_when_the_isr_falls_below_the_minimum(cluster):
    partition = Replicated(cluster, [1, 2], {"min.insync.replicas": "2"})
    partition.write(b"first")
    cluster[2].pause()
    with cluster[1].connect() as waiting:
        waiting.send("Produce", 12, **calls.produce_request(partition.topic, batch_of(b"unsure")))
        assert waiting.is_silent_for(0.2)
        cluster[2].kill()
        assert produced(waiting.receive())["error_code"] == NOT_ENOUGH_REPLICAS_AFTER_APPEND
    assert partition.read() == [b"first"]


def test_a_replica_that_left_below_the_minimum_isr_stays_eligible(cluster):
    partition = Replicated(cluster, [1, 2, 3], {"min.insync.replicas": "2"})
    cluster[3].stop()
    partition.wait_for_isr(1, 2)
    partition.write(b"on 1 and 2")
    cluster[2].stop()
    partition.wait_for_isr(1)
    with cluster.connect() as connection:
        reply = connection.call("DescribeTopicPartitions", 0, topics=[{"name": partition.name}])
    assert reply["topics"][0]["partitions"][0]["eligible_leader_replicas"] == [2]
    assert partition.produce(batch_of(b"on 1 alone"), acks=1)["error_code"] == 0

    cluster[1].kill()
    partition.wait_for_leader(NO_LEADER)
    cluster.start(cluster[3])
    assert partition.state().leader == NO_LEADER
    cluster.start(cluster[2])
    partition.wait_for_isr(2, 3)
    partition.write(b"in place of what only 1 had")
    cluster.start(cluster[1])
    partition.assert_whole_on([1, 2, 3])


def test_a_replica_that_missed_a_deletion_keeps_nothing_of_the_old_topic(cluster):
    old = Replicated(cluster, [1, 2, 3])
    old.write(b"old", b"older", b"oldest")
    cluster[3].stop()
    with cluster[1].connect() as connection:
        reply = connection.call("DeleteTopics", 5, topic_names=[old.name], timeout_ms=30_000)
        assert reply["responses"][0]["error_code"] == 0
    for id in 1, 2, 4:
        wait_for(lambda id=id: not cluster.partitions(old.name, cluster[id]), "the topic to go")
    new = Replicated(cluster, [1, 2, 3], name=old.name)
    new.write(b"new")
    cluster.start()
    new.assert_whole_on([3])


def test_a_consumer_is_sent_to_the_follower_in_its_rack(cluster):
    partition = Replicated(cluster, [1, 2, 3])
    partition.write(b"first")

    def fetch(id, rack, offset=0):
        wanted = [calls.fetch_topic(partition.topic, {0: offset})]
        with cluster[id].connect() as connection:
            return fetched(connection.call("Fetch", 12, topics=wanted, rack_id=rack))

    def values(reply):
        return [each["value"] for each in read_records(reply["records"])]

    redirected = fetch(1, "rack-3")
    assert (redirected["preferred_read_replica"], values(redirected)) == (3, [])
    wait_for(lambda: values(fetch(3, "rack-3")) == [b"first"], "the follower to serve the record")
    for rack in ("rack-1", "rack-4", ""):
        served = fetch(1, rack)
        assert (served["preferred_read_replica"], values(served)) == (-1, [b"first"])
    assert fetch(4, "rack-4")["error_code"] == NOT_LEADER_OR_FOLLOWER

    cluster[2].pause()
    assert partition.produce(batch_of(b"not yet on 2"), acks=1)["error_code"] == 0
    with cluster[3].connect() as waiting:
        wanted = [calls.fetch_topic(partition.topic, {0: 1})]
        waiting.send("Fetch", 12, topics=wanted, rack_id="rack-3", min_bytes=1, max_wait_ms=60_000)
        assert waiting.is_silent_for(0.2)
        cluster[2].resume()
        assert values(fetched(waiting.receive())) == [b"not yet on 2"]


def test_a_follower_refuses_a_fetch_from_before_racks(cluster):
    partition = Replicated(cluster, [1, 2])
    partition.write(b"first")
    with cluster[2].connect() as connection:
        reply = connection.call("Fetch", 10, topics=[calls.fetch_topic(partition.topic, {0: 0})])
    assert fetched(reply)["error_code"] == NOT_LEADER_OR_FOLLOWER
