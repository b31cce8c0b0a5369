"""Who gets into the console, and what they may do there."""

import json
import subprocess

import pytest
from cli.command import Klamm
from cli.secured import Secured
from harness import sasl
from harness.broker import klamm_binary
from harness.ports import HOST
from playwright.sync_api import expect
from security.certificates import Authority
from security.guarded import ADMIN, ALICE, PASSWORDS
from security.listeners import ManyListeners, pem_keystore, pem_truststore, plain

from console.site import MARKUP, ask, button, call, column, error, link, rows, url

pytestmark = pytest.mark.klamm_only

PROXY = "https://kafka.example"
NEW_TOPIC = {"name": "forged", "settings": {}}


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    with Secured(tmp_path_factory.mktemp("secured"), {"console.origins": PROXY}) as broker:
        witness = broker.witness()
        for topic in "public", "secret":
            witness.fill(witness.create(topic), 1)
            witness.commit(f"{topic}-readers", topic, {0: 0})
        grant = "acl", "allow", "--principal", f"User:{ALICE}", "--prefix"
        Klamm(broker.address).run(*grant, "--operation", "read", "--topic", "public")
        Klamm(broker.address).run(*grant, "--operation", "describe", "--group", "public")
        yield broker


def log_in(broker, user, password, mechanism=sasl.PLAIN):
    answer = call(broker, "log_in", mechanism=mechanism, user=user, password=password)
    assert answer.status == 200, answer.text
    return {"Authorization": f"Bearer {json.loads(answer.text)['token']}"}


def test_a_user_logs_in_and_is_held_to_the_acls(page, look, secured):
    page.goto(url(secured, "topics"))
    page.get_by_label("User").fill(ALICE)
    page.get_by_label("Password").fill(MARKUP)
    page.keyboard.press("Enter")
    expect(error(page)).to_contain_text("The login failed")
    look("login")
    page.get_by_label("Password").fill(PASSWORDS[ALICE])
    page.keyboard.press("Enter")
    expect(column(page, "Topics", 1)).to_have_text(["public"])
    page.reload()
    link(page, "public").click()
    link(page, "Records").click()
    expect(column(page, "Records", 5)).to_have_text(["0"])
    button(page, "Produce a record").click()
    button(page, "Produce").click()
    expect(error(page)).to_contain_text("Not authorized")
    button(page, "Cancel").click()
    link(page, "Groups").click()
    expect(column(page, "Groups", 1)).to_have_text(["public-readers"])
    link(page, "Overview").click()
    expect(page.get_by_text("Your ACLs hide the controllers, disks and groups")).to_be_visible()
    look("restricted")

    token = json.loads(page.evaluate("sessionStorage.session"))["token"]
    button(page, "Log out").click()
    page.get_by_label("Mechanism").select_option(sasl.OAUTHBEARER)
    assert call(secured, "topics", {"Authorization": f"Bearer {token}"}).status == 401
    page.get_by_label("Token").fill(secured.provider.token(sub=ADMIN))
    button(page, "Log in").click()
    expect(link(page, "secret")).to_be_visible()
    expect(page.locator("#account")).to_contain_text(ADMIN)


def test_every_call_needs_a_login_and_then_a_right(secured):
    move = {"topic": "secret", "partition": 0, "to": 1}
    guarded = {
        "topic": {"name": "secret"},
        "create_topic": NEW_TOPIC,
        "settings": {"topic": "public"},
        "change_settings": {"topic": "public", "changes": {"retention.ms": "-1"}},
        "records": {"topic": "secret", "from": "0", "cursor": {"positions": {"0": 0}}},
        "produce": {"topic": "public", "record": {"value": "x"}},
        "group": {"id": "secret-readers"},
        "plan_reset": {"group": "secret-readers", "to": "latest"},
        "reset": {"group": "public-readers", "moves": [move]},
        "record": {"topic": "secret", "partition": 0, "offset": 0},
        "operation": {"connections": {}},
    }
    for name, arguments in (
        guarded | {it: {} for it in ("status", "has_controller", "topics", "groups")}
    ).items():
        for headers in {}, {"Authorization": "Bearer made-up"}:
            assert call(secured, name, headers, **arguments).status == 401, name
    alice, admin = (log_in(secured, user, PASSWORDS[user]) for user in (ALICE, ADMIN))
    for name, arguments in guarded.items():
        assert call(secured, name, alice, **arguments).status == 403, name
    # What every page asks all the time must not fill the audit log.
    denials = secured.log.read_text().count("denied")
    assert call(secured, "has_controller", alice).text == "true"
    assert call(secured, "groups", alice).status == 200
    assert secured.log.read_text().count("denied") == denials > 0
    guarded["produce"]["topic"] = "secret"
    for name, arguments in guarded.items():
        assert call(secured, name, admin, **arguments).status == 200, name


