"""Reads the audit log of a broker that logs as JSON."""

import json

from harness.broker import Broker
from harness.cluster import wait_for
from harness.schema import Message

FLAGS = ["--log-format", "json", "--log-level", "error"]


def events(broker: Broker, **wanted: str) -> list[Message]:
    """Fails at any line of the log that is not JSON."""
    lines = map(json.loads, broker.log.read_text().split("\n")[:-1])
    wanted = {"message": "audit"} | wanted
    return [each for each in lines if wanted.items() <= each.items()]


def wait_for_event(broker: Broker, **wanted: str) -> Message:
    try:
        return wait_for(lambda: events(broker, **wanted), f"the event {wanted}", 10)[-1]
    except TimeoutError as error:
        error.add_note(f"the last events are {events(broker)[-5:]}")
        raise
