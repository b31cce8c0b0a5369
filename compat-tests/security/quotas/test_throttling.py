"""Who is throttled, and how a client is told. Nothing here depends on the machine's speed."""

import itertools
import time
from contextlib import ExitStack

import pytest
from clients.admin import unique
from harness import calls, codes, sasl
from harness.login import Login
from harness.quota_calls import (
    CLIENT,
    CONNECTIONS,
    FETCH,
    IP,
    MUTATIONS,
    PRODUCE,
    REQUEST_TIME,
    USER,
    remove_quotas,
    set_quotas,
    wait_for_quotas,
)
from harness.records import batch_of
from harness.share import Worker, start_at
from harness.wire import ClosedError, Connection

from security.guarded import BOB, STRANGER, Guarded, as_user
from security.scene import error_codes

BATCH = batch_of(bytes(50_000))
# At these rates a batch takes most of a minute, half a second, and no time.
TINY, MODEST, AMPLE = 1000, 100_000, 10**10
# From the most specific, which wins. "Own" stands for the caller's name, and `None` for a default.
OWN = "own"
ORDER = [
    *(
        {USER: user} | client
        for user in (OWN, None)
        for client in ({CLIENT: OWN}, {CLIENT: None}, {})
    ),
    {CLIENT: OWN},
    {CLIENT: None},
]


@pytest.fixture(scope="module")
def broker(kind, running, tmp_path_factory):
    with running(Guarded(kind, tmp_path_factory.mktemp("quotas"))) as made:
        yield made


@pytest.fixture
def admin(broker):
    with broker.connect() as connection:
        yield connection
        remove_quotas(connection)


@pytest.fixture
def topic(admin):
    return calls.create_served_topic(admin, unique("topic"))


@pytest.fixture
def user(admin):
    """A new one, who has used nothing so far."""
    name = unique("user")
    sasl.add_user(admin, name, sasl.SCRAM_256, "password")
    return name


@pytest.fixture
def connect(broker, admin, user):
    """Opens connections once the quotas are in force. The user's name is also its client id."""
    opened, own = [], Login(sasl.SCRAM_256, user, "password")

    def open(client_id=user, login=own):
        wait_for_quotas(admin)
        opened.append(Connection(broker.port, client_id, key=login))
        return opened[-1]

    yield open
    for each in opened:
        each.close()


def produce(connection, topic, batch=BATCH):
    """Returns the throttle time. A throttled record is stored all the same."""
    reply = connection.call("Produce", 12, **calls.produce_request(topic, batch))
    assert not error_codes(reply)
    return reply["throttle_time_ms"]


def fetch(connection, topic):
    reply = connection.call("Fetch", 12, topics=[calls.fetch_topic(topic, {0: 0})])
    assert not error_codes(reply)
    return reply["throttle_time_ms"]


def assert_told_and_muted(connection, ask):
    """The reply says how long to wait, and a client that does not is not heard until then."""
    for _ in range(5000):
        start = time.monotonic()
        if (pause_ms := ask()) >= 100:
            connection.call("ApiVersions", 0)
            assert (time.monotonic() - start) * 1000 >= pause_ms - 2  # Clocks round.
            return
    pytest.fail("never throttled")


def test_produce(admin, user, connect, topic):
    set_quotas(admin, {USER: user}, {PRODUCE: MODEST})
    connection = connect()
    assert_told_and_muted(connection, lambda: produce(connection, topic))
    assert fetch(connection, topic) == 0


def test_fetch(admin, user, connect, topic):
    produce(admin, topic)
    set_quotas(admin, {USER: user}, {FETCH: MODEST})
    connection = connect()
    assert_told_and_muted(connection, lambda: fetch(connection, topic))
    assert produce(connection, topic) == 0


def test_share_fetch(admin, user, connect, topic):
    calls.wait_for_coordinators(admin)
    start_at(admin, user, topic)
    set_quotas(admin, {USER: user}, {FETCH: MODEST})
    worker = Worker(connect(), user, "worker", topic)

    def take_a_batch():
        produce(admin, topic)
        reply = worker.fetch(max_wait_ms=10_000)
        assert not error_codes(reply)
        return reply["throttle_time_ms"]

    assert_told_and_muted(worker.connection, take_a_batch)


def test_a_consumer_cannot_skip_its_pause_by_connecting_again(admin, user, connect, topic):
    produce(admin, topic)
    set_quotas(admin, {USER: user}, {FETCH: TINY})
    assert fetch(connect(), topic) > 0
    reply = connect().call("Fetch", 12, topics=[calls.fetch_topic(topic, {0: 0})])
    assert reply["responses"] == [] and reply["throttle_time_ms"] > 0