def test_a_scram_login_over_tls_lasts_until_its_session_ends(page, look, secured):
    Klamm(secured.address).run("user", "set", "frank", input=b"secret")

    def log_in_as_frank():
        page.get_by_label("Mechanism").select_option(sasl.SCRAM_512)
        page.get_by_label("User").fill("frank")
        page.get_by_label("Password").fill("secret")
        page.keyboard.press("Enter")
        expect(page.get_by_label("Filter")).to_have_value("kept")

    page.goto(url(secured, "topics?filter=kept").replace("http:", "https:"))
    expect(page.get_by_text("Your session has ended")).to_be_hidden()
    log_in_as_frank()
    # Expiry takes half an hour. It drops the session just as this call does.
    token = json.loads(page.evaluate("sessionStorage.session"))["token"]
    assert call(secured, "log_out", {"Authorization": f"Bearer {token}"}).status == 200
    expect(page.get_by_text("Your session has ended")).to_be_visible()
    look("ended")
    log_in_as_frank()


def test_acls_users_and_quotas_are_managed(page, look, secured):
    klamm, dialog = Klamm(secured.address), page.get_by_role("dialog")
    page.goto(url(secured, "access?tab=users"))
    page.get_by_label("User").fill(ADMIN)
    page.get_by_label("Password").fill(PASSWORDS[ADMIN])
    page.keyboard.press("Enter")
    button(page, "Add a user").click()
    for label, text in ("Name", "gus"), ("Password", "secret"), ("Once more", "other"):
        dialog.get_by_label(label).fill(text)
    button(page, "Save").click()
    expect(error(page)).to_have_text("The two passwords differ")
    dialog.get_by_label("Once more").fill("secret")
    button(page, "Save").click()
    expect(button(page, "Edit gus")).to_be_visible()
    look("users")

    link(page, "ACLs").click()
    expect(link(page, "ACLs")).to_be_focused()
    button(page, "Add an ACL").click()
    dialog.get_by_label("Principal").fill("User:gus")
    dialog.get_by_label("Name").fill("sec")
    dialog.get_by_label("all that begin").check()
    look("add-acl")
    button(page, "Add").click()
    expect(dialog).to_be_hidden()
    assert (
        secured.as_user("gus", "secret", sasl.SCRAM_256).run("consume", "secret", "-n", 1) == "0\n"
    )
    look("acls")
    page.get_by_label("Filter").fill("gus")
    rows(page, "ACLs").get_by_role("button").click()
    button(dialog, "Delete").click()
    expect(page.get_by_text("Nothing matches.")).to_be_visible()
    assert {it["principal"] for it in klamm.json("acl", "list")} == {f"User:{ALICE}"}

    link(page, "Quotas").click()
    button(page, "Set a quota").click()
    dialog.get_by_label("User").fill("(default)")
    dialog.get_by_label("Client id").fill(MARKUP)
    dialog.get_by_label("Fetched").fill("2 MiB")
    look("set-quota")
    button(page, "Save").click()
    expect(column(page, "Quotas", 2)).to_have_text(["Fetched each second: 2.0 MiB"])
    assert klamm.json("quota", "list")[0]["entity"] == {"user": None, "client-id": MARKUP}
    look("quotas")
    rows(page, "Quotas").get_by_text("Delete").click()
    button(dialog, "Delete").click()
    expect(page.get_by_text("No quotas yet.")).to_be_visible()

    link(page, "Users").click()
    button(page, "Delete gus").click()
    button(dialog, "Delete").click()
    expect(button(page, "Edit gus")).to_be_hidden()
    assert "gus" not in klamm.run("user", "list")


