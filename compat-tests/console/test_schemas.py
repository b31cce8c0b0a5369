"""The registry's pages, and records that have a schema."""

import json

import pytest
from playwright.sync_api import expect
from schemas.registry import Registry, framed, record

from console.site import MARKUP, button, column, error, link, url
from console.test_records import VALUE, browse

pytestmark = pytest.mark.klamm_only


def test_a_schema_is_checked_registered_and_compared(page, look, lone):
    page.goto(url(lone, "schemas"))
    dialog = page.get_by_role("dialog")
    text = dialog.get_by_role("textbox", name="Schema")
    button(page, "Register a schema").click()
    dialog.get_by_role("textbox", name="Subject").fill(MARKUP)
    text.fill("{")
    button(page, "Register").click()
    expect(error(page)).to_contain_text("Invalid schema")
    text.fill(record("Order", "id")["schema"])
    button(page, "Register").click()
    expect(page.get_by_role("heading", name=MARKUP)).to_be_visible()

    button(page, "Register a new version").click()
    text.fill(record("Order", "id", "count")["schema"])
    button(page, "Check compatibility").click()
    expect(dialog.get_by_role("status")).to_contain_text("count, the writer lacks this field")
    look("register")
    text.fill(record("Order", "id", "count?")["schema"])
    button(page, "Register").click()
    expect(dialog).to_be_hidden()
    expect(page.get_by_label("Schema", exact=True)).to_contain_text("count")
    page.get_by_label("Compare with").select_option("1")
    page.reload()
    expect(page.get_by_label("Changes").locator(".added")).to_contain_text(['"name": "count"'])
    look("subject")

    link(page, "Schemas").click()
    expect(link(page, MARKUP)).to_be_visible()
    look("schemas")
    assert Registry(lone).get("/subjects").count(MARKUP) == 1


def test_records_are_encoded_decoded_and_searched(page, look, lone, witness):
    topic = witness.create("encoded")
    id = Registry(lone).register("encoded-value", record("Typed", "count"))
    browse(page, lone, topic)
    dialog = page.get_by_role("dialog")

    def produce(value):
        button(page, "Produce a record").click()
        dialog.get_by_label("Encoding").select_option("schema")
        dialog.get_by_role("textbox", name="Value", exact=True).fill(json.dumps(value))
        button(page, "Produce").click()

    produce({"count": "many"})
    expect(error(page)).to_contain_text("in count: expected int")
    look("produce-with-schema")
    button(page, "Cancel").click()
    for count in 1, 23:
        produce({"count": count})
        expect(dialog).to_be_hidden()
    assert [it.value() for it in witness.read(topic)] == [framed(id, b"\x02"), framed(id, b"\x2e")]
    expect(column(page, "Records", VALUE)).to_have_text(['{"count":23}', '{"count":1}'])

    page.get_by_label("Filter").fill('"count":23')
    page.keyboard.press("Enter")
    expect(column(page, "Records", VALUE)).to_have_text(['{"count":23}'])
    button(page, "Open offset 1 of partition 0").click()
    expect(dialog).to_contain_text(f"schema {id}")
    look("decoded")
