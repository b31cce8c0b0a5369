"""What an operator's tools cost: counting by client, a large cluster, and the command line."""

import shutil
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path
from random import Random
from statistics import median

from cli.command import Klamm
from harness import calls
from harness.broker import Broker
from harness.ports import HOST
from harness.records import batch_of
from harness.wire import Connection
from playwright.sync_api import sync_playwright

from benchmark.contender import Contender
from benchmark.memory import ready_memory
from benchmark.rounds import Rounds
from benchmark.workloads import KEYED, QUICK, Figures, Limit, Plan, Workload, megabytes_per_second

TOPICS, GROUPS = 20_000, 5000
ACCOUNTING = {
    "Produce rate, counted / not counted": (),
    "Keyed produce rate, counted / not counted": KEYED,
}
TURNS, SHORT_RUN = 10, Limit(0.5, 400 * 10**6)
SLOWEST_COMMAND, SLOWEST_PAGE = "The slowest command (s)", "The slowest page (s)"
# The bytes of a line, how many lines, and how many partitions.
INPUTS = {
    "100 bytes": (100, 2_000_000, 4),
    "1 KiB": (1024, 300_000, 4),
    "1 KiB in one partition": (1024, 300_000, 1),
    "one line": (100, 1, 4),
}
AGAINST_KCAT = {
    (verb, name): f"{verb}, {name}: kcat's time / klamm's"
    for verb in ("produce", "consume")
    for name in INPUTS
}

COMMANDS = [
    *("status", "top", "top --connections", "balance", "topic list", "topic describe topic-7"),
    *("topic delete topic-7", "partition list", "group list", "group describe group-7"),
    *("transaction list", "broker dirs 1", "quota list", "voter list", "consume topic-7"),
]
# Each page, with what it shows last.
PAGES = {
    "overview": ["Brokers up", "topic-", "group-"],
    "brokers": ["online"],
    "topics": ["topic-"],
    "topics?sort=Size&order=descending": ["topic-"],
    "topic?name=topic-7": ["Last stable"],
    "topic?name=topic-7&tab=records": ["unread"],
    "groups": ["group-"],
    "group?id=group-7": ["topic-7"],
    "clients": ["klamm-console"],
    "transactions": ["No transaction"],
}


def play_accounting(rounds: Rounds, home: Path, plan: Plan) -> None:
    """Without fsync, which would hide the cost. Many short runs take turns, since it is small."""
    counting, plain = (
        Broker("klamm", home / f"counting-{it}", {"client.activity.enable": it})
        for it in (True, False)
    )

    def rate(broker: Broker, flags: tuple[str, ...]) -> float:
        with ready_memory(SHORT_RUN.bytes):
            result = Contender([broker]).run(Workload("Produce", "produce", flags=flags), SHORT_RUN)
        Contender([broker]).settle()
        return megabytes_per_second(result)

    with counting, plain:
        for number in range(rounds.count):
            figures = {}
            for title, flags in ACCOUNTING.items():
                rounds.announce(number, title, "klamm")
                ratios = []
                for turn in range(2 if plan is QUICK else TURNS):
                    rates = {
                        it: rate(it, flags) for it in (counting, plain)[:: -1 if turn % 2 else 1]
                    }
                    ratios.append(rates[counting] / rates[plain])
                figures[title] = median(ratios)
            rounds.add_alone("Counting by client", figures)


def fill(broker: Broker, topics: int, groups: int) -> None:
    """Each group has yet to read a record of a topic of its own."""
    with Connection(broker.port) as connection:
        calls.wait_for_coordinators(connection)
        for first in range(0, topics, 1000):
            new = [calls.new_topic(f"topic-{n}") for n in range(first, first + 1000)]
            connection.call("CreateTopics", 7, topics=new, timeout_ms=60_000)
        calls.wait_until(lambda: calls.is_served(connection, f"topic-{topics - 1}"), "the topics")
        for n in range(groups):
            topic = calls.Topic(f"topic-{n}")
            connection.call("Produce", 12, **calls.produce_request(topic, batch_of(b"unread")))
            connection.call("OffsetCommit", 8, **calls.commit_request(f"group-{n}", topic, {0: 0}))


