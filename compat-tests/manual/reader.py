"""Somebody who types a page's commands into a shell, on a machine with nothing else running."""

import os
import re
import subprocess
from pathlib import Path

from harness.broker import ROOT, klamm_binary
from harness.programs import write_kafka_tools

# The usual ports are free in there, and no process outlives the shell.
NAMESPACES = ["--map-root-user", "--net", "--mount", "--pid", "--mount-proc", "--kill-child"]
FUNCTIONS = """
ip link set lo up
# begin COMMAND: runs it in another terminal, until it says that it is ready.
begin() {
  local log && log=$(mktemp -p .)
  eval "exec $1" &>"$log" &
  server=$!
  until grep -qE "${2:-klamm is ready}" "$log"; do
    kill -0 $server || { cat "$log" && false; }
    sleep 0.05
  done
}
end() { kill $server && wait $server; }
"""


def blocks(page: str) -> list[str]:
    return re.findall(r"^```sh\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)


def commands(block: str) -> list[str]:
    """Each on one line, without its comment."""
    return [re.sub(" +#.*", "", line) for line in block.replace("\\\n", "").splitlines()]


class Reader:
    def __init__(self, home: Path):
        self.home, self._programs = home / "home", home / "bin"
        self.home.mkdir()
        write_kafka_tools(self._programs)
        self.install(klamm_binary())

    def install(self, binary: Path) -> None:
        link = self._programs / "klamm"
        link.unlink(missing_ok=True)
        link.symlink_to(binary.resolve())

    def run(self, *lines: str) -> str:
        """Returns what they print. Each must succeed."""
        script = "\n".join([FUNCTIONS, *lines])
        path = f"{self._programs}:{os.environ['PATH']}:/usr/sbin"
        done = subprocess.run(
            ["unshare", *NAMESPACES, "bash", "-euo", "pipefail", "-c", script],
            cwd=self.home,
            env=os.environ | {"PATH": path, "no_proxy": "*", "XDG_CONFIG_HOME": str(self.home)},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=240,
        )
        print(done.stdout)
        assert done.returncode == 0
        return done.stdout

    def follow_quick_start(self, serve: str = "klamm serve", before: str = "") -> None:
        """`serve` stands for the README's `scripts/run`, which builds and then does that."""
        visit = blocks("README.md")[1].replace("target/release/", "")
        printed = self.run(before, f"begin '{serve}'", visit, "end")
        assert "hello" in printed.splitlines()
