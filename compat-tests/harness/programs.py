"""klamm and Kafka's tools under the names by which manuals and other people's tests call them."""

import shlex
from pathlib import Path

from harness.broker import ROOT

TOOLS = "topics", "configs", "acls"


def write_script(file: Path, command: str) -> None:
    file.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
    file.chmod(0o755)


def write_kafka_tools(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for tool in TOOLS:
        write_script(folder / f"kafka-{tool}.sh", shlex.join([f"{ROOT}/scripts/kafka", tool]))
