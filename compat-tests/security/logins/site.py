"""One broker with a listener of every kind, and the credentials that open them."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from harness import calls, sasl
from harness.broker import Kind
from harness.login import Login
from harness.wire import Connection

from security import listeners
from security.certificates import STORE_PASSWORD, Authority, rsa_key
from security.guarded import ALICE, PASSWORDS
from security.listeners import ManyListeners, pem_keystore, pem_truststore
from security.tokens import Provider

SESSION_MS = 1500
FRAME_LIMIT = 8192


class Site:
    def __init__(self, kind: Kind, home: Path, provider: Provider, keys_url: str):
        self.provider = provider
        self.authority = authority = Authority(home / "trusted")
        self.other_authority = Authority(home / "untrusted")
        self.server = server = authority.issue("CN=broker", rsa_key())
        self.renewed_file = server.pem(home / "renewed.pem")
        self.broker = ManyListeners(kind, home, {"sasl.server.max.receive.size": FRAME_LIMIT})
        self.ports = self.broker.ports

        listen = self.broker.listen
        tls = pem_keystore(server.pem(home / "server.pem"))
        trust = pem_truststore(authority.pem)
        listen("SASL", "SASL_PLAINTEXT", listeners.every_mechanism(provider.file.as_uri()))
        listen("SASL_TLS", "SASL_SSL", listeners.every_mechanism(keys_url) | tls)
        listen("TLS", "SSL", tls)
        listen("MUTUAL", "SSL", tls | trust | {"ssl.client.auth": "required"})
        listen("OPTIONAL", "SSL", tls | trust | {"ssl.client.auth": "requested"})
        listen(
            "BOTH", "SASL_SSL", listeners.plain() | tls | trust | {"ssl.client.auth": "required"}
        )
        listen("NEWEST", "SSL", tls | {"ssl.enabled.protocols": "TLSv1.3"})
        listen("RENEWED", "SSL", pem_keystore(self.renewed_file))
        sessions = {"plain.connections.max.reauth.ms": SESSION_MS}
        listen("SESSIONS", "SASL_PLAINTEXT", listeners.plain() | sessions)

        chained = authority.issue("CN=broker", intermediate=True)
        stores = {"keystore": chained.pkcs12(home / "server.p12"), "truststore": authority.pkcs12()}
        pkcs12: listeners.Settings = {"ssl.client.auth": "required"}
        for store, file in stores.items():
            pkcs12 |= {f"ssl.{store}.type": "PKCS12", f"ssl.{store}.location": file}
            pkcs12 |= {f"ssl.{store}.password": STORE_PASSWORD}
        listen("PKCS12", "SSL", pkcs12)

        inline = {
            "ssl.keystore.type": "PEM",
            "ssl.keystore.key": chained.key_pem(),
            "ssl.keystore.certificate.chain": chained.chain_pem(),
            "ssl.truststore.type": "PEM",
            "ssl.truststore.certificates": authority.pem.read_text(),
            "ssl.client.auth": "required",
        }
        listen("INLINE", "SSL", {k: v.replace("\n", "\\n") for k, v in inline.items()})

    def prepare(self) -> None:
        with self.admin() as admin:
            calls.wait_for_coordinators(admin)
            for mechanism in sasl.HASHES:
                sasl.add_user(admin, ALICE, mechanism, PASSWORDS[ALICE])

    def admin(self) -> Connection:
        return Connection(self.broker.port)

    def login(self, listener: str, mechanism: str | None = None, **changes: Any) -> Login:
        """Alice's way into that listener, unless `changes` spoil it."""
        login = Login(mechanism)
        if mechanism:
            secret = self.provider.token() if mechanism == sasl.OAUTHBEARER else PASSWORDS[ALICE]
            login = Login(mechanism, ALICE, secret)
        if listener not in ("SASL", "SESSIONS"):
            login = replace(login, authority=self.authority.pem)
        if listener in ("MUTUAL", "BOTH", "PKCS12", "INLINE"):
            login = replace(login, identity=self.authority.client(f"CN={ALICE}"))
        return replace(login, **changes)

    def connect(self, listener: str, mechanism: str | None = None, **changes: Any) -> Connection:
        return Connection(self.ports[listener], key=self.login(listener, mechanism, **changes))

    def enter(self, listener: str, mechanism: str | None = None, **changes: Any) -> None:
        """Raises an error unless the broker then answers, with that listener's address."""
        with self.connect(listener, mechanism, **changes) as connection:
            (listed,) = connection.call("Metadata", 12, topics=[])["brokers"]
        assert listed["port"] == self.ports[listener]
