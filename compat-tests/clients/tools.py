"""Runs Apache Kafka's command-line tools, and reads what they print."""

import subprocess

from harness.broker import ROOT


def run_tool(address: str, line: str, stdin: str = "", succeeds: bool = True) -> str:
    """Runs a command line such as "topics --list", and returns what it prints."""
    name, *arguments = line.split()
    command = [str(ROOT / "scripts/kafka"), name, "--bootstrap-server", address, *arguments]
    done = subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=90)
    assert (done.returncode == 0) == succeeds, done.stdout + done.stderr
    return done.stdout


def table(output: str) -> list[dict[str, str]]:
    """The rows of a table whose cells hold no spaces."""
    heading, *rows = (line.split() for line in output.splitlines() if line.strip())
    return [dict(zip(heading, row, strict=True)) for row in rows]
