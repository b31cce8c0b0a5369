"""A directory that can lose power: whatever was not synced is then discarded or torn.

Files and directories are hit independently of each other. Changes to one directory last in the
order they were made, as on a journalling file system. Syncing a file does not sync its name.
A file of klamm's or RocksDB's can also keep its length while unsynced pages read as zeros.
"""

import os
import shutil
import subprocess
from pathlib import Path
from random import Random
from typing import Literal

from durability.journal import Durable, list_directory, read_notes

PAGE_BYTES = 4096
CAN_LOSE_PAGES = ["*.extent", "*.log", "*.sst", "MANIFEST-*"]
# A SYNCED file that proves nothing. Only the first write to such a file is synced.
NOTHING_SYNCED = bytes(8) + b"\xff" * 8
POWER_LOSS = Path(__file__).with_name("power_loss.c")


Fault = Literal["fail-syncs", "slow-syncs", "hang-syncs", "fail-writes", "full"]


def build_shim(directory: Path, source: Path = POWER_LOSS) -> Path:
    library = directory / f"{source.stem}.so"
    flags = ["-shared", "-fPIC", "-O2", "-Wall", "-Wextra", "-Werror", "-pthread"]
    subprocess.run(["cc", *flags, "-o", library, source, "-ldl"], check=True)
    return library


def written_bytes(extent: Path, at_least: int = 0) -> int:
    """The size of an extent without the zeros that are allocated ahead of its frames."""
    with extent.open("rb") as file:
        return file.seek(at_least) + len(file.read().rstrip(b"\0"))


class Disk:
    """Watches `root` in every process that is started with `env()`.

    With `sets_synced_back`, a SYNCED file may lose its updates. klamm can then miss it if
    the end of a synced log is damaged too.
    """

    def __init__(self, home: Path, shim: Path, random: Random, sets_synced_back: bool = False):
        self.root = home.resolve() / "disk"
        self.state = home.resolve() / "disk-state"
        self._journal = self.state / "journal"
        self._attic = self.state / "attic"
        self._shim = shim
        self._random = random
        self._sets_synced_back = sets_synced_back
        self.root.mkdir(parents=True)
        self._power_on()

    def env(self, kill_at_sync: int = 0) -> dict[str, str]:
        return {
            "LD_PRELOAD": str(self._shim),
            "POWER_LOSS_ROOT": str(self.root),
            "POWER_LOSS_STATE": str(self.state),
            "POWER_LOSS_AT_SYNC": str(kill_at_sync),
        }

    def killed_at_sync(self) -> bool:
        return any(kind == "killed" for kind, *_ in read_notes(self._journal))

    def begin(self, fault: Fault) -> None:
        (self.state / fault).touch()

    def end(self, fault: Fault) -> None:
        """A power loss ends it too."""
        (self.state / fault).unlink(missing_ok=True)

    def lose_power(self) -> None:
        """Call this once no process is writing."""
        self._durable.replay(self._journal)
        everything = [self.root, *self.root.rglob("*"), *self._attic.iterdir()]
        paths = {path.stat().st_ino: path for path in everything}
        survivor = self.state / "survivor"
        self._rebuild(self.root.stat().st_ino, survivor, paths)
        shutil.rmtree(self.root)
        survivor.rename(self.root)
        self.settle()

    def settle(self) -> None:
        """Takes all that is there now as durable. Call this once no process is writing."""
        shutil.rmtree(self.state)
        self._power_on()

    def _power_on(self) -> None:
        self._attic.mkdir(parents=True)
        self._journal.touch()
        self._durable = Durable(self.root)

    def _rebuild(self, directory: int, target: Path, paths: dict[int, Path]) -> None:
        """Makes at `target` what is left of the directory with that inode."""
        states = [*self._durable.listings(directory), list_directory(paths[directory])]
        target.mkdir()
        for name, (inode, is_directory) in sorted(self._random.choice(states).items()):
            if is_directory:
                self._rebuild(inode, target / name, paths)
            else:
                (target / name).hardlink_to(paths[inode])
                self._tear(target / name, self._durable.lengths[inode])

    def _tear(self, file: Path, synced: int) -> None:
        length = file.stat().st_size
        if file.suffix == ".extent" and length > synced:
            length = written_bytes(file, synced)
        if self._sets_synced_back and file.name == "SYNCED" and self._random.randrange(2):
            file.write_bytes(NOTHING_SYNCED[:length])
        if length <= synced:
            return
        fate = self._random.randrange(4 if any(map(file.match, CAN_LOSE_PAGES)) else 2)
        if fate == 0:
            os.truncate(file, synced)
        elif fate == 1:
            os.truncate(file, self._random.randint(synced, length))
        elif fate == 2:
            self._zero_pages(file, synced, length)
        else:
            # The length reached the disk, but the pages from one of them on did not.
            page = self._random.randrange(synced - synced % PAGE_BYTES, length, PAGE_BYTES)
            os.truncate(file, max(page, synced))
            os.truncate(file, length)

    def _zero_pages(self, file: Path, synced: int, length: int) -> None:
        """The length reached the disk, but only some of the pages did."""
        probability = self._random.choice([0.01, 0.1, 0.5])
        with file.open("r+b") as out:
            for page in range(synced - synced % PAGE_BYTES, length, PAGE_BYTES):
                if self._random.random() < probability:
                    start = out.seek(max(page, synced))
                    out.write(bytes(min(page + PAGE_BYTES, length) - start))
