"""Sends all of a cluster's traffic through a relay that can hold up or slow each link."""

import json
import subprocess
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from harness.cluster import Cluster, Node


class Rule(NamedTuple):
    """For the bytes that flow one way. `None` stands for the clients."""

    source: Node | None
    target: Node | None
    # `None` holds them for as long as the rule does.
    delay_ms: int | None = None


def between(one: Node, others: Iterable[Node | None], delay_ms: int | None = None) -> list[Rule]:
    """Both ways. A host with a dead link still reaches itself."""
    pairs = [((one, other), (other, one)) for other in others if other is not one]
    return [Rule(source, target, delay_ms) for pair in pairs for source, target in pair]


class Links:
    """Must be made before the cluster starts, since it changes the addresses that nodes dial."""

    def __init__(self, cluster: Cluster):
        self._nodes = list(cluster.nodes.values())
        self._rules: list[Rule] = []
        program, source = cluster.home / "relay", Path(__file__).with_name("relay")
        build = ["go", "-C", str(source), "build", "-buildvcs=false", "-o", str(program), "."]
        subprocess.run(build, check=True)
        targets = [f"{node.id}={node.address}" for node in self._nodes]
        targets += [f"{node.id}={node.controller_address}" for node in self._nodes]
        self._process = subprocess.Popen(
            [program, *targets], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        self.addresses = [self._answer() for _ in self._nodes]
        controllers = {node.id: self._answer() for node in self._nodes}
        voters = ",".join(f"{node.id}@{controllers[node.id]}" for node in cluster.controllers)
        for node, address in zip(self._nodes, self.addresses, strict=True):
            advertised = [f"PLAINTEXT://{address}"]
            advertised += [f"CONTROLLER://{controllers[node.id]}"] * node.is_controller
            node.settings["advertised.listeners"] = ",".join(advertised)
            node.settings["controller.quorum.voters"] = voters

    def impose(self, rules: list[Rule]) -> None:
        self._rules += rules
        self._publish()

    def lift(self, rules: list[Rule]) -> None:
        for rule in rules:
            self._rules.remove(rule)
        self._publish()

    def close(self) -> None:
        self._process.kill()
        self._process.wait()

    def _publish(self) -> None:
        def name(node: Node | None) -> str:
            return str(node.id) if node else ""

        pids = {name(node): node.process.pid for node in self._nodes if node.process}
        rules = [
            {"from": name(source), "to": name(target), "hold": ms is None, "delayMs": ms or 0}
            for source, target, ms in self._rules
        ]
        print(json.dumps({"pids": pids, "rules": rules}), file=self._process.stdin, flush=True)
        self._answer()

    def _answer(self) -> str:
        assert self._process.stdout
        line: str = self._process.stdout.readline()
        if not line:
            raise RuntimeError("the relay has ended")
        return line.strip()
