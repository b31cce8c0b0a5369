"""The quick looks that an operator takes at a running broker."""

import subprocess
import urllib.request
from pathlib import Path

from harness.broker import Broker

# Whatever proxy the environment names, these requests stay on this machine.
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def kcat(address: str, *arguments: str, input: str | None = None) -> str:
    line = ["kcat", "-q", "-b", address, *arguments]
    return subprocess.run(line, capture_output=True, text=True, check=True, input=input).stdout


def get(address: str, path: str) -> str:
    with DIRECT.open(f"http://{address}{path}") as response:
        return str(response.read().decode())


def peak_memory(broker: Broker) -> int:
    assert broker.process
    status = Path(f"/proc/{broker.process.pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) * 1024
