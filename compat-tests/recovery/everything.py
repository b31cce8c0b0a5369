"""Gives a broker every kind of state that it can store, and checks that all of it is there.

`python -m recovery.everything FILE.tar.xz` stores such a broker's directories for later releases.
"""

import sys
import tarfile
import tempfile
from pathlib import Path

from cli.command import Klamm
from harness import admin_calls, calls, storage_calls, transactions
from harness.acl_calls import AUTHORIZER
from harness.broker import Broker
from harness.calls import Caller, Topic
from harness.member import Member, sync_all
from harness.records import CODECS, Batch, Record
from harness.schema import Message
from harness.transactions import ABORT, COMMIT, Transactor, codes
from harness.wire import Connection
from lifecycle.settings import EAGER

from recovery.tools import by_offset

SETTINGS = {
    "log.retention.ms": -1,
    "log.cleaner.backoff.ms": 100,
    "log.extent.threshold.bytes": 2000,
    "offsets.topic.num.partitions": 2,
    "transaction.state.log.num.partitions": 2,
    **AUTHORIZER,
    "super.users": "User:ANONYMOUS",
}
PLAIN, TABLE, LEDGER = Topic("plain"), Topic("table"), Topic("ledger")
# Enough for a checkpoint and a time index. Every tenth goes to an extent.
BATCHES, START, FIRST_TIME = 300, 7, 1_700_000_000_000
SETTINGS_AT_RUN_TIME = [
    (admin_calls.TOPIC, "plain", "max.message.bytes", "5000000"),
    (admin_calls.BROKER, "1", "log.flush.interval.ms", "1234"),
    (admin_calls.BROKER, "", "log.segment.delete.delay.ms", "4321"),
    (admin_calls.GROUP, "modern", "consumer.session.timeout.ms", "50000"),
]
ALICE = [{"entity_type": "user", "entity_name": "alice"}]


def configure(broker: Broker) -> Broker:
    broker.settings |= SETTINGS | {"log.dirs": f"{broker.data / 'a'},{broker.data / 'b'}"}
    return broker


def _value(offset: int) -> bytes:
    return b"%d " % offset * (1000 if offset % 10 == 0 else 3)


def _plain_batch(offset: int) -> Batch:
    codec = "none" if offset % 10 == 0 else list(CODECS)[offset % len(CODECS)]
    record = Record(_value(offset), timestamp=FIRST_TIME + offset)
    return Batch([record], codec, producer_id=999, producer_epoch=0, base_sequence=offset)


def make(broker: Broker) -> None:
    with Connection(broker.port) as connection:
        calls.wait_for_coordinators(connection)
        transactions.wait_for_transaction_coordinators(connection)
        _make_records(connection)
        _make_transactions(connection)
        _make_groups(connection)
        here = storage_calls.placement(connection, "plain")[0]
        there = here.with_name("b" if here.name == "a" else "a")
        assert storage_calls.move_replica(connection, there, "plain") == 0
        calls.wait_until(lambda: storage_calls.placement(connection, "plain")[0] == there, "a move")
        # Enough changes for a snapshot of the metadata.
        for number in range(1100):
            admin_calls.set_config(connection, admin_calls.TOPIC, "table", "flush.ms", str(number))
        for setting in SETTINGS_AT_RUN_TIME:
            admin_calls.set_config(connection, *setting)
        quota = {"entity": ALICE, "ops": [{"key": "producer_byte_rate", "value": 1e6}]}
        assert codes(connection.call("AlterClientQuotas", 1, entries=[quota])) == {0}
    Klamm(broker.address).run("user", "set", "alice", input=b"a password\n")
    Klamm(broker.address).run(
        "acl", "allow", "--principal=User:alice", "--operation=read", "--topic=plain"
    )


def _make_records(caller: Caller) -> None:
    for topic, configs in [(PLAIN, {}), (TABLE, EAGER), (LEDGER, {})]:
        calls.create_topic(caller, topic.name, configs=configs)
    for offset in range(BATCHES):
        assert calls.produce(caller, PLAIN, _plain_batch(offset))["base_offset"] == offset
    assert storage_calls.delete_records(caller, PLAIN, START)["error_code"] == 0
    for key, value in [(b"a", b"old"), (b"b", b"doomed"), (b"a", b"new"), (b"b", None)]:
        assert calls.produce(caller, TABLE, Batch([Record(value, key)]))["error_code"] == 0
    calls.wait_until(lambda: len(by_offset(caller, TABLE)) == 2, "compaction")


