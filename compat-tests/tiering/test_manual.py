"""The manual's page, from an empty bucket to a restored cluster."""

import os
from pathlib import Path

from manual.reader import Reader, blocks, commands

from tiering.seaweed import prepared


def test_the_page(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(prepared('seaweedfs')).parent}:{os.environ['PATH']}")
    store, first, filling, second, recovery = map(commands, blocks("docs/tiered-storage.md"))
    printed = Reader(tmp_path).run(
        store[0],
        f"begin '{store[1]}' 'Start Seaweed S3 API Server'",
        "until curl -so /dev/null http://127.0.0.1:8333; do sleep 0.1; done",
        *first[:-1],
        f"begin '{first[-1]}'",
        *filling,
        "end",
        *second[:-1],
        f"begin '{second[-1]}'",
        *recovery,
    )
    rows = [line.split() for line in printed.splitlines()]
    assert ["orders", "0", "0", "1000"] in rows and ["1000"] in rows
    assert any(row[:2] == ["orders", "0"] and "600" in row for row in rows[-3:])
