"""Runs Kafka's tools whose first argument is a command, or that can start from a controller."""

import subprocess

from harness.broker import ROOT


def run_line(line: str) -> str:
    """Runs a whole command line, with its bootstrap option, and returns what it prints."""
    command = [str(ROOT / "scripts/kafka"), *line.split()]
    done = subprocess.run(command, capture_output=True, text=True, timeout=90)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
