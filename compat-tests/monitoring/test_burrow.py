"""Burrow 1.2.1, as Debian has it, reads `__consumer_offsets` and reports a group's lag."""

import json
import socket
import struct
import subprocess
import urllib.error

import pytest
from cli.witness import Witness
from cluster.conftest import make_cluster
from harness import calls
from harness.cluster import wait_for
from harness.ports import HOST, free_ports
from harness.probes import DIRECT
from harness.records import YESTERDAY
from harness.wire import ClosedError, framed

from monitoring.conftest import STEADY
from monitoring.prometheus import program
from monitoring.routes import commit, coordinator, place, write

pytestmark = pytest.mark.klamm_only
VERSION = "offsets.topic.value.version"
# With this root path Burrow only connects to ZooKeeper, and never waits for it.
CONFIG = """
[general]
pidfile = "burrow.pid"
[zookeeper]
servers = ["{zookeeper}"]
root-path = "/"
[client-profile.ours]
kafka-version = "2.0.0"
[cluster.ours]
class-name = "kafka"
servers = {servers}
client-profile = "ours"
offset-refresh = 1
[consumer.ours]
class-name = "kafka"
cluster = "ours"
servers = {servers}
client-profile = "ours"
start-latest = false
[httpserver.default]
address = "{address}"
"""


def test_burrow_reports_the_lag(tmp_path):
    (port,) = free_ports(1)

    def lags():
        assert burrow.poll() is None
        try:
            with DIRECT.open(f"http://{HOST}:{port}/v3/kafka/ours/consumer/billing") as reply:
                return [each["current-lag"] for each in json.load(reply)["topics"]["orders"]]
        except urllib.error.URLError:
            return None

    with (
        make_cluster("klamm", tmp_path, STEADY | {VERSION: 3}) as cluster,
        socket.create_server((HOST, 0)) as zookeeper,
    ):
        topic = place(cluster, "orders", [[1, 2], [2, 3], [3, 1]])
        for partition in range(3):
            write(cluster, topic, partition, 100, YESTERDAY)
        coordinator(cluster, "billing")
        config = CONFIG.format(
            zookeeper=f"{HOST}:{zookeeper.getsockname()[1]}",
            servers=json.dumps(cluster.address.split(",")),
            address=f"{HOST}:{port}",
        )
        (tmp_path / "burrow.toml").write_text(config)
        with subprocess.Popen([program("burrow", "Burrow")], cwd=tmp_path) as burrow:
            try:
                # Burrow drops a commit that comes before it knows the partition's end.
                witness, offsets = Witness(cluster.address), {0: 10, 1: 60, 2: 100}
                wait_for(
                    lambda: witness.commit("billing", "orders", offsets) or lags() == [90, 40, 0],
                    "the first lags",
                )
                write(cluster, topic, 2, 7, YESTERDAY)
                commit(cluster, "billing", topic, {0: 95})
                wait_for(lambda: lags() == [5, 40, 7], "the later lags")
            finally:
                burrow.kill()


def test_offsets_of_both_versions_load_whatever_the_setting(lone):
    cluster = lone()
    node, topic = cluster[1], place(cluster, "t", [[1]] * 3)
    for partition, version in enumerate([3, 4, 3]):
        node.stop()
        node.settings[VERSION] = version
        node.start()
        request = calls.commit_request("g", topic, {partition: version}, committed_metadata="né")
        with coordinator(cluster, "g").connect() as connection:
            connection.call("OffsetCommit", 8, **request)
    with node.connect() as connection:
        (group,) = connection.call("OffsetFetch", 8, **calls.offset_fetch_request("g"))["groups"]
    found = [(it["committed_offset"], it["metadata"]) for it in group["topics"][0]["partitions"]]
    assert found == [(3, "né"), (4, "né"), (3, "né")]


def test_the_first_version_of_list_offsets_finds_the_two_ends(lone):
    cluster = lone()
    write(cluster, place(cluster, "t", [[1]]), 0, 5, YESTERDAY)

    def ask(partition, timestamp, count=1):
        start = struct.pack(">hhihiih1si", 2, 0, 7, -1, -1, 1, 1, b"t", count)
        with cluster.connect() as connection:
            connection.send_bytes(framed(start + struct.pack(">iqi", partition, timestamp, 1)))
            reply = connection.receive_frame()
        assert reply[:19] == struct.pack(">iih1sii", 7, 1, 1, b"t", 1, partition)
        code, found = struct.unpack(">hi", reply[19:25])
        return code, list(struct.unpack(f">{found}q", reply[25:]))

    assert [ask(0, -1), ask(0, -2)] == [(0, [5]), (0, [0])]
    assert [ask(1, -1), ask(0, YESTERDAY)] == [(3, []), (35, [])]
    with pytest.raises(ClosedError):
        ask(0, -1, count=2**31 - 1)
