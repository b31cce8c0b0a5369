"""One way into a listener, for raw connections and in the settings of real clients."""

import ssl
from dataclasses import dataclass
from pathlib import Path

from harness import sasl
from harness.ports import HOST
from harness.wire import KEYS, Connection

MODULES = {
    sasl.PLAIN: "plain.PlainLoginModule",
    sasl.SCRAM_256: "scram.ScramLoginModule",
    sasl.SCRAM_512: "scram.ScramLoginModule",
    sasl.OAUTHBEARER: "oauthbearer.OAuthBearerLoginModule",
}


class RefusedError(Exception):
    def __init__(self, code: int, reason: str | None):
        super().__init__(code, reason)
        self.code, self.reason = code, reason


class Exchange:
    """Begins a SASL login. Each call then sends a token, and returns the answer."""

    def __init__(self, connection: Connection, mechanism: str):
        self._connection = connection
        self.session_lifetime_ms = 0
        reply = connection.call("SaslHandshake", 1, mechanism=mechanism)
        if reply["error_code"]:
            raise RefusedError(reply["error_code"], ",".join(reply["mechanisms"]))

    def __call__(self, token: bytes) -> bytes:
        reply = self._connection.call("SaslAuthenticate", 2, auth_bytes=token)
        if reply["error_code"]:
            raise RefusedError(reply["error_code"], reply["error_message"])
        self.session_lifetime_ms = int(reply["session_lifetime_ms"])
        return bytes(reply["auth_bytes"])


def jaas(mechanism: str, **options: str) -> str:
    """A value for `sasl.jaas.config`."""
    listed = "".join(f' {name}="{value}"' for name, value in options.items())
    return f"org.apache.kafka.common.security.{MODULES[mechanism]} required{listed};"


@dataclass(frozen=True)
class Login:
    """With a `mechanism` it uses SASL, and with an `authority` TLS."""

    mechanism: str | None = None
    user: str = ""
    # A password or a token.
    secret: str = ""
    authority: Path | None = None
    # A PEM file with the client's key and certificate.
    identity: Path | None = None
    tls_version: ssl.TLSVersion | None = None

    @property
    def protocol(self) -> str:
        return ("SASL_" if self.mechanism else "") + ("SSL" if self.authority else "PLAINTEXT")

    def enter(self, connection: Connection) -> None:
        if self.authority:
            context = ssl.create_default_context(cafile=self.authority)
            if self.identity:
                context.load_cert_chain(self.identity)
            if self.tls_version:
                context.minimum_version = context.maximum_version = self.tls_version
            connection.socket = context.wrap_socket(connection.socket, server_hostname=HOST)
        if self.mechanism:
            self.authenticate(connection)

    def authenticate(self, connection: Connection) -> int:
        """Returns the session's lifetime in milliseconds, which is 0 if it has no end."""
        assert self.mechanism
        exchange = Exchange(connection, self.mechanism)
        sasl.converse(exchange, self.mechanism, self.user, self.secret)
        return exchange.session_lifetime_ms

    def librdkafka(self) -> dict[str, str]:
        """The drivers take a token from `sasl.password`."""
        settings = {"security.protocol": self.protocol}
        if self.mechanism:
            settings |= {"sasl.mechanism": self.mechanism, "sasl.username": self.user}
            settings |= {"sasl.password": self.secret}
        if self.authority:
            settings["ssl.ca.location"] = str(self.authority)
        if self.identity:
            settings["ssl.key.location"] = settings["ssl.certificate.location"] = str(self.identity)
        return settings

    def java(self) -> dict[str, str]:
        settings = {"security.protocol": self.protocol}
        if self.mechanism:
            settings["sasl.mechanism"] = self.mechanism
            settings["sasl.jaas.config"] = jaas(
                self.mechanism, username=self.user, password=self.secret
            )
        if self.mechanism == sasl.OAUTHBEARER:
            settings["sasl.login.callback.handler.class"] = "GivenToken"
        if self.authority:
            settings["ssl.truststore.type"] = "PEM"
            settings["ssl.truststore.location"] = str(self.authority)
        if self.identity:
            settings |= {"ssl.keystore.type": "PEM", "ssl.keystore.location": str(self.identity)}
        return settings


def login_at(port: int) -> Login:
    """How clients get into that port, which for most needs nothing."""
    found = KEYS.get(port, Login())
    assert isinstance(found, Login)
    return found
