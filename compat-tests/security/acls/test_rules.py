"""How ACLs add up to a yes or a no."""

import pytest
from harness import calls, codes
from harness.acl_calls import (
    AUTHORIZER,
    CLUSTER_NAME,
    PREFIXED,
    Acl,
    Operation,
    Resource,
    replace_acls,
)
from harness.calls import create_served_topic
from harness.consumer import Consumer
from harness.records import batch_of
from harness.wire import Connection

from security.apis import ROWS
from security.guarded import ADMIN, ALICE, BOB, Guarded
from security.scene import Scene, error_codes

READ, WRITE, DESCRIBE, ALL = Operation.READ, Operation.WRITE, Operation.DESCRIBE, Operation.ALL
ON_TOPICS = {"READ", "WRITE", "CREATE", "DELETE", "ALTER", "DESCRIBE"}
ON_TOPICS |= {"DESCRIBE_CONFIGS", "ALTER_CONFIGS"}


def acl(operation, name="orders-eu", user=ALICE, **fields):
    return Acl(f"User:{user}", operation, Resource.TOPIC, name, **fields)


def prefixed(operation, name):
    return acl(operation, name, resource_pattern_type=PREFIXED)


def may_read(caller, topic):
    code = calls.fetch(caller, topic)["error_code"]
    assert code in (0, codes.TOPIC_AUTHORIZATION_FAILED)
    return code == 0


@pytest.fixture(scope="module")
def orders(guarded):
    with guarded.connect() as admin:
        return create_served_topic(admin, "orders-eu")


ALLOWED = {
    "literal": [acl(READ)],
    "prefix": [prefixed(READ, "orders-")],
    "the whole name as a prefix": [prefixed(READ, "orders-eu")],
    "a prefix among others": [prefixed(READ, each) for each in ("o", "orders-a", "orders-eu-")],
    "any topic": [acl(READ, "*")],
    "any user": [acl(READ, user="*")],
    "any operation": [acl(ALL)],
    "this host": [acl(READ, host="127.0.0.1")],
    "denied to another host": [acl(READ), acl(READ, host="127.0.0.2").denied()],
    "denied to another user": [acl(READ), acl(READ, user=BOB).denied()],
    "another operation denied": [acl(ALL), acl(WRITE).denied()],
    "the implied operation denied": [acl(READ), acl(DESCRIBE).denied()],
}
REFUSED = {
    "no ACL": [],
    "a literal that is a prefix": [acl(READ, "orders-")],
    "a literal with a star": [acl(READ, "orders-*")],
    "a star as a prefix": [prefixed(READ, "*")],
    "a longer prefix": [prefixed(READ, "orders-eu-")],
    "another case": [acl(READ, "Orders-eu"), acl(READ, user="Alice")],
    "another user": [acl(READ, user=BOB)],
    "another type of principal": [acl(READ)._replace(principal=f"Group:{ALICE}")],
    "another host": [acl(READ, host="127.0.0.2")],
    "another operation": [acl(WRITE), acl(DESCRIBE)],
    "a group of that name": [acl(READ)._replace(resource_type=Resource.GROUP)],
    "the cluster": [Acl(f"User:{ALICE}", ALL, Resource.CLUSTER, CLUSTER_NAME)],
    "denied and allowed": [acl(READ).denied(), acl(READ)],
    "denied by a prefix": [acl(READ), prefixed(READ, "o").denied()],
    "denied on any topic": [acl(READ), acl(READ, "*").denied()],
    "denied to any user": [acl(READ), acl(READ, user="*").denied()],
    "denied for any operation": [acl(READ), acl(ALL).denied()],
    "denied to this host": [acl(READ), acl(READ, host="127.0.0.1").denied()],
    "denied within a wildcard": [acl(ALL, "*", "*"), acl(READ).denied()],
}


@pytest.mark.parametrize("case", ALLOWED | REFUSED)
def test_reading(admin, alice, orders, case):
    replace_acls(admin, *(ALLOWED | REFUSED)[case])
    assert may_read(alice, orders) == (case in ALLOWED)


