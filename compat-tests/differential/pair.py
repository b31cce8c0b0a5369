"""Two brokers driven in lockstep.

A scenario sees only the oracle's replies, so it takes the same course whatever the subject says.
"""

import contextlib
from collections import deque
from typing import NamedTuple

from harness import calls, transactions
from harness.member import Member
from harness.schema import MalformedError
from harness.wire import CLIENT_ID, ClosedError, Connection

from differential import deliberate, report
from differential.compare import Comparer, Difference

CLOSED = {"outcome": "connection closed"}
NO_REPLY = {"outcome": "no reply"}
PATIENCE = 15


class Step(NamedTuple):
    origin: str
    api: str
    version: int
    request: dict


class Side:
    """A connection to one broker. Losing it is an outcome like any reply, and it reopens."""

    def __init__(self, port, client_id):
        self._open = lambda: Connection(port, client_id, PATIENCE)
        self.connection = self._open()
        self._awaited = 0
        self._lost = deque()

    def send(self, step, request):
        self._awaited += expects_reply(step)
        with contextlib.suppress(ClosedError):  # `receive` reports it.
            self.connection.send(step.api, step.version, **request)

    def receive(self):
        if not self._lost:
            try:
                reply = self.connection.receive()
                self._awaited -= 1
                return reply
            except ClosedError:
                self._reopen(CLOSED)
            except TimeoutError:
                self._reopen(NO_REPLY)
            except MalformedError as error:
                self._reopen({"outcome": f"malformed reply: {error}"})
        return self._lost.popleft()

    def _reopen(self, outcome):
        self._lost.extend([outcome] * self._awaited)
        self._awaited = 0
        self.connection.close()
        self.connection = self._open()


def expects_reply(step):
    return step.api != "Produce" or step.request["acks"] != 0


class Twin:
    """Works like a `Connection`, but asks both brokers and has the pair compare their replies."""

    def __init__(self, pair, ports, client_id):
        self._pair = pair
        self._sides = [Side(port, client_id) for port in ports]
        self._awaited = deque()

    def call(self, api, version, /, **fields):
        self.send(api, version, **fields)
        return self.receive()

    def send(self, api, version, /, **fields):
        step = Step(report.scenario_line(), api, version, fields)
        self._sides[0].send(step, fields)
        self._sides[1].send(step, self._pair.ids.translate(fields))
        self._pair.exercised.add((api, version))
        if expects_reply(step):
            self._awaited.append(step)

    def receive(self):
        step = self._awaited.popleft()
        expected, actual = (side.receive() for side in self._sides)
        self._pair.judge(step, expected, actual)
        return expected

    def expect_held(self):
        """Notes a difference if a broker has answered a request that should still be waiting."""
        held = [side.connection.is_silent_for(0.05) for side in self._sides]
        assert held[0], "the oracle has answered"
        if not held[1]:
            self._pair.failures.append((self._awaited[0], [Difference("held back", *held)]))

    def close(self):
        for side in self._sides:
            side.connection.close()


