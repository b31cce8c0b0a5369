"""The quick looks that an operator takes at a running broker."""

import subprocess
import urllib.request


def kcat(address: str, *arguments: str, input: str | None = None) -> str:
    line = ["kcat", "-q", "-b", address, *arguments]
    return subprocess.run(line, capture_output=True, text=True, check=True, input=input).stdout


def get(address: str, path: str) -> str:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"http://{address}{path}") as response:
        return str(response.read().decode())
