"""`klamm serve --ephemeral`, as the tests of another program use it."""

import os
import subprocess
from contextlib import contextmanager

import pytest
from harness.broker import klamm_binary
from harness.probes import kcat

pytestmark = pytest.mark.klamm_only


@contextmanager
def ephemeral(home, *flags):
    command = [klamm_binary(), "serve", "--ephemeral", *flags]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=home, env=os.environ | {"TMPDIR": home}, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def test_two_run_side_by_side_and_leave_nothing(tmp_path):
    with ephemeral(tmp_path) as one, ephemeral(tmp_path) as other:
        lines = [each.stdout.readline() for each in (one, other)]
        addresses = [line.removeprefix("bootstrap.servers=").strip() for line in lines]
        for address in addresses:
            kcat(address, "-Ptwho", input=address)
        assert [kcat(address, "-Cetwho").strip() for address in addresses] == addresses
        assert len([*tmp_path.glob("*/db")]) == 2
        for process in one, other:
            process.terminate()
            assert (process.wait(), process.stdout.read()) == (0, "")
    assert [*tmp_path.iterdir()] == []


@pytest.mark.parametrize("setting", ["log.dirs", "log.dir"])
def test_it_refuses_a_directory_that_somebody_may_want_to_keep(tmp_path, setting):
    (tmp_path / "precious").mkdir()
    with ephemeral(tmp_path, "--override", f"{setting}=precious") as process:
        assert process.wait() == 1
        assert "unset log.dirs and log.dir" in process.stderr.read()
    assert [each.name for each in tmp_path.rglob("*")] == ["precious"]
