"""Runs the commands of docs/security.md, from nothing to a secured cluster."""

import re

import pytest

from manual.reader import blocks

pytestmark = pytest.mark.klamm_only


def test_the_manual(reader):
    lines = reader.run(*blocks("docs/security.md")).splitlines()
    assert "first order" in lines
    assert any("Topic authorization failed" in each for each in lines)
    assert any("denied" in each and "User:alice" in each and "salaries" in each for each in lines)
    logs = "".join((reader.home / f"node-{id}.log").read_text() for id in (1, 2, 3))
    assert "producer_byte_rate" in logs
    assert not re.search("panicked|unknown setting|without authentication", logs)
