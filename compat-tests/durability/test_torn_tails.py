"""A power cut leaves a file's length on the disk, and zeros in place of its unsynced pages."""

import fcntl
import os
import struct
import subprocess

import pytest
from cluster.replicated import Replicated
from harness import calls

from durability import single
from durability.disk import NOTHING_SYNCED, PAGE_BYTES, written_bytes
from durability.history import summary
from durability.workload import Workload

pytestmark = pytest.mark.klamm_only

EXT4_IOC_SHUTDOWN = 0x8004587D
EXT4_GOING_FLAGS_NOLOGFLUSH = 2
BLOCK_BYTES = 32 * 1024


def add_torn_record(store):
    """Ends each log of a store in a record of which only the first page reached the disk."""
    manifest = store / (store / "CURRENT").read_text().strip()
    for file in (max(store.glob("*.log")), manifest):
        size = file.stat().st_size
        length = min(3 * PAGE_BYTES, -(size + 7) % BLOCK_BYTES)
        written = b"x" * min(length, -(size + 7) % PAGE_BYTES)
        with file.open("ab") as out:
            out.write(struct.pack("<IHB", 1, length, 1) + written.ljust(length, b"\0"))
    (store / "SYNCED").write_bytes(NOTHING_SYNCED)


def add_torn_frame(data):
    """Behind the last frame come a page of zeros, and the rest of a frame that began in it."""
    extent = max(data.glob("extents/*.extent"))
    with extent.open("r+b") as out:
        out.seek(written_bytes(extent) + PAGE_BYTES)
        out.write(b"x" * PAGE_BYTES)
    (data / "extents/SYNCED").write_bytes(NOTHING_SYNCED)


def test_a_lone_node_needs_no_operator(new_broker):
    broker = new_broker().start()
    single.create_topic(broker)
    assert single.produce(broker, b"synced") == (0, 0)
    broker.kill()
    add_torn_frame(broker.data)
    add_torn_record(broker.data / "db")
    add_torn_record(broker.data / "raft")
    assert single.read_values(broker.start()) == [b"synced"]


def test_a_quorum_keeps_its_voters(new_cluster):
    cluster = new_cluster().start()
    partition = Replicated(cluster, [1, 2, 3])
    partition.write(b"before")
    for node in cluster.controllers:
        node.kill()
        add_torn_record(node.data / "raft")
    cluster.start()
    partition.wait_for_isr()
    partition.write(b"after")
    assert partition.read() == partition.written
    assert not any("damaged" in node.output() for node in cluster.controllers)


class Ext4:
    """A real file system in an image file, which can be stopped as if its power had failed."""

    def __init__(self, home):
        self.image, self.root = home / "ext4.img", home / "ext4"
        self.root.mkdir()
        with self.image.open("wb") as image:
            image.truncate(4 << 30)
        subprocess.run(["mkfs.ext4", "-q", self.image], check=True)

    def mount(self):
        subprocess.run(["mount", "-o", "loop", self.image, self.root], check=True)

    def unmount(self):
        """A mount namespace that was made meanwhile has a copy of the mount. Until that one ends,
        the loop device stays, and a new mount would get the same stopped file system."""
        subprocess.run(["umount", self.root], check=True)
        devices = ["losetup", "--associated", self.image]
        calls.wait_until(
            lambda: not subprocess.check_output(devices), "the loop device to go", 120, 0.1
        )

    def lose_power(self):
        assert self.root.is_mount(), "this would stop the machine's own file system"
        root = os.open(self.root, os.O_RDONLY)
        try:
            fcntl.ioctl(root, EXT4_IOC_SHUTDOWN, struct.pack("I", EXT4_GOING_FLAGS_NOLOGFLUSH))
        finally:
            os.close(root)


@pytest.fixture
def ext4(tmp_path):
    """List it before the fixtures whose brokers use it."""
    if os.geteuid() != 0 or not os.path.exists("/dev/loop-control"):
        pytest.skip("only root can mount an image, and only where there are loop devices")
    disk = Ext4(tmp_path)
    disk.mount()
    yield disk
    disk.unmount()
    disk.image.unlink()


def test_a_stopped_file_system_works_again_although_a_namespace_had_its_mount(ext4):
    holder = ["unshare", "--mount", "sh", "-c", "echo ready; sleep 1"]
    with subprocess.Popen(holder, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"ready\n"
        ext4.lose_power()
        ext4.unmount()
        ext4.mount()
        (ext4.root / "file").write_text("written")
    assert (ext4.root / "file").read_text() == "written"


def test_real_power_cuts_on_ext4(ext4, new_broker, random, full):
    broker = new_broker({"log.dirs": ext4.root / "data", "log.extent.bytes": 8 << 20}).start()
    anomalies = []
    for number in range(50 if full else 3):
        with Workload(broker, f"cut-{number}", random) as workload:
            workload.run_a_while()
            ext4.lose_power()
            broker.kill()
        ext4.unmount()
        ext4.mount()
        broker.start()
        anomalies += workload.anomalies()
    assert not anomalies, summary(anomalies)
