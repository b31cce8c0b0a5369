import pytest
from cluster.conftest import new_cluster, small_jvms

from deployments.container import Container
from deployments.oracle import kafka_defaults

__all__ = ["new_cluster", "small_jvms"]


@pytest.fixture(scope="session")
def defaults():
    return kafka_defaults()


@pytest.fixture
def new_container(tmp_path):
    made = []

    def make():
        made.append(Container(tmp_path / f"container-{len(made)}"))
        return made[-1]

    yield make
    for each in made:
        each.kill()


@pytest.fixture
def container(new_container):
    return new_container()
