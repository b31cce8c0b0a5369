"""A cluster of three combined nodes, and the faults that strike it."""

import json
import subprocess
from collections.abc import Callable
from functools import partial
from pathlib import Path

from harness.broker import Kind
from harness.cluster import Cluster, Node
from harness.links import Links, between

from benchmark.contender import SETTINGS, Contender
from benchmark.workloads import Fault, Outage, Result


class Trio(Contender):
    def __init__(self, kind: Kind, home: Path, relayed: bool):
        self._cluster = Cluster(kind, home, SETTINGS[kind])
        super().__init__(self._cluster.brokers)
        self._relay = Links(self._cluster) if relayed else None
        if self._relay:
            self._addresses = self._relay.addresses

    def start(self) -> None:
        self._cluster.start()

    def close(self) -> None:
        super().close()
        if self._relay:
            self._relay.close()

    def suffer(self, outage: Outage) -> Result:
        command = self._command("outage", f"-raft-leader={outage.raft_leader}")
        return self._strike_during(command, outage.fault)

    def lose_a_node(self, partitions: int) -> Result:
        """It stays down."""
        return self._strike_during(
            self._command("failover", f"-partitions={partitions}"), Fault.KILL
        )

    def _strike_during(self, command: list[str], fault: Fault) -> Result:
        """The load generator names the victim, and says with a further line that it may return."""
        with subprocess.Popen(command, stdout=subprocess.PIPE) as probe:
            assert probe.stdout
            try:
                if victim := probe.stdout.readline():
                    heal = self._strike(self._cluster[int(victim)], fault)
                    if (output := probe.stdout.readline()) == b"writable\n":
                        heal()
                        output = probe.stdout.read()
            except BaseException:
                probe.kill()
                raise
        if probe.returncode != 0:
            self._fail(f"Outage after {fault.value}")
        result: Result = json.loads(output)
        return result

    def _strike(self, node: Node, fault: Fault) -> Callable[[], object]:
        """Returns what undoes the fault."""
        match fault:
            case Fault.KILL:
                node.kill()
                return node.start
            case Fault.PAUSE:
                node.pause()
                return node.resume
            case Fault.SILENCE:
                assert self._relay
                rules = between(node, [*self._cluster.nodes.values(), None])
                self._relay.impose(rules)
                return partial(self._relay.lift, rules)
