"""A wall clock of its own for a process."""

import struct
from pathlib import Path

from durability.disk import build_shim

DAY_SECONDS = 86_400
YEAR_SECONDS = 365 * DAY_SECONDS


class Clock:
    """Moves the wall clock of every process that is started with `env()`, also while it runs."""

    def __init__(self, home: Path):
        self.shim = build_shim(home, Path(__file__).with_name("clock.c"))
        self._file = home / "clock"
        self._file.write_bytes(bytes(8))

    def env(self) -> dict[str, str]:
        return {"LD_PRELOAD": str(self.shim), "CLOCK_OFFSET_FILE": str(self._file)}

    def set(self, ahead_seconds: int) -> None:
        with self._file.open("r+b") as file:
            file.write(struct.pack("q", ahead_seconds))