def _make_transactions(caller: Caller) -> None:
    for name, outcome in [("committed", COMMIT), ("aborted", ABORT), ("open", None)]:
        producer = Transactor(caller, name, timeout_ms=900_000).start()
        producer.write(LEDGER, name.encode())
        producer.stage(name, PLAIN, {0: 42})
        if outcome is not None:
            producer.finish(outcome)


def _make_groups(caller: Caller) -> None:
    member = Member(caller, "classic", "one", instance_id="static", session_timeout_ms=1_800_000)
    assert member.join()["error_code"] == 0
    sync_all([member])
    assert codes(member.commit(PLAIN, 11)) == {0}
    joining: Message = {"group_id": "modern", "member_id": "two", "rebalance_timeout_ms": 60_000}
    joining |= {"subscribed_topic_names": ["plain"], "topic_partitions": []}
    assert caller.call("ConsumerGroupHeartbeat", 1, **joining)["error_code"] == 0


def check(broker: Broker) -> None:
    """It ends the open transaction, and so can be done once."""
    with Connection(broker.port) as connection:
        calls.wait_for_coordinators(connection)
        transactions.wait_for_transaction_coordinators(connection)
        _check_records(connection)
        _check_transactions(connection)
        assert calls.committed(connection, "classic") == {("plain", 0): 11}
        (member,) = calls.describe_group(connection, "classic")["members"]
        assert member["group_instance_id"] == "static"
        (group,) = connection.call("ConsumerGroupDescribe", 0, group_ids=["modern"])["groups"]
        assert [each["subscribed_topic_names"] for each in group["members"]] == [["plain"]]
        for kind, name, setting, value in SETTINGS_AT_RUN_TIME:
            assert admin_calls.configs(connection, kind, name)[setting] == value
        assert admin_calls.configs(connection, admin_calls.TOPIC, "table")["flush.ms"] == "1099"
        (quota,) = connection.call("DescribeClientQuotas", 1, components=[])["entries"]
        assert (quota["entity"], quota["values"][0]["value"]) == (ALICE, 1e6)
    assert "alice" in Klamm(broker.address).run("user", "list")
    assert "User:alice" in Klamm(broker.address).run("acl", "list")


def _check_records(caller: Caller) -> None:
    assert storage_calls.start_offset(caller, PLAIN) == START
    assert by_offset(caller, PLAIN, START) == {n: _value(n) for n in range(START, BATCHES)}
    assert calls.list_offset(caller, PLAIN, FIRST_TIME + 200)["offset"] == 200
    # The producer's retry is known for what it is.
    assert calls.produce(caller, PLAIN, _plain_batch(BATCHES - 2))["base_offset"] == BATCHES - 2
    assert calls.produce(caller, PLAIN, _plain_batch(BATCHES))["base_offset"] == BATCHES
    assert by_offset(caller, TABLE) == {2: b"new", 3: None}


def _check_transactions(caller: Caller) -> None:
    def visible() -> list[bytes]:
        return [each["value"] for each in transactions.read_committed(caller, LEDGER)]

    assert visible() == [b"committed"]
    known = transactions.describe_transaction(caller, "open")
    assert known["transaction_state"] == "Ongoing"
    ids = {"producer_id": known["producer_id"], "epoch": known["producer_epoch"]}
    Transactor(caller, "open", **ids).finish(COMMIT)
    assert visible() == [b"committed", b"open"]
    for name in ("committed", "open"):
        assert calls.committed(caller, name) == {("plain", 0): 42}
    assert calls.committed(caller, "aborted") == {}


def pack(broker: Broker, archive: Path) -> None:
    def without_owner(entry: tarfile.TarInfo) -> tarfile.TarInfo | None:
        # RocksDB's own log and options name this machine's paths, and are not needed.
        is_needed = not Path(entry.name).name.startswith(("LOG", "OPTIONS"))
        return entry.replace(uid=0, gid=0, uname="", gname="", deep=False) if is_needed else None

    with tarfile.open(archive, "w:xz") as packed:
        packed.add(broker.data, "data", filter=without_owner)


def store(archive: Path) -> None:
    """After a kill, so that there is something to replay as well as tables."""
    with tempfile.TemporaryDirectory() as home:
        with configure(Broker("klamm", Path(home))) as broker:
            make(broker)
            assert broker.stop() == 0
            with Connection(broker.start().port) as connection:
                calls.wait_for_coordinators(connection)
                request = calls.commit_request("last", PLAIN, {0: 5})
                assert codes(connection.call("OffsetCommit", 8, **request)) == {0}
        pack(broker, archive)


if __name__ == "__main__":
    store(Path(sys.argv[1]))
