"""Gives each node of a cluster three listeners, all with TLS and a login."""

from collections.abc import Mapping

from clients.tools import run_tool
from harness import sasl
from harness.broker import write_properties
from harness.cluster import Cluster
from harness.login import Login, jaas
from harness.ports import HOST, free_ports

from security.certificates import Authority
from security.guarded import ADMIN, PASSWORDS, USERS
from security.listeners import Settings, pem_keystore, pem_truststore

NODE = "node"
NODE_PASSWORD = "password-of-the-nodes"
LISTENERS = "CLIENT", "INTERNAL", "CONTROLLER"


class SecuredCluster:
    """Without a mechanism, everyone logs in by certificate. Users are valid on every listener."""

    def __init__(self, cluster: Cluster, mechanism: str | None, settings: Mapping[str, object]):
        self.cluster, self._mechanism = cluster, mechanism
        self._authority = Authority(cluster.home / "authority")
        self.ports: dict[int, dict[str, int]] = {}
        for node in cluster.brokers:
            numbers = node.port, *free_ports(1), node.controller_port
            self.ports[node.id] = ports = dict(zip(LISTENERS, numbers, strict=True))
            listed = [f"{name}://{HOST}:{port}" for name, port in ports.items()]
            node.settings |= {
                "listeners": ",".join(listed),
                "advertised.listeners": ",".join(listed[:2]),
                **pem_keystore(self._authority.client(f"CN={NODE}")),
                **self._shared_settings(),
                **settings,
            }

    def login(self, user: str = ADMIN) -> Login:
        if self._mechanism:
            password = NODE_PASSWORD if user == NODE else PASSWORDS[user]
            return Login(self._mechanism, user, password, self._authority.pem)
        return Login(authority=self._authority.pem, identity=self._authority.client(f"CN={user}"))

    def tool(self, line: str) -> str:
        file = write_properties(self.cluster.home / f"{ADMIN}.properties", self.login().java())
        return run_tool(self.cluster.address, f"{line} --command-config {file}")

    def restart(self) -> None:
        """Kills all nodes at once, so that none can learn from another's memory."""
        for node in self.cluster.brokers:
            node.kill()
        self.cluster.start()

    def _shared_settings(self) -> Settings:
        protocol = "SASL_SSL" if self._mechanism else "SSL"
        settings = pem_truststore(self._authority.pem) | {
            "listener.security.protocol.map": ",".join(f"{each}:{protocol}" for each in LISTENERS),
            "inter.broker.listener.name": "INTERNAL",
            "super.users": f"User:{NODE};User:{ADMIN}",
            "offsets.topic.num.partitions": 5,
        }
        if not self._mechanism:
            rules = "RULE:^CN=([^,]*)$/$1/"
            return settings | {"ssl.client.auth": "required", "ssl.principal.mapping.rules": rules}
        if self._mechanism != sasl.PLAIN:
            return settings | self._scram_settings(self._mechanism)
        users = USERS | {f"user_{NODE}": NODE_PASSWORD}
        own = jaas(sasl.PLAIN, username=NODE, password=NODE_PASSWORD, **users)
        return settings | {
            "sasl.enabled.mechanisms": sasl.PLAIN,
            "sasl.mechanism.inter.broker.protocol": sasl.PLAIN,
            "sasl.mechanism.controller.protocol": sasl.PLAIN,
            **{f"listener.name.{each.lower()}.plain.sasl.jaas.config": own for each in LISTENERS},
            "listener.name.client.sasl.enabled.mechanisms": f"{sasl.PLAIN},{sasl.SCRAM_512}",
            "listener.name.client.scram-sha-512.sasl.jaas.config": jaas(sasl.SCRAM_512),
        }

    def _scram_settings(self, mechanism: str) -> Settings:
        """Kafka cannot start with these."""
        own = jaas(mechanism, username=NODE, password=NODE_PASSWORD)
        prefixes = [f"listener.name.{each}.{mechanism}".lower() for each in LISTENERS[1:]]
        return {
            "sasl.enabled.mechanisms": mechanism,
            "sasl.mechanism.inter.broker.protocol": mechanism,
            "sasl.mechanism.controller.protocol": mechanism,
            "sasl.scram.initial.users": ",".join(map(":".join, PASSWORDS.items())),
            **{f"{each}.sasl.jaas.config": own for each in prefixes},
        }
