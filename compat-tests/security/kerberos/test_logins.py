"""The exchange of a GSSAPI login, the user that it gives, and what is refused."""

import json
from dataclasses import replace

import pytest
from console import site as console
from harness import codes
from harness.cluster import wait_for
from harness.login import RefusedError
from harness.sasl import PLAIN
from harness.wire import ClosedError, Connection, framed
from monitoring.metrics import Scrape

from security import audit
from security.guarded import is_let_in
from security.kerberos.initiator import GSSAPI, TicketLogin
from security.kerberos.kdc import AES_256, AES_SHA2, AWAY, HOME, SERVER_HOST, SERVICE
from security.listeners import ManyListeners, plain


@pytest.fixture(scope="module")
def alice(kdc):
    return TicketLogin(kdc.kinit("alice"))


@pytest.fixture
def broker(kind, tmp_path):
    made = ManyListeners(kind, tmp_path / "broker", {"sasl.kerberos.service.name": "kafka"})
    yield made
    made.kill()


def first_message(port, token):
    """Whether the broker accepts it."""
    with Connection(port) as connection:
        connection.call("SaslHandshake", 1, mechanism=GSSAPI)
        try:
            return connection.call("SaslAuthenticate", 2, auth_bytes=token)["error_code"] == 0
        except ClosedError:
            return False


def unused_token(login):
    class Taken(Exception):
        pass

    def take(token):
        raise Taken(token)

    with pytest.raises(Taken) as taken:
        login.converse(take)
    return taken.value.args[0]


def logged_reason(server, part):
    def found():
        failures = audit.events(server, event="login_failed", mechanism=GSSAPI)
        return [each for each in failures if part in each["reason"]]

    return wait_for(found, part, 10)[-1]


@pytest.mark.parametrize("is_mutual", [True, False])
def test_with_and_without_the_servers_proof(server, alice, is_mutual):
    assert is_let_in(server.ports["KERBEROS"], replace(alice, is_mutual=is_mutual))


def test_raw_tokens_end_with_the_clients(server, alice):
    with Connection(server.ports["KERBEROS"]) as connection:

        def exchange(token):
            connection.send_bytes(framed(token))
            return connection.receive_frame()

        assert connection.call("SaslHandshake", 0, mechanism=GSSAPI)["mechanisms"] == [GSSAPI]
        connection.send_bytes(framed(alice.converse(exchange)))
        assert connection.call("Metadata", 12, topics=[])["brokers"]


def test_the_rules_give_the_user(server, kdc, alice):
    def outcome(login, listener="KERBEROS"):
        try:
            with Connection(server.ports[listener], key=login) as connection:
                refusal = connection.call("ListPartitionReassignments", 0, topics=[])["error_code"]
        except (RefusedError, ClosedError):
            return "refused"
        return {0: "super user", codes.CLUSTER_AUTHORIZATION_FAILED: "user"}[refusal]

    expected = {
        "alice/laptop": "super user",
        "app/web-1": "super user",
        "app/web-2": "user",
        "Alice": "user",
        "whole": "refused",
        "alice/two/parts": "refused",
        f"alice/laptop@{AWAY}": "refused",
    }
    for principal in expected:
        kdc.add(principal)
    assert {each: outcome(TicketLogin(kdc.kinit(each))) for each in expected} == expected
    bob = TicketLogin(kdc.kinit(f"Bob@{AWAY}"))
    assert (outcome(bob), outcome(bob, "SESSIONS")) == ("super user", "refused")
    as_alice = TicketLogin(kdc.kinit("Alice"), choice=alice.choice + f"alice@{HOME}".encode())
    assert outcome(as_alice) == "user"


def test_a_token_is_accepted_once_by_all_listeners_together(server, alice):
    token = unused_token(alice)
    listeners = "KERBEROS", "KERBEROS", "SESSIONS"
    assert [first_message(server.ports[each], token) for each in listeners] == [True, False, False]


def test_a_bad_token_or_choice_is_refused(server, alice):
    port, token = server.ports["KERBEROS"], unused_token(alice)
    changed = token[:-1] + bytes([token[-1] ^ 1])
    for_another = unused_token(replace(alice, service=f"small/{SERVER_HOST}"))
    for bad in b"\0alice\0password", token[:100], changed, for_another:
        assert not first_message(port, bad)
    assert first_message(port, token)
    assert not is_let_in(port, replace(alice, choice=b"\4\0\1\0"))