@pytest.mark.parametrize("host", ["127.0.0.2", "127.0.0.0/28"])
def test_a_host_is_the_address_that_calls(guarded, admin, orders, host):
    replace_acls(admin, acl(READ, host=host))
    for source, allowed in ("127.0.0.2", True), ("127.0.0.20", False):
        with Connection(guarded.port, ALICE, source=source) as alice:
            assert may_read(alice, orders) == allowed


@pytest.mark.parametrize(
    ("granted", "implied"),
    [
        *((each, {"DESCRIBE"}) for each in ("READ", "WRITE", "DELETE", "ALTER")),
        ("ALTER_CONFIGS", {"DESCRIBE_CONFIGS"}),
        ("CREATE", set()),
        ("DESCRIBE_CONFIGS", set()),
        ("ALL", ON_TOPICS),
    ],
)
def test_implied_operations(admin, alice, orders, granted, implied):
    wanted = ({granted} | implied) & ON_TOPICS
    # Only a topic that may be described shows its operations.
    seeing = [] if "DESCRIBE" in wanted else [acl(DESCRIBE)]
    replace_acls(admin, acl(Operation[granted]), *seeing)
    reply = alice.call(
        "Metadata", 12, topics=[{"name": orders.name}], include_topic_authorized_operations=True
    )
    bits = reply["topics"][0]["topic_authorized_operations"]
    assert {each.name for each in Operation if bits >> each & 1} == wanted | {"DESCRIBE"}


def test_nothing_is_denied_to_a_super_user(admin, alice, orders):
    replace_acls(admin, acl(ALL, "*", "*").denied(), acl(READ, user=ADMIN).denied(), acl(READ))
    assert may_read(admin, orders) and not may_read(alice, orders)


def test_a_fetch_session_ends_with_the_right_to_read(admin, alice):
    topic = create_served_topic(admin, "in-a-session")
    replace_acls(admin, acl(READ, topic.name))
    opened = alice.call("Fetch", 12, session_epoch=0, topics=[calls.fetch_topic(topic, {0: 0})])
    assert opened["session_id"] and not error_codes(opened)
    replace_acls(admin)
    calls.produce(admin, topic, batch_of(b"private"))
    reply = alice.call("Fetch", 12, session_id=opened["session_id"], session_epoch=1)
    assert error_codes(reply) == {codes.TOPIC_AUTHORIZATION_FAILED}
    assert "private" not in repr(reply)


def test_a_regular_expression_finds_only_topics_that_may_be_described(admin, alice):
    shown = create_served_topic(admin, "matched-shown")
    create_served_topic(admin, "matched-hidden")
    in_group = Acl(f"User:{ALICE}", READ, Resource.GROUP, "matching")
    replace_acls(admin, acl(READ, shown.name), in_group)
    member = Consumer(alice, "matching", "member", [])
    member.beat(subscribed_topic_regex="matched-.*")
    calls.wait_until(lambda: member.acknowledge() and member.assigned, "an assignment", pause=0.05)
    assert [each["topic_id"] for each in member.assigned] == [shown.id]


def test_allow_everyone_if_no_acl_found(kind, running, tmp_path):
    settings = AUTHORIZER | {"allow.everyone.if.no.acl.found": "true"}
    with (
        running(Guarded(kind, tmp_path, settings)) as broker,
        broker.connect() as admin,
        broker.connect(ALICE) as alice,
    ):
        orders = create_served_topic(admin, "orders-eu")
        for acls, allowed in [
            ([], True),
            ([acl(READ, "another", BOB)], True),
            ([acl(READ)], True),
            # Any ACL that covers the topic closes it, whomever and whatever it is about.
            ([acl(WRITE, user=BOB)], False),
            ([acl(WRITE, user=BOB).denied()], False),
            ([acl(WRITE, "*", BOB)], False),
            ([prefixed(WRITE, "orders")], False),
        ]:
            replace_acls(admin, *acls)
            assert may_read(alice, orders) == allowed, acls


def test_without_an_authorizer_there_are_no_acls(new_broker):
    rows = [each for each in ROWS if each.api.endswith("Acls")]
    with Connection(new_broker().start().port) as connection:
        replies = [connection.call(row.api, 3, **row.request(Scene("any-"))) for row in rows]
    assert [error_codes(each) for each in replies] == [{codes.SECURITY_DISABLED}] * 3
