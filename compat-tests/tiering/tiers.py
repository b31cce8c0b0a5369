"""Short ways to fill a tiered topic, to wait for its tiers, and to read it back."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from confluent_kafka import Consumer, KafkaError, TopicPartition
from harness import calls
from harness.admin_calls import SET, TOPIC, config_changes
from harness.calls import Caller, Topic, wait_until
from harness.records import Batch, Record, read_batches, read_records
from harness.schema import Message

LATEST_TIERED, EARLIEST_PENDING_UPLOAD = -5, -6

BRISK = {
    "remote.log.manager.task.interval.ms": 20,
    "remote.log.upload.interval.ms": 100,
    "log.retention.check.interval.ms": 50,
    "log.cleaner.backoff.ms": 50,
}
TIERED = {"remote.storage.enable": "true"}
# Records leave the disk as soon as they are uploaded.
COLD = TIERED | {"local.retention.ms": "1"}


def numbered(count: int, start: int = 0, size: int = 0) -> list[bytes]:
    return [f"{number}:".encode().ljust(size, b"x") for number in range(start, start + count)]


def write(
    caller: Caller,
    topic: Topic,
    records: Iterable[bytes | Record],
    partition: int = 0,
    per_batch: int = 10,
) -> None:
    listed = [each if isinstance(each, Record) else Record(each) for each in records]
    for first in range(0, len(listed), per_batch):
        reply = calls.produce(caller, topic, Batch(listed[first : first + per_batch]), partition)
        assert reply["error_code"] == 0, reply


def local_start(caller: Caller, topic: Topic, partition: int = 0) -> int:
    return int(calls.list_offset(caller, topic, calls.EARLIEST_LOCAL, partition)["offset"])


def uploaded_end(caller: Caller, topic: Topic, partition: int = 0) -> int:
    return int(calls.list_offset(caller, topic, LATEST_TIERED, partition)["offset"]) + 1


def wait_until_cold(caller: Caller, topic: Topic, partitions: int = 1) -> None:
    """Waits until every record is in the bucket alone."""
    for index in range(partitions):
        end = calls.end_offset(caller, topic, index)
        wait_until(lambda i=index, e=end: local_start(caller, topic, i) == e, "the uploads", 60)  # type: ignore[misc]


def change(caller: Caller, topic: Topic, settings: Mapping[str, str]) -> Message:
    changes = [(SET, name, value) for name, value in settings.items()]
    resources = [config_changes(TOPIC, topic.name, *changes)]
    return dict(caller.call("IncrementalAlterConfigs", 1, resources=resources)["responses"][0])


def configure(caller: Caller, topic: Topic, settings: Mapping[str, str]) -> None:
    result = change(caller, topic, settings)
    assert result["error_code"] == 0, result


def keep_local(caller: Caller, topic: Topic) -> None:
    configure(caller, topic, {"local.retention.ms": "-2"})


def patient_fetch(caller: Caller, topic: Topic, offset: int, partition: int = 0) -> Message:
    wanted = calls.fetch_topic(topic, {partition: offset})
    return calls.fetched(caller.call("Fetch", 12, topics=[wanted], max_wait_ms=5000, min_bytes=1))


def read(caller: Caller, topic: Topic, offset: int = 0, partition: int = 0) -> list[Message]:
    """Every record from `offset` to the present end."""
    records: list[Message] = []
    # As with a new topic, a recovered one exists a moment before its leader serves it.
    calls.wait_until(lambda: calls.end_offset(caller, topic, partition) >= 0, "a leader")
    end = calls.end_offset(caller, topic, partition)
    assert end >= 0
    while offset < end:
        found = patient_fetch(caller, topic, offset, partition)
        assert found["error_code"] == 0, found
        batches = read_batches(found["records"])
        assert batches, f"nothing comes from offset {offset}"
        records += [each for each in read_records(found["records"]) if each["offset"] >= offset]
        offset = batches[-1]["base_offset"] + batches[-1]["last_offset_delta"] + 1
    return records


def values(caller: Caller, topic: Topic, offset: int = 0, partition: int = 0) -> list[bytes]:
    return [record["value"] for record in read(caller, topic, offset, partition)]


def consume(
    address: str, topic: str, partitions: int = 1, start: int = 0
) -> list[list[bytes | None]]:
    """What librdkafka reads of each partition, at its default level `read_committed`."""
    settings = {"group.id": "reader", "enable.auto.commit": False, "enable.partition.eof": True}
    consumer = Consumer({"bootstrap.servers": address, "auto.offset.reset": "error", **settings})
    consumer.assign([TopicPartition(topic, index, start) for index in range(partitions)])
    found: list[list[bytes | None]] = [[] for _ in range(partitions)]
    ended: set[int] = set()
    try:
        while len(ended) < partitions:
            message = consumer.poll(60)
            assert message is not None, f"it has stalled after {list(map(len, found))} records"
            if error := message.error():
                assert error.code() == KafkaError._PARTITION_EOF, error
                ended.add(message.partition() or 0)
            else:
                found[message.partition() or 0].append(message.value())
    finally:
        consumer.close()
    return found


def objects(directory: Path) -> list[Path]:
    """The parts of objects in a `file://` store, without those that are being written."""
    return sorted(path for path in directory.glob("*/objects/*") if "#" not in path.name)


def is_stored(directory: Path, text: bytes) -> bool:
    for path in objects(directory):
        try:
            if text in path.read_bytes():
                return True
        except FileNotFoundError:
            # Its records may have moved to an object that the listing did not have.
            return is_stored(directory, text)
    return False
