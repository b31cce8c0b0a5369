"""The record browser."""

import json
import time

import pytest
from confluent_kafka.cimpl import NewPartitions
from playwright.sync_api import expect

from console.site import MARKUP, button, call, column, error, rows, url

pytestmark = pytest.mark.klamm_only

PARTITION, OFFSET, TIME, KEY, VALUE, HEADERS = range(1, 7)


def browse(page, broker, topic):
    page.goto(url(broker, f"topic?name={topic}&tab=records"))
    expect(page.get_by_text("newest first")).to_be_visible()


def test_records_are_produced_and_shown_as_text_json_and_hex(page, look, lone, witness):
    browse(page, lone, witness.create("mixed", 2))
    dialog = page.get_by_role("dialog")

    def produce(value, encoding, key=""):
        button(page, "Produce a record").click()
        dialog.get_by_label("Key", exact=True).fill(key)
        dialog.get_by_label("Partition").fill("1")
        dialog.get_by_role("textbox", name="Value").fill(value)
        dialog.get_by_label("Encoding").select_option(encoding)
        dialog.get_by_label("Headers").fill(f"<i>={MARKUP}")
        button(page, "Produce").click()

    produce("xyz", "hex")
    expect(error(page)).to_contain_text("hex digits")
    look("produce")
    button(page, "Cancel").click()
    document = '{"id":12345678901234567890,"note":"<b id=evil>a, {b}</b>","tags":[]}'
    for value, encoding in (MARKUP, "text"), (document, "text"), ("ff 00 41", "hex"), ("", "none"):
        produce(value, encoding, MARKUP)
        expect(dialog).to_be_hidden()
    assert [
        (it.partition(), it.key(), it.value(), it.headers()) for it in witness.read("mixed")
    ] == [
        (1, MARKUP.encode(), value, [("<i>", MARKUP.encode())])
        for value in (MARKUP.encode(), document.encode(), b"\xff\x00A", None)
    ]
    expect(column(page, "Records", VALUE)).to_have_text(["null", "ff 00 41", document, MARKUP])
    expect(column(page, "Records", KEY)).to_have_text([MARKUP] * 4)
    expect(column(page, "Records", HEADERS)).to_have_text([f"<i>={MARKUP}"] * 4)
    look("records")

    button(page, "Open offset 1 of partition 1").click()
    value = dialog.get_by_label("Value")
    assert value.text_content() == json.dumps(json.loads(document), indent=2)
    expect(rows(page, "Headers").locator("td")).to_have_text(["<i>", MARKUP])
    look("record")
    button(page, "Text").click()
    expect(value).to_have_text(document)
    button(page, "Hex").click()
    expect(value).to_contain_text("00000000 7b 22 69 64")
    look("hex")
    button(page, "Close").click()
    button(page, "Open offset 2 of partition 1").click()
    expect(value).to_have_text("00000000 ff 00 41 ..A")


def test_the_browser_seeks_pages_and_filters(page, look, lone, witness):
    topic, first = witness.create("events", 2), int(time.time()) // 60 * 60 - 3600
    records = [
        {"value": f"event {n}", "timestamp": (first + n) * 1000, "partition": 0} for n in range(450)
    ]
    records[7]["key"], records[333]["headers"] = "a.Needle", {"h": "A.NEEDLE"}
    witness.write(topic, [*records, {"value": "a.needle, not aXneedle", "partition": 1}])
    browse(page, lone, topic)
    offsets = column(page, "Records", OFFSET)
    expect(offsets).to_have_text(["0", *map(str, range(449, 399, -1))])
    page.set_viewport_size({"width": 400, "height": 700})
    for number in KEY, VALUE:
        expect(column(page, "Records", number).first).to_be_in_viewport(ratio=0.99)
    page.set_viewport_size({"width": 1200, "height": 760})

    page.get_by_label("Start at").select_option("Oldest")
    page.get_by_label("Filter").fill("a.needle")
    button(page, "Search").click()
    expect(page.get_by_text("3 of 451 records match. That is the end.")).to_be_visible()
    expect(offsets).to_have_text(["7", "333", "0"])

    page.get_by_label("Filter").fill("")
    page.get_by_role("combobox", name="Partition").select_option("0")
    page.get_by_label("Start at").select_option("An offset")
    page.get_by_role("spinbutton", name="Offset").fill("100")
    button(page, "Search").click()
    expect(offsets).to_have_count(200)
    button(page, "Load more").click()
    expect(offsets).to_have_text([str(n) for n in range(100, 450)])
    expect(button(page, "Load more")).to_be_hidden()

    in_tokyo = time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(first + 447 + 9 * 3600))
    page.get_by_label("Start at").select_option("A time")
    page.locator("input[type=datetime-local]").fill(in_tokyo.replace(" ", "T"))
    button(page, "Search").click()
    expect(offsets).to_have_text(["447", "448", "449"])
    expect(column(page, "Records", TIME).first).to_have_text(f"{in_tokyo}.000 UTC+9")
    look("seek")
    button(page, "Open offset 448 of partition 0").click()
    page.reload()
    expect(page.get_by_role("dialog").get_by_label("Value")).to_have_text("event 448")
    expect(offsets).to_have_text(["447", "448", "449"])


