"""DescribeLogDirs."""

from harness.calls import produce
from harness.records import batch_of

from differential.versions import every_version


@every_version("DescribeLogDirs")
def test_describe_log_dirs(pair, version):
    topic = pair.topic(partitions=3)
    produce(pair, topic, batch_of(b"small"))
    produce(pair, topic, batch_of(b"small", b"batches"))
    produce(pair, topic, batch_of(bytes(100_000)), 1)
    for topics in [
        [{"topic": topic.name, "partitions": [0, 1, 2]}],
        [{"topic": topic.name, "partitions": [1, 1, 3, -1]}],
        [{"topic": topic.name, "partitions": []}],
        [{"topic": pair.name("unknown"), "partitions": [0]}],
        [],
        None,
    ]:
        pair.call("DescribeLogDirs", version, topics=topics)
