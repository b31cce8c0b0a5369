"""One broker with an authorizer. Each test starts without ACLs."""

import pytest
from clients.admin import unique
from harness.acl_calls import AUTHORIZER, replace_acls
from harness.calls import wait_for_coordinators
from harness.token_calls import TOKEN_KEY

from security.guarded import ALICE, Guarded, wait_for_transactions
from security.scene import Scene


@pytest.fixture(scope="package")
def guarded(kind, running, tmp_path_factory):
    with running(Guarded(kind, tmp_path_factory.mktemp("acls"), AUTHORIZER | TOKEN_KEY)) as broker:
        with broker.connect() as connection:
            wait_for_coordinators(connection)
            wait_for_transactions(connection)
        yield broker


@pytest.fixture
def admin(guarded):
    with guarded.connect() as connection:
        replace_acls(connection)
        yield connection


@pytest.fixture
def alice(guarded):
    with guarded.connect(ALICE) as connection:
        yield connection


@pytest.fixture
def scene(admin):
    return Scene(unique("scene") + "-").create(admin)
