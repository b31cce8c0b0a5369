"""Describes the hardware and the versions that a run used."""

import os
import platform
import re
import subprocess
from pathlib import Path

from harness.broker import Kind, klamm_binary


def hardware(directory: Path) -> str:
    models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    cpu = models[0] if models else platform.machine()
    gibibytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    file_system = _output("df", "--output=fstype", directory).split()[-1]
    return (
        f"{len(os.sched_getaffinity(0))} cores of {cpu}, {gibibytes:.0f} GiB of memory, "
        f"{file_system}, Linux {platform.release()}"
    )


def version(kind: Kind) -> str:
    if kind == "klamm":
        return _output(klamm_binary(), "--version")
    jars = Path(os.environ["KAFKA_JARS"]).parent
    [release] = (jar.stem.removeprefix("kafka-clients-") for jar in jars.glob("kafka-clients-*"))
    java = _output(os.environ["JAVA"], "--version").splitlines()[0]
    heap = os.environ.get("KAFKA_HEAP_OPTS", "its stock heap")
    return f"Apache Kafka {release} on {java}, with {heap}"


def _output(*command: str | Path) -> str:
    return subprocess.check_output(command, text=True).strip()
