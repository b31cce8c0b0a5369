"""Runs the klamm command as a script would, or as someone at a terminal."""

import json
import os
import pty
import select
import subprocess
from collections.abc import Sequence
from typing import Any

from harness.broker import klamm_binary

PATIENCE = 120


class Klamm:
    def __init__(self, address: str, *options: object):
        self._options = ["--bootstrap-server", address, *map(str, options)]

    def line(self, arguments: Sequence[object]) -> list[str]:
        return [str(klamm_binary()), *map(str, arguments), *self._options]

    def attempt(self, *arguments: object, input: bytes = b"") -> subprocess.CompletedProcess[bytes]:
        line = self.line(arguments)
        return subprocess.run(line, input=input, capture_output=True, timeout=PATIENCE)

    def run(self, *arguments: object, input: bytes = b"") -> str:
        done = self.attempt(*arguments, input=input)
        assert done.returncode == 0, done.stderr
        return done.stdout.decode()

    def json(self, *arguments: object, input: bytes = b"") -> Any:
        return json.loads(self.run(*arguments, "--json", input=input))

    def table(self, *arguments: object) -> list[list[str]]:
        return [line.split() for line in self.run(*arguments).splitlines()]

    def records(self, topic: str, *arguments: object) -> list[Any]:
        return [
            json.loads(it) for it in self.run("consume", topic, *arguments, "--json").splitlines()
        ]

    def fails(self, *arguments: object, input: bytes = b"", code: int = 1) -> str:
        """Returns what it said on standard error."""
        done = self.attempt(*arguments, input=input)
        assert done.returncode == code, (done.stdout, done.stderr)
        return done.stderr.decode()

    def at_terminal(
        self, *arguments: object, answers: Sequence[tuple[str, str]] = ()
    ) -> tuple[int, str]:
        """Types each answer once its prompt has appeared. Returns the exit code and the screen."""
        ours, theirs = pty.openpty()
        line = ["setsid", "--ctty", "--wait", *self.line(arguments)]
        process = subprocess.Popen(line, stdin=theirs, stdout=theirs, stderr=theirs)
        os.close(theirs)
        screen, waiting = b"", list(answers)
        try:
            while shown := read_screen(ours):
                screen += shown
                if waiting and waiting[0][0].encode() in screen:
                    os.write(ours, waiting.pop(0)[1].encode() + b"\n")
            assert not waiting, screen
            return process.wait(PATIENCE), screen.decode().replace("\r\n", "\n")
        finally:
            process.kill()
            os.close(ours)


def read_screen(terminal: int) -> bytes:
    """Empty once the program has closed it."""
    assert select.select([terminal], [], [], PATIENCE)[0], "the screen stays as it is"
    try:
        return os.read(terminal, 1 << 16)
    except OSError:
        return b""
