"""A worker of Kafka Connect in distributed mode, and its REST API."""

import json
import urllib.error
import urllib.request
from collections.abc import Callable
from pathlib import Path
from typing import Any

from applications.process import App
from harness.broker import Service, write_properties
from harness.ports import HOST, free_ports
from harness.probes import DIRECT

STRINGS = "org.apache.kafka.connect.storage.StringConverter"
SETTINGS = {
    "group.id": "workers",
    "config.storage.topic": "connect-configs",
    "offset.storage.topic": "connect-offsets",
    "status.storage.topic": "connect-status",
    "key.converter": STRINGS,
    "value.converter": STRINGS,
    "exactly.once.source.support": "enabled",
    "consumer.isolation.level": "read_committed",
    "plugin.discovery": "service_load",
    # The rest shortens waits.
    "offset.flush.interval.ms": 300,
    "scheduled.rebalance.max.delay.ms": 0,
    "session.timeout.ms": 6000,
    "heartbeat.interval.ms": 300,
    "consumer.session.timeout.ms": 6000,
    "consumer.heartbeat.interval.ms": 300,
}


class Worker:
    def __init__(self, service: Service, home: Path, new_app: Callable[..., App]):
        (port,) = free_ports(1)
        self.id, name = f"{HOST}:{port}", f"worker-{port}"
        own = {"bootstrap.servers": service.address, "listeners": f"http://{self.id}"}
        properties = write_properties(home / f"{name}.properties", SETTINGS | own)
        self.app = new_app(name, "connect-distributed", properties)

    def ask(self, path: str, put: object = None) -> Any:
        """None while the worker is starting or rebalancing, or does not know the path yet."""
        self.app.assert_has_not_died()
        request = urllib.request.Request(
            f"http://{self.id}{path}",
            data=None if put is None else json.dumps(put).encode(),
            headers={"Content-Type": "application/json"},
            method="GET" if put is None else "PUT",
        )
        try:
            with DIRECT.open(request) as response:
                return json.load(response)
        except urllib.error.HTTPError as error:
            assert error.code in (404, 409, 503), error.read()
        except urllib.error.URLError as error:
            assert isinstance(error.reason, ConnectionRefusedError), error
        return None

    def runner_of(self, connector: str) -> str | None:
        """The id of the worker that runs the connector's only task."""
        status = self.ask(f"/connectors/{connector}/status")
        for task in status["tasks"] if status else []:
            assert task["state"] != "FAILED", task["trace"]
            if task["state"] == "RUNNING":
                return str(task["worker_id"])
        return None
