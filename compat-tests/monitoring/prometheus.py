"""A real Prometheus on the files in `grafana/`, and its `promtool`."""

import functools
import json
import re
import shutil
import subprocess
import urllib.error
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from harness.broker import ROOT, Broker
from harness.cluster import wait_for
from harness.ports import HOST, free_ports
from harness.probes import DIRECT

GRAFANA = ROOT / "grafana"
MANUAL = ROOT / "docs/monitoring.md"


@functools.cache
def program(package: str, name: str) -> Path:
    prepare = Path(__file__).with_name("prepare")
    return Path(subprocess.check_output([prepare, package, name], text=True).strip(), name)


# promtool's exit code for a page that is valid, but breaks a convention for names.
LINT = 3


def promtool(*arguments: str | Path, stdin: str = "", may_have_lint: bool = False) -> None:
    command = [program("prometheus", "promtool"), *arguments]
    done = subprocess.run(command, input=stdin.encode(), capture_output=True)
    accepted = (0, LINT) if may_have_lint else (0,)
    assert done.returncode in accepted, (done.stdout + done.stderr).decode()


class Prometheus:
    """Only the targets and the intervals differ from what users get."""

    def __init__(self, home: Path, nodes: Iterable[Broker]):
        self.home = home
        self.address = f"{HOST}:{free_ports(1)[0]}"
        targets = json.dumps([f"{HOST}:{node.http_port}" for node in nodes])
        config = (GRAFANA / "prometheus.yml").read_text()
        config, replaced = re.subn(r"targets: \[.*\]", f"targets: {targets}", config)
        assert replaced == 1
        # The interval is also the timeout, which must leave room to wait for a silent peer.
        (home / "prometheus.yml").write_text(config.replace("15s", "3s"))
        shutil.copy(GRAFANA / "alerts.yml", home)

    def __enter__(self) -> "Prometheus":
        command = [str(program("prometheus", "prometheus")), f"--web.listen-address={self.address}"]
        flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=data"]
        with (self.home / "prometheus.log").open("wb") as log:
            self.process = subprocess.Popen([*command, *flags], cwd=self.home, stderr=log)
        try:
            wait_for(self._is_ready, "Prometheus")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.wait()

    def api(self, path: str, **parameters: str) -> Any:
        url = f"http://{self.address}/api/v1/{path}?{urlencode(parameters)}"
        with DIRECT.open(url, timeout=60) as reply:
            return json.load(reply)["data"]

    def query(self, query: str) -> list[tuple[dict[str, str], float]]:
        found = self.api("query", query=query)["result"]
        return [(each["metric"], float(each["value"][1])) for each in found]

    def values(self, query: str) -> list[float]:
        return [value for _, value in self.query(query)]

    def alerts(self, selector: str) -> dict[str, dict[str, str]]:
        """The labels of one instance of each alert."""
        return {labels["alertname"]: labels for labels, _ in self.query(f"ALERTS{{{selector}}}")}

    def _is_ready(self) -> bool:
        assert self.process.poll() is None, (self.home / "prometheus.log").read_text()
        try:
            return bool(self.query("vector(1)"))
        except urllib.error.URLError:
            return False
