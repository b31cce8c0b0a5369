"""Fixtures for every suite. `--broker kafka` runs the same tests against Apache Kafka."""

import os
import shutil
import subprocess
from random import Random

import pytest
from durability.disk import build_shim
from harness.broker import Broker


def pytest_addoption(parser):
    parser.addoption("--broker", choices=["klamm", "kafka"], default="klamm")
    parser.addoption("--full", action="store_true", help="run long tests at their full length")


def pytest_collection_modifyitems(config, items):
    unwanted = {"klamm_only"} if config.getoption("--broker") == "kafka" else set()
    if not config.getoption("--full"):
        unwanted.add("full_only")
    is_wanted = {item: not any(map(item.get_closest_marker, unwanted)) for item in items}
    config.hook.pytest_deselected(items=[item for item in items if not is_wanted[item]])
    items[:] = [item for item in items if is_wanted[item]]


@pytest.fixture(scope="session")
def kind(request):
    return request.config.getoption("--broker")


@pytest.fixture(scope="session")
def full(request):
    return request.config.getoption("--full")


@pytest.fixture(scope="session", autouse=True)
def no_broker_panics(tmp_path_factory):
    """A panic closes its connection, which a test could take for a refusal."""
    yield
    logs = tmp_path_factory.getbasetemp().rglob("broker.log")
    assert [log for log in logs if b"panicked" in log.read_bytes()] == []


@pytest.fixture(scope="session")
def broker(kind, tmp_path_factory):
    """A running broker with default settings that all tests share. Use topic names of your own."""
    with Broker(kind, tmp_path_factory.mktemp("shared")) as running:
        yield running
    shutil.rmtree(running.data)


@pytest.fixture(scope="session")
def shim(tmp_path_factory):
    return build_shim(tmp_path_factory.mktemp("shim"))


@pytest.fixture
def random():
    """TEST_SEED repeats a run's random choices, though not its timing."""
    seed = int(os.environ.get("TEST_SEED") or Random().getrandbits(32))
    print(f"TEST_SEED={seed}")
    return Random(seed)


@pytest.fixture
def small_disk(tmp_path):
    """A file system of 400 MiB. List it before the fixtures whose brokers use it."""
    if os.geteuid() != 0:
        pytest.skip("only root can mount a small file system")
    path = tmp_path / "small-disk"
    path.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=400m", "tmpfs", path], check=True)
    yield path
    subprocess.run(["umount", path], check=True)


@pytest.fixture
def new_broker(kind, tmp_path):
    """Makes brokers of the test's own, not yet started, from extra settings."""
    made = []

    def make(settings=None):
        made.append(Broker(kind, tmp_path / f"broker-{len(made)}", settings))
        return made[-1]

    yield make
    for each in made:
        each.kill()
        shutil.rmtree(each.data, ignore_errors=True)
