"""Several processes, klamm or Apache Kafka, that form one cluster on loopback."""

import shutil
import signal
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import NamedTuple, TypeVar

from harness import calls
from harness.admin_calls import quorum_request
from harness.broker import Broker, Kind
from harness.freezing import freeze
from harness.schema import Message
from harness.wire import ClosedError, Connection

T = TypeVar("T")

READY_LINE = {"klamm": "klamm is ready", "kafka": "Kafka Server started"}
NO_LEADER = -1


class Partition(NamedTuple):
    leader: int
    leader_epoch: int
    replicas: list[int]
    isr: set[int]


class Node(Broker):
    """One process of a cluster. Changes to `settings` and `env` count from its next start."""

    def __init__(self, kind: Kind, home: Path, id: int, broker: bool, controller: bool):
        super().__init__(kind, home)
        self.id, self.is_broker, self.is_controller = id, broker, controller
        self.env: dict[str, str] = {}
        self.paused = False
        self._log_start = 0
        listeners = {"broker": f"PLAINTEXT://{self.address}"} if broker else {}
        if controller:
            listeners["controller"] = f"CONTROLLER://{self.controller_address}"
        self.settings |= {
            "node.id": id,
            "process.roles": ",".join(listeners),
            "listeners": ",".join(listeners.values()),
        }
        del self.settings["offsets.topic.replication.factor"]
        if not broker:
            del self.settings["advertised.listeners"]

    def __repr__(self) -> str:
        return f"node {self.id}"

    @property
    def is_up(self) -> bool:
        process = self.process  # Another thread may be ending it.
        return process is not None and process.poll() is None and not self.paused

    def spawn(self, env: Mapping[str, str] | None = None) -> None:
        assert self.process is None, f"{self} is running"
        self._log_start = self.log.stat().st_size if self.log.exists() else 0
        self.paused = False
        super().spawn(self.env | dict(env or {}))

    def start(self, env: Mapping[str, str] | None = None) -> "Node":
        self.spawn(env)
        self.wait_until_ready()
        return self

    def output(self) -> str:
        """What the latest start has printed."""
        return self.log.read_bytes()[self._log_start :].decode(errors="replace")

    def is_ready(self) -> bool:
        return READY_LINE[self.kind] in self.output()

    def wait_until_ready(self, seconds: float = 120) -> None:
        assert self.process
        deadline = time.monotonic() + seconds
        while not self.is_ready():
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{self} did not start:\n{self.output()[-4000:]}")
            time.sleep(0.02)

    def wait_for_exit(self, seconds: float = 60) -> int:
        """The exit code of a process that ends by itself."""
        assert self.process
        code = self.process.wait(seconds)
        self.process = None
        return code

    def pause(self) -> None:
        assert self.process
        freeze(self.process)
        self.paused = True

    def resume(self) -> None:
        assert self.process
        self.process.send_signal(signal.SIGCONT)
        self.paused = False

    def wipe(self) -> None:
        """Replaces the disk of a node that is not running."""
        assert self.process is None, f"{self} is running"
        shutil.rmtree(self.data)

    def connect(self) -> Connection:
        return Connection(self.port)


def voters_setting(nodes: Iterable[Node]) -> str:
    return ",".join(f"{node.id}@{node.controller_address}" for node in nodes)


