"""The broker that the tests of logins share, and one for a single test."""

import pytest

from security.certificates import Authority
from security.listeners import ManyListeners
from security.logins.site import Site
from security.tokens import Provider


@pytest.fixture(scope="package")
def site(kind, running, tmp_path_factory):
    home = tmp_path_factory.mktemp("site")
    provider = Provider(home / "provider")
    with provider.serving() as keys_url:
        made = Site(kind, home, provider, keys_url)
        with running(made.broker):
            made.prepare()
            yield made


@pytest.fixture
def authority(tmp_path):
    return Authority(tmp_path / "authority")


@pytest.fixture
def broker(kind, tmp_path):
    made = ManyListeners(kind, tmp_path / "broker")
    yield made
    made.kill()
