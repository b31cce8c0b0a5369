"""Runs Oracle.java."""

import os
import subprocess
from collections.abc import Sequence
from pathlib import Path

from harness.broker import LIGHT_JVM, ROOT

UNSET, MALFORMED = "<unset>", "<malformed>"


def _ask(*arguments: object) -> list[str]:
    class_path = subprocess.check_output([ROOT / "scripts/kafka", "classpath"], text=True).strip()
    java = Path(os.environ["JAVA_HOME"], "bin/java") if os.environ.get("JAVA_HOME") else "java"
    options = LIGHT_JVM["KAFKA_JVM_PERFORMANCE_OPTS"].split()
    line = [java, *options, "-cp", class_path, Path(__file__).with_name("Oracle.java"), *arguments]
    return subprocess.check_output([*map(str, line)], text=True).splitlines()


def kafka_defaults() -> dict[str, str]:
    """Each broker setting whose default can be spelled out in a file."""
    pairs = (line.partition("=") for line in _ask("defaults"))
    return {name: value for name, has_value, value in pairs if has_value}


def java_reads(name: str, files: Sequence[Path]) -> list[str]:
    """The value of one property in each file."""
    return [
        bytes.fromhex(line[1:]).decode() if line.startswith("=") else f"<{line}>"
        for line in _ask("property", name, *files)
    ]
