"""A source with TLS and SASL, the secrets for it, and the ACLs on a mirror's commands."""

import pytest
from cli.secured import Secured
from harness import sasl
from harness.acl_calls import CLUSTER_NAME, Acl, Operation, Resource, replace_acls
from harness.broker import write_properties
from harness.calls import create_served_topic
from harness.login import Login
from harness.ports import HOST
from harness.probes import get
from harness.wire import Connection
from security.certificates import STORE_PASSWORD
from security.guarded import ALICE, PASSWORDS

from mirror.mirror import Mirror, values, write

pytestmark = pytest.mark.klamm_only

READS = [
    Acl(f"User:{ALICE}", operation, Resource.TOPIC, "orders")
    for operation in (Operation.READ, Operation.DESCRIBE_CONFIGS)
]


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    with Secured(tmp_path_factory.mktemp("secured")) as broker:
        with Connection(broker.port) as connection:
            write(connection, create_served_topic(connection, "orders"), b"first")
            sasl.add_user(connection, ALICE, sasl.SCRAM_512, PASSWORDS[ALICE])
        yield broker


@pytest.fixture
def allow(secured):
    with Connection(secured.port) as connection:
        replace_acls(connection, *READS)
        yield lambda *acls: replace_acls(connection, *acls)


def flags(secured, listener, properties, home):
    file = write_properties(home / "source.properties", properties)
    return "--source", f"{HOST}:{secured.ports[listener]}", "--source-config", file


def way_in(secured, way, home):
    """The listener, the client's properties, and the secret in them. Its files are in `home`."""
    trust = home / "trust.p12"
    trust.write_bytes(secured.authority.pkcs12().read_bytes())
    stores = {"ssl.truststore.location": trust, "ssl.truststore.password": STORE_PASSWORD}
    if way == "certificate":
        identity = secured.authority.issue(f"CN={ALICE}")
        keys = {"ssl.keystore.location": identity.pkcs12(home / "keys.p12")}
        keys |= {"ssl.keystore.password": STORE_PASSWORD, "security.protocol": "SSL"}
        return "MUTUAL", stores | keys, identity.key_pem().splitlines()[1]
    if way == sasl.OAUTHBEARER:
        (home / "token").write_text(token := secured.provider.token())
        login = {"sasl.oauthbearer.token.endpoint.url": f"file:{home / 'token'}"}
        return (
            "SASL",
            stores | login | {"security.protocol": "SASL_SSL", "sasl.mechanism": way},
            token,
        )
    login = Login(way, ALICE, PASSWORDS[ALICE]).java()
    return "SASL", stores | login | {"security.protocol": "SASL_SSL"}, PASSWORDS[ALICE]


@pytest.mark.parametrize("way", ["certificate", sasl.PLAIN, sasl.SCRAM_512, sasl.OAUTHBEARER])
def test_a_login_needs_no_file_later_and_its_secret_shows_nowhere(
    secured, allow, new_broker, tmp_path, way
):
    target = new_broker()
    target.flags = ["--log-level", "trace"]
    target.start()
    (home := tmp_path / "operator").mkdir()
    listener, properties, secret = way_in(secured, way, home)
    mirror = Mirror(target, secured)
    shown = [mirror.run("create", *flags(secured, listener, properties, home))]
    for file in home.iterdir():
        file.unlink()
    target.stop()
    target.start()
    mirror.catch_up()
    with Connection(target.port) as here:
        assert values(here, "orders") == {0: b"first"}

    assert "lacks Describe on the cluster" in (status := mirror.run("status"))
    shown += [status, mirror.run("status", "--json"), mirror.run("check")]
    shown += [get(f"{HOST}:{target.http_port}", "/metrics"), target.log.read_text()]
    assert not any(secret in text or STORE_PASSWORD in text for text in shown)


def test_a_wrong_password_or_a_missing_right_is_named(secured, allow, target, tmp_path):
    mirror = Mirror(target, secured)
    wrong = Login(sasl.PLAIN, ALICE, "not-the-password", secured.authority.pem).java()
    refusal = mirror.fails("create", *flags(secured, "SASL", wrong, tmp_path))
    assert "the login failed" in refusal and "not-the-password" not in refusal
    assert "--source-config" in mirror.fails("create", *flags(secured, "SASL", {}, tmp_path))

    allow(READS[0])
    right = Login(sasl.PLAIN, ALICE, PASSWORDS[ALICE], secured.authority.pem).java()
    mirror.run("create", *flags(secured, "SASL", right, tmp_path))
    assert mirror.wait_for_remark("problems", "cannot read its settings") == "orders"
    allow(READS[1], READS[0]._replace(operation=Operation.DESCRIBE))
    assert mirror.wait_for_remark("problems", "lets the mirror read") == "orders-0"
    allow(*READS)
    assert mirror.catch_up()["problems"] == []

    # The stored password does not go to another address.
    assert "--source-config" in mirror.fails(
        "update", "--source", f"{HOST}:{secured.ports['SASL']}"
    )


def test_looking_needs_describe_and_changing_needs_alter(secured, allow, target):
    def on_cluster(operation):
        return Acl(f"User:{ALICE}", operation, Resource.CLUSTER, CLUSTER_NAME)

    alice = secured.as_user(ALICE)
    Mirror(secured, target, name="guarded").create()
    changes = [
        ("pause", "guarded"),
        ("create", "other", "--source", target.address, "--dry-run"),
        ("delete", "guarded"),
    ]
    for command in ("list",), ("status", "guarded"), ("check", "guarded"), *changes:
        assert "not authorized" in alice.fails("mirror", *command)
    allow(on_cluster(Operation.DESCRIBE))
    assert [it["name"] for it in alice.json("mirror", "list")] == ["guarded"]
    for command in changes:
        assert "not authorized" in alice.fails("mirror", *command)
    allow(on_cluster(Operation.ALTER))
    for command in changes:
        alice.run("mirror", *command)
    assert "delete mirror guarded" in secured.log.read_text()
