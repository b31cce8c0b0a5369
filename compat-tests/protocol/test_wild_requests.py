"""Well-formed requests full of extreme values. The broker must answer or hang up, and live on."""

import contextlib
import random
import socket
import struct

import pytest
from differential.ids import UNKNOWN_ID
from differential.versions import VERSIONS
from harness.admin_calls import METADATA_TOPIC
from harness.calls import create_topic, produce, stored_values
from harness.ports import HOST
from harness.records import batch_of
from harness.schema import NO_ID, NUMBERS, schema
from harness.wire import ClosedError, Connection

pytestmark = pytest.mark.klamm_only

# Few enough that requests meet each other's topics, groups and members.
WORDS = ["a", "a", "a", "b", "b", "", "1", "__consumer_offsets", "\n\x1b[2J", "é" * 200]
WORDS += [METADATA_TOPIC, "min.insync.replicas", "leader.replication.throttled.rate"]
LONGEST = "x" * 32767
# A topic that no wild request names.
CANARY = "canary"
# For as long as the request says.
MAY_WAIT = {"Fetch", "JoinGroup", "SyncGroup", "AddRaftVoter", "ShareFetch"}


class Wild:
    def __init__(self, seed, own_port):
        self.random = random.Random(seed)
        self.learnt = {"member_id": [""], "topic_id": [NO_ID], "session_id": [0]}
        # A broker may dial the address of a new voter, so it is always one of the test's own.
        self.fixed = {"host": HOST, "port": own_port}

    def request(self, api, version):
        self.version = version
        return self.struct(schema(f"{api}Request", version).fields)

    def learn(self, reply):
        if reply.get("name") == CANARY:
            return
        for name, value in reply.items():
            if name in self.learnt and value:
                self.learnt[name] = [*self.learnt[name][-4:], value]
            for each in value if isinstance(value, list) else []:
                if isinstance(each, dict):
                    self.learn(each)

    def struct(self, fields):
        present = (each for each in fields if self.version in each.versions)
        return {each.name: self.value(each, each.type) for each in present}

    def value(self, field, kind):
        pick, chance = self.random.choice, self.random.random()
        if field.name in self.fixed:
            return self.fixed[field.name]
        if kind == field.type and self.version in field.nullable and chance < 0.3:
            return None
        if field.name in self.learnt and (kind == "uuid" or chance < 0.7):
            return pick([field.absent(), *self.learnt[field.name]])
        if kind.startswith("[]"):
            return [self.value(field, kind[2:]) for _ in range(pick([0, 1, 1, 1, 2, 3]))]
        if kind == "bool":
            return chance < 0.5
        if kind in NUMBERS:
            largest = 2 ** (8 * struct.calcsize(NUMBERS[kind]) - 1) - 1
            return pick([-1, -1, 0, 0, 0, 1, 1, 2, 3, 20, -2, largest, -largest - 1])
        if kind == "string":
            return LONGEST if chance > 0.98 else pick(WORDS)
        if kind in ("bytes", "records"):
            return pick([b"", self.random.randbytes(70), bytes(batch_of(b"value"))])
        return pick([NO_ID, UNKNOWN_ID]) if kind == "uuid" else self.struct(field.fields)


@pytest.fixture
def refusing_port():
    with socket.socket() as held:
        held.bind((HOST, 0))
        yield held.getsockname()[1]


def send_wild_requests(broker, wild, count):
    """Returns the APIs that gave an answer."""
    answered = set()
    for _ in range(count):
        api = wild.random.choice(list(VERSIONS))
        version = wild.random.choice(VERSIONS[api])
        request = wild.request(api, version)
        if api == "Produce":
            request["acks"] = request["acks"] or 1
        with Connection(broker.port) as connection, contextlib.suppress(ClosedError):
            connection.send(api, version, **request)
            if api not in MAY_WAIT or not connection.is_silent_for(0.05):
                wild.learn(connection.receive())
                answered.add(api)
    return answered


def test_nothing_panics_and_all_that_was_stored_loads_again(new_broker, full, refusing_port):
    broker = new_broker({"group.min.session.timeout.ms": 0}).start()
    with Connection(broker.port) as connection:
        canary = create_topic(connection, CANARY)
        produce(connection, canary, batch_of(b"unharmed"))

    for seed in range(20 if full else 2):
        print(f"seed {seed}")
        assert send_wild_requests(broker, Wild(seed, refusing_port), 5000) == set(VERSIONS)
        assert broker.stop() == 0
        log = broker.log.read_text()
        assert "panicked" not in log and "cannot answer" not in log and "\x1b" not in log
        with Connection(broker.start().port) as connection:
            assert connection.call("ListGroups", 4)["error_code"] == 0
            assert stored_values(connection, canary) == [b"unharmed"]
