"""librdkafka's `tests/`, in its quick mode. Each file's tests get a process of their own."""

import re
import shlex
import subprocess
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from harness.acl_calls import AUTHORIZER
from harness.broker import ROOT
from harness.login import jaas
from harness.programs import write_kafka_tools, write_script

from upstream.suite import JVM, KAFKA_RELEASE, Outcome, Outcomes, Run, Suite, prepare

CRATE_RELEASE = "4.11.1+2.16.0"
AT_ONCE = 12
# Those with a mock cluster or none, and those that its own runner leaves out.
LEFT_OUT = re.compile("TEST_F_(LOCAL|MANUAL|KNOWN_ISSUE\\b)|_mock\\b")
ADMIN = "0081"
# These would see or delete each other's ACLs.
IN_TURN = ADMIN, "0109", "0115", "0119"
WORDS: dict[str, Outcome] = {"PASSED": "passed", "SKIPPED": "skipped"}
# What its own scripts give a cluster.
SETTINGS = AUTHORIZER | {
    "allow.everyone.if.no.acl.found": "true",
    "group.share.min.record.lock.duration.ms": 1000,
    "num.partitions": 4,
    "replica.selector.class": "org.apache.kafka.common.replica.RackAwareReplicaSelector",
}
# Kafka's controllers must be super users to start, and the tests' clients must not be.
NODE_LOGIN = {
    "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:SASL_PLAINTEXT",
    "listener.name.controller.plain.sasl.jaas.config": jaas(
        "PLAIN", username="node", password="secret", user_node="secret"
    ),
    "sasl.enabled.mechanisms": "PLAIN",
    "sasl.mechanism.controller.protocol": "PLAIN",
    "super.users": "User:node",
}


def built() -> Path:
    return prepare("librdkafka", CRATE_RELEASE)


def play(run: Run, protocol: str = "classic", scenario: str = "default") -> Outcomes:
    tests = built() / "librdkafka/tests"
    numbers = _choose(tests, run.only, protocol, scenario)
    cluster = run.cluster(
        {**SETTINGS, **NODE_LOGIN, "auto.create.topics.enable": scenario == "default"}
    )
    for node in cluster.brokers:
        node.settings["broker.rack"] = f"RACK{node.id}"
    conf = run.home / "test.conf"
    conf.write_text(f"bootstrap.servers={cluster.address}\ntest.timeout.multiplier=4\n")
    env = JVM | {
        "BROKERS": cluster.address,
        "KAFKA_PATH": str(_distribution(run.home / "kafka")),
        "LD_LIBRARY_PATH": "../src:../src-cpp",
        "RDKAFKA_TEST_CONF": str(conf),
        "TEST_CONSUMER_GROUP_PROTOCOL": protocol,
        "TEST_KAFKA_VERSION": KAFKA_RELEASE,
    }
    outcomes: Outcomes = {}

    def play_one(number: str, part: str = "") -> str:
        command = ["./test-runner", "-L", "-Q", "-p1", "-s", scenario, number]
        own = {"SUBTESTS": f"{part}:"} if part else {}
        return run.execute(number + part, command, tests, env | own, seconds=900)

    def play_in_turn(lane: list[str]) -> None:
        for number in lane:
            if number != ADMIN:
                printed = play_one(number)
                outcomes.update({name: _outcome(name, printed) for name in numbers[number]})
                continue
            # Its first failure would hide the rest.
            [name], source = numbers[number], (tests / "0081-admin.c").read_text()
            for part in re.findall(r"^(?:static void )?(do_test_[A-Z]\w+)\(", source, re.M):
                printed = play_one(number, part)
                outcome = _outcome(name, printed)
                is_idle = outcome == "passed" and not re.search(rf"\[ {part}:.*: PASS", printed)
                outcomes[f"{name}:{part}"] = "skipped" if is_idle else outcome

    # The later ones take longest.
    lanes = [[each for each in numbers if each in IN_TURN]]
    lanes += [[each] for each in reversed(numbers) if each not in IN_TURN]
    with cluster, ThreadPoolExecutor(AT_ONCE) as pool:
        list(pool.map(play_in_turn, lanes))
    return outcomes


def _outcome(name: str, printed: str) -> Outcome:
    said = re.search(f"= Test {name} (PASSED|SKIPPED) =", printed)
    return WORDS[said[1]] if said else "failed"


def _choose(tests: Path, only: str, protocol: str, scenario: str) -> dict[str, list[str]]:
    """The names of the tests to run, by the number of their file."""
    chosen = defaultdict(list)
    table = (tests / "test.c").read_text().partition("struct test tests[]")[2].partition("};")[0]
    for entry in table.split("_TEST(")[1:]:
        name, number = entry.split(",")[0].strip(), entry.strip()[:4]
        scenarios = "".join(re.findall(r'scenario = "(.*)"', entry)) or "default"
        source = "".join(file.read_text() for file in tests.glob(f"{number}-*.c*"))
        has_consumer_group = "subscribe" in source and "_share_" not in name
        if (
            scenario in scenarios
            and not LEFT_OUT.search(entry)
            and re.search(only, name)
            and (protocol == "classic" or has_consumer_group)
        ):
            chosen[number].append(name)
    return chosen


def _distribution(home: Path) -> Path:
    """As much of an unpacked Apache Kafka as the tests use."""
    jars = subprocess.check_output([ROOT / "scripts/kafka", "classpath"], text=True).strip()
    write_kafka_tools(home / "bin")
    write_script(home / "bin/kafka-run-class.sh", f'java -cp "$CLASSPATH":{shlex.quote(jars)}')
    (home / "libs").symlink_to(Path(jars).parent)
    return home


TITLE = f"librdkafka {CRATE_RELEASE.partition('+')[2]}"
SUITES = {
    "librdkafka": Suite(TITLE, play),
    "librdkafka-consumer": Suite(f"{TITLE}, KIP-848 groups", partial(play, protocol="consumer")),
    "librdkafka-noautocreate": Suite(
        f"{TITLE}, no automatic topics", partial(play, scenario="noautocreate")
    ),
}
