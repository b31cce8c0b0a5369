"""AlterReplicaLogDirs, on brokers with one directory. `lifecycle/` has moves between several."""

from harness.calls import fetch
from harness.storage_calls import destination

from differential.logs import filled
from differential.versions import every_version


@every_version("AlterReplicaLogDirs")
def test_alter_replica_log_dirs(pair, version):
    topic, here = filled(pair, partitions=2), pair.brokers[0].data
    unknown = pair.name("unknown")
    for dirs in [
        [destination(here, topic.name, [0, 1])],
        [destination(here, topic.name, [0, 0, 2, -1])],
        [destination(here, topic.name, [])],
        [destination(here, unknown)],
        [destination(here, "bad name")],
        [destination(here, topic.name), destination(here, unknown)],
        [destination("/no/such/directory", topic.name)],
        [destination("/no/such/directory", unknown)],
        [destination("data", topic.name)],
        [destination("", topic.name)],
        [destination(here, topic.name, [0]), destination("/no/such/directory", topic.name, [1])],
        [destination("/no/such/directory", topic.name), destination(here, topic.name)],
        [destination(here, topic.name), destination("/no/such/directory", topic.name)],
        [],
    ]:
        pair.call("AlterReplicaLogDirs", version, dirs=dirs)
    pair.call("DescribeLogDirs", 4, topics=[{"topic": topic.name, "partitions": [0, 1]}])
    fetch(pair, topic)