def test_a_scram_user_gets_in_and_has_few_sessions(secured):
    Klamm(secured.address).run("user", "set", "carol", input=b"secret")
    sessions = [log_in(secured, "carol", "secret", sasl.SCRAM_256) for _ in range(9)]
    assert [call(secured, "topics", each).status for each in sessions] == [401] + [200] * 8


def test_each_user_of_a_token_has_sessions_of_their_own(secured):
    def log_in_as(subject):
        return log_in(secured, "claimed", secured.provider.token(sub=subject), sasl.OAUTHBEARER)

    sessions = [log_in_as("dora"), *(log_in_as("emil") for _ in range(9))]
    assert [call(secured, "topics", each).status for each in sessions] == [200, 401] + [200] * 8


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "rebound.example"},
        {"Host": "rebound.example", "Origin": "http://rebound.example"},
        {"Origin": "http://other.example"},
        {"Origin": f"http://{HOST}:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "script"},
    ],
)
def test_foreign_names_and_origins_reach_only_the_probes(lone, witness, headers):
    assert call(lone, "create_topic", headers, **NEW_TOPIC).status == 403
    assert ask(lone, "/", headers).status == 403
    assert "forged" not in witness.topics()
    assert [ask(lone, path, headers).status for path in ("/healthz", "/readyz")] == [200] * 2


def test_a_listed_origin_is_let_through(secured, lone):
    headers = {"Host": "kafka.example", "Origin": PROXY}
    assert (call(secured, "session", headers).status, call(lone, "session", headers).status) == (
        200,
        403,
    )


def test_odd_requests_are_refused_and_every_answer_has_the_policy(lone):
    as_json = {"Content-Type": "application/json"}
    wild = {"topic": "none", "from": "0", "cursor": {"positions": {"-1": -(2**63)}}}
    for status, answer in [
        (200, ask(lone, "/")),
        (404, ask(lone, "/../Cargo.toml")),
        (415, ask(lone, "/api", {"Content-Type": "text/plain"}, '{"topics": {}}')),
        (400, ask(lone, "/api", as_json, "[" * 10_000)),
        (400, call(lone, "records", topic="t", filter="x" * 300, **{"from": "0"})),
        (404, call(lone, "records", **wild)),
        (413, ask(lone, "/api", as_json, " " * (2**21 + 1))),
    ]:
        assert answer.status == status, answer.text
        assert "default-src 'none'; script-src 'self';" in answer.headers["Content-Security-Policy"]


@pytest.mark.parametrize("protocol", ["SSL", "SASL_SSL"])
def test_there_is_no_console_where_clients_need_a_certificate(tmp_path, protocol):
    authority, broker = Authority(tmp_path), ManyListeners("klamm", tmp_path)
    tls = pem_keystore(authority.client("CN=broker")) | pem_truststore(authority.pem)
    login = plain() if protocol == "SASL_SSL" else {}
    broker.listen("MUTUAL", protocol, tls | login | {"ssl.client.auth": "required"})
    with broker:
        assert "by certificate" in ask(broker, "/").text
        assert (call(broker, "topics").status, ask(broker, "/healthz").status) == (404, 200)


def test_the_console_can_be_switched_off(new_broker):
    broker = new_broker({"console.enable": "false"}).start()
    assert (call(broker, "topics").status, ask(broker, "/metrics").status) == (404, 200)


@pytest.mark.parametrize(
    ("setting", "reason"),
    [
        ("console.listener.name=PLAINTEXT", "must use SASL"),
        ("console.listener.name=MUTUAL", "must use SASL"),
        ("console.listener.name=CONTROLLER", "no listener for clients"),
        ("console.origins=http://kafka.example", "must begin with https://"),
        ("console.origins=https://kafka.example/path", "is not http://HOST:PORT"),
    ],
)
def test_a_setting_that_would_open_a_secured_broker_stops_its_start(secured, setting, reason):
    line = [klamm_binary(), "serve", secured.properties, "--override", setting]
    done = subprocess.run(line, capture_output=True, text=True, timeout=60)
    assert done.returncode == 1 and reason in done.stderr
