"""The broker's CPU time for one login by each mechanism: connect, log in, make one call, close."""

import os
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

from harness import sasl
from harness.broker import Kind
from harness.login import Login
from harness.token_calls import TOKEN_KEY, TokenLogin, create_token
from harness.wire import Connection, Key
from security.certificates import Authority, rsa_key
from security.guarded import ALICE, PASSWORDS
from security.kerberos.initiator import TicketLogin
from security.kerberos.kdc import SERVICE, Kdc
from security.listeners import ManyListeners, pem_keystore, pem_truststore
from security.tokens import Provider

from benchmark.contender import cpu_seconds
from benchmark.rounds import Rounds, say
from benchmark.workloads import LOGIN_LABELS, Plan
from security import listeners

# Kafka's JIT compiler needs this many times as many logins as a round has.
WARM_UP_ROUNDS: dict[Kind, int] = {"klamm": 1, "kafka": 8}


class Site:
    """A broker with a listener for each mechanism."""

    def __init__(self, kind: Kind, home: Path, kdc: Kdc, provider: Provider):
        self._kdc, self._provider = kdc, provider
        self._authority = Authority(home / "authority")
        self.broker = ManyListeners(kind, home, TOKEN_KEY | {"sasl.kerberos.service.name": "kafka"})
        self.broker.listen(
            "SASL", "SASL_PLAINTEXT", listeners.every_mechanism(provider.file.as_uri())
        )
        self.broker.listen(
            "KERBEROS", "SASL_PLAINTEXT", {"gssapi.sasl.jaas.config": kdc.jaas(SERVICE)}
        )
        own = self._authority.issue("CN=broker", rsa_key()).pem(home / "broker.pem")
        stores = pem_keystore(own) | pem_truststore(self._authority.pem)
        self.broker.listen("MUTUAL", "SSL", stores | {"ssl.client.auth": "required"})
        self._ways_in: dict[str, tuple[str, Key]] = {}

    def start(self) -> None:
        self.broker.start({"JAVA_TOOL_OPTIONS": f"-Djava.security.krb5.conf={self._kdc.conf}"})
        with Connection(self.broker.port) as admin:
            for mechanism in sasl.HASHES:
                sasl.add_user(admin, ALICE, mechanism, PASSWORDS[ALICE])
        for mechanism in sasl.PLAIN, *sasl.HASHES:
            self._ways_in[mechanism] = "SASL", Login(mechanism, ALICE, PASSWORDS[ALICE])
        with self._connect(sasl.PLAIN) as alice:
            token = create_token(alice)
        certified = Login(authority=self._authority.pem, identity=self._authority.client("CN=a"))
        self._ways_in |= {
            sasl.OAUTHBEARER: ("SASL", Login(sasl.OAUTHBEARER, ALICE, self._provider.token())),
            "GSSAPI": ("KERBEROS", TicketLogin(self._kdc.kinit(ALICE))),
            "delegation token": ("SASL", TokenLogin(token)),
            "certificate": ("MUTUAL", certified),
        }

    def micros_per_login(self, way_in: str, count: int) -> float:
        before = self._cpu_seconds()
        for _ in range(count):
            with self._connect(way_in) as connection:
                assert connection.call("Metadata", 12, topics=[])["brokers"]
        return (self._cpu_seconds() - before) * 1e6 / count

    def _connect(self, way_in: str) -> Connection:
        listener, key = self._ways_in[way_in]
        return Connection(self.broker.ports[listener], key=key)

    def _cpu_seconds(self) -> float:
        assert self.broker.process
        return cpu_seconds(self.broker.process.pid)


def play_logins(rounds: Rounds, home: Path, plan: Plan) -> None:
    with ExitStack() as cleanup:
        kdc = cleanup.enter_context(Kdc(home / "kdc"))
        cleanup.enter_context(patch.dict(os.environ, KRB5_CONFIG=str(kdc.conf)))
        kdc.add(SERVICE)
        kdc.add(ALICE)
        provider = Provider(home / "provider")
        sites = {kind: Site(kind, home / kind, kdc, provider) for kind in rounds.outcomes}
        for kind, site in sites.items():
            cleanup.callback(site.broker.kill)
            site.start()
            say(f"Warming up {kind}")
            for way_in in [*LOGIN_LABELS] * WARM_UP_ROUNDS[kind]:
                site.micros_per_login(way_in, plan.logins)
        for number in range(rounds.count):
            for kind in reversed(sites) if number % 2 else sites:
                rounds.announce(number, "Logins", kind)
                for way_in, label in LOGIN_LABELS.items():
                    micros = sites[kind].micros_per_login(way_in, plan.logins)
                    rounds.outcomes[kind][number].add({label: micros})
