"""Incidents, each found on the overview and mended on the page to which it leads."""

import re

import pytest
from playwright.sync_api import expect

from cli import incidents
from console.site import button, column, link, rows, url

pytestmark = pytest.mark.klamm_only


def finding(page, text):
    return page.locator(".banner").filter(has_text=text)


def follow(page, look, broker, text, name):
    page.goto(url(broker))
    expect(finding(page, text)).to_be_visible()
    look(name)
    finding(page, text).get_by_role("link").click()


def confirm(page, action):
    button(page.get_by_role("dialog"), action).click()
    expect(page.get_by_role("dialog")).to_be_hidden()


def expect_mended(page, text):
    link(page, "Overview").click()
    expect(page.get_by_text("Brokers up")).to_be_visible()
    expect(finding(page, text)).to_be_hidden()


def test_a_flood(page, look, tmp_path):
    with incidents.flood(tmp_path) as broker:
        follow(page, look, broker, "Partition orders-0 takes", "flood")
        expect(column(page, "Busiest clients", 2)).to_have_text(["importer", "shop"])
        look("clients")
        button(page, "Limit ANONYMOUS importer").click()
        page.get_by_label("Produced each second").fill("500 KiB")
        confirm(page, "Save")
        expect(column(page, "Busiest clients", 9).first).to_have_text(re.compile(r"\d\d\d ms/s"))
        link(page, "Connections").click()
        expect(link(page, "Connections")).to_have_attribute("aria-current", "page")
        page.get_by_label("Filter").fill("importer")
        expect(column(page, "Connections", 4)).to_have_text(["confluent-kafka-python"])
        look("connections")
        expect_mended(page, "Partition orders-0 takes")


def test_a_stuck_consumer(page, look, tmp_path):
    with incidents.stuck_consumer(tmp_path) as broker:
        follow(page, look, broker, "Client frozen on", "stalled")
        rows(page, "Members").filter(has_text="frozen").get_by_role("button").click()
        look("evict")
        confirm(page, "Evict")
        expect(column(page, "Offsets", 5)).to_have_text(["0", "0"])
        expect_mended(page, "Group billing")


def test_a_hanging_transaction(page, look, tmp_path):
    with incidents.hanging_transaction(tmp_path) as broker:
        follow(page, look, broker, "has hung at offset", "hanging")
        expect(column(page, "Transactions", 3)).to_have_text(["Hanging", "Ongoing"])
        look("transactions")
        rows(page, "Transactions").first.get_by_role("button").click()
        confirm(page, "Abort")
        expect(column(page, "Transactions", 1)).to_have_text(["healthy"])
        expect_mended(page, "has hung at offset")


def test_an_open_transaction_is_aborted(page, lone, witness):
    producer = witness.open_transaction(witness.create("abandoned"), "never")
    page.goto(url(lone, "transactions"))
    button(page, "Abort abandoned").click()
    confirm(page, "Abort")
    with pytest.raises(Exception, match="(?i)fenced"):
        producer.commit_transaction(60)


def test_a_filling_disk(page, look, tmp_path, small_disk):
    with incidents.filling_disk(tmp_path, small_disk) as broker:
        follow(page, look, broker, "It will be full in about", "filling")
        expect(page.get_by_role("heading", level=1)).to_have_text("logs")
        button(page, "Edit retention.bytes").click()
        page.get_by_label("Value").fill("2 MiB")
        confirm(page, "Save")
        expect_mended(page, "It will be full in about")


def test_a_dead_broker(page, look, tmp_path):
    with incidents.dead_broker(tmp_path) as broker:
        follow(page, look, broker, "Broker 3 at", "dead")
        button(page, "Drain broker 3").click()
        confirm(page, "Drain")
        expect(button(page, "Remove broker 3")).to_be_visible()
        look("drained")
        button(page, "Remove broker 3").click()
        confirm(page, "Remove")
        link(page, "Overview").click()
        expect(page.get_by_text("No problems found")).to_be_visible()
