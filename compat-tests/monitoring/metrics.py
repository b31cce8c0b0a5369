"""Reads a node's `/metrics`."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from harness.broker import Broker
from harness.ports import HOST
from harness.probes import DIRECT

SAMPLE = re.compile(r"(\w+)(?:\{(.*)\})? (\S+)")
LABEL = re.compile(r'(\w+)="((?:[^"\\]|\\.)*)"')


class Sample(NamedTuple):
    name: str
    labels: dict[str, str]
    value: float


class Scrape:
    """The pages of several nodes, read one after the other."""

    def __init__(self, nodes: Iterable[Broker]):
        self.pages = [_page(node) for node in nodes]
        self.lines = [line for page in self.pages for line in page.split("\n") if line]
        self.samples = [_sample(line) for line in self.lines if not line.startswith("#")]

    def find(self, name: str | None = None, /, **labels: object) -> list[Sample]:
        wanted = {key: str(value) for key, value in labels.items()}.items()
        named = (each for each in self.samples if name in (None, each.name))
        return [each for each in named if wanted <= each.labels.items()]

    def values(self, name: str, /, **labels: object) -> list[float]:
        return [each.value for each in self.find(name, **labels)]

    def total(self, name: str, /, **labels: object) -> float:
        found = self.values(name, **labels)
        assert found, f"there is no {name} with {labels}"
        return sum(found)

    def by(self, label: str, name: str, /, **labels: object) -> dict[str, float]:
        found = self.find(name, **labels)
        values = {each.labels[label]: each.value for each in found}
        assert len(values) == len(found), found
        return values

    def comments(self, word: str) -> dict[str, str]:
        """The text of each family's HELP or TYPE line."""
        lines = (line.split(" ", 3) for line in self.lines if line.startswith(f"# {word} "))
        return {name: text for _, _, name, text in lines}


def _page(node: Broker) -> str:
    with DIRECT.open(f"http://{HOST}:{node.http_port}/metrics", timeout=60) as reply:
        return str(reply.read().decode())


def _sample(line: str) -> Sample:
    match = SAMPLE.fullmatch(line)
    assert match, line
    labels = {name: _unescape(value) for name, value in LABEL.findall(match[2] or "")}
    return Sample(match[1], labels, float(match[3]))


def _unescape(value: str) -> str:
    return re.sub(r"\\(.)", lambda match: "\n" if match[1] == "n" else match[1], value)
