"""Runs the commands of docs/security.md, from nothing to a secured cluster."""

import os
import re
import signal
import subprocess
from contextlib import suppress

import pytest
from harness.broker import ROOT, klamm_binary

pytestmark = pytest.mark.klamm_only


def programs(home):
    """A directory with `klamm`, and Kafka's tools under their usual names."""
    home.mkdir()
    (home / "klamm").symlink_to(klamm_binary().resolve())
    for tool in "topics", "configs", "acls":
        script = home / f"kafka-{tool}.sh"
        script.write_text(f'#!/bin/sh\nexec "{ROOT}/scripts/kafka" {tool} "$@"\n')
        script.chmod(0o755)
    return home


def test_the_manual(tmp_path, random):
    page = (ROOT / "docs/security.md").read_text()
    commands = "".join(re.findall(r"^```sh\n(.*?)^```", page, re.DOTALL | re.MULTILINE))
    # Other loopback addresses, so that a reader's cluster or another run is not in the way.
    commands = commands.replace("127.0.0.", f"127.{random.randrange(1, 255)}.{os.getpid() % 256}.")
    path = f"{programs(tmp_path / 'bin')}:{os.environ['PATH']}"
    home, output = tmp_path / "empty", tmp_path / "output"
    home.mkdir()
    with output.open("w") as file:
        shell = subprocess.Popen(
            ["bash", "-euo", "pipefail", "-c", commands],
            cwd=home,
            env=os.environ | {"PATH": path, "no_proxy": "*"},
            stdin=subprocess.DEVNULL,
            stdout=file,
            stderr=file,
            start_new_session=True,
        )
    try:
        code = shell.wait(240)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
        print(output.read_text())

    assert code == 0
    lines = output.read_text().splitlines()
    assert "first order" in lines
    assert any("Topic authorization failed" in each for each in lines)
    assert any("denied" in each and "User:alice" in each and "salaries" in each for each in lines)
    logs = "".join((home / f"node-{id}.log").read_text() for id in (1, 2, 3))
    assert "producer_byte_rate" in logs
    assert not re.search("panicked|unknown setting|without authentication", logs)