def test_request_time(admin, user, connect):
    set_quotas(admin, {USER: user}, {REQUEST_TIME: 0.01})
    connection = connect()
    assert_told_and_muted(
        connection, lambda: connection.call("Metadata", 12, topics=None)["throttle_time_ms"]
    )


def test_the_reply_comes_before_the_pause(admin, user, connect, topic):
    set_quotas(admin, {USER: user}, {PRODUCE: TINY})
    connection = connect()
    assert produce(connection, topic) > connection.socket.gettimeout() * 1000


def test_a_producer_that_wants_no_reply_is_muted_too(admin, user, connect, topic):
    set_quotas(admin, {USER: user}, {PRODUCE: TINY})
    connection = connect()
    for _ in range(2):
        connection.send("Produce", 12, **calls.produce_request(topic, BATCH, acks=0))
    connection.send("ApiVersions", 0)
    calls.wait_until(lambda: calls.end_offset(admin, topic) > 0, "the first record")
    assert connection.is_silent_for(0.5)


def test_a_user_has_one_quota_over_all_connections(admin, user, connect, topic):
    set_quotas(admin, {USER: user}, {PRODUCE: TINY})
    small = batch_of(b"small")
    assert produce(connect("one"), topic, small) == 0
    assert produce(connect("one"), topic) > 0
    assert produce(connect("two"), topic, small) > 0
    assert produce(connect("one", as_user(BOB)), topic) == 0

    set_quotas(admin, {USER: user}, {PRODUCE: None})
    assert produce(connect("one"), topic) == 0


def test_a_client_id_has_one_quota_over_all_users(admin, user, connect, topic):
    set_quotas(admin, {CLIENT: user}, {PRODUCE: TINY})
    assert produce(connect(), topic) > 0
    assert produce(connect(login=as_user(BOB)), topic, batch_of(b"small")) > 0
    assert produce(connect("another"), topic) == 0


def test_a_default_gives_each_its_own_quota(admin, connect, topic):
    set_quotas(admin, {CLIENT: None}, {PRODUCE: TINY})
    assert produce(connect(), topic) > 0
    assert produce(connect(unique("client")), topic, batch_of(b"small")) == 0


@pytest.mark.parametrize(("winner", "loser"), list(itertools.pairwise(ORDER)), ids=str)
def test_the_more_specific_quota_wins(admin, user, connect, topic, winner, loser):
    winner, loser = ({type: name and user for type, name in e.items()} for e in (winner, loser))
    set_quotas(admin, winner, {PRODUCE: AMPLE})
    set_quotas(admin, loser, {PRODUCE: TINY})
    assert produce(connect(), topic) == 0
    set_quotas(admin, winner, {PRODUCE: None})
    assert produce(connect(), topic) > 0


def test_controller_mutations(admin, user, connect, topic):
    set_quotas(admin, {USER: user}, {MUTATIONS: 0.1})

    def ask(api, version, **fields):
        reply = connect().call(api, version, timeout_ms=30_000, **fields)
        return error_codes(reply), reply["throttle_time_ms"] > 0

    # The request that overdraws the quota still passes.
    assert ask("CreateTopics", 7, topics=[calls.new_topic(unique("large"), 10)])[0] == set()
    refused = {codes.THROTTLING_QUOTA_EXCEEDED}, True
    new, grown = (
        calls.new_topic(unique("new")),
        {"name": topic.name, "count": 2, "assignments": None},
    )
    assert ask("CreateTopics", 7, topics=[new]) == refused
    assert ask("CreatePartitions", 3, topics=[grown]) == refused
    assert ask("DeleteTopics", 5, topic_names=[topic.name]) == refused
    assert calls.is_gone(admin, new["name"])
    assert len(calls.describe_topic(admin, topic.name)["partitions"]) == 1

    # An older client does not know that error, and is only slowed.
    assert ask("CreateTopics", 5, topics=[new]) == (set(), True)


def test_the_rate_of_connections_from_an_address(broker, admin):
    set_quotas(admin, {IP: "127.0.0.2"}, {CONNECTIONS: 1})
    wait_for_quotas(admin)

    def are_all_let_in(source):
        try:
            with ExitStack() as stack:
                burst = [
                    stack.enter_context(Connection(broker.port, STRANGER, source=source))
                    for _ in range(40)
                ]
                return all(each.call("ApiVersions", 0) for each in burst)
        except ClosedError:
            return False

    assert not are_all_let_in("127.0.0.2")
    assert are_all_let_in("127.0.0.3")
