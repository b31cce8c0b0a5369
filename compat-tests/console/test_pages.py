"""Every page and action, with markup wherever a user can put it."""

import re

import pytest
from cli.queues import start_streams_thread, start_worker
from cli.witness import Witness
from cluster.replicated import Replicated
from harness.calls import create_served_topic
from harness.cluster import Cluster, wait_for
from harness.share import ACCEPT, RELEASE
from harness.wire import Connection
from mirror.mirror import Mirror, write
from playwright.sync_api import expect
from tiering.tiers import BRISK, COLD, objects, patient_fetch, wait_until_cold

from console.site import MARKUP, button, column, error, link, reading, rows, url

pytestmark = pytest.mark.klamm_only


def test_a_topic_is_created_and_its_settings_changed(page, look, lone, witness):
    witness.commit("any", witness.create("other"), {0: 0})
    page.goto(url(lone))
    link(page, "Topics").click()
    button(page, "Create topic").click()
    page.get_by_label("Name").fill(MARKUP)
    button(page, "Create").click()
    expect(error(page)).to_be_visible()
    look("create")
    page.get_by_label("Name").fill("invoices")
    page.get_by_label("Partitions").fill("3")
    page.get_by_label("Settings").fill("retention.ms=2 h\n")
    button(page, "Create").click()
    expect(column(page, "Partitions", 1)).to_have_text(["0", "1", "2"])
    assert (witness.topics()["invoices"], witness.setting("invoices", "retention.ms")) == (
        3,
        "7200000",
    )

    link(page, "Settings").click()
    button(page, "Edit cleanup.policy").click()
    page.get_by_role("textbox", name="Value").fill(MARKUP)
    button(page, "Save").click()
    expect(error(page)).to_contain_text("<img src=x")
    look("setting")
    page.get_by_role("textbox", name="Value").fill("compact")
    button(page, "Save").click()
    expect(column(page, "Settings", 2).first).to_have_text("compact")
    expect(page.get_by_text("7200000 (2 h)")).to_be_visible()
    look("settings")
    button(page, "Edit retention.ms").click()
    page.get_by_label("Go back to the default").check()
    button(page, "Save").click()
    expect(page.get_by_text("Changed retention.ms.")).to_be_visible()
    assert witness.setting("invoices", "cleanup.policy") == "compact"
    assert witness.setting("invoices", "retention.ms") == "604800000"

    link(page, "Topics").click()
    page.get_by_label("Filter").fill("O")
    expect(link(page, "invoices")).to_be_visible()
    expect(link(page, "__consumer_offsets")).to_be_hidden()
    page.get_by_label("Show internal topics").check()
    expect(link(page, "__consumer_offsets")).to_be_visible()
    look("topics")
    page.get_by_label("Filter").fill("VOICE")
    expect(column(page, "Topics", 1)).to_have_text(["invoices"])


def test_a_group_shows_its_lag_and_members_and_is_reset(page, look, lone, witness):
    topic = witness.create("payments", 2)
    witness.fill(topic, 10)
    witness.commit(MARKUP, topic, {0: 3, 1: 0})
    member = witness.consumer(MARKUP, {"client.id": MARKUP})
    member.subscribe([topic])
    wait_for(lambda: member.poll(0.1) is not None, "a record")
    page.goto(url(lone, "groups"))
    page.get_by_label("Filter").fill("<img")
    expect(rows(page, "Groups").locator("td")).to_have_text(
        [MARKUP, "Stable", "classic", topic, "7", re.compile(r"\d+ s")]
    )
    look("groups")
    link(page, MARKUP).click()
    expect(page.get_by_role("heading", level=1)).to_have_text(MARKUP)
    expect(column(page, "Members", 2)).to_have_text([MARKUP])
    expect(reading(page, "Lag")).to_have_text("7 records")
    witness.fill(topic, 5, partition=1)
    expect(reading(page, "Lag")).to_have_text("12 records")
    look("group")

    button(page, "Reset offsets").click()
    button(page, "Preview").click()
    expect(error(page)).to_contain_text("has members")
    member.close()
    page.get_by_label("Move to").select_option("An offset")
    page.get_by_role("spinbutton", name="Offset").fill("8")
    button(page, "Preview").click()
    expect(column(page, "New offsets", 4)).to_have_text(["8", "5"])
    look("reset")
    assert witness.committed(MARKUP) == {(topic, 0): 3, (topic, 1): 0}
    button(page, "Reset").click()
    expect(column(page, "Offsets", 5)).to_have_text(["2", "0"])
    assert witness.committed(MARKUP) == {(topic, 0): 8, (topic, 1): 5}


