"""A listener's TLS and SASL settings, changed at run time."""

import os

import pytest
from harness.admin_calls import BROKER, DELETE, SET, config_changes, configs
from harness.calls import wait_until
from harness.login import Login, RefusedError, jaas
from harness.sasl import PLAIN
from harness.wire import Connection

from security import listeners
from security.certificates import STORE_PASSWORD, Authority, signed_by
from security.guarded import ALICE, PASSWORDS, is_let_in, passes_tls

INVALID_REQUEST = 42
TLS = "listener.name.tls.ssl."
KEYSTORE, TRUSTSTORE = f"{TLS}keystore.location", f"{TLS}truststore.location"


def alter(broker, settings, name="1"):
    """A value of None deletes its setting."""
    changes = [(SET, key, str(it)) if it else (DELETE, key, None) for key, it in settings.items()]
    with Connection(broker.port) as admin:
        resources = [config_changes(BROKER, name, *changes)]
        (result,) = admin.call("IncrementalAlterConfigs", 1, resources=resources)["responses"]
    return result


def assert_hidden(broker, name, secret):
    with Connection(broker.port) as admin:
        resource = {"resource_type": BROKER, "resource_name": "1", "configuration_keys": None}
        reply = admin.call("DescribeConfigs", 4, resources=[resource], include_synonyms=True)
        assert configs(admin, BROKER, "1")[name] is None
    assert secret not in str(reply) + broker.log.read_text()


class Served:
    def __init__(self, broker, authority):
        self.broker, self.authority = broker, authority
        self.first = authority.issue("CN=broker")
        self.file = self.first.pkcs12(authority.home / "first.p12")
        settings = {"ssl.client.auth": "requested"}
        for store, file in ("keystore", self.file), ("truststore", authority.pkcs12()):
            settings |= {f"ssl.{store}.location": file, f"ssl.{store}.password": STORE_PASSWORD}
        broker.listen("TLS", "SSL", settings)
        self.port = broker.start().ports["TLS"]

    def change(self, name, value):
        return alter(self.broker, {name: value})["error_code"]

    def presents(self, identity):
        with Connection(self.port, key=Login(authority=self.authority.pem)) as connection:
            return connection.socket.getpeercert(binary_form=True) == identity.der()


@pytest.fixture
def served(broker, authority):
    return Served(broker, authority)


def test_another_keystore_and_back(served, tmp_path):
    second = served.authority.issue("CN=broker")
    assert served.change(KEYSTORE, second.pkcs12(tmp_path / "second.p12")) == 0
    wait_until(lambda: served.presents(second), "the second certificate", pause=0.05)

    served.broker.stop()
    served.broker.start()
    assert served.presents(second)

    assert served.change(KEYSTORE, None) == 0
    wait_until(lambda: served.presents(served.first), "the first certificate", pause=0.05)


def test_another_truststore(served, tmp_path):
    other = Authority(tmp_path / "other")

    def admits(signer):
        # Without its root, OpenSSL would complete the chain with the server's, of the same name.
        client = signed_by(signer.root, "CN=alice").pem(tmp_path / "client.pem")
        login = Login(authority=served.authority.pem, identity=client)
        return passes_tls(served.port, login)

    assert admits(served.authority) and not admits(other)
    assert served.change(TRUSTSTORE, other.pkcs12()) == 0
    wait_until(lambda: admits(other), "the other authority", pause=0.05)
    # Each of Kafka's network threads switches by itself.
    wait_until(lambda: not admits(served.authority), "the end of the first", pause=0.05)


@pytest.mark.klamm_only
def test_a_key_with_another_format_and_password(served, tmp_path):
    second = served.authority.issue("CN=broker")
    settings = {
        KEYSTORE: second.pem(tmp_path / "second.pem", "a-new-password"),
        f"{TLS}keystore.type": "PEM",
    }
    assert alter(served.broker, settings)["error_code"] == INVALID_REQUEST
    settings[f"{TLS}key.password"] = "a-new-password"
    assert alter(served.broker, settings)["error_code"] == 0
    wait_until(lambda: served.presents(second), "the second certificate", pause=0.05)
    assert_hidden(served.broker, f"{TLS}key.password", "a-new-password")


