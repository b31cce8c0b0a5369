"""The console of one broker, and the usual looks at its pages."""

import http.client
import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from harness.broker import Broker
from harness.ports import HOST
from playwright.sync_api import Locator, Page

# As markup it would load an image, run a script and add an element.
MARKUP = '<img src=x onerror=alert(1)><script>alert(2)</script><b id="evil">\'&amp;/?#=</b>'


class Answer(NamedTuple):
    status: int
    text: str
    headers: http.client.HTTPMessage


def url(broker: Broker, place: str = "") -> str:
    return f"http://{HOST}:{broker.http_port}/#{place}"


def ask(
    broker: Broker, path: str, headers: Mapping[str, str] | None = None, body: str | None = None
) -> Answer:
    connection = http.client.HTTPConnection(HOST, broker.http_port, timeout=60)
    try:
        connection.request("GET" if body is None else "POST", path, body, dict(headers or {}))
        response = connection.getresponse()
        return Answer(response.status, response.read().decode(), response.headers)
    finally:
        connection.close()


def call(
    broker: Broker, name: str, headers: Mapping[str, str] | None = None, /, **arguments: Any
) -> Answer:
    headers = {"Content-Type": "application/json", **(headers or {})}
    return ask(broker, "/api", headers, json.dumps({name: arguments}))


def rows(page: Page, table: str) -> Locator:
    return page.get_by_role("table", name=table, exact=True).locator("tbody tr")


def column(page: Page, table: str, number: int) -> Locator:
    """Counted from 1."""
    return rows(page, table).locator(f"td:nth-child({number})")


def button(page: Page | Locator, name: str) -> Locator:
    return page.get_by_role("button", name=name, exact=True)


def link(page: Page, name: str) -> Locator:
    return page.get_by_role("link", name=name, exact=True)


def error(page: Page) -> Locator:
    return page.locator("[role=alert]:not(:empty)")


def reading(page: Page, chart: str) -> Locator:
    return page.get_by_role("figure", name=chart).locator("output")
