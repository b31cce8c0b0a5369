"""Logins, `klamm acl` and `klamm user`."""

import pytest
from clients.tools import run_tool
from harness import sasl
from harness.broker import write_properties
from harness.login import Login, jaas
from harness.ports import HOST
from security.certificates import STORE_PASSWORD, Authority
from security.guarded import ADMIN, ALICE, BOB, is_let_in

from cli.secured import Secured

pytestmark = pytest.mark.klamm_only


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    with Secured(
        tmp_path_factory.mktemp("secured"), {"delegation.token.secret.key": "k"}
    ) as broker:
        broker.witness().create("orders")
        yield broker


@pytest.fixture
def admin(secured):
    return secured.as_user(ADMIN)


def sees_orders(klamm):
    return "orders" in klamm.run("topic", "list")


def test_a_certificate_in_pem_or_pkcs12_names_the_user(secured, tmp_path):
    authority = secured.authority
    for user in ADMIN, BOB:
        login = Login(authority=authority.pem, identity=authority.client(f"CN={user}"))
        assert sees_orders(secured.klamm("MUTUAL", login.java())) == (user == ADMIN)
    stores = {
        "security.protocol": "SSL",
        "ssl.keystore.location": authority.issue(f"CN={ADMIN}").pkcs12(tmp_path / "keys.p12"),
        "ssl.keystore.password": STORE_PASSWORD,
        "ssl.truststore.location": authority.pkcs12(),
        "ssl.truststore.password": STORE_PASSWORD,
    }
    assert sees_orders(secured.klamm("MUTUAL", stores))


def test_a_token_is_read_from_a_file(secured, tmp_path):
    token = tmp_path / "token"
    properties = Login(authority=secured.authority.pem).java() | {
        "security.protocol": "SASL_SSL",
        "sasl.mechanism": sasl.OAUTHBEARER,
        "sasl.oauthbearer.token.endpoint.url": token.as_uri(),
    }
    token.write_text(secured.provider.token(sub=ADMIN) + "\n")
    assert sees_orders(secured.klamm("SASL", properties))
    token.write_text(secured.provider.token(sub=ADMIN, exp=1))
    assert "the login failed" in secured.klamm("SASL", properties).fails("topic", "list")


def test_each_mistake_in_the_properties_is_named_without_the_password(secured, admin, tmp_path):
    def error(*properties):
        said = admin.fails("status", *(f"--command-property={each}" for each in properties))
        assert "password-of" not in said
        return said

    assert "the login failed" in secured.as_user(ADMIN, "wrong").fails("status")
    assert "TLS with" in error(f"ssl.truststore.location={Authority(tmp_path).pem}")
    assert "sasl.mechanism must be" in error("sasl.mechanism=GSSAPI")
    assert "cannot read sasl.jaas.config" in error("sasl.jaas.config=password-of-x")
    assert "security.protocol fits" in secured.klamm("SASL", {}).fails("status", "--timeout", 4)
    done = admin.attempt("topic", "list", "--command-property", "acks=1")
    assert (done.returncode, done.stderr) == (
        0,
        b"warning: these properties have no effect: acks\n",
    )


def test_acls_take_effect_and_go_one_by_one(secured, admin):
    alice, principal = secured.as_user(ALICE), ("--principal", f"User:{ALICE}")
    assert "not authorized" in alice.fails("produce", "orders", input=b"x")
    admin.run("acl", "allow", *principal, "--operation", "read,write", "--topic", "ord", "--prefix")
    alice.run("produce", "orders", input=b"x")
    admin.run(
        "acl", "deny", *principal, "--operation", "read", "--topic", "orders", "--host", "127.0.0.1"
    )
    assert "not authorized" in alice.fails("consume", "orders")
    assert "not authorized" in alice.fails("acl", "list")
    assert "not authorized" in alice.fails("topic", "delete", "orders", "--yes")
    assert admin.table("acl", "list", *principal)[1:] == [
        ["User:alice", "allow", "read", "topic", "ord", "prefixed", "*"],
        ["User:alice", "allow", "write", "topic", "ord", "prefixed", "*"],
        ["User:alice", "deny", "read", "topic", "orders", "literal", "127.0.0.1"],
    ]

    assert "127.0.0.1" in admin.fails("acl", "delete", "--topic", "orders")
    assert "name a principal" in admin.fails("acl", "delete", "--yes")
    admin.run("acl", "delete", *principal, "--permission", "deny", "--yes")
    assert alice.run("consume", "orders") == "x\n"
    admin.run("acl", "delete", *principal, "--operation", "write", "--yes")
    assert [acl["operation"] for acl in admin.json("acl", "list", *principal)] == ["read"]
    assert "required" in admin.fails("acl", "allow", *principal, "--operation", "read", code=2)


