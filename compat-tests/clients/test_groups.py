"""Consumer groups of Java and librdkafka members.

Whenever a test waits on a `Group`, it also checks that no partition has ever had two owners.
"""

import time

import pytest

from clients.admin import wait_until
from clients.catalog import CONFLUENT, FRANZ_GO, JAVA
from clients.group import Group
from clients.samples import by_partition, plain

PARTITIONS = 2
ALL = set(range(PARTITIONS))

each_client = pytest.mark.parametrize("client", [JAVA, CONFLUENT], ids=str)


@pytest.fixture
def topic(admin):
    return admin.create_topic(PARTITIONS)


@pytest.fixture
def new_group(broker, topic, tmp_path):
    made = []

    def make():
        made.append(Group(broker, topic, PARTITIONS, tmp_path))
        return made[-1]

    yield make
    for group in made:
        group.close()


@pytest.fixture
def send(broker, topic):
    """Adds records to every partition, and returns all that were ever sent."""
    sent = []

    def send_more():
        more = [record for each in ALL for record in plain(each, 20, len(sent) // PARTITIONS)]
        FRANZ_GO.produce(broker, topic, more)
        sent.extend(more)
        return by_partition(sent)

    return send_more


def assert_reads_once(group, sent):
    assert by_partition(group.wait_for_records(len(sent))) == sent


@each_client
@pytest.mark.parametrize("assignor", ["eager", "cooperative"])
def test_partitions_move_as_members_come_and_go(new_group, send, client, assignor):
    group = new_group()
    group.join("a", client, assignor)
    assert group.settle() == {"a": ALL}
    assert_reads_once(group, send())

    group.join("b", client, assignor)
    owned = group.settle()
    assert len(owned["a"]) == len(owned["b"]) == 1
    assert set(group.revoked("a")) == (ALL if assignor == "eager" else owned["b"])
    assert_reads_once(group, send())

    group.stop("a")
    assert group.settle() == {"b": ALL}
    assert_reads_once(group, send())


def test_a_surplus_member_idles_until_it_is_needed(new_group, send):
    group = new_group()
    for name, client in {"a": JAVA, "b": CONFLUENT, "c": CONFLUENT}.items():
        group.join(name, client, "eager")
    owned = group.settle()
    idle, busy, _ = sorted(owned, key=lambda name: len(owned[name]))
    assert sorted(map(len, owned.values())) == [0, 1, 1]
    assert_reads_once(group, send())
    assert group.records(idle) == []

    group.stop(busy)
    assert len(group.settle()[idle]) == 1
    assert_reads_once(group, send())
    assert group.records(idle) != []


def test_separate_groups_each_see_everything(new_group, send):
    pair, single = new_group(), new_group()
    pair.join("a", CONFLUENT, "eager")
    pair.join("b", CONFLUENT, "eager")
    single.join("a", JAVA, "eager")
    pair.settle()
    single.settle()
    sent = send()
    assert_reads_once(pair, sent)
    assert_reads_once(single, sent)


@each_client
@pytest.mark.parametrize("restarted", ["leader", "follower"])
def test_a_static_member_restarts_without_a_rebalance(new_group, send, client, restarted):
    group = new_group()
    for name in ("leader", "follower"):
        group.join(name, client, "eager", f"group.instance.id={name}")
        owned = group.settle()
    assert_reads_once(group, send())
    (other,) = set(owned) - {restarted}
    revoked = group.revoked(other)

    group.stop(restarted)
    sent = send()
    group.join(restarted, client, "eager", f"group.instance.id={restarted}")
    assert group.settle() == owned
    assert_reads_once(group, sent)
    # With an eager assignor, any rebalance would have taken the other's partition away first.
    assert group.revoked(other) == revoked


@each_client
def test_a_killed_member_is_replaced_after_its_session_timeout(new_group, send, client):
    session = 6  # Seconds, the least that a broker allows by default.
    group = new_group()
    group.join("survivor", client, "eager")
    group.join("victim", client, "eager", f"session.timeout.ms={session * 1000}")
    group.settle()

    killed_at = time.monotonic()
    group.kill("victim")
    sent = send()
    wait_until(lambda: group.owned() == {"survivor": ALL}, "the survivor has taken over")
    # A closed connection must not end the session, which runs from the last heartbeat.
    assert time.monotonic() - killed_at > session / 2
    assert group.settle() == {"survivor": ALL}
    assert_reads_once(group, sent)
