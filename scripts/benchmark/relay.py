"""Sends all of a cluster's traffic through a relay that can silence one node's link."""

import os
import subprocess

from harness.cluster import Cluster, Node


class Relay:
    """Must be made before the cluster starts, since it changes the addresses that nodes dial."""

    def __init__(self, cluster: Cluster):
        nodes = cluster.nodes.values()
        targets = [f"{node.id}={node.address}" for node in nodes]
        targets += [f"{node.id}={node.controller_address}" for node in nodes]
        self._process = subprocess.Popen(
            [os.environ["RELAY"], *targets],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.addresses = [self._answer() for _ in nodes]
        controllers = {node.id: self._answer() for node in nodes}
        voters = ",".join(f"{id}@{address}" for id, address in controllers.items())
        for node, address in zip(nodes, self.addresses, strict=True):
            node.settings |= {
                "advertised.listeners": f"PLAINTEXT://{address},CONTROLLER://{controllers[node.id]}",
                "controller.quorum.voters": voters,
            }

    def cut(self, node: Node) -> None:
        assert node.process
        self._order(f"{node.id} {node.process.pid}")

    def restore(self) -> None:
        self._order("")

    def close(self) -> None:
        self._process.kill()
        self._process.wait()

    def _order(self, line: str) -> None:
        print(line, file=self._process.stdin, flush=True)
        self._answer()

    def _answer(self) -> str:
        assert self._process.stdout
        line: str = self._process.stdout.readline()
        if not line:
            raise RuntimeError("the relay has ended")
        return line.strip()
