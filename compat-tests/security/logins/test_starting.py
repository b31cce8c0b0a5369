"""What a node says at its start about keys and listeners, and how it gets its first user."""

import pytest
from harness import sasl
from harness.login import Login
from harness.wire import Connection

from security import listeners
from security.certificates import STORE_PASSWORD
from security.guarded import is_let_in, passes_tls
from security.listeners import pem_keystore

pytestmark = pytest.mark.klamm_only

WARNING = "without authentication"
REASONS = {
    "no key": "ssl.keystore.location",
    "no file": "own: cannot read the file: No such file",
    "another's key": "key does not belong",
    "wrong password": "ssl.keystore.password",
}


def test_an_encrypted_pem_key(broker, authority, tmp_path):
    file = authority.issue("CN=broker").pem(tmp_path / "own.pem", STORE_PASSWORD)
    broker.listen("TLS", "SSL", pem_keystore(file) | {"ssl.key.password": STORE_PASSWORD})
    assert is_let_in(broker.start().ports["TLS"], Login(authority=authority.pem))


@pytest.mark.parametrize("fault", REASONS)
def test_an_unusable_key_stops_the_start(broker, authority, tmp_path, fault):
    own, file = authority.issue("CN=broker"), tmp_path / "own"
    settings = {} if fault == "no key" else pem_keystore(file)
    if fault == "another's key":
        file.write_text(authority.issue("CN=broker").key_pem() + own.chain_pem())
    if fault == "wrong password":
        own.pkcs12(file)
        settings |= {"ssl.keystore.type": "PKCS12", "ssl.keystore.password": STORE_PASSWORD + "!"}
    broker.listen("TLS", "SSL", settings)
    assert REASONS[fault] in broker.refusal()


def test_listening_beyond_loopback_without_a_login_is_warned_of(broker, authority):
    tls = pem_keystore(authority.client("CN=broker")) | listeners.pem_truststore(authority.pem)
    for name, protocol, settings in [
        ("OPEN", "PLAINTEXT", {}),
        ("ENCRYPTED", "SSL", tls),
        ("OPTIONAL", "SSL", tls | {"ssl.client.auth": "requested"}),
        ("MUTUAL", "SSL", tls | {"ssl.client.auth": "required"}),
        ("PASSWORDS", "SASL_PLAINTEXT", listeners.plain()),
    ]:
        broker.listen(name, protocol, settings, host="0.0.0.0")
    broker.listen("LOCAL", "PLAINTEXT", {})
    assert broker.start().stop() == 0  # Its log is then complete.
    warnings = [line for line in broker.log.read_text().splitlines() if WARNING in line]
    named = [name for line in warnings for name in broker.ports if name in line]
    assert sorted(named) == ["ENCRYPTED", "OPEN", "OPTIONAL"]
    assert len(warnings) == 3 and all("WARN" in line for line in warnings)


def test_initial_users_are_created_once(broker):
    broker.listen("SCRAM", "SASL_PLAINTEXT", {"sasl.enabled.mechanisms": ",".join(sasl.HASHES)})
    broker.settings["sasl.scram.initial.users"] = "first:one,second:two:parts"

    def admitted():
        tried = ("first", "one"), ("first", "changed"), ("second", "two:parts")
        return {
            (mechanism, password)
            for mechanism in sasl.HASHES
            for user, password in tried
            if is_let_in(broker.ports["SCRAM"], Login(mechanism, user, password))
        }

    broker.start()
    assert admitted() == {(each, word) for each in sasl.HASHES for word in ("one", "two:parts")}
    with Connection(broker.port) as admin:
        sasl.add_user(admin, "first", sasl.SCRAM_512, "changed")
        for mechanism in sasl.HASHES:
            admin.call(
                "AlterUserScramCredentials", 0, deletions=[sasl.removal("second", mechanism)]
            )
    broker.kill()
    broker.start()
    assert admitted() == {(sasl.SCRAM_256, "one"), (sasl.SCRAM_512, "changed")}


def test_a_lock_in_bitnamis_variables_holds(broker, authority):
    broker.listen("TLS", "SSL", pem_keystore(authority.client("CN=broker")))
    trust = {"KAFKA_CFG_SSL_TRUSTSTORE_LOCATION": str(authority.pem)}
    broker.start(trust | {"KAFKA_TLS_CLIENT_AUTH": "required"})
    port, alice = broker.ports["TLS"], authority.client("CN=alice")
    assert is_let_in(port, Login(authority=authority.pem, identity=alice))
    assert not passes_tls(port, Login(authority=authority.pem))


@pytest.mark.parametrize(
    ("name", "value", "advice"),
    [
        ("zookeeper.connect", "127.0.0.1:1", "controller.quorum.voters=ID@HOST"),
        ("authoriser.class.name", "StandardAuthorizer", "write authorizer.class.name"),
    ],
)
def test_a_setting_that_cannot_be_ignored_stops_the_start(broker, name, value, advice):
    del broker.settings["controller.quorum.voters"]
    broker.settings[name] = value
    assert advice in broker.refusal()
    assert not broker.data.exists()


def test_a_last_line_that_ends_in_a_backslash_counts(broker):
    broker.settings["delete.topic.enable"] = "maybe\\"
    broker.write_properties()
    broker.properties.write_text(broker.properties.read_text().rstrip("\n"))
    broker.write_properties = lambda: None
    assert 'delete.topic.enable="maybe"' in broker.refusal()
