"""A backup of a cluster is restored and started beside the original."""

import time

import pytest
from harness.cluster import wait_for
from monitoring.metrics import Scrape
from recovery.tools import storage

from cluster.replicated import Replicated

pytestmark = pytest.mark.klamm_only
STRANGER = "another process is registered under that id"


def restore_beside(live, copy, backups):
    """Returns partitions that each live broker leads, and that have changed since the backup."""
    partitions = [Replicated(live, order) for order in ([1, 2, 3], [2, 3, 1], [3, 1, 2])]
    for partition in partitions:
        partition.write(b"before")
    for id in live.nodes:
        storage(live[id], "backup", "--to", backups / str(id))
        storage(copy[id], "restore", "--from", backups / str(id))
    for partition in partitions:
        partition.write(b"after")
    return partitions


def assert_unharmed(partitions):
    for partition in partitions:
        partition.write(b"at the end")
        assert (partition.state().leader_epoch, len(partition.state().isr)) == (0, 3)
        assert partition.read() == partition.written


def test_a_copy_on_other_ports_never_calls_the_original(new_cluster, tmp_path):
    live, copy = new_cluster().start(), new_cluster()
    partitions = restore_beside(live, copy, tmp_path)
    # The copy of node 3 stays down, so the copy's metadata keeps the original's address for it.
    copy.start(copy[1], copy[2])
    time.sleep(1)
    assert_unharmed(partitions)
    copy.start()
    for partition in partitions:
        partition.cluster, written = copy, partition.written
        partition.wait_for_isr()
        assert partition.read() == written[:1]
    assert Scrape(live.brokers).total("klamm_connection_errors_total") == 0


def test_a_copy_that_advertises_the_original_is_turned_away(new_cluster, tmp_path):
    live, copy = new_cluster().start(), new_cluster()
    partitions = restore_beside(live, copy, tmp_path)
    for id, node in copy.nodes.items():
        node.settings["advertised.listeners"] = live[id].settings["advertised.listeners"]
        node.spawn()
    for node in copy.nodes.values():
        node.wait_until_ready()
    time.sleep(1)
    assert_unharmed(partitions)
    wait_for(lambda: any(STRANGER in node.output() for node in live.brokers), "the refusal")


def test_a_copy_that_would_call_the_originals_voters_does_not_start(new_cluster, tmp_path):
    live, copy = new_cluster().start(), new_cluster()
    partitions = restore_beside(live, copy, tmp_path)
    node = copy[1]
    del node.settings["controller.quorum.voters"]
    servers = ",".join(each.controller_address for each in copy.controllers)
    node.settings["controller.quorum.bootstrap.servers"] = servers
    node.spawn()
    assert node.wait_for_exit(20) == 1
    assert "this is a copy of node 1" in node.output()
    assert_unharmed(partitions)
