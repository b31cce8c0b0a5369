"""The audit log: logins, denials and changes, at the quietest log level."""

import ssl

import pytest
from clients.admin import unique
from harness import calls
from harness.acl_calls import AUTHORIZER, replace_acls
from harness.login import Login
from harness.records import batch_of
from harness.sasl import PLAIN
from harness.token_calls import TOKEN_KEY, TokenLogin, create_token, token_request
from harness.wire import Connection

from security import audit, listeners
from security.apis import FILTERED, READS, ROWS, WITHOUT_ACL, WRITES
from security.certificates import Authority
from security.guarded import ADMIN, ALICE, BOB, Guarded, as_user, is_let_in, wait_for_transactions
from security.listeners import ManyListeners

pytestmark = pytest.mark.klamm_only

ADMINISTRATIVE = "Create", "Delete", "Alter", "IncrementalAlter", "OffsetDelete", "WriteTxnMarkers"
CHANGES = [
    row
    for row in WRITES
    if row.changes and (row.api.startswith(ADMINISTRATIVE) or row.variant == "that creates")
]


@pytest.fixture(scope="module")
def guarded(kind, running, tmp_path_factory):
    broker = Guarded(kind, tmp_path_factory.mktemp("audit"), AUTHORIZER | TOKEN_KEY)
    broker.flags = audit.FLAGS
    with running(broker):
        with broker.connect() as admin:
            calls.wait_for_coordinators(admin)
            wait_for_transactions(admin)
        yield broker


def test_a_login(guarded):
    assert is_let_in(guarded.port, as_user(BOB), "127.0.0.2")
    where = {"host": "127.0.0.2", "listener": "SASL_PLAINTEXT", "mechanism": PLAIN}
    audit.wait_for_event(guarded, event="login", principal=f"User:{BOB}", **where)


def test_a_login_with_a_token_names_the_token(guarded, admin):
    token = create_token(admin, token_request(BOB))
    Connection(guarded.port, key=TokenLogin(token)).close()
    audit.wait_for_event(
        guarded, event="login", principal=f"User:{BOB}", token_id=token["token_id"]
    )


def test_a_failed_login(guarded):
    assert not is_let_in(guarded.port, Login(PLAIN, BOB, "wrong"), "127.0.0.3")
    failed = audit.wait_for_event(guarded, event="login_failed", user=BOB, host="127.0.0.3")
    assert failed["reason"]
    assert not audit.events(guarded, event="login", host="127.0.0.3")


def test_certificates(kind, running, tmp_path):
    trusted, other = Authority(tmp_path / "trusted"), Authority(tmp_path / "other")
    tls = listeners.pem_keystore(trusted.client("CN=broker")) | {"ssl.client.auth": "required"}
    broker = ManyListeners(kind, tmp_path)
    broker.listen("TLS", "SSL", tls | listeners.pem_truststore(trusted.pem))
    broker.flags = audit.FLAGS
    good, bad = (
        Login(authority=trusted.pem, identity=a.client("CN=bob")) for a in (trusted, other)
    )
    with running(broker):
        assert is_let_in(broker.ports["TLS"], good)
        audit.wait_for_event(broker, event="login", principal="User:CN=bob", mechanism="SSL")
        with pytest.raises(ssl.SSLError), Connection(broker.ports["TLS"], key=bad) as connection:
            connection.receive_frame()
        assert audit.wait_for_event(broker, event="login_failed", listener="TLS")["reason"]


def test_a_denial_says_who_wanted_what(guarded, alice, scene):
    calls.produce(alice, scene.topic, batch_of(b"refused"))
    who = {"principal": f"User:{ALICE}", "host": "127.0.0.1", "listener": "SASL_PLAINTEXT"}
    what = {"api": "Produce", "operation": "Write", "resource": f"Topic:{scene.topic.name}"}
    audit.wait_for_event(guarded, event="denied", **who, **what)


def test_every_refusal_is_logged_and_is_no_change(guarded, scene):
    unlogged = []
    for number, row in enumerate(
        each for each in ROWS if each.refusal not in (FILTERED, *WITHOUT_ACL)
    ):
        host = f"127.0.1.{number + 1}"
        with Connection(guarded.port, ALICE, source=host) as alice:
            alice.call(row.api, row.versions[-1], **row.request(scene))
        if not audit.events(guarded, event="denied", host=host, api=row.api):
            unlogged.append(str(row))
    assert unlogged == []
    assert not audit.events(guarded, event="change", principal=f"User:{ALICE}")


@pytest.mark.parametrize("row", CHANGES, ids=str)
def test_every_administrative_change_is_logged(guarded, admin, scene, row):
    replace_acls(admin, scene.bystander)
    host = f"127.0.2.{CHANGES.index(row) + 1}"
    with Connection(guarded.port, source=host) as caller:
        caller.call(row.api, row.versions[-1], **row.request(scene))
    found = audit.wait_for_event(guarded, event="change", principal=f"User:{ADMIN}", host=host)
    assert scene.prefix in found["change"] or "log.roll.ms" in found["change"]


def test_reading_is_no_change(guarded, scene):
    with Connection(guarded.port, source="127.0.0.4") as caller:
        for row in READS:
            caller.call(row.api, row.versions[-1], **row.request(scene))
        caller.call("CreateTopics", 7, topics=[calls.new_topic("unmade")], validate_only=True)
        last = calls.create_topic(caller, unique("last"))
    audit.wait_for_event(guarded, event="change", host="127.0.0.4")
    (only,) = audit.events(guarded, event="change", host="127.0.0.4")
    assert last.name in only["change"]


def test_a_name_cannot_forge_a_line(kind, running, tmp_path):
    with running(Guarded(kind, tmp_path)) as broker:
        assert not is_let_in(broker.port, Login(PLAIN, 'a"\nforged\x1b[0m', "wrong"))
        calls.wait_until(lambda: "forged" in broker.log.read_text(), "the failed login")
    lines = [each for each in broker.log.read_text().splitlines() if "forged" in each]
    assert all("login_failed" in each and "\x1b" not in each for each in lines), lines


def test_a_flood_of_denials_is_cut_short_and_counted(kind, running, tmp_path):
    broker, count = Guarded(kind, tmp_path, AUTHORIZER), 5000
    broker.flags = audit.FLAGS
    with running(broker), broker.connect(ALICE) as alice:
        topics = [{"name": f"topic-{number}"} for number in range(count)]
        alice.call("Metadata", 12, topics=topics, allow_auto_topic_creation=False)

        def is_counted():
            calls.describe_topic(alice, "one-more")  # The count comes with a later line.
            return audit.events(broker, event="suppressed")

        calls.wait_until(is_counted, "a count", pause=0.1)
        assert audit.events(broker, event="suppressed")[0]["count"] > 0
        assert len(audit.events(broker, event="denied")) < count
