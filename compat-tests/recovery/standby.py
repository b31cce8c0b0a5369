"""Gives a broker a paused mirror with one promoted topic, and checks that all of it is there.

`python -m recovery.standby FILE.tar.xz` stores such a broker's directory for later releases.
"""

import sys
import tempfile
from pathlib import Path

from harness import calls, codes
from harness.broker import Broker
from harness.calls import Topic
from harness.records import batch_of
from harness.transactions import (
    ONE_REPLICA,
    Transactor,
    read_committed,
    wait_for_transaction_coordinators,
)
from harness.wire import Connection
from mirror.mirror import Mirror, commit, values, write

from recovery.everything import pack

SETTINGS = {"offsets.topic.num.partitions": 1}
FOLLOWING, PROMOTED = Topic("following"), Topic("promoted")
THROTTLE = 123_456


def make(source: Broker, target: Broker) -> None:
    with Connection(source.port) as there:
        calls.wait_for_coordinators(there)
        wait_for_transaction_coordinators(there)
        for topic in FOLLOWING, PROMOTED:
            write(there, calls.create_served_topic(there, topic.name), b"first", b"second")
        commit(there, "readers", FOLLOWING, 1)
        Transactor(there, "open").start().write(FOLLOWING, b"undecided")
    mirror = Mirror(target, source, "--throttle", THROTTLE).start()
    mirror.run("promote", "--topics", PROMOTED.name)
    mirror.run("pause")


def check(target: Broker) -> None:
    # The source is gone, and only `create` would use its address.
    mirror = Mirror(target, target)
    status = mirror.status()
    assert (status["paused"], status["throttle"]) == (True, THROTTLE)
    assert {it["name"]: it["stage"] for it in status["topics"]} == {
        FOLLOWING.name: "following",
        PROMOTED.name: "promoted",
    }
    with Connection(target.port) as here:
        calls.wait_for_coordinators(here)
        assert calls.committed(here, "readers") == {(FOLLOWING.name, 0): 1}
        assert values(here, FOLLOWING.name) == {0: b"first", 1: b"second", 2: b"undecided"}
        refusal = calls.produce(here, FOLLOWING, batch_of(b"early"))
        assert refusal["error_code"] == codes.POLICY_VIOLATION
        mirror.run("promote", "--force", "--yes")
        for topic in FOLLOWING, PROMOTED:
            write(here, topic, b"third")
            visible = [it["value"] for it in read_committed(here, topic)]
            assert visible == [b"first", b"second", b"third"]


def store(archive: Path) -> None:
    with tempfile.TemporaryDirectory() as home:
        source = Broker("klamm", Path(home) / "source", ONE_REPLICA)
        with source, Broker("klamm", Path(home) / "target", SETTINGS) as target:
            make(source, target)
        pack(target, archive)


if __name__ == "__main__":
    store(Path(sys.argv[1]))
