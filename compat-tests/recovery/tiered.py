"""Gives a broker a topic that is in its bucket alone, and checks that all of it is there.

`python -m recovery.tiered FILE.tar.xz` stores its directory and bucket for later releases.
"""

import sys
import tempfile
from pathlib import Path

from cli.command import Klamm
from harness import calls
from harness.broker import Broker
from harness.calls import Topic
from harness.records import YESTERDAY, Record
from harness.transactions import ONE_REPLICA, Transactor, wait_for_transaction_coordinators
from harness.wire import Connection
from tiering.tiers import COLD, consume, wait_until_cold, write

from recovery.everything import pack

TOPIC = Topic("orders")


def configure(broker: Broker) -> Broker:
    broker.settings |= ONE_REPLICA | {
        "log.dirs": broker.data / "log",
        "remote.log.storage.url": f"file://{broker.data}/bucket",
        "log.retention.check.interval.ms": 100,
        "offsets.topic.num.partitions": 1,
        "transaction.state.log.num.partitions": 1,
    }
    return broker


def make(broker: Broker) -> None:
    with Connection(broker.port) as caller:
        calls.wait_for_coordinators(caller)
        wait_for_transaction_coordinators(caller)
        calls.create_served_topic(caller, TOPIC.name, 1, COLD | {"retention.ms": "-1"})
        write(caller, TOPIC, [Record(b"plain", timestamp=YESTERDAY)])
        producer = Transactor(caller, "id").start()
        for value, outcome in (b"aborted", False), (b"committed", True):
            producer.write(TOPIC, value)
            producer.finish(outcome)
        caller.call("OffsetCommit", 8, **calls.commit_request("readers", TOPIC, {0: 1}))
        Klamm(broker.address).run("storage", "sync")
        wait_until_cold(caller, TOPIC)


def check(broker: Broker) -> None:
    assert consume(broker.address, TOPIC.name) == [[b"plain", b"committed"]]
    with Connection(broker.port) as caller:
        calls.wait_for_coordinators(caller)
        assert calls.list_offset(caller, TOPIC, calls.EARLIEST_LOCAL)["offset"] == 5
        assert calls.list_offset(caller, TOPIC, 0)["offset"] == 0
        assert calls.committed(caller, "readers") == {(TOPIC.name, 0): 1}


def store(archive: Path) -> None:
    with tempfile.TemporaryDirectory() as home:
        with configure(Broker("klamm", Path(home))) as broker:
            make(broker)
        pack(broker, archive)


if __name__ == "__main__":
    store(Path(sys.argv[1]))