def test_the_default_search_goes_back_to_the_oldest_record(page, look, lone, witness):
    topic = witness.create("haystack", 2)
    values = ["needle", *["hay, plenty"] * 1500, *["straw"] * 1500]
    witness.write(topic, [{"value": value, "partition": 1} for value in values])
    browse(page, lone, topic)
    offsets = column(page, "Records", OFFSET)
    page.get_by_label("Filter").fill("needle")
    button(page, "Search").click()
    expect(page.get_by_text("1 of 3,001 records match. Shown newest first")).to_be_visible()
    expect(offsets).to_have_text(["0"])
    look("search")

    # Where the matches begin to be many, it still gives the newest of them, without a gap.
    page.get_by_label("Filter").fill("plenty")
    button(page, "Search").click()
    expect(button(page, "Load more")).to_be_visible()
    found = [int(text) for text in offsets.all_text_contents()]
    assert len(found) >= 100 and found == list(range(1500, 1500 - len(found), -1))


def read_pages(broker, topic, start):
    """The partition and offset of each record, page by page."""
    pages, cursor, scanned = [], None, 0
    while True:
        answer = call(broker, "records", topic=topic, cursor=cursor, **{"from": start})
        found = json.loads(answer.text)
        pages.append([(it["partition"], it["offset"]) for it in found["records"]])
        cursor, scanned = found["cursor"], scanned + found["scanned"]
        if found["done"]:
            assert scanned == sum(map(len, pages))
            return pages


def test_all_partitions_are_merged_by_time_or_by_offset(page, lone, witness):
    """Partition 0 gets three records for each one of the others."""
    topic, first = witness.create("merged", 3), int(time.time()) - 3600
    turns = [0, 0, 1, 0, 2] * 150
    records = [
        {"value": "v", "partition": index, "timestamp": first * 1000 + n}
        for n, index in enumerate(turns)
    ]
    witness.write(topic, records)
    by_time = [(index, turns[:n].count(index)) for n, index in enumerate(turns)]
    by_offset = sorted((it for it in by_time if it[1] >= 10), key=lambda it: it[::-1])
    moment = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(first))
    for start, expected in ("earliest", by_time), (moment, by_time), ("10", by_offset):
        assert [it for each in read_pages(lone, topic, start) for it in each] == expected, start

    browse(page, lone, topic)
    page.get_by_label("Start at").select_option("An offset")
    page.get_by_role("spinbutton", name="Offset").fill("10")
    button(page, "Search").click()
    expect(column(page, "Records", PARTITION)).to_have_text([str(it[0]) for it in by_offset[:200]])


def test_what_an_open_transaction_hides_is_named(page, lone, witness):
    topic = witness.create("pending")
    witness.fill(topic, 2)
    producer = witness.open_transaction(topic, "open")
    witness.fill(topic, 150)
    browse(page, lone, topic)
    expect(page.get_by_text("An open transaction hides")).to_be_visible()
    expect(column(page, "Records", OFFSET)).to_have_text(["1", "0"])
    producer.abort_transaction(60)


