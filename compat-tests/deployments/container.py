"""A node that gets its settings as a container does: from variables alone."""

import json
import os
import subprocess
from collections.abc import Mapping
from pathlib import Path

from harness.broker import klamm_binary
from harness.calls import wait_until
from harness.ports import HOST, free_ports


def check(file: Path) -> tuple[dict[str, str] | None, str]:
    """What `klamm serve --check` makes of a file: the settings, unless it refuses, and its log."""
    line: list[str | Path] = [klamm_binary(), "serve", "--check", file]
    done = subprocess.run(line, capture_output=True, text=True, timeout=60, env={})
    assert done.returncode in (0, 1), done.stderr
    return None if done.returncode else json.loads(done.stdout), done.stderr


class Container:
    def __init__(self, home: Path):
        home.mkdir()
        self.home, self.log = home, home / "broker.log"
        self.port, self.second_port, self.controller_port = free_ports(3)
        self.address, self.second_address, self.controller_address = (
            f"{HOST}:{port}" for port in (self.port, self.second_port, self.controller_port)
        )
        self.process: subprocess.Popen[bytes] | None = None

    def spawn(self, variables: Mapping[str, object]) -> None:
        own = {"PATH": os.environ["PATH"], "KLAMM_HTTP_LISTENER": ""}
        with self.log.open("wb") as log:
            self.process = subprocess.Popen(
                [klamm_binary(), "serve"],
                cwd=self.home,
                env=own | {name: str(value) for name, value in variables.items()},
                stdin=subprocess.DEVNULL,
                stderr=log,
            )

    def wait_until_ready(self) -> None:
        def is_ready() -> bool:
            assert self.process and self.process.poll() is None, self.log.read_text()
            return "klamm is ready" in self.log.read_text()

        wait_until(is_ready, "the start", 60)

    def start(self, variables: Mapping[str, object]) -> None:
        self.spawn(variables)
        self.wait_until_ready()

    def refusal(self, variables: Mapping[str, object]) -> str:
        self.spawn(variables)
        assert self.process and self.process.wait(60) == 1
        return self.log.read_text()

    def kill(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait()