def test_a_group_counts_what_is_left_to_read_and_resets_all_of_it(page, look, lone, witness):
    topic = witness.create("refunds", 2)
    witness.fill(topic, 10)
    witness.fill(topic, 4, partition=1)
    witness.commit("refunder", topic, {0: 1})
    witness.delete_records(topic, 0, before=7)
    page.goto(url(lone, "group?id=refunder"))
    expect(column(page, "Offsets", 5)).to_have_text(["3", "4"])
    expect(reading(page, "Lag")).to_have_text("7 records")
    expect(page.get_by_text("commits by 6 offsets")).to_be_visible()
    look("missed")
    button(page, "Reset offsets").click()
    button(page, "Preview").click()
    expect(column(page, "New offsets", 4)).to_have_text(["7", "0"])


def test_a_share_group_shows_its_queue_and_is_reset(page, look, lone, witness):
    with Connection(lone.port) as connection:
        topic = create_served_topic(connection, "jobs")
        witness.write(topic.name, [{"value": "job", "timestamp": 1000}] * 5)
        worker = start_worker(connection, "workers", topic)
        assert len(worker.take()) == 5
        worker.settle(ACCEPT, [0, 3, 4])
        worker.settle(RELEASE, [1, 2])
        assert worker.beat(member_epoch=-1)["error_code"] == 0
    page.goto(url(lone, "group?id=workers"))
    days = re.compile(r"^[\d,]+ d \d+ h$")
    cells = ["jobs", "0", "1", "5", "2", days, "0", "0", "2", "0"]
    expect(rows(page, "Partitions").locator("td")).to_have_text(cells)
    expect(reading(page, "Depth")).to_have_text("2 records")
    look("queue")
    button(page, "Reset offsets").click()
    button(page, "Preview").click()
    button(page, "Reset").click()
    expect(reading(page, "Depth")).to_have_text("5 records")


def test_a_streams_group_shows_its_tasks(page, look, lone, witness):
    with Connection(lone.port) as connection:
        topic = create_served_topic(connection, "clicks", 2)
        witness.fill(topic.name, 3)
        start_streams_thread(connection, "counter", topic)
    page.goto(url(lone, "group?id=counter"))
    expect(column(page, "Members", 4)).to_have_text(["0_0, 0_1"])
    expect(column(page, "Offsets", 5)).to_have_text(["3", "0"])
    look("streams")


def test_what_is_missing_is_named_as_text(page, look, lone):
    for place in "topic?name=<b id=evil>", "group?id=<b id=evil>":
        page.goto(url(lone, place))
        expect(error(page)).to_contain_text("<b id=evil>")
        look("missing")


def test_the_keyboard_alone_creates_a_topic_and_reads_a_record(page, lone, witness):
    def tab_to(target):
        expect(target).to_be_visible()
        for _ in range(40):
            if target.evaluate("element => element === document.activeElement"):
                return
            page.keyboard.press("Tab")
        raise AssertionError(f"Tab does not reach {target}")

    def press(target):
        tab_to(target)
        page.keyboard.press("Enter")

    page.goto(url(lone))
    press(link(page, "Topics"))
    press(button(page, "Create topic"))
    page.keyboard.type("typed\n")
    press(link(page, "Records"))
    press(button(page, "Produce a record"))
    page.keyboard.type("by hand\n")
    opener = button(page, "Open offset 0 of partition 0")
    press(opener)
    expect(page.get_by_label("Key")).to_have_text("by hand")
    page.keyboard.press("Escape")
    expect(opener).to_be_focused()

    # A refresh must not take the focus away.
    page.goto(url(lone, "topics"))
    page.get_by_label("Filter").fill("typed")
    tab_to(link(page, "typed"))
    witness.fill("typed", 4)
    expect(column(page, "Topics", 5)).to_have_text(["5"])
    expect(link(page, "typed")).to_be_focused()


