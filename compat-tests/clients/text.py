"""Gathers real text from the machine: system headers, and Go's and Python's library sources."""

import subprocess
import sysconfig
from collections.abc import Iterator
from pathlib import Path

# Well under the default limit on a record's size.
LONGEST_LINE = 100_000


def write_real_text(path: Path, size: int) -> None:
    """Writes at least `size` bytes. Empty lines are left out, because kcat does not send them."""
    with path.open("wb") as output:
        for source in _sources():
            lines = source.read_bytes().split(b"\n")
            output.write(b"".join(line + b"\n" for line in lines if 0 < len(line) <= LONGEST_LINE))
            if output.tell() >= size:
                return
    raise RuntimeError(f"found only {path.stat().st_size} bytes of source text, not {size}")


def _sources() -> Iterator[Path]:
    go = subprocess.check_output(["go", "env", "GOROOT"], text=True).strip()
    for root, pattern in [
        (Path("/usr/include"), "*.h"),
        (Path(go, "src"), "*.go"),
        (Path(go, "test"), "*.go"),
        (Path(sysconfig.get_path("stdlib")), "*.py"),
        (Path(sysconfig.get_path("purelib")), "*.py"),
    ]:
        yield from (path for path in sorted(root.rglob(pattern)) if path.is_file())
