"""The ways to be rid of all that a log holds."""

from lifecycle.log import Log


def retention_by_time(log: Log) -> None:
    log.configure("retention.ms", 1)


def retention_by_size(log: Log) -> None:
    log.configure("retention.bytes", 0)


def delete_records(log: Log) -> None:
    log.delete_before(log.end())


def delete_topic(log: Log) -> None:
    with log.connect() as connection:
        reply = connection.call("DeleteTopics", 5, topic_names=[log.topic.name], timeout_ms=30_000)
    assert reply["responses"][0]["error_code"] == 0, reply


REMOVALS = [retention_by_time, retention_by_size, delete_records, delete_topic]
