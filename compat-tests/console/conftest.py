"""A browser whose pages must not fail, run a stranger's script or call another host."""

import os
import shutil
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from cli.queues import LONE_WITH_QUEUES
from cli.witness import Witness
from harness.broker import Broker
from harness.ports import HOST
from playwright.sync_api import expect, sync_playwright

PATIENCE_MS = 60_000
WIDE, NARROW = {"width": 1200, "height": 760}, {"width": 400, "height": 760}


@pytest.fixture(scope="package")
def browser():
    program = os.environ.get("TEST_CHROMIUM") or shutil.which("chromium")
    assert program, "install chromium, or name it in TEST_CHROMIUM"
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-quic", "--no-proxy-server"]
        yield playwright.chromium.launch(executable_path=program, args=flags)


@pytest.fixture
def page(browser):
    # The tests' authorities are in no trust store.
    context = browser.new_context(viewport=WIDE, timezone_id="Asia/Tokyo", ignore_https_errors=True)
    context.set_default_timeout(PATIENCE_MS)
    page, faults = context.new_page(), []

    def on_message(message):
        # The browser also logs each refusal that a test provokes.
        if message.type == "error" and "Failed to load resource" not in message.text:
            faults.append(message.text)

    def on_request(request):
        place = urlsplit(request.url)
        if place.hostname != HOST or place.path == "/x":
            faults.append(request.url)

    page.on("console", on_message)
    page.on("request", on_request)
    page.on("pageerror", faults.append)
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    yield page
    context.close()
    assert faults == []


@pytest.fixture
def look(page):
    """Checks a page in both themes and widths, and saves it under TEST_SCREENSHOTS if set."""

    def check(name):
        assert page.locator("#evil, main img, main script, dialog img").count() == 0
        for size in NARROW, WIDE:
            page.set_viewport_size(size)
            assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), (
                "it overflows"
            )
            for theme in "dark", "light":
                page.emulate_media(color_scheme=theme)
                assert page.evaluate(Path(__file__).with_name("faint.js").read_text()) == [], theme
                if folder := os.environ.get("TEST_SCREENSHOTS"):
                    page.screenshot(path=f"{folder}/{name}-{size['width']}-{theme}.png")

    return check


@pytest.fixture(scope="package")
def lone(tmp_path_factory):
    with Broker("klamm", tmp_path_factory.mktemp("console"), LONE_WITH_QUEUES) as broker:
        yield broker
    assert "panicked" not in broker.log.read_text()


@pytest.fixture(scope="package")
def witness(lone):
    return Witness(lone.address)
