"""ListConfigResources. Version 0 lists only the subscriptions to client metrics."""

from harness.admin_calls import BROKER, DELETE, GROUP, SET, TOPIC
from harness.calls import commit_request

from differential.configs import SESSION, change
from differential.versions import every_version

BROKER_LOGGER, CLIENT_METRICS = 8, 16


@every_version("ListConfigResources")
def test_list_config_resources(pair, version):
    plain = pair.topic("plain")
    pair.topic("configured", configs={"retention.ms": "987654321"})
    pair.call("OffsetCommit", 8, **commit_request(pair.name("plain-group"), plain, {0: 0}))
    change(pair, (GROUP, pair.name("configured-group")), SET, SESSION, "50000", "50000")
    for kinds in [
        [],
        [TOPIC],
        [BROKER],
        [GROUP],
        [BROKER_LOGGER],
        [CLIENT_METRICS],
        [GROUP, TOPIC],
        [TOPIC, TOPIC],
        [0],
        [TOPIC, 99],
    ]:
        pair.call("ListConfigResources", version, resource_types=kinds)


def test_what_is_gone_is_not_listed(pair):
    topic, group = pair.topic(configs={"retention.ms": "987654321"}), (GROUP, pair.name("group"))
    change(pair, group, SET, SESSION, "50000", "50000")
    change(pair, group, DELETE, SESSION, None, "45000")
    pair.call("DeleteTopics", 5, topic_names=[topic.name], timeout_ms=30_000)
    pair.call("ListConfigResources", 1, resource_types=[TOPIC, GROUP])
