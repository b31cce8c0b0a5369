"""A broker with one listener for clients, on which a connection logs in as its client id."""

import ssl
from collections.abc import Mapping
from pathlib import Path

from harness import calls, sasl
from harness.broker import Broker, Kind
from harness.codes import TRANSACTIONAL_ID_NOT_FOUND
from harness.login import Login, RefusedError, jaas
from harness.share import ONE_STATE_REPLICA
from harness.wire import CLIENT_ID, KEYS, ClosedError, Connection

# Connections that give no client id of their own are the administrator's.
ADMIN, ALICE, BOB = CLIENT_ID, "alice", "bob"
# This client id does not log in.
STRANGER = "stranger"
PASSWORDS = {user: f"password-of-{user}" for user in (ADMIN, ALICE, BOB)}
USERS = {f"user_{user}": password for user, password in PASSWORDS.items()}
# Small internal topics, which one broker can hold.
LONE = {
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.num.partitions": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "share.coordinator.state.topic.num.partitions": 1,
    **ONE_STATE_REPLICA,
}


def as_user(user: str) -> Login:
    return Login(sasl.PLAIN, user, PASSWORDS[user])


class Guarded(Broker):
    def __init__(self, kind: Kind, home: Path, settings: Mapping[str, object] | None = None):
        super().__init__(kind, home, LONE)
        own = jaas(sasl.PLAIN, username=ADMIN, password=PASSWORDS[ADMIN], **USERS)
        self.settings |= {
            "listeners": f"SASL_PLAINTEXT://{self.address},CONTROLLER://{self.controller_address}",
            "advertised.listeners": f"SASL_PLAINTEXT://{self.address}",
            "listener.security.protocol.map": "SASL_PLAINTEXT:SASL_PLAINTEXT,CONTROLLER:PLAINTEXT",
            "inter.broker.listener.name": "SASL_PLAINTEXT",
            "sasl.enabled.mechanisms": f"{sasl.PLAIN},{sasl.SCRAM_256}",
            "sasl.mechanism.inter.broker.protocol": sasl.PLAIN,
            "listener.name.sasl_plaintext.plain.sasl.jaas.config": own,
            "listener.name.sasl_plaintext.scram-sha-256.sasl.jaas.config": jaas(sasl.SCRAM_256),
            # The controller's listener has no login.
            "super.users": f"User:{ADMIN};User:ANONYMOUS",
            **(settings or {}),
        }

    def enter(self, connection: Connection) -> None:
        if connection.client_id != STRANGER:
            as_user(connection.client_id or ADMIN).enter(connection)

    def connect(self, user: str = ADMIN) -> Connection:
        return Connection(self.port, user)

    def spawn(self, env: Mapping[str, str] | None = None) -> None:
        KEYS[self.port] = self
        super().spawn(env)

    def kill(self) -> None:
        KEYS.pop(self.port, None)
        super().kill()

    def _lists_itself(self) -> bool:
        try:
            with Connection(self.port, timeout=5) as connection:
                return bool(connection.call("Metadata", 1, topics=[])["brokers"])
        except (OSError, ClosedError):
            return False


def is_let_in(port: int, login: Login, source: str | None = None) -> bool:
    try:
        with Connection(port, key=login, source=source) as connection:
            return bool(connection.call("Metadata", 12, topics=[])["brokers"])
    except (RefusedError, ClosedError):
        return False


def passes_tls(port: int, login: Login) -> bool:
    """A refused certificate shows as an alert, or as a reset if the request has crossed that."""
    try:
        return is_let_in(port, login)
    except (ssl.SSLError, ConnectionError):
        return False


def wait_for_transactions(caller: calls.Caller) -> None:
    """Kafka sets its transaction coordinator up at the first use."""

    def ready() -> bool:
        found = caller.call("FindCoordinator", 3, key="any", key_type=1)
        listed = caller.call("ListTransactions", 0)
        described = caller.call("DescribeTransactions", 0, transactional_ids=["any"])
        not_found = described["transaction_states"][0]["error_code"] == TRANSACTIONAL_ID_NOT_FOUND
        return not_found and not found["error_code"] and not listed["error_code"]

    calls.wait_until(ready, "the transaction coordinator", 120)
