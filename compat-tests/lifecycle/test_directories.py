"""Replicas spread over the data directories, and move between them."""

import json
import shutil
from collections import Counter

import pytest
from clients.tools import run_tool
from cluster.load import Load
from cluster.replicated import Replicated
from harness import calls
from harness.broker import Broker
from harness.cluster import wait_for
from harness.records import Batch
from harness.wire import Connection

from lifecycle.directories import move, placed, start_moves, use_directories, wait_until_placed
from lifecycle.log import Log, keyed, without_nudges
from lifecycle.settings import EAGER, brisk
from lifecycle.space import ALLOWANCE, allocated_bytes, noise, wait_until_below


@pytest.fixture(scope="module")
def broker(kind, tmp_path_factory):
    made = Broker(kind, tmp_path_factory.mktemp("directories"), brisk(kind))
    made.directories = use_directories(made)
    with made:
        yield made
    shutil.rmtree(made.data)


def elsewhere(broker, topic):
    """For each of the topic's replicas, the directory that it is not in."""
    first, second = broker.directories
    return {p: first if path == second else second for p, path in placed(broker, topic).items()}


def restart(broker, *logs, end=Broker.stop):
    end(broker)
    broker.start()
    for log in logs:
        log.wait_until_served()


def test_new_replicas_spread_evenly_and_stay_put(new_broker, kind):
    broker = new_broker(brisk(kind))
    directories = use_directories(broker)
    broker.start()
    with Connection(broker.port) as connection:
        topic = calls.create_topic(connection, "topic", 8)
    logs = [Log(broker, topic, partition) for partition in range(8)]
    for log in logs:
        log.wait_until_served()
        log.write([keyed(log.partition)])
    before = placed(broker, "topic")
    assert Counter(before.values()) == dict.fromkeys(directories, 4)
    restart(broker, *logs)
    assert placed(broker, "topic") == before
    for log in logs:
        log.assert_holds_all_from(0)


def test_a_move_keeps_the_start_the_gaps_and_the_producers(broker):
    trimmed, compacted = Log.create(broker), Log.create(broker, EAGER)
    logs, producer = (trimmed, compacted), trimmed.new_producer()
    for log in logs:
        log.write(map(keyed, "ab"), **producer)
        log.write(map(keyed, "aBb"))
        log.write(map(keyed, "ab"))
    trimmed.delete_before(3)
    compacted.compact_to(compacted.latest())

    def assert_unchanged():
        trimmed.assert_holds_all_from(3)
        assert without_nudges(compacted.read()) == compacted.latest()
        resent = compacted.produce(Batch(compacted.written[:2], **producer))
        assert (resent["error_code"], resent["base_offset"]) == (0, 0)

    targets = {log: elsewhere(broker, log.topic.name) for log in logs}
    for log in logs:
        move(broker, log.topic.name, targets[log])
    assert_unchanged()
    restart(broker, *logs)
    assert {log: placed(broker, log.topic.name) for log in logs} == targets
    assert_unchanged()


def test_a_move_frees_the_old_directory(broker, random):
    log, bulk = Log.create(broker), noise(random, 10, 100_000)
    with log.connect() as connection:
        for _ in range(350):
            assert calls.produce(connection, log.topic, bulk)["error_code"] == 0
    old, targets = placed(broker, log.topic.name)[0], elsewhere(broker, log.topic.name)
    assert allocated_bytes(old) > ALLOWANCE
    move(broker, log.topic.name, targets)
    wait_until_below(old, ALLOWANCE)
    assert log.size() == 350 * len(bulk)


@pytest.mark.parametrize("interruption", ["cancelled", "killed"])
def test_an_interrupted_move_leaves_one_whole_replica(broker, random, interruption):
    log = Log.create(broker)
    name, value = log.topic.name, random.randbytes(1_000_000)
    for key in range(100):
        log.write([keyed(key, value)])

    def start_a_move():
        """On a fast disk, one may be over before it can be interrupted."""
        origins, targets = placed(broker, name), elsewhere(broker, name)
        start_moves(broker, name, targets)
        log.write([keyed("during")])
        return placed(broker, name, future=True) and (origins, targets)

    origins, targets = wait_for(start_a_move, "a move that outlasts a write")
    if interruption == "cancelled":
        move(broker, name, origins)
    else:
        restart(broker, log, end=Broker.kill)
        wait_for(lambda: not placed(broker, name, future=True), "the copy to end or to go")
    log.write([keyed("after")])
    log.assert_holds_all_from(0)
    move(broker, name, targets)
    log.assert_holds_all_from(0)


def test_moves_on_a_cluster(new_cluster, kind, random, tmp_path):
    cluster = new_cluster(brisk(kind))
    for node in cluster.brokers:
        node.directories = use_directories(node)
    with Load(cluster.start(), random) as load:
        for _ in range(2):
            load.run_a_while()
            for node in cluster.brokers:
                for topic in (load.topic, calls.OFFSETS_TOPIC):
                    move(node, topic, elsewhere(node, topic))
        load.wait_until_replicated()
        load.finish_and_check()

    # Kafka's tool can name the directory of a replica that does not exist yet.
    partition, plan = Replicated(cluster, [1]), tmp_path / "plan.json"
    partition.write(b"before")
    for node, path in (
        (cluster[2], cluster[2].directories[1]),
        (cluster[3], cluster[3].directories[0]),
    ):
        entry = {"topic": partition.name, "partition": 0, "replicas": [node.id]}
        plan.write_text(json.dumps({"partitions": [entry | {"log_dirs": [str(path)]}]}))
        run_tool(node.address, f"reassign-partitions --execute --reassignment-json-file {plan}")
        partition.wait_for_replicas(node.id)
        wait_until_placed(node, partition.name, {0: path})
        assert partition.read() == partition.written