def test_status_says_what_acls_hide(secured, admin):
    assert secured.as_user(BOB).json("status")["unchecked"] == ["controllers", "disks", "groups"]
    for command in ["top"], ["top", "--connections"], ["transaction", "list"]:
        assert "not authorized" in secured.as_user(BOB).fails(*command)
    rights = "--operation", "describe,describe-configs", "--cluster"
    admin.run("acl", "allow", "--principal", f"User:{BOB}", *rights)
    assert secured.as_user(BOB).json("status")["unchecked"] == []


def test_a_user_is_set_listed_and_deleted(secured, admin):
    def gets_in(mechanism, password):
        login = Login(mechanism, "carol", password, secured.authority.pem)
        return is_let_in(secured.ports["SASL"], login)

    admin.run("user", "set", "carol", input=b"first secret\n")
    assert gets_in(sasl.SCRAM_256, "first secret") and gets_in(sasl.SCRAM_512, "first secret")
    assert not sees_orders(secured.as_user("carol", "first secret", sasl.SCRAM_512))
    change = "user", "set", "carol", "--mechanism", sasl.SCRAM_512, "--iterations", 5000
    code, _ = admin.at_terminal(*change, answers=[("Password:", "second"), ("more:", "other")])
    assert code == 1 and gets_in(sasl.SCRAM_512, "first secret")
    code, _ = admin.at_terminal(*change, answers=[("Password:", "second"), ("more:", "second")])
    assert code == 0 and gets_in(sasl.SCRAM_512, "second")
    assert admin.table("user", "list")[1:] == [
        ["carol", sasl.SCRAM_256, "4096"],
        ["carol", sasl.SCRAM_512, "5000"],
    ]
    assert "empty" in admin.fails("user", "set", "carol")
    assert "--yes" in admin.fails("user", "delete", "carol")
    admin.run("user", "delete", "carol", "--yes")
    assert admin.json("user", "list") == [] and not gets_in(sasl.SCRAM_512, "second")


def test_the_roles_grant_what_a_producer_and_a_consumer_need(secured, admin):
    admin.run("user", "set", "erin", input=b"secret")
    erin, grant = (
        secured.as_user("erin", "secret", sasl.SCRAM_256),
        ("acl", "allow", "--principal", "User:erin"),
    )
    admin.run(
        *grant,
        "--producer",
        "--topic",
        secured.witness().create("roles"),
        "--transactional-id",
        "t",
    )
    erin.run("produce", "roles", input=b"one")
    assert "not authorized" in erin.fails("consume", "roles")
    admin.run(*grant, "--consumer", "--topic", "roles", "--group", "g")
    assert erin.run("consume", "roles", "--group", "g") == "one\n"
    granted = [(it["resource"], it["operation"]) for it in admin.json("acl", "list", *grant[2:])]
    assert granted == [
        ("group", "read"),
        *(("topic", it) for it in ("describe", "read", "write")),
        *(("transactional-id", it) for it in ("describe", "write")),
    ]
    assert "no use for --group" in admin.fails(*grant, "--producer", "--topic", "a", "--group", "g")
    assert "only one" in admin.fails(*grant, "--operation", "all", "--topic", "a", "--group", "g")


def test_a_token_logs_in_until_it_is_expired(secured, admin):
    token = admin.json("token", "create", "--renewer", ALICE, "--lifetime", "2h")
    login = Login(sasl.SCRAM_256, token["id"], token["password"], secured.authority.pem)
    properties = login.java() | {
        "sasl.jaas.config": jaas(
            sasl.SCRAM_256, username=token["id"], password=token["password"], tokenauth="true"
        )
    }
    file = secured.home / "token.properties"
    write_properties(file, properties)
    assert "orders" in run_tool(
        f"{HOST}:{secured.ports['SASL']}", f"topics --list --command-config {file}"
    )
    assert [(it["id"], it["owner"], it["renewers"]) for it in admin.json("token", "list")] == [
        (token["id"], ADMIN, [ALICE])
    ]
    assert (
        secured.as_user(ALICE).json("token", "renew", token["id"])["expires"]
        == token["renewable_until"]
    )
    admin.run("token", "expire", token["id"], "--yes")
    assert admin.json("token", "list") == []