def test_a_cluster_shows_its_traffic_and_then_a_dead_broker(page, look, tmp_path):
    with Cluster("klamm", tmp_path, {"offsets.topic.num.partitions": 3}) as cluster:
        witness = Witness(cluster.address)
        topic = witness.create("orders", 3, replication_factor=3)
        witness.commit("billing", topic, {0: 0})
        page.goto(url(cluster[1]))
        expect(page.get_by_text("No problems found")).to_be_visible()
        expect(reading(page, "Throughput")).to_have_text("0 records/s")
        witness.fill(topic, 1500)
        expect(reading(page, "Lag")).to_have_text("1,500 records")
        # The burst is over, but it stays in the curve: some point lies above the axis.
        curve = page.get_by_role("figure", name="Throughput").locator("path.curve")
        expect(curve).to_have_attribute("d", re.compile(r",\d\d?\."))
        expect(rows(page, "Largest topics").locator("td")).to_have_text(
            [topic, "1,500", re.compile("KiB")]
        )
        look("overview")

        cluster[3].kill()
        expect(page.get_by_text(f"Broker 3 at {cluster[3].address} is down")).to_be_visible()
        look("problems")
        link(page, topic).click()
        expect(column(page, "Partitions", 2)).to_have_text(["under-replicated"] * 3)
        expect(column(page, "Partitions", 5)).to_have_text([re.compile("^[12], [12]$")] * 3)
        look("topic")
        moving = Replicated(cluster, [1, 2])
        assert moving.reassign([1, 3]) == 0
        link(page, "Topics").click()
        link(page, moving.name).click()
        expect(column(page, "Partitions", 2)).to_have_text(["moving"])
        link(page, "Brokers").click()
        expect(column(page, "Brokers", 4)).to_have_text(["up", "up", "down"])
        expect(column(page, "Data directories", 2)).to_have_text(
            [str(cluster[n].data) for n in (1, 2)]
        )
        look("brokers")
    expect(error(page)).to_have_text("The broker does not answer")


def test_the_bucket_shows_its_topics_and_what_fails(page, look, new_broker, tmp_path):
    page.goto(url(new_broker().start()))
    link(page, "Bucket").click()
    expect(page.get_by_text("Tiered storage is off")).to_be_visible()

    broker = new_broker(BRISK | {"remote.log.storage.url": f"file://{tmp_path}/bucket"}).start()
    with Connection(broker.port) as connection:
        topic = create_served_topic(connection, "orders", 2, COLD)
        write(connection, topic, bytes(3000))
        wait_until_cold(connection, topic)
        page.goto(url(broker, "bucket"))
        expect(column(page, "Tiered topics", 3)).to_have_text([re.compile(r"3.*KiB")])
        objects(tmp_path / "bucket")[0].unlink()
        patient_fetch(connection, topic, 0)
    expect(page.get_by_text("has records of orders-0")).to_be_visible()
    look("bucket")


def test_a_mirror_shows_its_lag_and_its_problems_and_pauses(page, look, new_broker):
    source, target = new_broker().start(), new_broker().start()
    page.goto(url(target))
    link(page, "Mirrors").click()
    expect(page.get_by_text("This cluster has no mirrors")).to_be_visible()
    with Connection(source.port) as there, Connection(target.port) as here:
        topic = create_served_topic(there, "orders", 2, {"flush.ms": "5"})
        for _ in range(300):
            write(there, topic, bytes(1000))
        for connection in there, here:
            create_served_topic(connection, "both")
    mirror = Mirror(target, source)
    mirror.create("--throttle", 3000)
    expect(column(page, "Topics of old", 6)).to_have_text([re.compile(r"\d")])
    expect(page.get_by_text("this cluster has a topic of this name")).to_be_visible()
    look("mirrors")

    button(page, "Pause").click()
    expect(column(page, "Topics of old", 2)).to_have_text(["paused"])
    assert mirror.status()["paused"]
    mirror.run("update", "--throttle", 0)
    button(page, "Resume").click()
    expect(column(page, "Topics of old", 5)).to_have_text(["100%"])