class Cluster:
    """Nodes by id, counted from 1: combined ones, then broker-only, then controller-only ones.

    Nothing runs until `start`, or until a `with` block begins.
    """

    def __init__(
        self,
        kind: Kind,
        home: Path,
        settings: Mapping[str, object] | None = None,
        *,
        combined: int = 3,
        brokers: int = 0,
        controllers: int = 0,
    ):
        self.kind, self.home = kind, home
        self.nodes: dict[int, Node] = {}
        self._settings = dict(settings or {})
        roles = [(True, True)] * combined + [(True, False)] * brokers
        for broker, controller in roles + [(False, True)] * controllers:
            self._new_node(broker, controller)
        if kind == "kafka":
            # klamm does this by default.
            names = "default.replication.factor", "offsets.topic.replication.factor"
            self._settings = dict.fromkeys(names, min(3, len(self.brokers))) | self._settings
        for node in self.nodes.values():
            self._configure(node)

    def __getitem__(self, id: int) -> Node:
        return self.nodes[id]

    def __enter__(self) -> "Cluster":
        try:
            return self.start()
        except BaseException:
            self.close()
            raise

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def brokers(self) -> list[Node]:
        return [node for node in self.nodes.values() if node.is_broker]

    @property
    def controllers(self) -> list[Node]:
        return [node for node in self.nodes.values() if node.is_controller]

    @property
    def address(self) -> str:
        """The value for `bootstrap.servers`."""
        return ",".join(node.address for node in self.brokers)

    @property
    def port(self) -> int:
        """The port of a running broker, if there is one."""
        return (self.live_brokers() or self.brokers)[0].port

    def add(self, broker: bool = True, controller: bool = False) -> Node:
        """A new node, not yet started, that lists every controller so far as a voter."""
        node = self._new_node(broker, controller)
        self._configure(node)
        return node

    def start(self, *nodes: Node) -> "Cluster":
        """Starts these nodes, or all that are down, and waits until every broker knows them."""
        starting = nodes or [node for node in self.nodes.values() if node.process is None]
        for node in starting:
            node.spawn()
        for node in starting:
            node.wait_until_ready()
        self.wait_for_brokers()
        return self

    def close(self) -> None:
        """Kills every node and deletes its data. The logs stay."""
        for node in self.nodes.values():
            node.kill()
        for node in self.nodes.values():
            shutil.rmtree(node.data, ignore_errors=True)

    def live_brokers(self) -> list[Node]:
        return [node for node in self.brokers if node.is_up]

    def connect(self) -> Connection:
        return Connection(self.port)

    def partitions(self, topic: str, asking: Node | None = None) -> list[Partition]:
        with (asking or self).connect() as connection:
            found = calls.describe_topic(connection, topic)["partitions"]
        return [
            Partition(p["leader_id"], p["leader_epoch"], p["replica_nodes"], set(p["isr_nodes"]))
            for p in sorted(found, key=lambda each: each["partition_index"])
        ]

    def partition(self, topic: str, index: int = 0) -> Partition:
        return self.partitions(topic)[index]

    def leader(self, topic: str, index: int = 0) -> Node:
        """Waits until a running broker leads the partition and serves it."""

        def serving() -> Node | None:
            found = self.partitions(topic)
            node = self.nodes.get(found[index].leader) if index < len(found) else None
            if node is None or not node.is_up:
                return None
            with node.connect() as connection:
                return (
                    node if calls.end_offset(connection, calls.Topic(topic), index) >= 0 else None
                )

        return wait_for(serving, f"a leader of {topic}-{index}")

    def quorum(self) -> Message:
        """The metadata partition's part of a DescribeQuorum reply. Empty after an error."""
        with self.connect() as connection:
            reply = connection.call("DescribeQuorum", 2, **quorum_request())
        found = [each for topic in reply["topics"] for each in topic["partitions"]]
        return dict(found[0]) if found and not found[0]["error_code"] else {}

    def raft_leader(self) -> Node:
        """Waits until a running controller leads the quorum."""

        def leading() -> Node | None:
            node = self.nodes.get(self.quorum().get("leader_id", NO_LEADER))
            return node if node and node.is_up else None

        return wait_for(leading, "a Raft leader")

    def wait_for_brokers(self) -> None:
        """Waits until the running brokers list each other, and no other."""

        def listed_by(node: Node) -> set[int]:
            with node.connect() as connection:
                found = connection.call("Metadata", 12, topics=[])["brokers"]
            return {each["node_id"] for each in found}

        live = {node.id for node in self.live_brokers()}
        wait_for(lambda: all(listed_by(self[id]) == live for id in live), f"brokers {live}")

    def wait_for_partitions(
        self, topic: str, holds: Callable[[Partition], object], what: str, seconds: float = 60
    ) -> None:
        """Waits until every running broker says so of every partition of the topic."""

        def agreed() -> bool:
            views = [self.partitions(topic, node) for node in self.live_brokers()]
            return all(view and all(map(holds, view)) for view in views)

        try:
            wait_for(agreed, f"{what} in {topic}", seconds)
        except TimeoutError as error:
            for node in self.live_brokers():
                error.add_note(f"{node} says {self.partitions(topic, node)}")
            raise

    def wait_for_isr(self, topic: str, isr: Iterable[int] | None = None) -> None:
        """Waits until each partition is led from this ISR, by default all of its replicas."""
        wanted = None if isr is None else set(isr)
        self.wait_for_partitions(
            topic,
            lambda each: each.isr == (wanted or set(each.replicas)) and each.leader in each.isr,
            f"the ISR {wanted}" if wanted else "a full ISR",
        )

    def _new_node(self, broker: bool, controller: bool) -> Node:
        id = len(self.nodes) + 1
        self.nodes[id] = Node(self.kind, self.home / f"node-{id}", id, broker, controller)
        return self.nodes[id]

    def _configure(self, node: Node) -> None:
        node.settings |= {"controller.quorum.voters": voters_setting(self.controllers)}
        node.settings |= self._settings


def wait_for(find: Callable[[], T | None], what: str, seconds: float = 60) -> T:
    """The first true value of `find`. A lost connection counts as "not yet"."""
    deadline = time.monotonic() + seconds
    while True:
        failure = None
        try:
            if found := find():
                return found
        except (ConnectionError, ClosedError) as error:
            failure = error
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s for {what}") from failure
        time.sleep(0.02)