def test_what_cannot_be_used_is_refused_and_not_stored(served, tmp_path):
    stranger = served.authority.issue("CN=stranger").pkcs12(tmp_path / "stranger.p12")
    for settings, name in [
        ({KEYSTORE: tmp_path / "none"}, "1"),
        ({TRUSTSTORE: tmp_path / "none"}, "1"),
        ({f"{TLS}keystore.password": "a-wrong-password"}, "1"),
        ({KEYSTORE: stranger}, "1"),
        ({"ssl.keystore.location": served.file}, "1"),
        ({KEYSTORE: served.file}, ""),
    ]:
        result = alter(served.broker, settings, name)
        assert result["error_code"] == INVALID_REQUEST, settings
        assert "a-wrong-password" not in result["error_message"]
    served.broker.stop()
    served.broker.start()
    assert served.presents(served.first)


@pytest.mark.klamm_only
def test_a_refusal_says_why(served, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    served.authority.issue("CN=broker", days=-1).pkcs12(tmp_path / "old")
    served.authority.issue("CN=stranger").pkcs12(tmp_path / "stranger")
    for name, reason in {
        "none": "No such file",
        "pipe": "not a regular file",
        "old": "expired",
        "stranger": "ssl.allow.dn.changes=true",
    }.items():
        assert reason in alter(served.broker, {KEYSTORE: tmp_path / name})["error_message"]


@pytest.mark.klamm_only
def test_a_lost_truststore_stops_the_start_and_can_be_unset(served, tmp_path):
    """The truststore from the start may have a CA that the operator has shut out."""
    broker, file = served.broker, Authority(tmp_path / "other").pkcs12()
    assert served.change(TRUSTSTORE, file) == 0
    broker.stop()
    file.unlink()
    assert "listener TLS cannot use the settings that were set at run time" in broker.refusal()

    usual = dict(broker.settings)
    for name in "listeners", "advertised.listeners":
        broker.settings[name] = usual[name].rpartition(",")[0]
    broker.start()
    assert served.change(TRUSTSTORE, None) == 0
    broker.stop()
    broker.settings = usual
    broker.start()
    assert served.presents(served.first)


@pytest.mark.klamm_only
def test_certificates_become_required(served):
    anonymous = Login(authority=served.authority.pem)
    assert passes_tls(served.port, anonymous)
    assert served.change(f"{TLS}client.auth", "required") == 0
    wait_until(lambda: not passes_tls(served.port, anonymous), "the demand for a certificate")


@pytest.mark.klamm_only
def test_plain_users_change_for_new_and_renewed_logins(broker):
    broker.listen(
        "SASL", "SASL_PLAINTEXT", listeners.plain() | {"connections.max.reauth.ms": 10**6}
    )
    port, name = broker.start().ports["SASL"], "listener.name.sasl.plain.sasl.jaas.config"
    alice, carol = Login(PLAIN, ALICE, PASSWORDS[ALICE]), Login(PLAIN, "carol", "carols-secret")
    unreadable = alter(broker, {name: 'PlainLoginModule user_carol="carols-secret'})
    assert unreadable["error_code"] == INVALID_REQUEST and "secret" not in str(unreadable)

    with Connection(port, key=alice) as connection:
        assert alter(broker, {name: jaas(PLAIN, user_carol="carols-secret")})["error_code"] == 0
        wait_until(lambda: is_let_in(port, carol), "the new user")
        assert not is_let_in(port, alice)
        assert connection.call("Metadata", 12, topics=[])["brokers"]
        with pytest.raises(RefusedError):
            alice.authenticate(connection)
    assert_hidden(broker, name, "carols-secret")
    broker.stop()
    broker.start()
    assert is_let_in(port, carol) and not is_let_in(port, alice)
