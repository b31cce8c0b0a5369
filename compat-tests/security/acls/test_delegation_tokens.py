"""A delegation token logs in as its owner, until it expires or is deleted."""

import re
from base64 import b64encode

import pytest
from clients.tools import run_tool
from cluster.private import CONTROLLER, field, private_frame
from harness import calls, codes, sasl
from harness.acl_calls import Acl, Operation, Resource, replace_acls
from harness.broker import write_properties
from harness.cluster import wait_for
from harness.login import Login, RefusedError, jaas
from harness.records import HOUR
from harness.token_calls import (
    TOKEN_KEY,
    TokenLogin,
    create_token,
    expire_token,
    listed_tokens,
    token_request,
)
from harness.wire import ClosedError, Connection

from security import audit
from security.guarded import ADMIN, ALICE, BOB, Guarded, as_user, is_let_in
from security.scene import error_codes

VERBS = "Create", "Renew", "Expire", "Describe"


def lets_in(broker, token, **options):
    return is_let_in(broker.port, TokenLogin(token, **options))


def test_a_token_has_the_rights_of_its_owner(guarded, admin, scene):
    replace_acls(admin, Acl(f"User:{ALICE}", Operation.DESCRIBE, Resource.TOPIC, scene.topic.name))
    login = TokenLogin(create_token(admin, token_request(ALICE, lifetime_ms=HOUR)))
    with Connection(guarded.port, key=login) as holder:
        listed = holder.call("Metadata", 12, topics=None)["topics"]
        assert [each["name"] for each in listed] == [scene.topic.name]
        created = holder.call("CreateTopics", 7, topics=[calls.new_topic(scene.name("new"))])
        assert error_codes(created) == {codes.TOPIC_AUTHORIZATION_FAILED}
    assert HOUR / 2 < login.session_lifetime_ms <= HOUR


def test_a_token_cannot_make_or_see_tokens(guarded, alice):
    token = create_token(alice)
    with Connection(guarded.port, key=TokenLogin(token)) as holder:
        for verb in VERBS:
            request = {"hmac": token["hmac"]} if verb in ("Renew", "Expire") else {}
            reply = holder.call(f"{verb}DelegationToken", 2, **request)
            assert reply["error_code"] == codes.DELEGATION_TOKEN_REQUEST_NOT_ALLOWED, verb


def test_only_the_right_hmac_of_a_token_that_exists_logs_in(guarded, admin, alice):
    token, other = create_token(alice), create_token(alice)
    assert lets_in(guarded, token)
    assert not lets_in(guarded, token | {"hmac": other["hmac"]})
    assert not lets_in(guarded, token | {"token_id": "unknown"})
    as_password = Login(sasl.SCRAM_256, token["token_id"], b64encode(token["hmac"]).decode())
    assert not is_let_in(guarded.port, as_password)
    sasl.add_user(admin, "carol", sasl.SCRAM_256, b64encode(b"password").decode())
    assert not lets_in(guarded, {"token_id": "carol", "hmac": b"password"})

    assert expire_token(alice, token)["error_code"] == 0
    calls.wait_until(lambda: not lets_in(guarded, token), "the token to be refused")
    assert lets_in(guarded, other)


def test_an_acl_shows_one_token_and_gives_no_right_to_change_it(guarded, admin, alice):
    with guarded.connect(BOB) as bob:
        shown, hidden = create_token(bob), create_token(bob)
    acl = Acl(f"User:{ALICE}", Operation.ALL, Resource.DELEGATION_TOKEN, shown["token_id"])
    replace_acls(admin, acl)
    seen = listed_tokens(alice)
    assert shown["token_id"] in seen and hidden["token_id"] not in seen
    for caller in alice, admin:
        assert expire_token(caller, shown)["error_code"] == codes.DELEGATION_TOKEN_OWNER_MISMATCH


