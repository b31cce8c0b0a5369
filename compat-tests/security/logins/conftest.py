"""The broker that the tests of logins share."""

import pytest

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
