"""A broker with further listeners beside its PLAINTEXT one, and the settings that they take."""

import socket
from collections.abc import Mapping
from pathlib import Path

from harness import sasl
from harness.broker import Broker, Kind
from harness.calls import wait_until
from harness.login import jaas
from harness.ports import HOST, free_ports

from security.certificates import STORE_PASSWORD
from security.guarded import LONE, USERS
from security.tokens import AUDIENCE, ISSUER

Settings = dict[str, object]

MECHANISMS = sasl.PLAIN, sasl.SCRAM_256, sasl.SCRAM_512, sasl.OAUTHBEARER
VALIDATOR = "org.apache.kafka.common.security.oauthbearer.OAuthBearerValidatorCallbackHandler"


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


class ManyListeners(Broker):
    def __init__(self, kind: Kind, home: Path, settings: Mapping[str, object] | None = None):
        super().__init__(kind, home, LONE | dict(settings or {}))
        self.ports: dict[str, int] = {}
        self.settings["listener.security.protocol.map"] = "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT"

    def listen(self, name: str, protocol: str, settings: Settings, host: str = HOST) -> None:
        (port,) = free_ports(1)
        self.ports[name] = port
        for setting, entry in [
            ("listeners", f"{name}://{host}:{port}"),
            ("advertised.listeners", f"{name}://{HOST}:{port}"),
            ("listener.security.protocol.map", f"{name}:{protocol}"),
        ]:
            self.settings[setting] = f"{self.settings[setting]},{entry}"
        self.settings |= {f"listener.name.{name.lower()}.{k}": v for k, v in settings.items()}

    def start(self, env: Mapping[str, str] | None = None) -> "ManyListeners":
        """Kafka opens its listeners one after the other."""
        super().start(env)
        if self.kind == "kafka":
            wait_until(lambda: all(map(is_listening, self.ports.values())), "all listeners")
        return self

    def refusal(self, env: Mapping[str, str] | None = None) -> str:
        """What it says when it does not start."""
        self.spawn(env)
        assert self.process

        def has_ended() -> bool:
            assert self.process and not self._lists_itself(), "it has started"
            return self.process.poll() is not None

        wait_until(has_ended, "the refusal", 120, pause=0.05)
        said = self.log.read_text()
        assert self.process.returncode != 0
        assert "panicked" not in said and STORE_PASSWORD not in said
        return said

    def spawn(self, env: Mapping[str, str] | None = None) -> None:
        # Kafka reads keys only from where a system property allows.
        urls = [str(v) for k, v in self.settings.items() if k.endswith("jwks.endpoint.url")]
        allowed = "-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls=" + ",".join(urls)
        super().spawn({"KAFKA_OPTS": allowed, **(env or {})} if self.kind == "kafka" else env)


def plain() -> Settings:
    users = jaas(sasl.PLAIN, **USERS)
    return {"sasl.enabled.mechanisms": sasl.PLAIN, "plain.sasl.jaas.config": users}


def every_mechanism(keys_url: str) -> Settings:
    return plain() | {
        "sasl.enabled.mechanisms": ",".join(MECHANISMS),
        **{f"{each.lower()}.sasl.jaas.config": jaas(each) for each in MECHANISMS[1:]},
        "oauthbearer.sasl.server.callback.handler.class": VALIDATOR,
        "sasl.oauthbearer.jwks.endpoint.url": keys_url,
        "sasl.oauthbearer.expected.issuer": ISSUER,
        "sasl.oauthbearer.expected.audience": AUDIENCE,
    }


def tokens(keys_url: str, **jaas_options: str) -> Settings:
    """OAUTHBEARER alone."""
    own = {
        "sasl.enabled.mechanisms": sasl.OAUTHBEARER,
        "oauthbearer.sasl.jaas.config": jaas(sasl.OAUTHBEARER, **jaas_options),
    }
    usual = every_mechanism(keys_url)
    return {name: value for name, value in usual.items() if "oauthbearer" in name} | own


def pem_keystore(file: Path) -> Settings:
    return {"ssl.keystore.type": "PEM", "ssl.keystore.location": file}


def pem_truststore(file: Path) -> Settings:
    return {"ssl.truststore.type": "PEM", "ssl.truststore.location": file}
