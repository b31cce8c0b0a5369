"""A client that sends a version which Kafka 4 has removed is named in the log, with the cure."""

import struct

import pytest
from harness.schema import api_key
from harness.wire import ClosedError, Connection, framed

pytestmark = pytest.mark.klamm_only


def send_removed_version(broker, client_id, api, version):
    name = client_id.encode()
    with Connection(broker.port) as connection, pytest.raises(ClosedError):
        start = struct.pack(">hhih", api_key(api), version, 1, len(name))
        connection.send_bytes(framed(start + name + bytes(20)))
        connection.receive_frame()


def test_each_client_gets_one_line_with_its_cure(new_broker):
    broker = new_broker().start()
    clients = [
        ("sarama", "OffsetCommit", 1, "Sarama's Config.Version"),
        ("kafka-python-producer-1", "Produce", 2, "its api_version"),
        ("rdkafka", "Fetch", 0, "broker.version.fallback"),
        ("billing", "ListOffsets", 0, "upgrade the client"),
    ]
    for client_id, api, version, _ in clients * 3:
        send_removed_version(broker, client_id, api, version)
    assert broker.stop() == 0

    lines = broker.log.read_text().splitlines()
    for client_id, api, version, cure in clients:
        (line,) = (each for each in lines if f'client_id="{client_id}"' in each)
        assert f"version {version} of {api}" in line and cure in line
    assert sum("closing connection" in each for each in lines) == len(clients)


def test_client_ids_can_neither_forge_lines_nor_flood_the_log(new_broker):
    broker = new_broker().start()
    for number in range(300):
        send_removed_version(broker, f"{number}\nforged\x1b[2J" + "é" * 10_000, "Fetch", 3)
    assert broker.stop() == 0

    log = broker.log.read_text()
    lines = [each for each in log.splitlines() if "forged" in each]
    assert len(lines) == 100 and "\x1b" not in log
    assert all("version 3 of Fetch" in each and len(each) < 700 for each in lines)
