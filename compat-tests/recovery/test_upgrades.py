"""The data of every format opens whole, and that of a later one is left alone."""

import os
import tarfile
import time
from pathlib import Path

import pytest
from chaos.clock import Clock
from cli.command import Klamm
from cluster.load import Load
from harness import calls
from harness.broker import klamm_binary
from harness.wire import Connection

from recovery import everything, standby, tiered
from recovery.tools import contents, storage

pytestmark = pytest.mark.klamm_only

ARCHIVES = sorted(Path(__file__).with_name("formats").glob("*.tar.xz"))
STANDBYS = sorted(Path(__file__).with_name("formats").glob("standby/*.tar.xz"))
TIERED = sorted(Path(__file__).with_name("formats").glob("tiered/*.tar.xz"))
# The test writes records with its own time, which the clock of an archive has yet to reach.
ANY_TIME = {"log.message.timestamp.after.max.ms": 2**63 - 1}


def unpack(archive, broker):
    """Returns when it was made."""
    with tarfile.open(archive) as packed:
        packed.extractall(broker.data.parent, filter="data")
        return max(entry.mtime for entry in packed)


@pytest.mark.parametrize("archive", ARCHIVES, ids=lambda each: each.name)
def test_a_stored_directory_opens_with_every_kind_of_state(new_broker, archive, tmp_path):
    broker = everything.configure(new_broker())
    # By today's clock its producers, offsets and transactions would have expired.
    clock = Clock(tmp_path)
    clock.set(int(unpack(archive, broker) - time.time()) + 2)
    assert storage(broker, "check").count(" is sound") == 2
    broker.start(clock.env())
    everything.check(broker)
    with Connection(broker.port) as connection:
        assert calls.committed(connection, "last") == {("plain", 0): 5}


@pytest.mark.parametrize("archive", STANDBYS, ids=lambda each: each.name)
def test_a_stored_mirror_opens(new_broker, archive, tmp_path):
    broker, clock = new_broker(standby.SETTINGS | ANY_TIME), Clock(tmp_path)
    clock.set(int(unpack(archive, broker) - time.time()) + 2)
    standby.check(broker.start(clock.env()))


@pytest.mark.parametrize("has_disk", [True, False])
@pytest.mark.parametrize("archive", TIERED, ids=lambda each: each.name)
def test_a_stored_bucket_opens(new_broker, archive, has_disk, tmp_path):
    broker, clock = tiered.configure(new_broker()), Clock(tmp_path)
    clock.set(int(unpack(archive, broker) - time.time()) + 2)
    if not has_disk:
        broker.settings["log.dirs"] = broker.data / "new"
    broker.start(clock.env())
    if not has_disk:
        Klamm(broker.address).run("storage", "recover")
    tiered.check(broker)


def test_the_present_format_is_among_those_stored(new_broker):
    broker = new_broker().start()
    version = (broker.data / "klamm.properties").read_text().split()[0].split("=")[1]
    for archives in ARCHIVES, STANDBYS, TIERED:
        assert f"{version}.tar.xz" in [each.name for each in archives]


def test_a_newer_format_is_refused_untouched(new_broker, tmp_path):
    broker = everything.configure(new_broker())
    unpack(ARCHIVES[0], broker)
    identity = broker.data / "b/klamm.properties"
    identity.write_text(identity.read_text().replace("format.version=1", "format.version=99"))
    before = contents(broker.data)

    broker.spawn()
    assert broker.process.wait(60) == 1
    assert "format version is 99" in broker.log.read_text()
    for command in (["check"], ["repair", "--yes"], ["backup", "--to", tmp_path / "backup"]):
        assert "run a newer klamm" in storage(broker, *command, code=1)
    assert contents(broker.data) == before


def test_a_new_cluster_agrees_on_a_metadata_level(new_cluster):
    nodes = new_cluster().start().nodes.values()
    calls.wait_until(lambda: any("now holds level=2" in node.output() for node in nodes), "a level")


@pytest.mark.full_only
def test_a_cluster_of_the_last_release_upgrades_node_by_node_under_load(new_cluster, random):
    cluster = new_cluster()
    for node in cluster.brokers:
        node.program = Path(os.environ["TEST_RELEASED_BINARY"])
    with Load(cluster.start(), random) as load:
        for node, is_killed in zip(cluster.brokers, (False, True, False), strict=True):
            load.run_a_while()
            assert "format.version=1" in (node.data / "klamm.properties").read_text()
            node.kill() if is_killed else node.stop()
            load.run_a_while()
            node.program = klamm_binary()
            cluster.start(node)
            load.wait_until_replicated()
            assert "migrated to format 2" in node.output() and "damaged" not in node.output()
        load.run_a_while()
        load.finish_and_check()
    for node in cluster.brokers:
        assert node.stop() == 0
        assert " is sound" in storage(node, "check")
