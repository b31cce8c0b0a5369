"""Works out what is durable from the notes that power_loss.c writes."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple


class Entry(NamedTuple):
    inode: int
    is_directory: bool


Listing = dict[str, Entry]


def list_directory(path: Path) -> Listing:
    return {each.name: Entry(each.stat().st_ino, each.is_dir()) for each in path.iterdir()}


def read_notes(journal: Path) -> Iterator[list[str]]:
    for line in journal.read_text().split("\n"):
        *fields, end = line.split("\t")
        if end == ".":
            yield fields


class Durable:
    """What a power loss must leave of each file and directory, by inode."""

    def __init__(self, root: Path):
        """Takes all that is under `root` now as durable."""
        self.lengths: dict[int, int] = defaultdict(int)
        # Every state that a directory was seen in, and the index of the last one synced.
        self._listings: dict[int, list[Listing]] = defaultdict(lambda: [{}])
        self._synced_listing: dict[int, int] = defaultdict(int)
        for path in [root, *root.rglob("*")]:
            status = path.stat()
            if path.is_dir():
                self._listings[status.st_ino] = [list_directory(path)]
            else:
                self.lengths[status.st_ino] = status.st_size

    def listings(self, inode: int) -> list[Listing]:
        """The directory as last synced, then each state that it was seen in since."""
        return self._listings[inode][self._synced_listing[inode] :]

    def replay(self, journal: Path) -> None:
        # What each thread's sync will cover if it succeeds: a length, or a listing's index.
        begun: dict[int, dict[str, int]] = defaultdict(dict)
        for kind, thread, number, *rest in read_notes(journal):
            inode = int(number)
            if kind == "length":
                begun[inode][thread] = int(rest[0])
            elif kind == "listing":
                begun[inode][thread] = len(self._listings[inode])
                self._listings[inode].append(_parse_listing(rest))
            elif kind == "synced":
                covered = self._synced_listing if inode in self._listings else self.lengths
                covered[inode] = max(covered[inode], begun[inode].pop(thread))
            elif kind == "truncate":
                limit = int(rest[0])
                self.lengths[inode] = min(self.lengths[inode], limit)
                begun[inode] = {who: min(length, limit) for who, length in begun[inode].items()}


def _parse_listing(fields: list[str]) -> Listing:
    entries = (field.split("/") for field in fields)
    return {name: Entry(int(inode), kind == "d") for inode, kind, name in entries}