def test_a_live_tail_follows_keeps_few_rows_and_pauses(page, lone, witness):
    browse(page, lone, witness.create("live"))
    button(page, "Live tail").click()
    values = column(page, "Records", VALUE)
    for value in "first", MARKUP:
        witness.write("live", [{"value": value}])
        expect(values.first).to_have_text(value)
    witness.admin.create_partitions([NewPartitions("live", 2)])["live"].result()
    witness.write("live", [{"value": "new and late", "partition": 1, "timestamp": 1000}])
    expect(values.first).to_have_text("new and late")
    witness.fill("live", 700)
    expect(values.first).to_have_text("699")
    expect(values).to_have_count(500)
    button(page, "Live tail").click()
    expect(page.get_by_text("Paused.")).to_be_visible()
    witness.write("live", [{"value": "later"}])
    page.wait_for_timeout(1500)  # Three turns of a tail.
    expect(values.first).to_have_text("699")


def test_a_page_of_large_records_is_bounded(page, lone, witness):
    topic = witness.create("large")
    witness.write(
        topic,
        [{"value": "ü" * 200_000, "headers": {"h": "seen"}}] * 30,
        {"compression.type": "zstd"},
    )
    answer = call(lone, "records", topic=topic, **{"from": "earliest"})
    found = json.loads(answer.text)
    assert len(answer.text.encode()) < 1.2 * 2**20 and not found["done"]
    assert {(it["cut"], it["value_bytes"], it["value"][-1]) for it in found["records"]} == {
        (True, 400_000, "ü")
    }
    browse(page, lone, topic)
    button(page, "Open offset 29 of partition 0").click()
    expect(page.get_by_text("shown only in part")).to_be_visible()
    expect(rows(page, "Headers").locator("td")).to_have_text(["h", "seen"])

    def download(what):
        with page.expect_download() as begun:
            button(page, f"Download {what}").click()
        return begun.value.path().read_text()

    assert download("value") == json.loads(download("record"))["value"] == "ü" * 200_000


def test_paging_keeps_the_order_of_time_both_ways(page, lone, witness):
    """One partition is busy, one is quiet, and one has only old records."""
    topic, first = witness.create("uneven", 3), int(time.time() - 3600) * 1000
    turns = [2] * 60 + ([0] * 29 + [1]) * 40
    witness.write(
        topic,
        [
            {"value": str(n), "partition": index, "timestamp": first + n}
            for n, index in enumerate(turns)
        ],
    )
    browse(page, lone, topic)

    def shown():
        expect(page.get_by_role("progressbar")).to_be_hidden()
        return [int(text) for text in column(page, "Records", VALUE).all_text_contents()]

    assert shown()[0] == len(turns) - 1
    while (values := shown())[-1] > 0:
        assert values == list(range(values[0], values[-1] - 1, -1))
        button(page, "Load more").press("Enter")
        assert page.evaluate("document.activeElement !== document.body")
    assert values == list(range(499, -1, -1))

    button(page, "Newer records").click()
    assert shown() == list(range(500, 700))
    page.reload()
    expect(column(page, "Records", VALUE).first).to_have_text("500")
    button(page, "Older records").click()
    assert shown()[:50] == list(range(499, 449, -1))


def test_a_search_shows_its_progress_and_is_stopped_and_resumed(page, look, lone, witness):
    topic = witness.create("long")
    witness.write(topic, [{"value": "needle"}, *[{"value": "hay"}] * 999])
    browse(page, lone, topic)
    calls = []

    def hold_the_third(route):
        if "records" in route.request.post_data_json:
            calls.append(route)
            if len(calls) == 3:
                return
        route.continue_()

    page.route("**/api", hold_the_third)
    page.get_by_label("Filter").fill("needle")
    button(page, "Search").click()
    expect(page.get_by_role("progressbar")).to_have_attribute("value", "0.5")
    look("searching")
    button(page, "Stop").click()
    expect(page.get_by_text("0 of 500 records match. Stopped at 50%.")).to_be_visible()
    button(page, "Load more").click()
    expect(page.get_by_text("1 of 1,000 records match.")).to_be_visible()


def test_loading_more_skips_no_record_of_many_partitions(page, lone, witness):
    topic, first = witness.create("spread", 20), int(time.time() - 3600) * 1000
    witness.write(
        topic, [{"value": str(n), "partition": n % 20, "timestamp": first + n} for n in range(2000)]
    )
    browse(page, lone, topic)
    seen = set()
    while 0 not in seen:
        if seen:
            button(page, "Load more").click()
        expect(page.get_by_role("progressbar")).to_be_hidden()
        seen |= {int(text) for text in column(page, "Records", VALUE).all_text_contents()}
    assert seen == set(range(2000))
