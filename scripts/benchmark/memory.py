"""Keeps a virtual machine's host out of the measurements.

A host may take back any memory that has been free for a moment. Getting a page again costs several
times what a broker then does with it, and whether a run must do so is a matter of luck. A server
does not pay that for long: its page cache fills its memory, and from then on it reuses pages.
"""

import mmap
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

# How much is kept free ahead of the need. It must last from one check to the next.
LEAD_BYTES = 96 << 20
CHECK_INTERVAL_SECONDS = 0.01
PIECE_BYTES = 16 << 20


@contextmanager
def ready_memory(size: int) -> Iterator[None]:
    """Takes `size` bytes from the host beforehand, and frees them as the run needs them."""
    pieces = [_touched_piece() for _ in range(0, size, PIECE_BYTES)]
    done = threading.Event()
    feeder = threading.Thread(target=_feed, args=(pieces, done))
    feeder.start()
    try:
        yield
    finally:
        done.set()
        feeder.join()
        for piece in pieces:
            piece.close()


def _touched_piece() -> mmap.mmap:
    piece = mmap.mmap(-1, PIECE_BYTES, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
    # Huge pages take next to no CPU time to free. A kernel may lack them.
    with suppress(OSError):
        piece.madvise(mmap.MADV_HUGEPAGE)
    piece[:: mmap.PAGESIZE] = bytes(PIECE_BYTES // mmap.PAGESIZE)
    return piece


def _feed(pieces: list[mmap.mmap], done: threading.Event) -> None:
    def used_by_others() -> int:
        return _used_bytes() - len(pieces) * PIECE_BYTES

    used = used_by_others()
    owed = LEAD_BYTES
    while pieces and not done.wait(CHECK_INTERVAL_SECONDS):
        before, used = used, used_by_others()
        owed += max(0, used - before)
        while pieces and owed > 0:
            pieces.pop().close()
            owed -= PIECE_BYTES


def _used_bytes() -> int:
    """The page cache, and the memory of all processes."""
    report = Path("/proc/meminfo").read_text()
    return sum(map(int, re.findall(r"^(?:Cached|AnonPages): +(\d+)", report, re.MULTILINE))) << 10
