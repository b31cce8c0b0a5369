"""An entry of a trust store that is no authority admits itself, and nothing that its key signs."""

import pytest
from cli.command import Klamm
from harness.broker import write_properties
from harness.calls import wait_until
from harness.login import Login
from harness.ports import HOST

from security import listeners
from security.certificates import self_signed, signed_by, trust_store
from security.guarded import is_let_in, passes_tls
from security.listeners import pem_keystore, pem_truststore
from security.tokens import Provider

pytestmark = pytest.mark.klamm_only


@pytest.mark.parametrize("beside", ["an authority", "no authority"])
def test_clients(broker, authority, tmp_path, beside):
    pinned = {
        "self-signed": self_signed("CN=alice"),
        "signed by a stranger": signed_by(self_signed("CN=stranger"), "CN=bob"),
        "expired": self_signed("CN=carol", days=-1),
    }
    del pinned["signed by a stranger"].chain[1:]
    roots = [authority.root] if beside == "an authority" else []
    trust = pem_truststore(trust_store(tmp_path / "trust.pem", *roots, *pinned.values()))
    own = pem_keystore(authority.client("CN=broker"))
    broker.listen("TLS", "SSL", own | trust | {"ssl.client.auth": "required"})
    broker.start()

    def gets_in(client):
        login = Login(authority=authority.pem, identity=client.pem(tmp_path / "client.pem"))
        return passes_tls(broker.ports["TLS"], login)

    clients = pinned | {
        "signed with a pinned key": signed_by(pinned["self-signed"], "CN=admin"),
        "of the same name": self_signed("CN=alice"),
        "issued": authority.issue("CN=dave"),
    }
    expected = ["self-signed", "signed by a stranger"] + ["issued"] * len(roots)
    assert [name for name, client in clients.items() if gets_in(client)] == expected


def test_the_servers_that_the_command_calls(broker, tmp_path):
    pinned = self_signed("CN=broker")
    broker.listen("PINNED", "SSL", pem_keystore(pinned.pem(tmp_path / "pinned.pem")))
    other = signed_by(pinned, "CN=other")
    broker.listen("OTHER", "SSL", pem_keystore(other.pem(tmp_path / "other.pem")))
    broker.start()
    trust = pem_truststore(trust_store(tmp_path / "trust.pem", pinned))
    config = write_properties(tmp_path / "client", trust | {"security.protocol": "SSL"})

    def list_topics(listener):
        klamm = Klamm(f"{HOST}:{broker.ports[listener]}", "--command-config", config)
        return klamm.attempt("topic", "list")

    assert list_topics("PINNED").returncode == 0
    assert b"invalid peer certificate" in list_topics("OTHER").stderr


def test_the_server_of_the_keys_for_tokens(broker, tmp_path):
    provider, pinned = Provider(tmp_path / "provider"), self_signed("CN=provider")
    trust = {"ssl.truststore.location": str(trust_store(tmp_path / "trust.pem", pinned))}
    with provider.serving(signed_by(pinned, "CN=other").pem(tmp_path / "other.pem")) as url:
        broker.listen("TOKENS", "SASL_PLAINTEXT", listeners.tokens(url, **trust))
        assert "invalid peer certificate" in broker.refusal()
    with provider.serving(pinned.pem(tmp_path / "pinned.pem")) as url:
        broker.settings["listener.name.tokens.sasl.oauthbearer.jwks.endpoint.url"] = url
        broker.start()
    assert is_let_in(broker.ports["TOKENS"], Login("OAUTHBEARER", secret=provider.token()))


def test_nodes(secured_cluster, tmp_path):
    pinned = self_signed("CN=node")
    trust = pem_truststore(trust_store(tmp_path / "trust.pem", pinned))
    own = pinned.pem(tmp_path / "pinned.pem")
    between_nodes = {
        f"listener.name.{listener}.{name}": value
        for listener in ("controller", "internal")
        for name, value in (trust | pem_keystore(own)).items()
    }
    cluster = secured_cluster(None, between_nodes).cluster
    node = cluster[3]
    node.kill()
    forged = signed_by(pinned, "CN=node").pem(tmp_path / "forged.pem")
    node.settings["listener.name.controller.ssl.keystore.location"] = forged
    node.spawn()

    def is_refused():
        return any("invalid peer certificate" in cluster[id].output() for id in (1, 2))

    wait_until(
        lambda: is_refused() or node.is_ready(), "the node to be refused or ready", pause=0.05
    )
    assert not node.is_ready()
