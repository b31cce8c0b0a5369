"""A listener's keystore and truststore, set to other files at run time."""

import os

import pytest
from harness.admin_calls import BROKER, DELETE, SET, config_changes
from harness.calls import wait_until
from harness.login import Login
from harness.wire import Connection

from security.certificates import STORE_PASSWORD, Authority, signed_by
from security.guarded import passes_tls

INVALID_REQUEST = 42
KEYSTORE = "listener.name.tls.ssl.keystore.location"
TRUSTSTORE = "listener.name.tls.ssl.truststore.location"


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
        change = (SET, name, str(value)) if value else (DELETE, name, None)
        with Connection(self.broker.port) as admin:
            resources = [config_changes(BROKER, "1", change)]
            (result,) = admin.call("IncrementalAlterConfigs", 1, resources=resources)["responses"]
        return result["error_code"]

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
    assert served.change("ssl.keystore.location", served.file) == INVALID_REQUEST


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
def test_an_unusable_file_keeps_the_old_certificate(served, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for name, reason in ("none", "No such file"), ("pipe", "not a regular file"):
        assert served.change(KEYSTORE, tmp_path / name) == 0
        wait_until(lambda reason=reason: reason in served.broker.log.read_text(), reason)
        assert served.presents(served.first)
