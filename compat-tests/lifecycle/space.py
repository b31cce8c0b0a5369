"""What a directory takes of its disk, and the means to make that much."""

import os
from contextlib import suppress
from pathlib import Path
from random import Random

from harness import calls
from harness.records import MIB, Batch

from lifecycle.log import keyed

# What a data directory may take beyond one and a half times the records that it must keep.
ALLOWANCE = 256 * MIB


def allocated_bytes(directory: Path) -> int:
    """Counts blocks, since a file with holes is shorter on disk than its length says."""
    total = 0
    for parent, _, names in os.walk(directory):
        for name in names:
            with suppress(FileNotFoundError):
                total += Path(parent, name).stat().st_blocks * 512
    return total


def wait_until_below(directory: Path, limit: float) -> None:
    try:
        calls.wait_until(lambda: allocated_bytes(directory) < limit, "space to return", 60, 0.1)
    except TimeoutError as error:
        sizes = {each.name: allocated_bytes(each) // MIB for each in directory.iterdir()}
        error.add_note(f"the limit is {limit // MIB} MiB, and {directory} has {sizes}")
        raise


def noise(random: Random, records: int, record_bytes: int) -> bytes:
    """An encoded batch that nothing can compress, to be sent many times."""
    return bytes(Batch([keyed(each, random.randbytes(record_bytes)) for each in range(records)]))
