"""One process of an application, which a test may kill and start again."""

import os
import signal
import subprocess
from collections.abc import Mapping
from pathlib import Path

from harness.freezing import freeze

LAUNCHER = Path(__file__).with_name("app")


class App:
    """The arguments are those of `./app`. Every start adds to the same two files in `home`."""

    def __init__(self, home: Path, name: str, *arguments: object):
        self.name = name
        self.log, self._output = home / f"{name}.log", home / f"{name}.out"
        self._command = [str(each) for each in (LAUNCHER, *arguments)]
        self._process: subprocess.Popen[bytes] | None = None

    def __repr__(self) -> str:
        return self.name

    def start(self, env: Mapping[str, str] | None = None) -> "App":
        assert self._process is None, f"{self} is running"
        with self._output.open("ab") as output, self.log.open("ab") as log:
            self._process = subprocess.Popen(
                self._command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=log,
                env={**os.environ, **(env or {})},
            )
        return self

    @property
    def pid(self) -> int:
        assert self._process
        return self._process.pid

    def lines(self) -> list[str]:
        """What all starts have printed."""
        return self._output.read_text().splitlines()

    def assert_has_not_died(self) -> None:
        if self._process and (code := self._process.poll()) is not None:
            tail = self.log.read_text(errors="replace")[-4000:]
            raise AssertionError(f"{self} has ended by itself with {code}:\n{tail}")

    def pause(self) -> None:
        assert self._process
        freeze(self._process)

    def resume(self) -> None:
        self._signal(signal.SIGCONT)

    def stop(self) -> None:
        self.assert_has_not_died()
        self._end(signal.SIGTERM)

    def kill(self) -> None:
        self._end(signal.SIGKILL)

    def _end(self, how: signal.Signals) -> None:
        if self._process:
            self._signal(how)
            self._process.wait(90)
            self._process = None

    def _signal(self, how: signal.Signals) -> None:
        assert self._process
        self._process.send_signal(how)
