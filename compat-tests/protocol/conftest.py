"""Connections, names and topics for one test."""

import contextlib
import shutil
import uuid

import pytest
from harness.broker import Broker
from harness.calls import create_served_topic, wait_for_coordinators
from harness.member import Member
from harness.wire import Connection

SETTINGS = {"group.min.session.timeout.ms": 100, "offsets.topic.num.partitions": 3}


@pytest.fixture(scope="package")
def broker(kind, tmp_path_factory):
    """A broker that allows short sessions, and whose log holds nothing from other suites."""
    with Broker(kind, tmp_path_factory.mktemp("protocol"), SETTINGS) as running:
        with Connection(running.port) as connection:
            wait_for_coordinators(connection)
        yield running
    shutil.rmtree(running.data)


@pytest.fixture
def connect(broker):
    with contextlib.ExitStack() as opened:
        yield lambda: opened.enter_context(Connection(broker.port))


@pytest.fixture
def connection(connect):
    return connect()


@pytest.fixture
def name():
    """A name for a topic or a group."""
    return f"test-{uuid.uuid4()}"


@pytest.fixture
def topic(connection, name):
    """An empty topic with two partitions."""
    return create_served_topic(connection, name, 2)


@pytest.fixture
def new_member(connect, name):
    """Makes members of one group, each with its own connection."""
    return lambda member, **options: Member(connect(), name, member, **options)
