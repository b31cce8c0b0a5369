"""Makes the processes of applications."""

import subprocess
from pathlib import Path

import pytest
from cluster.conftest import new_cluster, small_jvms

from applications.process import App

__all__ = ["new_cluster", "small_jvms"]


@pytest.fixture(scope="session")
def applications():
    subprocess.run([Path(__file__).with_name("prepare")], check=True)


@pytest.fixture
def new_app(applications, tmp_path):
    """Makes processes, not yet started, from a name and the arguments of `./app`."""
    made = []

    def make(name, *arguments):
        made.append(App(tmp_path, name, *arguments))
        return made[-1]

    print(f"The applications' logs are in {tmp_path}")
    yield make
    for each in made:
        each.kill()
