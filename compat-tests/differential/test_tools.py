"""Apache Kafka's own tools print the same for both brokers."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from clients.tools import run_tool
from harness.admin_calls import SET
from harness.calls import is_gone, is_served
from harness.records import YESTERDAY

from differential.configs import ALL, ONE
from differential.deliberate import VALIDATION_SETTINGS
from differential.logs import TIMES, produce_at

# What each broker has of its own, and what it is replaced with.
OWN = {
    r"TopicId: \S+": "TopicId: ID",
    r"\s+Epoch: \d+": "",
    # The wording of messages. The name of the exception stays, and with it the error code.
    r"(Exception): .*": r"\1",
    r"(Invalid update version \d+ for feature \S+) .*": r"\1",
    r"(Error while executing (topic|client metrics) command) ?: .*": r"\1",
}


# What follows from `deliberate.py`.
DELIBERATE = {
    # Only Kafka has a cluster-wide min.insync.replicas from the start.
    r"(?<=Configs: )min\.insync\.replicas=1,": "",
    r"  min\.insync\.replicas=1 sensitive=false synonyms=.*\n": "",
    r"(flush\.messages|log\.flush\.interval\.messages)=(1|9223372036854775807)\b": r"\1=DEFAULT",
    # The default at the end of the synonyms, which Kafka leaves out or gives in hours for some.
    r"(, )?\bDEFAULT_CONFIG:[^}]*": "",
    r"SupportedMinVersion: \S+ *": "",
}


def comparable(output, broker):
    output = output.replace(str(broker.data), "DIRECTORY").replace(broker.address, "ADDRESS")
    for pattern, replacement in (OWN | DELIBERATE).items():
        output = re.sub(pattern, replacement, output)
    return output.splitlines()


@pytest.fixture
def tool(pair):
    def run(line, shows, succeeds=True, arranged=list):
        """Runs the line against both brokers. Kafka's output must contain `shows`."""

        def output_of(broker):
            return comparable(run_tool(broker.address, line, succeeds=succeeds), broker)

        with ThreadPoolExecutor() as pool:
            expected, actual = pool.map(output_of, pair.brokers)
        print(line, *expected, sep="\n    ")
        assert shows in "\n".join(expected), line
        assert arranged(actual) == arranged(expected), line
        pair.exercised.add(line)

    return run


def test_topics(pair, tool):
    name = pair.name("topic")
    create = f"topics --create --topic {name} --partitions 2 --config retention.bytes=987654321"
    tool(f"{create} --config cleanup.policy=compact,delete", "Created")
    tool(create, "Error", succeeds=False)
    tool(f"topics --alter --topic {name} --partitions 3", "")
    pair.wait_until(lambda each: is_served(each, name, 3), "the new partition")
    tool(f"topics --describe --topic {name}", "retention.bytes=987654321")
    tool(f"topics --delete --topic {name}", "")
    pair.wait_until(lambda each: is_gone(each, name), "the deletion")
    pair.topic("other")
    tool(f"topics --list --topic {pair.name('.*')}", pair.name("other"))


def test_configs(pair, tool, defaults):
    topic = f"--topic {pair.topic(configs={'segment.ms': '777'}).name}"
    defaults.change(ALL, SET, "message.max.bytes", "987654")
    defaults.change(ONE, SET, "message.max.bytes", "111111")
    for entity, setting in {
        "--broker 1": "message.max.bytes=876543",
        topic: "retention.ms=900000002,cleanup.policy=[compact,delete]",
        f"--group {pair.name('group')}": "consumer.session.timeout.ms=50000",
    }.items():
        tool(f"configs --alter {entity} --add-config {setting}", "Completed")
        defaults.wait_until_applied()
        tool(f"configs --describe {entity}", setting.split(",")[0])
    tool("configs --describe --broker-defaults", "message.max.bytes=987654")
    tool(f"configs --alter {topic} --delete-config retention.ms", "Completed")
    defaults.wait_until_applied()
    tool(
        f"configs --describe --all {topic}",
        "DYNAMIC_BROKER_CONFIG:message.max.bytes=876543",
        arranged=lambda lines: [
            it for it in lines if not re.match(f" +({VALIDATION_SETTINGS})=", it)
        ],
    )


def test_client_metrics(pair, tool):
    name = f"--name {pair.name('subscription')}"
    values = "--metrics a.b,c --interval 60000 --match client_id=none,client_software_name=x"
    tool(f"client-metrics --alter {name} {values}", "Altered")
    pair.topic("later")
    tool("client-metrics --list", pair.name("subscription"))
    tool(f"client-metrics --describe {name}", "interval.ms=60000", arranged=sorted)
    tool(f"client-metrics --alter {name} --interval 1", "", succeeds=False)
    tool(f"client-metrics --delete {name}", "Deleted")
    pair.topic("latest")
    tool(f"client-metrics --describe {name}", "doesn't exist")


def test_features(tool):
    tool("features describe", "FinalizedVersionLevel: 4.4-IV2")
    tool("features upgrade --feature metadata.version=33 --feature group.version=1", "upgraded")
    tool("features upgrade --feature group.version=2", "Could not upgrade", succeeds=False)


def test_delete_records_get_offsets_and_log_dirs(pair, tool, tmp_path):
    topic, plan = pair.topic(partitions=2), tmp_path / "offsets.json"
    for times in TIMES:
        produce_at(pair, topic, times)
    tool(f"log-dirs --describe --topic-list {topic.name}", f'"partition":"{topic.name}-1"')

    starts = [{"topic": topic.name, "partition": p, "offset": 4} for p in (0, 1)]
    plan.write_text(json.dumps({"version": 1, "partitions": starts}))
    # This tool prints the partitions in an order that changes from run to run.
    tool(f"delete-records --offset-json-file {plan}", "low_watermark: 4", arranged=sorted)
    for time, offset in {"earliest": 4, "latest": 9, "max-timestamp": 4, YESTERDAY: 4}.items():
        tool(f"get-offsets --topic {topic.name} --time {time}", f"{topic.name}:0:{offset}")
