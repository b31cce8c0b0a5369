"""One partition, reached by single requests, beside a plain list of all that was written to it."""

import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from clients.admin import unique
from clients.samples import now
from harness import admin_calls, calls, storage_calls
from harness.broker import Broker
from harness.cluster import Cluster, wait_for
from harness.records import Batch, Record, read_batches
from harness.schema import Message
from harness.wire import Connection

# The key of the records that only keep a log moving.
NUDGE = b"nudge"

# Records by offset.
Records = dict[int, Record]


def keyed(key: object, value: bytes | None = b"value", age_ms: int = 0) -> Record:
    return Record(value, str(key).encode(), now() - age_ms)


def last_of_each_key(records: Records) -> Records:
    last = {record.key: offset for offset, record in records.items()}
    return {offset: records[offset] for offset in sorted(last.values())}


def without_tombstones(records: Records) -> Records:
    return {offset: each for offset, each in records.items() if each.value is not None}


def without_nudges(records: Records) -> Records:
    return {offset: each for offset, each in records.items() if each.key != NUDGE}


class Log:
    def __init__(self, service: Broker | Cluster, topic: calls.Topic, partition: int = 0):
        self.service, self.topic, self.partition = service, topic, partition
        self.written: list[Record] = []

    @staticmethod
    def create(broker: Broker, configs: Mapping[str, str] | None = None) -> "Log":
        with Connection(broker.port) as connection:
            log = Log(broker, calls.create_topic(connection, unique("topic"), 1, configs))
        log.wait_until_served()
        return log

    def connect(self) -> Connection:
        """To the leader."""
        if isinstance(self.service, Cluster):
            return self.service.leader(self.topic.name, self.partition).connect()
        return Connection(self.service.port)

    def wait_until_served(self) -> None:
        wait_for(lambda: self.end() >= 0, f"a leader of {self.topic.name}")

    def configure(self, setting: str, value: object) -> None:
        with self.connect() as connection:
            admin_calls.set_config(
                connection, admin_calls.TOPIC, self.topic.name, setting, str(value)
            )

    def new_producer(self) -> dict[str, int]:
        """The header fields of an idempotent producer's first batch."""
        with self.connect() as connection:
            calls.wait_until(lambda: calls.init_producer(connection)["error_code"] == 0, "an id")
            producer = calls.init_producer(connection)["producer_id"]
        return {"producer_id": producer, "producer_epoch": 0, "base_sequence": 0}

    def produce(self, batch: Batch) -> Message:
        """The partition's part of the reply. Only `write` adds to `written`."""
        with self.connect() as connection:
            return calls.produce(connection, self.topic, batch, self.partition)

    def write(self, records: Iterable[Record], **options: Any) -> None:
        """Writes one batch."""
        batch = Batch(list(records), **options)
        reply = self.produce(batch)
        assert (reply["error_code"], reply["base_offset"]) == (0, len(self.written)), reply
        self.written += batch.records

    def delete_before(self, offset: int) -> None:
        with self.connect() as connection:
            reply = storage_calls.delete_records(connection, self.topic, offset, self.partition)
        assert (reply["error_code"], reply["low_watermark"]) == (0, offset), reply

    def start(self) -> int:
        with self.connect() as connection:
            return storage_calls.start_offset(connection, self.topic, self.partition)

    def end(self) -> int:
        with self.connect() as connection:
            return calls.end_offset(connection, self.topic, self.partition)

    def size(self) -> int:
        with self.connect() as connection:
            return admin_calls.stored_partitions(connection, self.topic.name)[self.partition]

    def fetch(self, offset: int) -> Message:
        with self.connect() as connection:
            return calls.fetch(connection, self.topic, offset, self.partition)

    def batches(self, start: int) -> list[Message]:
        """From `start` to the end. Like a consumer, it needs each reply to take it further."""
        batches: list[Message] = []
        offset = start
        while True:
            found = self.fetch(offset)
            assert found["error_code"] == 0, (offset, found)
            if offset == found["high_watermark"]:
                return batches
            more = read_batches(found["records"])
            assert more, f"nothing at {offset}, below the end at {found['high_watermark']}"
            for batch in more:
                after = batch["base_offset"] + batch["last_offset_delta"] + 1
                assert batch["crc_matches"] and after > offset, batch
                offset = after
            batches += more

    def read(self, start: int | None = None) -> Records:
        """What a consumer gets. Fails if a record is not the one written at its offset."""
        start = self.start() if start is None else start
        found = [each for batch in self.batches(start) for each in batch["records"]]
        offsets = [each["offset"] for each in found]
        assert offsets == sorted(set(offsets)), "offsets repeat or go back"
        records = {
            each["offset"]: Record(
                each["value"], each["key"], each["timestamp"], tuple(each["headers"])
            )
            for each in found
            if each["offset"] >= start
        }
        changed = [offset for offset, each in records.items() if each != self.written[offset]]
        assert not changed, f"the records at {changed[:10]} are not those written"
        return records

    def since(self, start: int = 0) -> Records:
        """What was written from that offset on."""
        return dict(enumerate(self.written[start:], start))

    def latest(self) -> Records:
        """What a full compaction leaves, tombstones included."""
        return without_nudges(last_of_each_key(self.since()))

    def assert_holds_all_from(self, start: int) -> None:
        assert (self.start(), self.end()) == (start, len(self.written))
        assert list(self.read()) == list(self.since(start))

    def wait_for_start(self, offset: int) -> None:
        calls.wait_until(lambda: self.start() >= offset, f"the start to reach {offset}", pause=0.05)

    def nudge(self) -> None:
        """Kafka closes a segment only on a write, and compacts only if there is something new."""
        time.sleep(0.15)
        self.write([Record(b"", NUDGE, now())])

    def nudge_until(self, holds: Callable[[], object], what: str) -> None:
        def nudged() -> object:
            self.nudge()
            return holds()

        calls.wait_until(nudged, what, 60)

    def compact_to(self, expected: Records) -> None:
        """Waits until just these records are left, and fails at once if one of them goes."""

        def is_reached() -> bool:
            left = without_nudges(self.read()).keys()
            assert left >= expected.keys(), f"lost {sorted(expected.keys() - left)[:10]}"
            return left == expected.keys()

        self.nudge_until(is_reached, "compaction")
