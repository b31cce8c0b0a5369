"""Short ways to write the requests that delete records and move logs between directories."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from harness.calls import EARLIEST, Caller, Topic, list_offset
from harness.schema import Message

HIGH_WATERMARK = -1


def deletion(topic: str, offsets: Mapping[int, int]) -> Message:
    """One entry of a DeleteRecords request, from the new start of each partition."""
    listed = [{"partition_index": index, "offset": offset} for index, offset in offsets.items()]
    return {"name": topic, "partitions": listed}


def delete_records(caller: Caller, topic: Topic, before: int, partition: int = 0) -> Message:
    """Returns the partition's part of the reply."""
    topics = [deletion(topic.name, {partition: before})]
    reply = caller.call("DeleteRecords", 2, topics=topics, timeout_ms=30_000)
    return dict(reply["topics"][0]["partitions"][0])


def start_offset(caller: Caller, topic: Topic, partition: int = 0) -> int:
    """The log start offset, or -1 after an error."""
    return int(list_offset(caller, topic, EARLIEST, partition)["offset"])


def destination(path: Path | str, topic: str, partitions: Iterable[int] = (0,)) -> Message:
    """One entry of an AlterReplicaLogDirs request."""
    return {"path": str(path), "topics": [{"name": topic, "partitions": list(partitions)}]}


def move_replica(caller: Caller, path: Path, topic: str, partition: int = 0) -> int:
    """Starts the move, and returns its error code."""
    reply = caller.call("AlterReplicaLogDirs", 2, dirs=[destination(path, topic, [partition])])
    return int(reply["results"][0]["partitions"][0]["error_code"])


def log_dirs(caller: Caller) -> dict[Path, Message]:
    results = caller.call("DescribeLogDirs", 4, topics=None)["results"]
    return {Path(each["log_dir"]): each for each in results}


def placement(caller: Caller, topic: str, future: bool = False) -> dict[int, Path]:
    """The directory of each of the topic's replicas on this broker, or of each unfinished copy."""
    return {
        partition["partition_index"]: path
        for path, directory in log_dirs(caller).items()
        for each in directory["topics"]
        if each["name"] == topic
        for partition in each["partitions"]
        if partition["is_future_key"] == future
    }
