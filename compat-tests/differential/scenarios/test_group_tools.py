"""Apache Kafka's own tools must print the same of both brokers' groups, apart from ids."""

import json
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor, wait

from harness.broker import ROOT
from harness.calls import OFFSETS_TOPIC, Topic, commit_request, committed, fetch, produce
from harness.consumer import describe_consumers, settle
from harness.records import batch_of
from harness.wire import Connection
from protocol.offsets_topic import java_hash

from differential.groups import assignable_topic, consumer, lone_classic_consumer

MADE_UP_ID = r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"
# Clocks, and numbers that only the broker that wrote them can read.
OWN_FIELDS = {"commitTimestamp", "assignmentTimestamp", "metadataHash", "topicId"}


def run(*arguments):
    command = [ROOT / "scripts/kafka", *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=90).stdout


def on_both(pair, look, meanwhile=lambda: None):
    with ThreadPoolExecutor() as pool:
        looks = [pool.submit(look, broker) for broker in pair.brokers]
        while wait(looks, timeout=1).not_done:
            meanwhile()
    expected, actual = (each.result() for each in looks)
    assert actual == expected
    return expected


def test_consumer_groups_tool(pair):
    topic, unread = assignable_topic(pair, partitions=3), assignable_topic(pair, "unread")
    for partition in range(3):
        produce(pair, topic, batch_of(*[b"value"] * 10), partition)
    classic = lone_classic_consumer(pair, "a", topic, range(3), group="classic")
    members = [consumer(pair, "b", topic, instance_id="b"), consumer(pair, "c", topic)]
    settle(*members)
    classic.commit(topic, 3)
    members[0].commit(topic, {0: 4, 2: 5})
    members[0].commit(unread, {0: 0})
    modern, idle = members[0].group, pair.name("idle")
    pair.call("OffsetCommit", 8, **commit_request(idle, topic, {0: 6, 1: 7}))
    every = f"--group {classic.group} --group {modern} --group {idle}"

    def keep_alive():
        classic.heartbeat()
        for member in members:
            member.beat()

    def tool(line):
        def rows(broker):
            printed = run("consumer-groups", "--bootstrap-server", broker.address, *line.split())
            printed = re.sub(MADE_UP_ID, "ID", printed.replace(broker.address, "ADDRESS"))
            lines = [" ".join(each.split()) for each in printed.splitlines()]
            return sorted(each for each in lines if "--list" not in line or pair.name("") in each)

        keep_alive()
        return "\n".join(on_both(pair, rows, keep_alive))

    assert f"{modern} Consumer Stable" in tool("--list --type --state")
    assert f"{modern} {topic.name} 2 - 5 10 5" in tool(f"--describe --verbose {every}")
    assert f"{topic.name}:0,1" in tool(f"--describe --members --verbose {every}")
    assert "range Stable" in tool(f"--describe --state --verbose {every}")
    reset = f"--reset-offsets --execute --topic {topic.name}"
    assert "inactive" in tool(f"{reset} --to-latest --group {modern}")
    tool(f"{reset}:0,1 --shift-by -2 --group {idle}")
    assert committed(pair, idle) == {(topic.name, 0): 4, (topic.name, 1): 5}
    both = f"--topic {topic.name}:0 --topic {unread.name}"
    assert "subscribed" in tool(f"--delete-offsets --group {modern} {both}")
    assert set(committed(pair, modern)) == {(topic.name, 0), (topic.name, 2)}

    while members:
        members.pop().leave()
    tool(f"{reset} --to-datetime 2001-01-01T00:00:00.000 --group {modern}")
    assert list(committed(pair, modern).values()) == [0, 0, 0]
    assert "GroupNotEmptyException" in tool(f"--delete {every}")
    assert describe_consumers(pair, modern)["error_code"] != 0


def test_dump_log_reads_the_same_records(pair, tmp_path):
    topic = assignable_topic(pair, partitions=4)
    old = lone_classic_consumer(pair, "a", topic, range(4), instance_id="a")
    first, second = consumer(pair, "b", topic, instance_id="b"), consumer(pair, "c", topic)
    first.beat(rack_id="rack")
    old.join()
    settle(first)
    second.beat()
    first.beat()
    first.commit(topic, {2: 5})

    def without_own_fields(pairs):
        return {name: value for name, value in pairs if name not in OWN_FIELDS}

    def last_values(broker):
        segment = tmp_path / broker.kind / f"{0:020}.log"
        segment.parent.mkdir(exist_ok=True)
        with Connection(broker.port) as connection:
            partition = abs(java_hash(old.group)) % 50
            segment.write_bytes(fetch(connection, Topic(OFFSETS_TOPIC), 0, partition)["records"])
        printed = run("dump-log", "--offsets-decoder", "--files", segment)
        found = re.findall(r" key: (.*) payload: (.*)", re.sub(MADE_UP_ID, "ID", printed))
        last = {key: value for key, value in found if f'"{old.group}"' in key}
        return {
            key: json.loads(value, object_pairs_hook=without_own_fields)
            for key, value in last.items()
            if value != "<DELETE>"
        }

    kinds = {int(json.loads(key)["type"]) for key in on_both(pair, last_values)}
    assert kinds == {1, 3, 5, 6, 7, 8}
