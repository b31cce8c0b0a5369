"""Tiered partitions through failovers, lost disks and new replicas."""

import threading

from confluent_kafka import Producer
from harness import calls
from harness.admin_calls import placed_topic, reassign, stored_partitions
from harness.calls import Topic, wait_until
from monitoring.metrics import Scrape

from tiering.tiers import (
    COLD,
    configure,
    consume,
    keep_local,
    numbered,
    uploaded_end,
    values,
    wait_until_cold,
    write,
)

TOPIC = Topic("a")


def place(cluster, replicas, settings):
    with cluster.connect() as caller:
        caller.call("CreateTopics", 7, topics=[placed_topic("a", replicas)], timeout_ms=30_000)
        configure(caller, TOPIC, settings)
    cluster.wait_for_isr("a")


def test_a_new_replica_copies_only_the_local_part_and_then_serves_all(new_cluster):
    cluster = new_cluster()
    place(cluster, [[1]], COLD)
    sent = numbered(100, size=50_000) + numbered(10, 100)
    with cluster[1].connect() as caller:
        write(caller, TOPIC, sent[:100])
        wait_until_cold(caller, TOPIC)
        keep_local(caller, TOPIC)
        write(caller, TOPIC, sent[100:])
        assert reassign(caller, "a", [2]) == 0
    cluster.wait_for_isr("a", [2])
    cluster[1].kill()
    assert Scrape([cluster[2]]).total("klamm_remote_downloaded_bytes_total") < 100_000
    with cluster.leader("a").connect() as caller:
        assert stored_partitions(caller, "a")[0] < 1000
        assert values(caller, TOPIC) == sent


def test_a_leader_that_has_lost_its_only_disk_goes_on_after_the_bucket(new_cluster):
    cluster = new_cluster(combined=0, brokers=1, controllers=1)
    place(
        cluster, [[1]], {"remote.storage.enable": "true", "unclean.leader.election.enable": "true"}
    )
    with cluster.connect() as caller:
        write(caller, TOPIC, numbered(30))
        wait_until(lambda: uploaded_end(caller, TOPIC) == 30, "the upload")
    cluster[1].kill()
    cluster[1].wipe()
    cluster[1].settings["log.recovery.accept.loss"] = "true"
    with cluster.start().leader("a").connect() as caller:
        write(caller, TOPIC, numbered(5, 30))
        assert values(caller, TOPIC) == numbered(35)


def test_what_is_uploaded_wins_over_an_unclean_leaders_own_records(new_cluster):
    cluster = new_cluster(combined=0, brokers=2, controllers=1)
    place(cluster, [[1, 2]], {"remote.storage.enable": "true", "min.insync.replicas": "1"})
    with cluster[1].connect() as caller:
        write(caller, TOPIC, numbered(10))
        wait_until(lambda: uploaded_end(caller, TOPIC) == 10, "the upload")
        configure(caller, TOPIC, {"remote.log.copy.disable": "true"})
        cluster[2].kill()
        cluster.wait_for_isr("a", [1])
        write(caller, TOPIC, [b"only on broker 1"] * 20)
        configure(caller, TOPIC, {"unclean.leader.election.enable": "true"})
    cluster[1].kill()
    with cluster.start(cluster[2]).leader("a").connect() as caller:
        configure(caller, TOPIC, {"remote.log.copy.disable": "false"})
        write(caller, TOPIC, numbered(10, 10))
        wait_until(lambda: uploaded_end(caller, TOPIC) == 20, "the upload")
    cluster[2].kill()
    with cluster.start(cluster[1]).leader("a").connect() as caller:
        write(caller, TOPIC, numbered(10, 20))
        assert values(caller, TOPIC) == numbered(30)
    (saved,) = cluster[1].data.glob("truncated/*/*.log")
    assert b"only on broker 1" in saved.read_bytes()
    cluster.start(cluster[2]).wait_for_isr("a")
    cluster[1].kill()
    cluster.wait_for_isr("a", [2])
    assert consume(cluster[2].address, "a") == [numbered(30)]


def test_nothing_is_lost_under_kills_pauses_and_a_failing_store(new_cluster, proxy, random, full):
    cluster = new_cluster({"broker.session.timeout.ms": 2000})
    place(cluster, [[1, 2, 3], [2, 3, 1], [3, 1, 2]], COLD | {"local.retention.ms": "200"})
    producer = Producer({"bootstrap.servers": cluster.address, "enable.idempotence": True})
    sent, failures, stop = [[], [], []], [], threading.Event()

    def produce():
        while not stop.wait(0.002):
            index = random.randrange(3)
            sent[index] += numbered(1, len(sent[index]), 1000)
            note = lambda error, _: error and failures.append(error)  # noqa: E731
            producer.produce("a", sent[index][-1], partition=index, on_delivery=note)
            producer.poll(0)

    writer = threading.Thread(target=produce)
    writer.start()
    try:
        for round in range(20 if full else 4):
            node = cluster.leader("a", round % 3)
            proxy.fault = random.choice([None, "throttling", "losing replies"])
            proxy.delay = random.choice([0, 0.3])
            stop.wait(0.5)
            # A paused leader wakes up deposed, in the middle of an upload.
            node.pause() if round % 2 else node.kill()
            cluster.wait_for_partitions("a", lambda it, id=node.id: id not in it.isr, "a failover")
            proxy.fault = None
            stop.wait(0.5)
            node.resume() if round % 2 else cluster.start(node)
            cluster.wait_for_isr("a")
    finally:
        stop.set()
        writer.join()
    proxy.delay = 0
    assert producer.flush(60) == 0 and not failures
    for index in range(3):

        def is_cold(index=index):
            with cluster.leader("a", index).connect() as caller:
                start = calls.list_offset(caller, TOPIC, calls.EARLIEST_LOCAL, index)["offset"]
                return start == len(sent[index])

        wait_until(is_cold, "the uploads", 60, 0.1)
    assert consume(cluster.address, "a", 3) == sent