def play_crowded(rounds: Rounds, home: Path, plan: Plan) -> None:
    topics, groups = (TOPICS // 10, GROUPS // 10) if plan is QUICK else (TOPICS, GROUPS)
    with Broker("klamm", home / "crowded") as broker, sync_playwright() as playwright:
        fill(broker, topics, groups)
        klamm = Klamm(broker.address)
        assert [it["lag"] for it in klamm.json("group", "list")] == [1] * groups
        flags = ["--disable-gpu", "--no-proxy-server"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        for number in range(rounds.count):
            rounds.announce(number, "commands and pages", "klamm")
            commands, pages = {}, {}
            for command in COMMANDS:
                began = time.monotonic()
                done = klamm.attempt(*command.split())
                commands[f"klamm {command} (s)"] = time.monotonic() - began
                # `topic delete` gets as far as asking.
                assert done.returncode == 0 or b"pass --yes" in done.stderr, done
            for place, marks in PAGES.items():
                with browser.new_page() as page:
                    # The start of Chromium's process for the page is left out.
                    page.goto(f"http://{HOST}:{broker.http_port}/#mirrors")
                    page.get_by_text("no mirrors").wait_for()
                    began = time.monotonic()
                    page.goto(f"http://{HOST}:{broker.http_port}/#{place}")
                    for mark in marks:
                        page.wait_for_function(
                            "text => document.querySelector('main').textContent.includes(text)",
                            arg=mark,
                        )
                    pages[f"The page {place} (s)"] = time.monotonic() - began
            slowest = {SLOWEST_COMMAND: max(commands.values()), SLOWEST_PAGE: max(pages.values())}
            rounds.add_alone(f"{topics:,} topics and {groups:,} groups", commands | pages | slowest)


def _seconds(line: Sequence[str], source: Path, target: Path) -> float:
    with source.open() as stdin, target.open("w") as stdout, ready_memory(source.stat().st_size):
        began = time.monotonic()
        subprocess.run(line, stdin=stdin, stdout=stdout, check=True)
        return time.monotonic() - began


def play_kcat(rounds: Rounds, home: Path, plan: Plan) -> None:
    """Both have their default settings, and read the topic that they have written."""
    lines, printed = home / "lines", home / "printed"
    with Broker("klamm", home / "kcat") as broker:
        klamm, kcat = Klamm(broker.address), ["kcat", "-q", "-b", broker.address, "-t", "lines"]
        tools = {
            "klamm": (klamm.line(["produce", "lines"]), klamm.line(["consume", "lines"])),
            "kcat": ([*kcat, "-P"], [*kcat, "-C", "-e"]),
        }
        for number in range(rounds.count):
            figures: Figures = {}
            for name, (length, count, partitions) in INPUTS.items():
                rounds.announce(number, f"lines of {name}", "klamm")
                count = max(count // 10, 1) if plan is QUICK else count
                block = "".join(
                    Random(n).randbytes(length // 2).hex()[1:] + "\n"
                    for n in range(min(count, 1000))
                )
                lines.write_text(block * max(count // 1000, 1))
                seconds = {}
                for tool in list(tools)[:: -1 if number % 2 else 1]:
                    klamm.run("topic", "create", "lines", "--partitions", partitions)
                    Contender([broker]).settle()
                    for verb, line in zip(("produce", "consume"), tools[tool], strict=True):
                        seconds[verb, tool] = _seconds(line, lines, printed)
                    assert printed.stat().st_size == lines.stat().st_size
                    klamm.run("topic", "delete", "lines", "--yes")
                for verb in "produce", "consume":
                    figures[f"{verb}, {name} (s)"] = seconds[verb, "klamm"]
                    figures[AGAINST_KCAT[verb, name]] = (
                        seconds[verb, "kcat"] / seconds[verb, "klamm"]
                    )
            rounds.add_alone("The command line against kcat", figures)
