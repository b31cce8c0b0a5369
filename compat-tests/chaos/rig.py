"""A cluster whose processes, links, disks and clocks can all be made to fail."""

import signal
import time
from collections.abc import Mapping
from pathlib import Path
from random import Random

from durability.disk import Disk, build_shim
from harness.broker import Kind
from harness.cluster import Cluster, Node, wait_for
from harness.links import Links
from harness.ports import HOST
from harness.probes import get

from chaos.clock import Clock

RECOVERY_SECONDS = 120
SETTINGS = {
    "offsets.topic.num.partitions": 4,
    "transaction.state.log.num.partitions": 4,
    "share.coordinator.state.topic.num.partitions": 4,
    "log.retention.check.interval.ms": 200,
    "log.cleaner.backoff.ms": 200,
    "log.segment.delete.delay.ms": 500,
    "balancer.delay.ms": 2000,
    "leader.imbalance.check.interval.seconds": 3,
    "replica.lag.time.max.ms": 4000,
    "group.consumer.heartbeat.interval.ms": 500,
    "group.consumer.min.heartbeat.interval.ms": 500,
    "group.consumer.session.timeout.ms": 6000,
    "group.consumer.min.session.timeout.ms": 6000,
    "group.share.heartbeat.interval.ms": 500,
    "group.share.min.heartbeat.interval.ms": 500,
    "group.share.session.timeout.ms": 6000,
    "group.share.min.session.timeout.ms": 6000,
    "group.share.min.record.lock.duration.ms": 1000,
}


class Rig:
    """Three combined nodes and a broker. It is what clients connect to."""

    kind: Kind = "klamm"

    def __init__(self, home: Path, random: Random, settings: Mapping[str, object]):
        self.random = random
        self.cluster = Cluster("klamm", home, {**SETTINGS, **settings}, combined=3, brokers=1)
        self.nodes = list(self.cluster.nodes.values())
        self.links = Links(self.cluster)
        self.address = ",".join(self.links.addresses)
        self.disks: dict[Node, Disk] = {}
        self.clocks: dict[Node, Clock] = {}
        # The topics that clients use at present.
        self.topics: list[str] = []
        # Damage may lie unnoticed for long, so it all goes to one node until that is wiped.
        self.rotting: Node | None = None
        shim = build_shim(home)
        for node in self.nodes:
            disk = self.disks[node] = Disk(node.log.parent, shim, random)
            node.data = node.settings["log.dirs"] = disk.root / "data"
            clock = self.clocks[node] = Clock(node.log.parent)
            node.env = disk.env() | clock.env() | {"LD_PRELOAD": f"{shim}:{clock.shim}"}

    @property
    def port(self) -> int:
        return self.cluster.port

    def close(self) -> None:
        for node in self.nodes:
            node.kill()
        self.links.close()

    def cut_power(self, *nodes: Node) -> None:
        """To all of them at one moment."""
        for process in (node.process for node in nodes if node.process):
            process.send_signal(signal.SIGKILL)
        for node in nodes:
            node.kill()
            self.disks[node].lose_power()

    def recover(self) -> None:
        """Starts the nodes that are down, and waits until all is in sync again."""
        for node in self.nodes:
            if node.process is None:
                node.spawn()
        try:
            wait_for(lambda: not self._shortcoming(), "the cluster to recover", RECOVERY_SECONDS)
        except TimeoutError as error:
            error.add_note(self._shortcoming())
            raise

    def panics(self) -> list[Node]:
        return [node for node in self.nodes if b"panicked" in node.log.read_bytes()]

    def _shortcoming(self) -> str:
        time.sleep(0.1)
        for node in self.nodes:
            assert node.is_up, f"{node} has ended, {node.process}:\n{node.output()[-2000:]}"
            try:
                get(f"{HOST}:{node.http_port}", "/readyz")
            except OSError as error:
                return f"{node} is not ready: {error}"
        for node in self.nodes:
            with node.connect() as connection:
                reply = connection.call("Metadata", 12, topics=None)
            if len(reply["brokers"]) < len(self.nodes):
                return f"{node} lists only {reply['brokers']}"
            for topic in reply["topics"]:
                for each in topic["partitions"]:
                    if each["leader_id"] < 0 or {*each["isr_nodes"]} != {*each["replica_nodes"]}:
                        return f"{node} says of {topic['name']}: {each}"
        voters = self.cluster.quorum().get("current_voters", [])
        return "" if len(voters) == len(self.cluster.controllers) else f"the voters are {voters}"
