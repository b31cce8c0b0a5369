"""Java, librdkafka and franz-go members of groups on the consumer protocol (KIP-848).

Whenever a test waits on a `Group`, it also checks that no partition has ever had two owners.
"""

import shutil

import pytest
from harness import calls
from harness.broker import Broker
from harness.cluster import Cluster, wait_for

from clients.admin import Admin, unique, wait_until
from clients.catalog import CONFLUENT, FRANZ_GO, JAVA
from clients.group import BY_THE_BROKER, Group
from clients.samples import by_partition, plain

CLIENTS = [JAVA, CONFLUENT, FRANZ_GO]
SETTINGS = {
    "group.consumer.heartbeat.interval.ms": 200,
    "group.consumer.min.heartbeat.interval.ms": 200,
    "group.consumer.session.timeout.ms": 5000,
    "group.consumer.min.session.timeout.ms": 5000,
    "offsets.topic.num.partitions": 1,
}


class FedGroup(Group):
    """A group with a topic of its own, and all that was ever sent to that."""

    def __init__(self, service, topic, partitions, home):
        super().__init__(service, topic, partitions, home)
        self.sent = []

    def send(self):
        more = []
        for partition in self._partitions:
            more += plain(partition, 10, sum(each.partition == partition for each in self.sent))
        FRANZ_GO.produce(self._broker, self._topic, more)
        self.sent += more
        wait_until(lambda: set(self.records()) == set(self.sent), "every record is read")

    def assert_shares(self, *sizes):
        """Also checks that the members read what is sent next."""
        assert sorted(map(len, self.settle().values())) == list(sizes)
        self.send()
        self.owned()

    def assert_read_once(self):
        assert by_partition(self.records()) == by_partition(self.sent)


@pytest.fixture(scope="module")
def broker(kind, tmp_path_factory):
    with Broker(kind, tmp_path_factory.mktemp("consumers"), SETTINGS) as running:
        yield running
    shutil.rmtree(running.data)


@pytest.fixture(scope="module")
def admin(broker):
    return Admin(broker)


@pytest.fixture
def group(broker, admin, tmp_path):
    made = FedGroup(broker, admin.create_topic(4), 4, tmp_path)
    yield made
    made.close()


@pytest.mark.parametrize("client", CLIENTS, ids=str)
def test_joins_leaves_added_partitions_and_a_crash(group, admin, client):
    group.join("a", client, BY_THE_BROKER)
    group.assert_shares(4)
    assert admin.group_type(group.id) == "consumer"

    group.join("b", client, BY_THE_BROKER)
    group.assert_shares(2, 2)
    group.grow_topic(6)
    group.assert_shares(3, 3)
    assert len(group.revoked("a")) == 2
    assert group.revoked("b") == []

    group.join("c", client, BY_THE_BROKER)
    group.assert_shares(2, 2, 2)
    group.stop("a")
    group.assert_shares(3, 3)
    group.assert_read_once()

    group.kill("b")
    group.assert_shares(6)
    assert group.revoked("c") == []


@pytest.mark.parametrize("client", CLIENTS, ids=str)
def test_a_static_member_restarts_without_a_rebalance(new_broker, tmp_path, request, client):
    # A new process must be up before the session of the old one ends.
    broker = new_broker(SETTINGS | {"group.consumer.session.timeout.ms": 60_000}).start()
    group = FedGroup(broker, Admin(broker).create_topic(2), 2, tmp_path)
    request.addfinalizer(group.close)
    group.join("other", FRANZ_GO, BY_THE_BROKER)
    group.join("static", client, BY_THE_BROKER, "group.instance.id=static")
    group.assert_shares(1, 1)
    owned, revoked = group.owned(), group.revoked("other")

    group.stop("static")
    group.join("static", client, BY_THE_BROKER, "group.instance.id=static")
    group.assert_shares(1, 1)
    assert (group.owned(), group.revoked("other")) == (owned, revoked)
    group.assert_read_once()


@pytest.mark.parametrize(
    ("client", "assignor"),
    [(JAVA, "eager"), (CONFLUENT, "cooperative"), (FRANZ_GO, "cooperative")],
    ids=str,
)
def test_a_live_group_migrates_both_ways(group, admin, client, assignor):
    group.join("old", client, assignor)
    group.assert_shares(4)
    assert admin.group_type(group.id) == "classic"

    group.join("new", client, BY_THE_BROKER)
    group.assert_shares(2, 2)
    group.stop("old")
    group.assert_shares(4)
    assert admin.group_type(group.id) == "consumer"

    group.join("back", client, assignor)
    group.assert_shares(2, 2)
    assert admin.group_type(group.id) == "consumer"
    group.stop("new")
    group.assert_shares(4)
    assert admin.group_type(group.id) == "classic"
    group.assert_read_once()


def test_members_keep_their_partitions_when_the_coordinator_dies(kind, tmp_path, request):
    # The members need time to find the next coordinator.
    settings = SETTINGS | {"group.consumer.session.timeout.ms": 60_000}
    with Cluster(kind, tmp_path / "cluster", settings) as cluster:
        topic = unique("topic")
        with cluster.connect() as connection:
            entry = calls.new_topic(topic, 6, replication_factor=3)
            connection.call("CreateTopics", 7, topics=[entry], timeout_ms=30_000)
        cluster.wait_for_isr(topic)
        group = FedGroup(cluster, topic, 6, tmp_path)
        request.addfinalizer(group.close)
        for client in CLIENTS:
            group.join(client.name, client, BY_THE_BROKER)
        group.assert_shares(2, 2, 2)
        owned, revoked = group.owned(), [group.revoked(each.name) for each in CLIENTS]

        cluster.wait_for_isr(calls.OFFSETS_TOPIC)
        cluster.leader(calls.OFFSETS_TOPIC).kill()
        cluster.wait_for_brokers()
        with cluster.leader(calls.OFFSETS_TOPIC).connect() as connection:
            wait_for(lambda: connection.call("ListGroups", 4)["groups"], "the group to load")
        group.assert_shares(2, 2, 2)
        assert group.owned() == owned
        assert [group.revoked(each.name) for each in CLIENTS] == revoked

        # Each of them must now hear from the new coordinator, and commit there.
        for name in ("fourth", "fifth", "sixth"):
            group.join(name, FRANZ_GO, BY_THE_BROKER)
        group.assert_shares(1, 1, 1, 1, 1, 1)
        group.assert_read_once()
