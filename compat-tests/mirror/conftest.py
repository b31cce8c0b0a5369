"""A lone Kafka that the tests share as their source, and klamm brokers of their own."""

import pytest
from applications.conftest import applications, new_app
from clients.admin import unique
from cluster.conftest import make_cluster, small_jvms
from harness.acl_calls import AUTHORIZER
from harness.broker import Broker
from harness.calls import wait_for_coordinators
from harness.transactions import ONE_REPLICA, wait_for_transaction_coordinators
from harness.wire import Connection

from mirror.mirror import Mirror

__all__ = ["applications", "new_app", "small_jvms"]

OPEN_ACLS = AUTHORIZER | {"super.users": "User:ANONYMOUS"}
BRISK_CLEANER = {"log.cleaner.backoff.ms": 100, "log.initial.task.delay.ms": 100}


@pytest.fixture(scope="package")
def kafka(tmp_path_factory, small_jvms):
    settings = ONE_REPLICA | OPEN_ACLS | BRISK_CLEANER | {"log.retention.hours": -1}
    with Broker("kafka", tmp_path_factory.mktemp("kafka"), settings) as running:
        with Connection(running.port) as connection:
            wait_for_coordinators(connection)
            wait_for_transaction_coordinators(connection)
        yield running


@pytest.fixture
def there(kafka):
    with Connection(kafka.port) as connection:
        yield connection


@pytest.fixture
def target(new_broker):
    return new_broker(OPEN_ACLS).start()


@pytest.fixture
def here(target):
    with Connection(target.port) as connection:
        yield connection


@pytest.fixture
def name():
    """The start of the names of this test's topics."""
    return unique("topic")


@pytest.fixture
def mirror(kafka, target, name):
    """Not yet created. It takes the topics whose names begin with `name`."""
    return Mirror(target, kafka, "--topics", f"{name}.*")


@pytest.fixture
def new_cluster(tmp_path):
    """Makes clusters of either kind, not yet started."""
    made = []

    def make(kind, settings=None, **layout):
        home = tmp_path / f"{kind}-{len(made)}"
        made.append(make_cluster(kind, home, settings or {}, **layout))
        return made[-1]

    yield make
    for each in made:
        each.close()
