"""A partition gets a new leader, and clients learn of it."""

import pytest
from clients.admin import unique
from harness import admin_calls, calls, codes
from harness.calls import fetched, produced
from harness.cluster import NO_LEADER, wait_for
from harness.member import Member, sync_all
from harness.records import HOUR, batch_of

from cluster.replicated import Replicated


def test_replies_name_the_leader(cluster):
    partition = Replicated(cluster, [1, 2, 3])
    partition.write(b"first")
    partition.assert_whole_on([2])
    leader = {"leader_id": 2, "leader_epoch": partition.state().leader_epoch}
    endpoint = {"node_id": 2, "host": "127.0.0.1", "port": cluster[2].port, "rack": "rack-2"}
    stale = [calls.fetch_topic(partition.topic, {0: 0}, current_leader_epoch=0)]

    for id, fetch_error in [(1, codes.FENCED_LEADER_EPOCH), (4, codes.NOT_LEADER_OR_FOLLOWER)]:
        with cluster[id].connect() as connection:
            request = calls.produce_request(partition.topic, batch_of(b"refused"))
            reply = connection.call("Produce", 12, **request)
            assert produced(reply)["error_code"] == codes.NOT_LEADER_OR_FOLLOWER
            assert (produced(reply)["current_leader"], reply["node_endpoints"]) == (
                leader,
                [endpoint],
            )

            reply = connection.call("Fetch", 16, topics=stale)
            assert fetched(reply)["error_code"] == fetch_error
            assert (fetched(reply)["current_leader"], reply["node_endpoints"]) == (
                leader,
                [endpoint],
            )


def test_leader_epochs(cluster):
    partition = Replicated(cluster, [1, 2, 3])
    partition.write(b"a", b"b")
    first = partition.state().leader_epoch
    cluster[1].kill()
    partition.wait_for_isr(2, 3)
    partition.write(b"c")
    second = partition.state().leader_epoch
    assert second > first

    with partition.leader().connect() as connection:

        def end_of(epoch, current):
            asked = [{"partition": 0, "leader_epoch": epoch, "current_leader_epoch": current}]
            topics = [{"topic": partition.name, "partitions": asked}]
            reply = connection.call("OffsetForLeaderEpoch", 4, replica_id=-1, topics=topics)
            (found,) = reply["topics"][0]["partitions"]
            return found["error_code"], found["leader_epoch"], found["end_offset"]

        assert end_of(first, second) == (0, first, 2)
        assert end_of(second, second) == (0, second, 3)
        assert end_of(first, first) == (codes.FENCED_LEADER_EPOCH, -1, -1)
        assert end_of(first, second + 1) == (codes.UNKNOWN_LEADER_EPOCH, -1, -1)


def test_a_new_leader_knows_the_last_five_batches_of_a_producer(cluster, kind):
    partition = Replicated(cluster, [1, 2, 3])
    with cluster.connect() as connection:
        wait_for(lambda: calls.init_producer(connection)["error_code"] == 0, "producer ids")
        producer = calls.init_producer(connection)["producer_id"]

    def send(sequence):
        batch = batch_of(
            b"%d" % sequence, producer_id=producer, producer_epoch=0, base_sequence=sequence
        )
        reply = partition.produce(batch)
        return reply["error_code"], reply["base_offset"]

    assert [send(each) for each in range(6)] == [(0, each) for each in range(6)]
    cluster[1].kill()
    partition.wait_for_isr(2, 3)
    assert [send(each) for each in range(1, 6)] == [(0, each) for each in range(1, 6)]
    # librdkafka may get ahead of the batches that the last leader has refused.
    skipping = batch_of(b"7", producer_id=producer, producer_epoch=0, base_sequence=7)
    with partition.leader().connect() as connection:
        replies = [calls.produce(connection, partition.topic, skipping) for _ in range(2)]
    first = codes.NOT_ENOUGH_REPLICAS if kind == "klamm" else codes.OUT_OF_ORDER_SEQUENCE_NUMBER
    assert [each["error_code"] for each in replies] == [first, codes.OUT_OF_ORDER_SEQUENCE_NUMBER]
    assert send(6) == (0, 6)
    assert partition.read() == [b"%d" % each for each in range(7)]


@pytest.mark.klamm_only
def test_batches_behind_a_refused_one_get_its_error(cluster):
    partition = Replicated(cluster, [1, 2], {"min.insync.replicas": "2"})
    with cluster[1].connect() as connection:
        wait_for(lambda: calls.init_producer(connection)["error_code"] == 0, "producer ids")
        fields = {"producer_id": calls.init_producer(connection)["producer_id"]}

        def send(sequence):
            batch = batch_of(b"%d" % sequence, producer_epoch=0, base_sequence=sequence, **fields)
            return calls.produce(connection, calls.Topic(partition.name), batch)["error_code"]

        assert send(0) == 0
        cluster[2].kill()
        partition.wait_for_isr(1)
        assert send(1) == codes.NOT_ENOUGH_REPLICAS
        cluster.start(cluster[2])
        partition.wait_for_isr(1, 2)
        assert [send(2), send(3)] == [codes.NOT_ENOUGH_REPLICAS] * 2
        assert [send(1), send(2), send(3)] == [0] * 3
        assert send(5) == codes.OUT_OF_ORDER_SEQUENCE_NUMBER
    assert partition.read() == [b"%d" % each for each in range(4)]


