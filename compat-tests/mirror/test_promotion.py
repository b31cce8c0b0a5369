"""Promotions, and two klamm clusters that take turns as each other's standby."""

import subprocess

import pytest
from cluster.replicated import create
from harness import calls, codes
from harness.admin_calls import placed_topic
from harness.calls import Topic, create_served_topic, produce, wait_until
from harness.records import batch_of
from harness.transactions import Transactor, read_committed, stable_offset
from harness.wire import Connection
from monitoring.metrics import Scrape

from mirror.mirror import Mirror, active_producers, batches, commit, values, write

pytestmark = pytest.mark.klamm_only


def leader_epoch(caller, name):
    return calls.describe_topic(caller, name)["partitions"][0]["leader_epoch"]


def test_a_promotion_aborts_what_is_open_and_leaves_nothing_to_collide(there, here, mirror, name):
    topic = create_served_topic(there, name)
    early_id = calls.init_producer(here)["producer_id"]
    # The source has given the same producer id to another producer.
    write(there, topic, b"theirs", producer_id=early_id, producer_epoch=0, base_sequence=0)
    producer = Transactor(there, name).start()
    producer.write(topic, b"open")
    mirror.start()
    assert stable_offset(here, Topic(name)) == 1

    assert "Promoted 1 topic" in mirror.run("promote")
    assert active_producers(here, name) == []
    assert leader_epoch(here, name) > leader_epoch(there, name) + 100_000
    assert calls.init_producer(here)["producer_id"] > 2**40
    write(here, Topic(name), b"ours", producer_id=early_id, producer_epoch=0, base_sequence=0)
    assert [it["value"] for it in read_committed(here, Topic(name))] == [b"theirs", b"ours"]
    producer.finish(False)
    mirror.run("check")

    mirror.run("delete")
    assert (mirror.klamm.json("mirror", "list"), len(values(here, name))) == ([], 4)


def test_a_promotion_waits_for_the_producers_and_can_be_called_off(there, here, mirror, name):
    topic = create_served_topic(there, name)
    mirror.start()

    def promote_while_writing():
        line = mirror.klamm.line(["mirror", "promote", mirror.name])
        promotion = subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE)

        def is_waiting():
            write(there, topic, b"more")
            return "producers" in (mirror.status()["waiting_for"] or "")

        wait_until(is_waiting, "the promotion to wait")
        assert produce(here, Topic(name), batch_of(b"x"))["error_code"] == codes.POLICY_VIOLATION
        return promotion

    promotion = promote_while_writing()
    write(there, topic, b"more")
    mirror.run("resume")
    assert b"called off" in promotion.communicate(timeout=60)[1]

    promotion = promote_while_writing()
    write(there, topic, b"last")
    commit(there, name, topic, calls.end_offset(there, topic))
    assert promotion.wait(60) == 0
    assert batches(here, name) == batches(there, name)
    assert calls.committed(here, name) == calls.committed(there, name)


def test_chosen_topics_are_promoted_alone(there, here, mirror, name):
    first, second, gone = (create_served_topic(there, f"{name}-{it}") for it in "abc")
    mirror.start()
    there.call("DeleteTopics", 6, topics=[{"name": gone.name}], timeout_ms=30_000)
    mirror.run("promote", "--topics", ".*-a")
    write(here, first, b"ours")
    write(there, first, b"theirs")
    write(there, second, b"theirs")
    assert "--yes" in mirror.fails("promote", "--topics", ".*-c", "--force")
    mirror.run("promote", "--topics", ".*-c", "--force", "--yes")
    stages = [it["stage"] for it in mirror.catch_up()["topics"]]
    assert stages == ["promoted", "following", "promoted"]
    assert [values(here, it.name) for it in (first, second)] == [{0: b"ours"}, {0: b"theirs"}]

    assert "--with-topics" in mirror.fails("delete")
    mirror.run("delete", "--with-topics", "--yes")
    assert [it["name"] for it in mirror.klamm.json("topic", "list")] == [first.name, gone.name]


def test_the_old_source_becomes_the_mirror_and_keeps_what_both_have(new_broker):
    east, west = new_broker().start(), new_broker().start()
    topic = Topic("orders")
    with Connection(east.port) as there:
        create_served_topic(there, topic.name)
        write(there, topic, bytes(500_000))
        calls.wait_for_coordinators(there)
        mirror = Mirror(west, east).start()
        mirror.run("pause")
        write(there, topic, b"lost", b"lost", b"lost")
        for group in "billing", "too-new":
            commit(there, group, topic, 4)
    east.kill()

    mirror.run("promote", "--force", "--yes")
    east.start()
    with Connection(west.port) as new, Connection(east.port) as old:
        write(new, topic, b"new")
        calls.wait_for_coordinators(new)
        commit(new, "billing", topic, 2)
        back = Mirror(east, west, name="back")
        assert "read-only" in back.fails("create", "--source", west.address)
        back.start("--yes")
        assert batches(old, topic.name) == batches(new, topic.name)
        assert calls.committed(old, "billing") == {(topic.name, 0): 2}
        assert calls.committed(old, "too-new") == {(topic.name, 0): 1}
        assert back.wait_for_remark("warnings", "offsets 1 to 3") == "orders-0"
        (saved,) = east.data.glob("truncated/*/*.log")
        assert saved.read_bytes().count(b"lost") == 3
        assert Scrape([east]).total("klamm_mirror_fetched_bytes_total") < 1000

        # The cluster that was promoted last is never taken for the one that is behind.
        back.run("promote")
        write(old, topic, b"home")
        again = Mirror(east, west, name="again")
        assert "this cluster has a topic of this name" in again.create("--dry-run")
        Mirror(west, east, name="standby").start("--yes")
        assert list(values(new, topic.name).values())[1:] == [b"new", b"home"]


def test_the_mirror_follows_an_unclean_election_of_kafka(new_cluster, target, here):
    source = new_cluster("kafka", combined=0, brokers=2, controllers=1).start()
    first, second = source.brokers
    settings = {"unclean.leader.election.enable": "true", "min.insync.replicas": "1"}
    topic = create(source, placed_topic("orders", [[first.id, second.id]], settings))
    with first.connect() as there:
        write(there, topic, b"kept")
        second.kill()
        source.wait_for_isr(topic.name, [first.id])
        write(there, topic, b"lost", b"lost")
    mirror = Mirror(target, source).start()
    assert len(values(here, topic.name)) == 3

    first.kill()
    second.start()
    with source.leader(topic.name).connect() as there:
        write(there, topic, b"new", b"newer", b"newest")
        mirror.catch_up()
        assert batches(here, topic.name) == batches(there, topic.name)
    assert list(values(here, topic.name).values()) == [b"kept", b"new", b"newer", b"newest"]
    assert "the new leader lacks committed records" in target.log.read_text()