def test_kafkas_tool_manages_a_token_and_java_logs_in_with_it(guarded, admin, scene, tmp_path):
    def tool(line, login):
        file = write_properties(tmp_path / "client.properties", login)
        return run_tool(guarded.address, f"{line} --command-config {file}")

    bob = as_user(BOB).java()
    printed = tool("delegation-tokens --create --max-life-time-period -1", bob)
    token_id, hmac = re.search(rf"(\S+) +(\S+==) +User:{BOB}", printed).groups()
    assert hmac in tool(f"delegation-tokens --describe --owner-principal User:{BOB}", bob)
    renewal = f"delegation-tokens --renew --renew-time-period {HOUR} --hmac {hmac}"
    assert "Completed renew operation" in tool(renewal, bob)

    replace_acls(admin, Acl(f"User:{BOB}", Operation.DESCRIBE, Resource.TOPIC, scene.topic.name))
    module = jaas(sasl.SCRAM_256, username=token_id, password=hmac, tokenauth="true")
    holder = bob | {"sasl.mechanism": sasl.SCRAM_256, "sasl.jaas.config": module}
    assert tool("topics --list", holder).split() == [scene.topic.name]

    tool(f"delegation-tokens --expire --expiry-time-period -1 --hmac {hmac}", bob)
    calls.wait_until(lambda: token_id not in listed_tokens(admin), "the token to go")


def test_without_a_key_tokens_are_disabled(kind, running, tmp_path):
    with running(Guarded(kind, tmp_path)) as broker, broker.connect(ALICE) as alice:
        for verb in VERBS:
            reply = alice.call(f"{verb}DelegationToken", 2)
            assert reply["error_code"] == codes.DELEGATION_TOKEN_AUTH_DISABLED, verb
        assert not lets_in(broker, {"token_id": "any", "hmac": bytes(64)})


@pytest.mark.klamm_only
def test_an_expired_token_is_refused_before_it_is_deleted(guarded, alice):
    token = create_token(alice)
    assert lets_in(guarded, token)
    assert expire_token(alice, token, 0)["error_code"] == 0
    calls.wait_until(lambda: not lets_in(guarded, token), "the token to be refused")
    assert token["token_id"] in listed_tokens(alice)


@pytest.mark.klamm_only
def test_tokens_outlive_a_crash_but_not_their_key_and_reach_no_file(running, tmp_path):
    broker = Guarded(
        "klamm", tmp_path, TOKEN_KEY | {"delegation.token.expiry.check.interval.ms": 50}
    )
    broker.flags = ["--log-format", "json", "--log-level", "debug"]
    with running(broker):
        with broker.connect(ALICE) as alice:
            token = create_token(alice)
            brief = alice.call("CreateDelegationToken", 3, **token_request(lifetime_ms=1))
            calls.wait_until(lambda: brief["token_id"] not in listed_tokens(alice), "the sweep")
        change = audit.events(broker, api="CreateDelegationToken", principal=f"User:{ALICE}")[0]
        assert token["token_id"] in change["change"]

        for key, works in ("another", False), (*TOKEN_KEY.values(), True):
            broker.kill()
            broker.settings["delegation.token.secret.key"] = key
            assert lets_in(broker.start(), token) == works
            with broker.connect(ALICE) as alice:
                assert list(listed_tokens(alice)) == [token["token_id"]] * works

        secrets = token["hmac"], b64encode(token["hmac"]), key.encode()
        for file in [broker.log, *(each for each in broker.data.rglob("*") if each.is_file())]:
            assert not any(each in file.read_bytes() for each in secrets), file


@pytest.mark.klamm_only
def test_a_token_works_on_every_broker_and_never_makes_a_node(secured_cluster):
    secured = secured_cluster(sasl.SCRAM_512, TOKEN_KEY)
    cluster = secured.cluster
    with cluster.connect() as admin:
        login = TokenLogin(create_token(admin), sasl.SCRAM_512)
    tls = Login(authority=secured.login().authority)

    def log_in(port):
        connection = Connection(port, key=tls)
        try:
            login.enter(connection)
        except RefusedError:
            return connection.close()
        return connection

    for node in cluster.brokers:
        with wait_for(lambda node=node: log_in(node.port), f"the token on {node}") as holder:
            refused = holder.call("CreateDelegationToken", 3, **token_request())
            assert refused["error_code"] == codes.DELEGATION_TOKEN_REQUEST_NOT_ALLOWED
        ask_for_voters = private_frame(CONTROLLER, field(2, b""))
        with Connection(node.controller_port, key=secured.login(ADMIN)) as owner:
            owner.send_bytes(ask_for_voters)
            assert owner.receive_frame()
        with log_in(node.controller_port) as holder, pytest.raises(ClosedError):
            holder.send_bytes(ask_for_voters)
            holder.receive_frame()
