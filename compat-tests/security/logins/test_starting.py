"""What a node says at its start about keys and listeners, and how it gets its first user."""

import re
import subprocess

import pytest
from harness import sasl
from harness.login import Login
from harness.wire import Connection

from security import listeners
from security.certificates import STORE_PASSWORD, Authority
from security.guarded import is_let_in
from security.listeners import ManyListeners, pem_keystore

pytestmark = pytest.mark.klamm_only

WARNING = "without authentication"
REASONS = {
    "no key": "ssl.keystore.location",
    "no file": "own: cannot read the file: No such file",
    "another's key": "key does not belong",
    "wrong password": "ssl.keystore.password",
}


@pytest.fixture
def authority(tmp_path):
    return Authority(tmp_path / "authority")


@pytest.fixture
def broker(kind, tmp_path):
    made = ManyListeners(kind, tmp_path / "broker")
    yield made
    made.kill()


def refusal(broker):
    broker.spawn()
    assert broker.process.wait(60) != 0
    said = broker.log.read_text()
    assert "panicked" not in said and STORE_PASSWORD not in said
    return said


def test_a_jks_file_gets_the_command_that_converts_it(broker, authority, tmp_path):
    source, jks = authority.issue("CN=broker").pkcs12(tmp_path / "source.p12"), tmp_path / "own.jks"
    passwords = ["-srcstorepass", STORE_PASSWORD, "-deststorepass", STORE_PASSWORD]
    stores = ["-srckeystore", source, "-destkeystore", jks, "-deststoretype", "JKS"]
    subprocess.run(["keytool", "-importkeystore", *stores, *passwords], check=True)
    broker.listen("TLS", "SSL", {"ssl.keystore.location": jks})
    broker.settings["ssl.keystore.password"] = STORE_PASSWORD

    (command,) = re.findall(r"keytool -importkeystore(?: -\w+ [^\s`]+)+", refusal(broker))
    subprocess.run([*command.split(), *passwords], check=True, cwd=tmp_path)
    converted = tmp_path / re.search(r"-destkeystore (\S+)", command)[1]
    broker.settings["listener.name.tls.ssl.keystore.location"] = converted
    assert is_let_in(broker.start().ports["TLS"], Login(authority=authority.pem))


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
    assert REASONS[fault] in refusal(broker)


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
