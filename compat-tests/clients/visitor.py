"""A client's process that stays, so that many ways to connect cost only one start."""

import subprocess

from harness.login import Login
from harness.ports import HOST

from clients.catalog import DRIVER, Client, ClientError


class Visitor:
    def __init__(self, client: Client):
        self.client = client
        pipe = subprocess.PIPE
        command = [str(DRIVER), client.name, "visit"]
        self._driver = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, bufsize=1)

    def visit(self, port: int, login: Login, topic: str, value: str, *settings: str) -> str:
        """Sends the value to an empty topic, and returns what a group then reads there."""
        assert self._driver.stdin and self._driver.stdout
        fields = [f"{HOST}:{port}", topic, value, *self.client.settings(login), *settings]
        self._driver.stdin.write("\t".join(fields) + "\n")
        outcome, _, rest = self._driver.stdout.readline().rstrip("\n").partition(" ")
        if outcome == "refused":
            raise ClientError(rest)
        assert outcome == "read", f"the driver of {self.client} has ended"
        return str(rest)

    def close(self) -> None:
        with self._driver:
            self._driver.kill()