def test_a_session_is_renewed_only_by_its_user(server, kdc, alice):
    with Connection(server.ports["SESSIONS"]) as connection:
        assert [alice.authenticate(connection) for _ in range(2)] == [60_000] * 2
        kdc.add("dave")
        with pytest.raises((RefusedError, ClosedError)):
            TicketLogin(kdc.kinit("dave")).authenticate(connection)


@pytest.mark.klamm_only
def test_the_audit_log_has_logins_and_reasons(server, alice):
    port, token = server.ports["KERBEROS"], unused_token(alice)
    assert is_let_in(port, alice)
    audit.wait_for_event(server, event="login", principal="User:alice", mechanism=GSSAPI)
    assert first_message(port, token) and not first_message(port, token)
    assert logged_reason(server, "is a replay")["user"] == f"alice@{HOME}"
    assert not is_let_in(server.ports["SMALL"], alice)
    assert f"this listener is small/{SERVER_HOST}" in logged_reason(server, SERVICE)["reason"]


@pytest.mark.klamm_only
@pytest.mark.parametrize("mechanisms", [[GSSAPI], [GSSAPI, PLAIN]], ids=",".join)
def test_the_console_offers_only_logins_with_a_password_if_it_can(broker, kdc, alice, mechanisms):
    own = {"gssapi.sasl.jaas.config": kdc.jaas(SERVICE)}
    enabled = {"sasl.enabled.mechanisms": ",".join(mechanisms)}
    broker.listen("KERBEROS", "SASL_PLAINTEXT", plain() | own | enabled)
    assert is_let_in(broker.start().ports["KERBEROS"], alice)
    assert Scrape([broker]).total("klamm_logins_total", listener="KERBEROS") == 1

    assert json.loads(console.call(broker, "session").text)["mechanisms"] == mechanisms[-1:]
    answer = console.call(broker, "log_in", mechanism=GSSAPI, user="alice", password="any")
    assert answer.status == 401 and "GSSAPI takes no password" in answer.text


@pytest.mark.klamm_only
def test_new_keys_need_no_restart(broker, kdc):
    service = "kafka/changing"
    kdc.add(service)
    broker.listen("KERBEROS", "SASL_PLAINTEXT", {"gssapi.sasl.jaas.config": kdc.jaas(service)})
    broker.flags = audit.FLAGS
    port = broker.start().ports["KERBEROS"]
    kdc.add("erin")

    def new_login():
        return TicketLogin(kdc.kinit("erin"), service)

    with_old_key = unused_token(new_login())
    kdc.change_keys(service)
    assert is_let_in(port, new_login()) and first_message(port, with_old_key)

    kdc.admin(f"cpw -randkey {service}")
    assert not is_let_in(port, new_login())
    logged_reason(broker, "has key version 4; the keytab's newest is 3")
    kdc.change_keys(service, f"{AES_SHA2},{AES_256}")
    assert not is_let_in(port, new_login())
    logged_reason(broker, f"does not have the encryption type {AES_SHA2}")


@pytest.mark.klamm_only
@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("no file", "none: cannot read the file"),
        ("no keytab", "it is not a keytab"),
        ("another's keytab", f"only for [alice@{HOME}]"),
        ("no usable key", f"needs a key of {AES_256}"),
        ("a broken rule", "cannot use the rule RULE:[1:$2]"),
    ],
)
def test_a_mistake_stops_the_start_with_one_line(broker, kdc, fault, reason):
    keytabs = {
        "no file": kdc.home / "none",
        "no keytab": kdc.conf,
        "another's keytab": kdc.keytab("alice"),
    }
    settings = {"gssapi.sasl.jaas.config": kdc.jaas(SERVICE, keytabs.get(fault))}
    if fault == "no usable key":
        kdc.add("kafka/newer", AES_SHA2)
        settings = {"gssapi.sasl.jaas.config": kdc.jaas("kafka/newer")}
    if fault == "a broken rule":
        settings["sasl.kerberos.principal.to.local.rules"] = "RULE:[1:$2]"
    broker.listen("KERBEROS", "SASL_PLAINTEXT", settings)
    assert reason in broker.refusal().splitlines()[-1]
