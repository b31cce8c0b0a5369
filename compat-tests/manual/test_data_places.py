"""Under the unit and in the image, no `log.dirs` is taken that a stop or a reboot would delete.

Neither systemd nor a container runs here. A node gets their variables, and mounts like theirs.
"""

import re
import shlex
from configparser import ConfigParser

import pytest
from harness.broker import ROOT

pytestmark = pytest.mark.klamm_only

DEPLOY = ROOT / "deploy"
STATE = "/var/lib/klamm"
# What lies in the reader's home stands for a disk or a volume.
MOUNTS = f"mount -t tmpfs none /var/lib; mkdir -p state {STATE}; mount --bind state {STATE}"
KAFKA_VOLUME = "mkdir -p data /var/lib/kafka/data; mount --bind data /var/lib/kafka/data"


def under_the_unit():
    unit = ConfigParser()
    unit.read(DEPLOY / "klamm.service")
    variables = f"STATE_DIRECTORY=/var/lib/{unit['Service']['StateDirectory']}"
    return f"{variables} klamm serve {shlex.quote(str(DEPLOY / 'server.properties'))}"


def in_the_image():
    variables = " ".join(re.findall("^ENV (.*)", (DEPLOY / "Dockerfile").read_text(), re.MULTILINE))
    return f"{variables} klamm serve {shlex.quote(str(DEPLOY / 'container.properties'))}"


def outcome(reader, command, *before):
    """The first line of a node, which is then stopped."""
    return reader.run(MOUNTS, *before, f"grep -m1 . <(exec env {command} 2>&1)").strip()


@pytest.mark.parametrize("way", [under_the_unit, in_the_image])
def test_the_shipped_directory_is_taken(reader, way):
    assert "klamm is" in outcome(reader, way())


@pytest.mark.parametrize("way", [under_the_unit, in_the_image])
def test_a_temporary_directory_is_refused(reader, way):
    (reader.home / "link").symlink_to("/var/tmp")
    private = "mount -t tmpfs none /var/tmp"
    for place in "/var/tmp/kafka-logs", "link/kafka-logs", "/var/lib/in-memory":
        line = outcome(reader, f"KAFKA_LOG_DIRS={STATE}/a,{place} {way()}", private)
        assert f"log.dirs has {place}" in line and f"set log.dirs={STATE}" in line


@pytest.mark.parametrize("way", [under_the_unit, in_the_image])
def test_the_directory_of_kafkas_sample_file_is_refused(reader, way, tmp_path):
    # The name is this test's own, in case the node does start.
    line = outcome(reader, f"KAFKA_LOG_DIRS=/tmp/{tmp_path.name}-logs {way()}")
    assert "which is under /tmp" in line


def test_a_volume_where_kafka_has_it_must_be_used(reader):
    line = outcome(reader, in_the_image(), KAFKA_VOLUME)
    assert "set KLAMM_LOG_DIRS=/var/lib/kafka/data" in line
    assert "klamm is" in outcome(reader, under_the_unit(), KAFKA_VOLUME)
    line = outcome(reader, f"KLAMM_LOG_DIRS=/var/lib/kafka/data {in_the_image()}", KAFKA_VOLUME)
    is_on_disk = reader.run("stat --file-system --format %T .").strip() != "tmpfs"
    assert ("klamm is" if is_on_disk else "in memory") in line


def test_a_node_that_is_started_by_hand_takes_any_directory(reader):
    command = "STATE_DIRECTORY=/var/lib/other KAFKA_LOG_DIRS=/var/lib/in-memory klamm serve"
    assert "klamm is" in outcome(reader, command)
