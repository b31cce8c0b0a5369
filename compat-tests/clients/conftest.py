"""Fixtures for the tests that drive the broker with real clients."""

import subprocess
from pathlib import Path

import pytest

from clients.admin import Admin


@pytest.fixture(scope="session", autouse=True)
def drivers():
    subprocess.run([Path(__file__).with_name("prepare")], check=True)


@pytest.fixture(scope="session")
def admin(broker):
    return Admin(broker)
