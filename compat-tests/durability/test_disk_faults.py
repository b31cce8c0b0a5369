"""Syncs that fail and bytes that rot. The broker must say so, and never pass them off as good."""

from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection

import pytest
from cli.command import Klamm
from cli.problems import await_status
from harness.calls import commit_request, committed, create_topic, wait_for_coordinators
from harness.cluster import wait_for
from harness.codes import COORDINATOR_NOT_AVAILABLE, KAFKA_STORAGE_ERROR, NOT_COORDINATOR
from harness.ports import HOST
from harness.wire import Connection
from recovery.tools import find, flip

from durability import single

pytestmark = pytest.mark.klamm_only

INLINE_BYTES = 200
EXTENT_BYTES = 64_000


def fill(broker, values):
    single.create_topic(broker)
    for offset, value in enumerate(values):
        assert single.produce(broker, value) == (0, offset)


def readiness(broker):
    connection = HTTPConnection(HOST, broker.http_port, timeout=30)
    connection.request("GET", "/readyz")
    status = connection.getresponse().status
    connection.close()
    return status


@pytest.mark.parametrize("size", [INLINE_BYTES, EXTENT_BYTES], ids=["inline", "extent"])
def test_a_failed_sync_is_never_acknowledged(new_machine, random, size):
    machine = new_machine()
    broker = machine.broker
    machine.start()
    acked = [random.randbytes(size) for _ in range(3)]
    refused = [random.randbytes(size) for _ in range(2)]
    fill(broker, acked)
    assert readiness(broker) == 200

    machine.disk.begin("fail-syncs")
    assert single.produce(broker, refused[0]) == (KAFKA_STORAGE_ERROR, -1)
    machine.disk.end("fail-syncs")
    assert single.produce(broker, refused[1]) == (KAFKA_STORAGE_ERROR, -1)
    assert refused[0] not in single.fetch(broker, len(acked)).values.values()
    assert readiness(broker) == 503

    machine.lose_power()
    machine.start()
    stored = single.read_values(broker)
    assert stored in (acked, acked + refused[:1])
    assert single.produce(broker, b"again") == (0, len(stored))
    assert readiness(broker) == 200


def test_a_disk_that_hangs_shows_in_readyz_and_in_status(new_machine):
    machine = new_machine()
    broker = machine.broker
    machine.start()
    fill(broker, [b"before"])
    with ThreadPoolExecutor() as pool:
        machine.disk.begin("hang-syncs")
        try:
            waiting = pool.submit(single.produce, broker, b"waits")
            wait_for(lambda: readiness(broker) == 503, "the stall to show")
            await_status(Klamm(broker.address), 4, {"directory-stalled"})
            assert not waiting.done()
        finally:
            machine.disk.end("hang-syncs")
    wait_for(lambda: readiness(broker) == 200, "the stall to end")
    assert single.read_values(broker) == [b"before", b"waits"]


def test_a_damaged_frame_stops_the_start_until_the_loss_is_accepted(new_broker, random):
    broker = new_broker().start()
    values = [random.randbytes(INLINE_BYTES) for _ in range(40)]
    fill(broker, values)
    broker.kill()
    flip(*find(values[20], broker.data.glob("extents/*.extent")))

    # The first refusal must leave the damage in place for the next start to find.
    for _ in range(2):
        broker.log.unlink()
        broker.spawn()
        assert broker.process.wait(timeout=60) > 0
        assert "klamm storage repair" in broker.log.read_text()

    broker.settings["log.recovery.accept.loss"] = "true"
    broker.start()
    assert single.read_values(broker) == values[:20]
    assert single.produce(broker, b"again") == (0, 20)


def test_damage_inside_an_extent_is_never_served(new_broker, random):
    broker = new_broker().start()
    values = [random.randbytes(EXTENT_BYTES) for _ in range(5)]
    damaged = 2
    fill(broker, values)
    assert broker.stop() == 0
    flip(*find(values[damaged], broker.data.glob("extents/*.extent")))

    broker.start()
    single.wait_until_served(broker)
    replies = {offset: single.fetch(broker, offset) for offset in (4, 3, 0, 1, damaged)}
    assert replies[damaged].error != 0
    assert replies[damaged].values == {}
    assert replies[3].values == {3: values[3], 4: values[4]}
    # A read that runs into the damage may stop short of it or fail, but must not jump over it.
    for offset in range(damaged):
        assert replies[offset].error or replies[offset].values
        assert replies[offset].values.items() <= {0: values[0], 1: values[1]}.items()


def test_an_offset_whose_sync_failed_is_neither_acknowledged_nor_served(new_machine):
    machine = new_machine()
    machine.start()
    with Connection(machine.broker.port) as connection:
        wait_for_coordinators(connection)
        topic = create_topic(connection, "topic")

        def commit(offset):
            reply = connection.call("OffsetCommit", 8, **commit_request("g", topic, {0: offset}))
            return reply["topics"][0]["partitions"][0]["error_code"]

        assert commit(1) == 0
        machine.disk.begin("fail-syncs")
        assert commit(2) == NOT_COORDINATOR
        machine.disk.end("fail-syncs")
        reply = connection.call("OffsetFetch", 7, group_id="g", topics=None)
        assert (reply["error_code"], reply["topics"]) == (COORDINATOR_NOT_AVAILABLE, [])

    machine.lose_power()
    machine.start()
    with Connection(machine.broker.port) as connection:
        assert committed(connection, "g")["topic", 0] in (1, 2)
