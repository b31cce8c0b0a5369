"""A broker with ACLs, and a listener for each way to log in."""

from collections.abc import Mapping
from pathlib import Path

from harness import sasl
from harness.acl_calls import AUTHORIZER
from harness.broker import write_properties
from harness.login import Login
from harness.ports import HOST
from security.certificates import Authority
from security.guarded import ADMIN, PASSWORDS
from security.listeners import ManyListeners, every_mechanism, pem_keystore, pem_truststore
from security.tokens import Provider

from cli.command import Klamm
from cli.witness import Witness


class Secured(ManyListeners):
    """Beside SASL and MUTUAL it has a plaintext listener, on which anyone may do anything."""

    def __init__(self, home: Path, settings: Mapping[str, object] | None = None):
        users = f"User:{ADMIN};User:ANONYMOUS"
        acls = AUTHORIZER | {"super.users": users}
        super().__init__("klamm", home, acls | dict(settings or {}))
        self.home = home
        self.authority, self.provider = Authority(home / "authority"), Provider(home / "provider")
        keys = pem_keystore(self.authority.client("CN=broker"))
        mutual = {"ssl.client.auth": "required", "ssl.principal.mapping.rules": "RULE:CN=(.*)/$1/"}
        self.listen("MUTUAL", "SSL", keys | pem_truststore(self.authority.pem) | mutual)
        self.listen("SASL", "SASL_SSL", keys | every_mechanism(self.provider.file.as_uri()))

    def klamm(self, listener: str, properties: Mapping[str, object]) -> Klamm:
        file = self.home / f"client-{len(list(self.home.iterdir()))}.properties"
        write_properties(file, properties)
        return Klamm(f"{HOST}:{self.ports[listener]}", "--command-config", file)

    def as_user(self, user: str, password: str = "", mechanism: str = sasl.PLAIN) -> Klamm:
        login = Login(mechanism, user, password or PASSWORDS[user], self.authority.pem)
        return self.klamm("SASL", login.java())

    def witness(self) -> Witness:
        return Witness(self.address)