def test_producer_ids_are_unique_across_brokers_and_restarts(cluster):
    def new_id(node):
        with node.connect() as connection:
            wait_for(lambda: calls.init_producer(connection)["error_code"] == 0, "producer ids")
            return calls.init_producer(connection)["producer_id"]

    ids = [new_id(node) for node in cluster.brokers]
    for id in 1, 5:
        cluster[id].kill()
    ids += [new_id(node) for node in cluster.start().brokers]
    assert len(set(ids)) == 8


def test_a_group_keeps_its_members_and_offsets_when_its_coordinator_dies(cluster, kind):
    topic, group = Replicated(cluster, [1, 2, 3]).topic, unique("group")

    def coordinator():
        with cluster.connect() as connection:
            node = cluster.nodes.get(calls.find_coordinator(connection, group)["node_id"])
        if node and node.is_up:
            with node.connect() as connection:
                reply = connection.call("OffsetFetch", 7, **calls.offset_fetch_request(group))
            return None if reply["error_code"] else node

    first = wait_for(coordinator, "a coordinator")
    cluster.wait_for_isr(calls.OFFSETS_TOPIC)
    with first.connect() as connection:
        member = Member(connection, group, "member")
        assert member.join()["error_code"] == 0
        sync_all([member])
        assert member.commit(topic, 42)["topics"][0]["partitions"][0]["error_code"] == 0

    first.kill()
    second = wait_for(coordinator, "another coordinator")
    with second.connect() as member.connection:
        if kind == "kafka":
            # It answers as of its high watermark, which lags until its followers have fetched.
            wait_for(lambda: calls.committed(member.connection, group), "the offset to show")
        assert calls.committed(member.connection, group) == {(topic.name, 0): 42}
        assert member.heartbeat()["error_code"] == 0
        assert member.sync()["assignment"] == member.share(member.generation)
        assert member.commit(topic, 43)["topics"][0]["partitions"][0]["error_code"] == 0

    with cluster.start()[first.id].connect() as member.connection:
        assert member.heartbeat()["error_code"] == codes.NOT_COORDINATOR


@pytest.mark.parametrize("how", ["setting", "request"])
def test_unclean_election(cluster, how):
    configs = {"unclean.leader.election.enable": "true"} if how == "setting" else {}
    partition = Replicated(cluster, [1, 2], configs)
    partition.write(b"on both")
    cluster[2].stop()
    partition.wait_for_isr(1)
    assert partition.produce(batch_of(b"given", b"up"))["error_code"] == 0
    cluster[1].kill()
    partition.wait_for_leader(NO_LEADER)
    assert partition.elect(admin_calls.UNCLEAN) == codes.ELIGIBLE_LEADERS_NOT_AVAILABLE

    cluster.start(cluster[2])
    if how == "request":
        assert partition.elect() == codes.PREFERRED_LEADER_NOT_AVAILABLE
        assert partition.state().leader == NO_LEADER
        assert partition.elect(admin_calls.UNCLEAN) == 0
    partition.wait_for_isr(2)
    partition.write(b"in their place")
    cluster.start(cluster[1])
    partition.assert_whole_on([2, 1])


def test_a_stopping_leader_hands_over_before_it_closes_its_connections(cluster):
    partition = Replicated(cluster, [1, 2, 3])
    partition.write(b"first")
    wanted = [calls.fetch_topic(partition.topic, {0: 1}, current_leader_epoch=0)]
    with cluster[1].connect() as waiting:
        waiting.send("Fetch", 16, topics=wanted, min_bytes=1, max_wait_ms=HOUR)
        assert waiting.is_silent_for(0.1)
        cluster[1].stop()
        reply = fetched(waiting.receive())
    assert reply["error_code"] in (codes.NOT_LEADER_OR_FOLLOWER, codes.FENCED_LEADER_EPOCH)
    partition.wait_for_isr(2, 3)
    assert partition.read() == partition.written


@pytest.mark.klamm_only
@pytest.mark.parametrize("leads_raft", [False, True], ids=["raft-follower", "raft-leader"])
def test_a_dead_process_is_noticed_without_its_timeout(new_cluster, leads_raft):
    timeouts = {"broker.session.timeout.ms": HOUR, "replica.lag.time.max.ms": HOUR}
    cluster = new_cluster(timeouts).start()
    raft_leader = cluster.raft_leader()
    order = sorted(cluster.nodes, key=lambda id: (id == raft_leader.id) != leads_raft)
    partition = Replicated(cluster, order)
    partition.write(b"before")
    cluster[order[0]].kill()
    partition.wait_for_isr(*order[1:])
    partition.write(b"after")
    cluster.start()
    partition.assert_whole_on(order[:1])


def test_preferred_leaders_return_by_themselves(new_cluster):
    cluster = new_cluster({"leader.imbalance.check.interval.seconds": 1}).start()
    partition = Replicated(cluster, [1, 2, 3])
    cluster[1].stop()
    partition.wait_for_isr(2, 3)
    partition.write(b"while it was away")
    cluster.start()
    partition.wait_for_leader(1)
    assert partition.read() == partition.written
