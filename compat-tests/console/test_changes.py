"""What cannot be undone asks first, and lists keep their filters and their order."""

import pytest
from playwright.sync_api import expect

from console.site import button, column, error, link, url

pytestmark = pytest.mark.klamm_only


def test_a_topic_grows_and_is_truncated_and_deleted(page, look, lone, witness):
    witness.fill(witness.create("doomed"), 10)
    witness.commit("its-readers", "doomed", {0: 0})
    page.goto(url(lone, "topic?name=doomed"))
    button(page, "Add partitions").click()
    page.get_by_label("New total").fill("2")
    button(page, "Add").click()
    expect(column(page, "Partitions", 1)).to_have_text(["0", "1"])

    button(page, "Truncate").click()
    page.get_by_label("Delete the records before").select_option("An offset")
    page.get_by_role("spinbutton", name="Offset").fill("7")
    button(page, "Preview").click()
    expect(page.get_by_text("This deletes up to 7 records")).to_be_visible()
    look("truncate")
    assert len(witness.read("doomed")) == 10
    button(page, "Delete records").click()
    expect(column(page, "Partitions", 6)).to_have_text(["7", "0"])

    button(page, "Delete topic").click()
    expect(page.get_by_text("It is read by 1 group: its-readers")).to_be_visible()
    page.get_by_label("Type the topic's name").fill("other")
    button(page, "Delete").click()
    expect(error(page)).to_contain_text("not the topic's name")
    look("delete")

    witness.admin.delete_topics(["doomed"])["doomed"].result()
    witness.create("doomed")
    page.get_by_label("Type the topic's name").fill("doomed")
    button(page, "Delete").click()
    expect(page.get_by_role("dialog")).to_contain_text("created anew")
    button(page, "Cancel").click()
    button(page, "Delete topic").click()
    page.get_by_label("Type the topic's name").fill("doomed")
    button(page, "Delete").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Topics")
    assert "doomed" not in witness.topics()


def test_a_group_is_deleted(page, lone, witness):
    witness.commit("retired", witness.create("old-news"), {0: 0})
    page.goto(url(lone, "group?id=retired"))
    button(page, "Delete group").click()
    expect(button(page, "Cancel")).to_be_focused()
    button(page, "Delete").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Groups")
    assert witness.committed("retired") == {}


def test_a_list_is_sorted_and_filtered_and_survives_a_reload(page, lone, witness):
    for name, kibibytes in ("sized-a", 1100), ("sized-b", 0), ("sized-c", 1200):
        witness.write(witness.create(name), [{"value": bytes(1024)}] * kibibytes)
    page.goto(url(lone, "topics"))
    names = column(page, "Topics", 1)
    page.get_by_label("Filter").fill("sized")
    button(page, "Size").click()
    expect(names).to_have_text(["sized-c", "sized-a", "sized-b"])
    page.get_by_role("combobox", name="Size").select_option("1 MiB or more")
    page.reload()
    expect(names).to_have_text(["sized-c", "sized-a"])

    # The focus follows its topic into another row.
    link(page, "sized-a").focus()
    witness.write("sized-a", [{"value": bytes(200_000)}])
    expect(names).to_have_text(["sized-a", "sized-c"])
    expect(link(page, "sized-a")).to_be_focused()
    page.get_by_role("combobox", name="State").select_option("With a fault")
    expect(names).to_have_text(["Nothing matches."])
