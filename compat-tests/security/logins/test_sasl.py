"""Passwords, the old handshake, sessions, and what a connection may do before it has logged in."""

import struct
import time

import pytest
from clients.admin import unique
from harness import calls, codes, sasl
from harness.login import Login, RefusedError
from harness.sasl import PLAIN, SCRAM_256, SCRAM_512
from harness.schema import api_key
from harness.wire import ClosedError, framed

from security.apis import BEFORE_LOGIN, ROWS
from security.guarded import ALICE, BOB, PASSWORDS, is_let_in
from security.listeners import MECHANISMS
from security.logins.site import FRAME_LIMIT, SESSION_MS
from security.scene import Scene, error_codes


def refusal(site, mechanism, **changes):
    with pytest.raises(RefusedError) as refused:
        site.enter("SASL", mechanism, **changes)
    assert refused.value.code == codes.SASL_AUTHENTICATION_FAILED
    return refused.value.reason


def is_accepted(site, mechanism, **changes):
    return is_let_in(site.ports["SASL"], site.login("SASL", mechanism, **changes))


def listed_keys(site):
    with site.connect("SASL") as connection:
        return {each["api_key"] for each in connection.call("ApiVersions", 0)["api_keys"]}


@pytest.mark.klamm_only
def test_every_listed_api_is_in_the_table(site):
    """A new API gets a row in `apis.py`, and with it every test that walks the table."""
    known = {api_key(api) for api in BEFORE_LOGIN | {row.api for row in ROWS}}
    assert listed_keys(site) - known == set()


@pytest.mark.parametrize("stage", ["connected", "greeted", "challenged"])
def test_before_login_no_other_api_answers(site, stage):
    scene, listed = Scene(unique("early") + "-"), listed_keys(site)
    connections = {}
    for row in (each for each in ROWS if api_key(each.api) in listed):
        connections[row] = connection = site.connect("SASL")
        if stage != "connected":
            connection.call("SaslHandshake", 1, mechanism=SCRAM_256)
        if stage == "challenged":
            first = connection.call("SaslAuthenticate", 2, auth_bytes=b"n,,n=alice,r=nonce")
            assert first["error_code"] == 0
        connection.send(row.api, row.versions[-1], **row.request(scene))

    for row, connection in connections.items():
        with connection, pytest.raises(ClosedError):
            # Once a mechanism is chosen, Kafka sends one error before it hangs up.
            reply = connection.receive()
            assert stage != "connected", f"{row} is answered"
            assert error_codes(reply) == {codes.ILLEGAL_SASL_STATE}, f"{row} is answered"
            connection.call("ApiVersions", 0)
    with site.admin() as admin:
        assert scene.prefix not in repr(admin.call("Metadata", 12, topics=None))


@pytest.mark.parametrize("mechanism", [PLAIN, SCRAM_256, SCRAM_512])
def test_a_refusal_does_not_say_whether_the_user_exists(site, mechanism):
    assert refusal(site, mechanism, secret="wrong") == refusal(site, mechanism, user="unknown")


def test_a_scram_user_is_created_changed_and_deleted(site):
    user = {"user": unique("user")}
    with site.admin() as admin:
        sasl.add_user(admin, user["user"], SCRAM_512, "first")
        calls.wait_until(lambda: is_accepted(site, SCRAM_512, secret="first", **user), "the user")
        assert refusal(site, SCRAM_256, secret="first", **user)
        assert refusal(site, PLAIN, secret="first", **user)

        earlier = site.connect("SASL", SCRAM_512, secret="first", **user)
        sasl.add_user(admin, user["user"], SCRAM_512, "sécond")
        calls.wait_until(lambda: is_accepted(site, SCRAM_512, secret="sécond", **user), "a change")
        assert refusal(site, SCRAM_512, secret="first", **user)
        with earlier:
            assert earlier.call("Metadata", 12, topics=[])["brokers"]

        deletions = [sasl.removal(user["user"], SCRAM_512)]
        admin.call("AlterUserScramCredentials", 0, deletions=deletions)
        calls.wait_until(lambda: not is_accepted(site, SCRAM_512, secret="sécond", **user), "none")


@pytest.mark.parametrize("mechanism", MECHANISMS)
def test_after_handshake_0_tokens_have_no_header(site, mechanism):
    def converse(secret):
        with site.connect("SASL") as connection:
            assert connection.call("SaslHandshake", 0, mechanism=mechanism)["error_code"] == 0

            def exchange(token):
                connection.send_bytes(framed(token))
                return connection.receive_frame()

            sasl.converse(exchange, mechanism, ALICE, secret)
            return connection.call("Metadata", 12, topics=[])["brokers"]

    assert converse(site.login("SASL", mechanism).secret)
    with pytest.raises(ClosedError):
        converse("wrong")


def test_a_listener_without_sasl_refuses_a_login(site):
    with site.connect("TLS") as connection:
        handshake = connection.call("SaslHandshake", 1, mechanism=PLAIN)
        authenticate = connection.call("SaslAuthenticate", 2, auth_bytes=b"\0a\0b")
    assert handshake["error_code"] == authenticate["error_code"] == codes.ILLEGAL_SASL_STATE


def test_a_session_ends_unless_it_is_renewed(site):
    login = site.login("SESSIONS", PLAIN)
    with site.connect("SESSIONS") as lazy, site.connect("SESSIONS") as diligent:
        lifetimes = [login.authenticate(each) for each in (lazy, diligent)]
        assert all(0 < each <= SESSION_MS for each in lifetimes)
        time.sleep(SESSION_MS / 1000 + 0.05)
        # Only a request other than a new login ends a connection whose session is over.
        assert login.authenticate(diligent) > 0
        assert diligent.call("Metadata", 12, topics=[])["brokers"]
        with pytest.raises(ClosedError):
            lazy.call("Metadata", 12, topics=[])


def test_a_session_has_no_end_by_default(site):
    with site.connect("SASL") as connection:
        assert site.login("SASL", PLAIN).authenticate(connection) == 0


def test_a_session_ends_with_its_token(site):
    token = site.provider.token(exp=int(time.time()) + 100)
    with site.connect("SASL") as connection:
        lifetime = site.login("SASL", sasl.OAUTHBEARER, secret=token).authenticate(connection)
    assert 0 < lifetime <= 100_000


@pytest.mark.parametrize(
    "second", [Login(PLAIN, BOB, PASSWORDS[BOB]), Login(PLAIN, ALICE, "wrong")], ids=["user", "key"]
)
def test_a_second_login_with_another(site, second):
    with site.connect("SESSIONS", PLAIN) as connection:
        with pytest.raises(RefusedError) as refused:
            second.authenticate(connection)
        assert refused.value.code == codes.SASL_AUTHENTICATION_FAILED
        with pytest.raises(ClosedError):
            connection.call("Metadata", 12, topics=[])


@pytest.mark.parametrize("listener", ["SASL", "SASL_TLS"])
def test_frames_are_small_until_the_login(site, listener):
    with site.connect(listener) as connection, pytest.raises(ClosedError):
        connection.socket.settimeout(5)  # Less than the deadline for a login.
        connection.send_bytes(struct.pack(">i", FRAME_LIMIT + 1))
        connection.receive_frame()
    with site.connect(listener, PLAIN) as connection:
        reply = connection.call("DescribeGroups", 5, groups=["g" * FRAME_LIMIT])
    assert len(reply["groups"]) == 1
