"""Certificates of X.509 version 1 pass the same checks as others, and name a host by their CN."""

import ssl
from dataclasses import replace

import pytest
from cli.command import Klamm
from cryptography import x509
from harness.broker import write_properties
from harness.calls import wait_until
from harness.login import Login
from harness.ports import HOST

from security.certificates import Authority, self_signed, signed_by, sub_authority
from security.guarded import passes_tls
from security.keytool import version_one
from security.listeners import ManyListeners, pem_keystore, pem_truststore


@pytest.fixture(scope="module")
def trusted(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("trusted"))


@pytest.fixture(scope="module")
def server(kind, running, trusted):
    broker = ManyListeners(kind, trusted.home / "broker")
    mutual = pem_truststore(trusted.pem) | {"ssl.client.auth": "required"}
    broker.listen("MUTUAL", "SSL", pem_keystore(trusted.client("CN=broker")) | mutual)
    for name, own in {
        "NAMED": version_one(trusted.root, "CN=localhost"),
        "MISNAMED": version_one(trusted.root, "CN=elsewhere"),
        "ADDRESS": version_one(trusted.root, f"CN={HOST}"),
        "CONSTRAINED": version_one(sub_authority(trusted.root, "example.com"), "CN=localhost"),
    }.items():
        broker.listen(name, "SSL", pem_keystore(own.pem(trusted.home / name)))
    advertised = broker.settings["advertised.listeners"]
    broker.settings["advertised.listeners"] = advertised.replace(
        f",NAMED://{HOST}", ",NAMED://localhost"
    )
    with running(broker):
        yield broker


def renamed(identity, old, new):
    der = identity.der().replace(old, new)
    return replace(identity, chain=[x509.load_der_x509_certificate(der), *identity.chain[1:]])


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3], ids=str)
def test_clients(server, trusted, authority, tmp_path, version):
    def gets_in(client):
        file = client.pem(tmp_path / "client.pem")
        login = Login(authority=trusted.pem, identity=file, tls_version=version)
        return passes_tls(server.ports["MUTUAL"], login)

    issued = version_one(trusted.root, "CN=alice")
    clients = {
        "issued": issued,
        "through an intermediate": version_one(sub_authority(trusted.root), "CN=alice"),
        "expired": version_one(trusted.root, "CN=alice", days=-1),
        "of another authority": version_one(authority.root, "CN=alice"),
        "of a stranger": version_one(self_signed("CN=stranger"), "CN=alice"),
        "changed after signing": renamed(issued, b"alice", b"admin"),
        "signed by a client": version_one(trusted.issue("CN=bob"), "CN=admin"),
        "signed by an old client": version_one(issued, "CN=admin"),
        "new, and signed by an old client": signed_by(issued, "CN=admin"),
    }
    admitted = [name for name, client in clients.items() if gets_in(client)]
    assert admitted == ["issued", "through an intermediate"]


@pytest.mark.klamm_only
def test_the_log_says_why_a_client_is_refused(server, trusted, tmp_path):
    expired = version_one(trusted.root, "CN=alice", days=-1).pem(tmp_path / "client.pem")
    for identity, reason in (expired, "it has expired"), (None, "the peer sent no certificate"):
        login = Login(authority=trusted.pem, identity=identity)
        assert not passes_tls(server.ports["MUTUAL"], login)
        wait_until(lambda reason=reason: reason in server.log.read_text(), reason, pause=0.05)


def test_servers(server, trusted, tmp_path):
    def call(host, listener, **more):
        settings = pem_truststore(trusted.pem) | {"security.protocol": "SSL"} | more
        config = write_properties(tmp_path / "client", settings)
        klamm = Klamm(f"{host}:{server.ports[listener]}", "--command-config", config)
        return klamm.attempt("topic", "list")

    assert call("localhost", "NAMED").returncode == 0
    assert b"does not name localhost" in call("localhost", "MISNAMED").stderr
    assert b"does not name localhost" in call("localhost", "CONSTRAINED").stderr
    assert f"does not name {HOST}".encode() in call(HOST, "ADDRESS").stderr
    any_host = {"ssl.endpoint.identification.algorithm": ""}
    assert call(HOST, "MISNAMED", **any_host).returncode == 0