class Pair:
    """What one scenario works with. Its `call`, `send` and `receive` share one `Twin`."""

    def __init__(self, oracle, subject, ids, prefix, show_replies=False):
        self.brokers = oracle, subject
        self.ids = ids
        ids.match("path", str(oracle.data), str(subject.data))
        self.exercised = set()
        self.failures = []
        self._prefix = prefix
        self._show_replies = show_replies
        self._comparer = Comparer(ids, dict(zip(places(oracle), places(subject), strict=True)))
        self._probes = [Connection(broker.port) for broker in self.brokers]
        self._twins = []
        main = self.connect()
        self.call, self.send, self.receive = main.call, main.send, main.receive
        self.expect_held = main.expect_held

    def name(self, suffix):
        """A topic or group name that no other scenario uses."""
        return f"{self._prefix}-{suffix}"

    def topic(self, suffix="topic", partitions=1, configs=None):
        return calls.create_topic(self, self.name(suffix), partitions, configs)

    def member(self, name, group="group", **options):
        return Member(self.connect(name), self.name(group), name, **options)

    def transactor(self, suffix="id", protocol=2, **options):
        """A producer that has not yet asked for its id."""
        return transactions.Transactor(self, self.name(suffix), protocol, **options)

    def connect(self, client_id=CLIENT_ID):
        self._twins.append(Twin(self, [each.port for each in self.brokers], client_id))
        return self._twins[-1]

    def connect_to_controllers(self):
        self._twins.append(Twin(self, [each.controller_port for each in self.brokers], CLIENT_ID))
        return self._twins[-1]

    def wait_until(self, condition, what):
        """Waits until `condition(connection)` holds on each broker. Nothing here is compared."""
        for probe in self._probes:
            calls.wait_until(lambda probe=probe: condition(probe), what, PATIENCE)

    def judge(self, step, expected, actual):
        if self._show_replies:
            print(f"\n{report.describe_step(step)}\n    -> {report.brief(expected)}", end="")
        assert expected != NO_REPLY, f"the oracle did not answer {report.describe_step(step)}"
        own = [self._without_other_scenarios(step, reply) for reply in (expected, actual)]
        differences = self._comparer.differences(*own)
        if self.brokers[1].kind == "klamm":
            differences = [each for each in differences if not deliberate.excuses(step, each)]
        if differences:
            self.failures.append((step, differences))
        assert actual != NO_REPLY, "giving up, because every later step might wait as long"
        for broker, probe, reply in zip(self.brokers, self._probes, own, strict=True):
            if broker.kind == "kafka":
                settle(probe, step, reply)
        if step.api in ("InitProducerId", "EndTxn") and (id := step.request["transactional_id"]):
            self.wait_until(lambda probe: transactions.is_settled(probe, id), f"markers of {id}")

    def close(self):
        for each in self._twins + self._probes:
            each.close()

    def _without_other_scenarios(self, step, reply):
        if step.api == "ListGroups" and "groups" in reply:
            field, key = "groups", "group_id"
        elif step.api == "Metadata" and not step.request.get("topics") and "topics" in reply:
            field, key = "topics", "name"
        elif step.api == "ElectLeaders" and step.request["topic_partitions"] is None:
            field, key = "replica_election_results", "topic"
        elif step.api == "ListConfigResources" and "config_resources" in reply:
            field, key = "config_resources", "resource_name"
        elif step.api == "ListTransactions" and "transaction_states" in reply:
            field, key = "transaction_states", "transactional_id"
        elif step.api == "DescribeTransactions":
            for state in reply.get("transaction_states", []):
                for topic in state["topics"]:
                    topic["partitions"].sort()  # Kafka lists a hash set.
            return reply
        elif "requested_metrics" in reply:
            return reply | {"requested_metrics": sorted(reply["requested_metrics"])}
        elif step.api == "DescribeLogDirs" and "results" in reply:
            return reply | {"results": [self._own_topics(each) for each in reply["results"]]}
        else:
            return reply
        internal = calls.OFFSETS_TOPIC, transactions.STATE_TOPIC
        kept = (self.name(""), *internal, str(self.brokers[0].settings["node.id"]))
        return reply | {field: [each for each in reply[field] if each[key].startswith(kept)]}

    def _own_topics(self, directory):
        own = [each for each in directory["topics"] if each["name"].startswith(self.name(""))]
        return directory | {"topics": own}


def places(broker):
    return broker.port, broker.controller_port, str(broker.data)


def settle(kafka, step, reply):
    """Waits until Kafka serves a change that it has acknowledged. klamm has to at once."""
    if step.request.get("validate_only") or "outcome" in reply:
        return
    field = {"CreateTopics": "topics", "CreatePartitions": "results", "DeleteTopics": "responses"}
    for result in reply.get(field.get(step.api), []):
        if result["error_code"] == 0:
            name = result["name"]
            calls.wait_until(lambda name=name: has_applied(kafka, step, name), f"topic {name}")


def has_applied(kafka, step, name):
    if step.api == "DeleteTopics":
        return calls.is_gone(kafka, name)
    asked = next(each for each in step.request["topics"] if each["name"] == name)
    count = asked.get("count") or max(asked["num_partitions"], len(asked.get("assignments", [])), 1)
    return calls.is_served(kafka, name, count)
