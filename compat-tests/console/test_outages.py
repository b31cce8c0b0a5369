"""What the console and the commands say when they cannot know."""

import json
import re
import signal
from contextlib import contextmanager

import pytest
from cli.command import Klamm
from cli.witness import Witness
from harness.cluster import Cluster
from harness.freezing import freeze
from playwright.sync_api import expect

from console.site import button, column, error, link, reading, rows, url

pytestmark = pytest.mark.klamm_only


@contextmanager
def hung(broker):
    freeze(broker.process)
    try:
        yield
    finally:
        broker.process.send_signal(signal.SIGCONT)


def test_no_page_passes_for_current_while_its_broker_is_hung_or_dead(page, look, new_broker):
    broker = new_broker({"offsets.topic.num.partitions": 1}).start()
    witness = Witness(broker.address)
    witness.commit("readers", witness.create("news"), {0: 0})
    page.goto(url(broker))
    expect(page.get_by_text("Healthy.")).to_be_visible()
    others = []
    for place, table in [
        ("brokers", "Brokers"),
        ("topics", "Topics"),
        ("topic?name=news", "Partitions"),
        ("topic?name=news&tab=settings", "Settings"),
        ("groups", "Groups"),
        ("group?id=readers", "Offsets"),
    ]:
        others.append(page.context.new_page())
        others[-1].goto(url(broker, place))
        expect(rows(others[-1], table).first).to_be_visible()
    tail = page.context.new_page()
    tail.goto(url(broker, "topic?name=news&tab=records"))
    button(tail, "Live tail").click()
    expect(tail.get_by_text("Following the topic.")).to_be_visible()

    def expect_stale():
        expect(page.get_by_text("health is unknown")).to_be_visible()
        expect(page.get_by_text("Healthy.").or_(page.get_by_text("1 of 1"))).to_have_count(0)
        for each in others:
            expect(each.get_by_text("Out of date.", exact=True)).to_be_visible()
        expect(tail.get_by_text("Following the topic.")).to_be_hidden()

    with hung(broker):
        expect_stale()
    expect(page.get_by_text("Healthy.")).to_be_visible()
    expect(others[0].get_by_text("Out of date.", exact=True)).to_be_hidden()
    expect(tail.get_by_text("Following the topic.")).to_be_visible()

    broker.kill()
    expect_stale()
    expect(error(tail)).to_have_text("The broker does not answer")
    look("stale")
    broker.start()
    witness.write("news", [{"value": "back"}])
    expect(column(tail, "Records", 5)).to_have_text(["back"])
    expect(error(tail)).to_have_count(0)


def test_what_dead_brokers_hide_is_not_shown_as_fine(page, look, tmp_path):
    settings = {"offsets.topic.num.partitions": 1, "balancer.enable": "false"}
    with Cluster("klamm", tmp_path, settings) as cluster:
        witness = Witness(cluster.address)
        witness.create("lost", replica_assignment=[[3]])
        witness.create("led-here", replica_assignment=[[1, 2]])
        witness.create("led-there", replica_assignment=[[2, 1]])
        witness.create("safe", replica_assignment=[[1]])
        witness.commit("blind", "lost", {0: 0})
        witness.commit("sighted", "safe", {0: 0})
        witness.fill("safe", 3)
        klamm = Klamm(cluster[1].address)

        cluster[3].stop()
        page.goto(url(cluster[1]))
        behind = rows(page, "Groups furthest behind").locator("td")
        expect(behind).to_have_text(["blind", "unknown", "sighted", "3"])
        expect(reading(page, "Lag")).to_have_text("unknown")
        expect(reading(page, "Throughput")).to_have_text("unknown")
        look("unknown")
        assert [row[3] for row in klamm.table("group", "list")[1:]] == ["unknown", "3"]

        # Without a majority, the metadata goes on naming broker 2 as a leader and in sync.
        cluster[2].kill()
        link(page, "Topics").click()
        states = [
            "1 with an unreachable replica",
            "1 with an unreachable leader",
            "1 offline",
            "ok",
        ]
        expect(column(page, "Topics", 2)).to_have_text(states)
        expect(page.get_by_text("No controller answers.")).to_be_visible()
        look("no-quorum")
        assert [
            re.split("  +", line)[-1] for line in klamm.run("topic", "list").splitlines()[1:]
        ] == states
        link(page, "led-there").click()
        expect(column(page, "Partitions", 2)).to_have_text(["leader unreachable"])


def test_groups_without_a_coordinator_are_not_passed_over(page, tmp_path):
    settings = {"offsets.topic.num.partitions": 2, "offsets.topic.replication.factor": 1}
    with Cluster("klamm", tmp_path, settings, combined=1, brokers=1) as cluster:
        witness = Witness(cluster.address)
        witness.create("news", replica_assignment=[[1]])
        for group in "ab":
            witness.commit(group, "news", {0: 0})
        cluster[2].stop()
        page.goto(url(cluster[1]))
        expect(page.get_by_text("Groups may be missing.")).to_be_visible()
        expect(reading(page, "Lag")).to_have_text("unknown")
        done = Klamm(cluster[1].address).attempt("group", "list", "--json")
        assert (done.returncode, len(json.loads(done.stdout))) == (1, 1)
        assert b"groups may be missing" in done.stderr


def test_records_are_read_while_a_partition_is_offline(page, look, tmp_path):
    with Cluster("klamm", tmp_path, combined=1, brokers=1) as cluster:
        witness = Witness(cluster.address)
        witness.fill(witness.create("half", 2, replica_assignment=[[1], [2]]), 2)
        cluster[2].stop()
        for start, offsets in ("newest", ["1", "0"]), ("earliest", ["0", "1"]):
            page.goto(url(cluster[1], f"topic?name=half&tab=records&from={start}"))
            expect(column(page, "Records", 2)).to_have_text(offsets)
            expect(page.get_by_text("No leader answers for partition 1")).to_be_visible()
        look("offline")


def test_a_failure_is_shown_although_its_dialog_has_closed(page, look, new_broker):
    broker = new_broker().start()
    page.goto(url(broker, "topics"))
    button(page, "Create topic").click()
    page.get_by_label("Name").fill("not valid")
    with hung(broker):
        button(page, "Create").click()
        button(page, "Cancel").click()
        link(page, "Groups").click()
    expect(error(page)).to_contain_text("Create a topic: ")
    look("late")
    button(page, "Dismiss").click()
    expect(error(page)).to_have_count(0)
