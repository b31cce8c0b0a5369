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

    def stop(self) -> None:
        super().stop()
        if self._relay:
            self._relay.close()

    def suffer(self, outage: Outage) -> Result:
        """The load generator names the victim, and says when its partition is writable again."""
        command = self._command("outage", f"-raft-leader={outage.raft_leader}")
        with subprocess.Popen(command, stdout=subprocess.PIPE) as probe:
            assert probe.stdout
            try:
                if victim := probe.stdout.readline():
                    heal = self._strike(self._cluster[int(victim)], outage.fault)
                    if probe.stdout.readline():
                        heal()
                output = probe.stdout.read()
            except BaseException:
                probe.kill()
                raise
        if probe.returncode != 0:
            self._fail(outage.title)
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
