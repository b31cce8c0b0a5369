"""`klamm cluster`, which runs a whole cluster from one terminal."""

import os
import signal
import socket
import subprocess
from contextlib import contextmanager, suppress

import pytest
from harness import calls
from harness.broker import klamm_binary
from harness.ports import HOST
from harness.probes import kcat
from harness.wire import Connection

pytestmark = pytest.mark.klamm_only


@contextmanager
def running(home, *flags):
    """Yields the process and its brokers' ports."""
    command = [klamm_binary(), "cluster", "--data-dir", home, "--port", "0", *flags]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdout=pipe, text=True, start_new_session=True) as process:
        try:
            name, addresses = process.stdout.readline().strip().split("=")
            assert name == "bootstrap.servers"
            yield process, [int(each.removeprefix(f"{HOST}:")) for each in addresses.split(",")]
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def press_ctrl_c(process):
    """A terminal signals the whole process group."""
    os.killpg(process.pid, signal.SIGINT)


@pytest.mark.parametrize("stop", [press_ctrl_c, subprocess.Popen.terminate])
def test_it_serves_until_it_is_stopped_and_keeps_its_data(tmp_path, stop):
    with running(tmp_path, "--brokers", "3", "--override", "num.partitions=2") as (process, ports):
        assert len(ports) == 3
        kcat(f"{HOST}:{ports[0]}", "-P", "-t", "t", input="kept\n")
        with Connection(ports[0]) as connection:
            partitions = calls.describe_topic(connection, "t")["partitions"]
        assert [len(each["isr_nodes"]) for each in partitions] == [3, 3]
        stop(process)
        assert process.wait(60) == 0
        assert not any(map(is_listening, ports))

    with running(tmp_path, "--brokers", "3") as (_, ports):
        assert kcat(f"{HOST}:{ports[2]}", "-C", "-t", "t", "-e") == "kept\n"


def test_a_node_that_cannot_start_ends_the_command(tmp_path):
    command = [klamm_binary(), "cluster", "--brokers", "3", "--data-dir", tmp_path, "--port", "0"]
    done = subprocess.run(
        [*command, "--override", "num.partitions=none"], capture_output=True, text=True, timeout=60
    )
    assert done.returncode != 0 and done.stdout == ""
    assert "num.partitions" in done.stderr
