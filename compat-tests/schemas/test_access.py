"""Logins, TLS and ACLs on the HTTP listener."""

import http.client
import json
import ssl
from base64 import b64encode

import pytest
from cli.command import Klamm
from cli.secured import Secured
from console.site import ask
from harness.ports import HOST
from manual.reader import Reader
from security.certificates import Authority
from security.guarded import ADMIN, ALICE, BOB, PASSWORDS
from security.listeners import ManyListeners, pem_keystore, pem_truststore, plain

from schemas.registry import Registry, avro, record, reference
from schemas.serializers import Python

pytestmark = pytest.mark.klamm_only


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    with Secured(tmp_path_factory.mktemp("secured")) as broker:
        yield broker


def basic(user, password=None):
    pair = f"{user}:{password or PASSWORDS[user]}"
    return {"Authorization": "Basic " + b64encode(pair.encode()).decode()}


def allow(broker, user, operations, *resource):
    Klamm(broker.address).run(
        "acl", "allow", "--principal", f"User:{user}", "--operation", operations, *resource
    )


def over_tls(broker, authority, path, headers=None, certificate=None):
    context = ssl.create_default_context(cafile=authority.pem)
    if certificate:
        context.load_cert_chain(certificate)
    connection = http.client.HTTPSConnection(HOST, broker.http_port, context=context, timeout=60)
    try:
        connection.request("GET", path, headers=headers or {})
        return connection.getresponse().status
    finally:
        connection.close()


def test_each_kind_of_login(secured, tmp_path):
    def status(headers=None, certificate=None):
        return over_tls(secured, secured.authority, "/registry/config", headers, certificate)

    def bearer(**claims):
        return {"Authorization": f"Bearer {secured.provider.token(**claims)}"}

    assert (status(), ask(secured, "/registry/subjects").status) == (401, 401)
    assert [status(basic(ADMIN)), status(basic(ADMIN, "wrong")), status(basic(ALICE))] == [
        200,
        401,
        403,
    ]
    assert [
        status(bearer(sub=ADMIN)),
        status(bearer(sub=ADMIN, aud="other")),
        status(bearer(sub=ALICE)),
    ] == [200, 401, 403]
    assert [status(certificate=secured.authority.client(f"CN={it}")) for it in (ADMIN, ALICE)] == [
        200,
        403,
    ]
    with pytest.raises((ssl.SSLError, ConnectionError)):
        status(certificate=Authority(tmp_path).client(f"CN={ADMIN}"))

    log = secured.log.read_text()
    assert 'event="login_failed"' in log and 'listener="http" api="Registry"' in log
    assert PASSWORDS[ADMIN] not in log and basic(ADMIN)["Authorization"][6:] not in log


def test_a_new_password_or_a_deletion_takes_effect_at_once(secured):
    def status(password):
        return ask(secured, "/registry/subjects", basic("carol", password)).status

    klamm = Klamm(secured.address)
    klamm.run("user", "set", "carol", input="fïrst:1".encode())
    assert (status("fïrst:1"), status("second")) == (200, 401)
    klamm.run("user", "set", "carol", input=b"second")
    assert (status("fïrst:1"), status("second")) == (401, 200)
    klamm.run("user", "delete", "carol", "--yes")
    assert status("second") == 401


def test_a_listener_that_needs_a_certificate_and_a_password_needs_both_here(tmp_path):
    authority, broker = Authority(tmp_path), ManyListeners("klamm", tmp_path)
    tls = pem_keystore(authority.client("CN=broker")) | pem_truststore(authority.pem)
    broker.listen("BOTH", "SASL_SSL", tls | plain() | {"ssl.client.auth": "required"})
    certificate = authority.client(f"CN={ALICE}")
    with broker:
        shown = (basic(ALICE), None), (None, certificate), (basic(ALICE), certificate)
        assert [over_tls(broker, authority, "/registry/subjects", *it) for it in shown] == [
            401,
            401,
            200,
        ]
        assert over_tls(broker, authority, "/readyz") == 200


def test_subjects_have_acls(secured):
    admin, bob = Registry(secured, basic(ADMIN)), Registry(secured, basic(BOB))
    secret = admin.register("secret", record("Secret"))
    allow(secured, BOB, "read,write", "--subject", "bobs-", "--prefix")
    # No ACL for a real topic covers a subject.
    allow(secured, BOB, "all", "--topic", "s", "--prefix")
    own = bob.register("bobs-a", record("A"))
    assert bob.get("/subjects") == ["bobs-a"] and [it["id"] for it in bob.get("/schemas")] == [own]
    referring = avro("Secret", references=[reference("Secret", "secret")])
    for method, path, body in [
        ("GET", f"/schemas/ids/{secret}", None),
        ("GET", "/subjects/secret/versions", None),
        ("GET", "/subjects/secret/versions/1", None),
        ("GET", "/subjects/missing/versions/1", None),
        ("POST", "/subjects/secret", record("Secret")),
        ("POST", "/subjects/secret/versions", record("Secret")),
        ("POST", "/compatibility/subjects/secret/versions", record("Other")),
        ("POST", "/subjects/bobs-b/versions", referring),
        ("DELETE", "/subjects/bobs-a", None),
        ("PUT", "/config/bobs-a", {"compatibility": "NONE"}),
        ("PUT", "/mode", {"mode": "READONLY"}),
        ("POST", "/import", []),
    ]:
        assert bob.code(method, path, body) == 40301, path
    assert "secret" not in bob.refusal("GET", f"/schemas/ids/{secret}").message
    assert "no ACL allows Read on the subject secret" in secured.as_user(BOB).fails(
        "schema", "show", "secret"
    )
    assert f'change="register version 1 of subject bobs-a with id {own}"' in secured.log.read_text()

    allow(secured, BOB, "read", "--subject", "*")
    assert json.loads(bob.get(f"/schemas/ids/{secret}")["schema"])["name"] == "Secret"


def test_a_serializer_and_an_import_log_in_over_tls(secured, new_broker, tmp_path):
    url, login = f"https://{HOST}:{secured.http_port}/registry", f"{ADMIN}:{PASSWORDS[ADMIN]}"
    client = Python(
        url, **{"ssl.ca.location": str(secured.authority.pem), "basic.auth.user.info": login}
    )
    order = {"id": 1, "customer": {"name": "n"}}
    assert client.deserialize("AVRO", "t", client.serialize("AVRO", "t", order)) == order

    klamm, file = Klamm(new_broker().start().address), tmp_path / "source.properties"
    file.write_text(f"ssl.truststore.type=PEM\nssl.truststore.location={secured.authority.pem}\n")
    assert "wants a login" in klamm.fails("schema", "import", url, "--source-config", file)
    file.write_text(file.read_text() + f"schema.registry.basic.auth.user.info={login}\n")
    assert klamm.json("schema", "import", url, "--source-config", file)["imported"] >= 2


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "broker.example:9644"}, 200),
        ({"Host": "broker.example:9644", "Accept-Language": "*", "Sec-Fetch-Mode": "cors"}, 200),
        ({"Accept-Language": "en"}, 200),
        ({"Host": "rebound.example", "Accept-Language": "en"}, 403),
        ({"Host": "rebound.example", "Origin": "http://rebound.example"}, 403),
        ({"Origin": "https://other.example"}, 403),
        ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "script"}, 403),
    ],
)
def test_another_sites_page_can_do_nothing(broker, name, headers, status):
    assert [ask(broker, path, headers).status for path in ("/registry/subjects", "/metrics")] == [
        status
    ] * 2
    posted = ask(broker, f"/registry/subjects/{name}/versions", headers, json.dumps(record(name)))
    assert posted.status == status and "Access-Control-Allow-Origin" not in posted.headers


def test_another_machine_gets_only_the_health_checks_without_a_login(tmp_path):
    """The broker runs in a network of its own, in which the client has a second address."""
    broker = Secured(tmp_path / "broker")
    broker.write_properties()
    admin, alice = (f"-u {it}:{PASSWORDS[it]}" for it in (ADMIN, ALICE))
    log_in = json.dumps(
        {"log_in": {"mechanism": "PLAIN", "user": ALICE, "password": PASSWORDS[ALICE]}}
    )
    console = f"-H 'Content-Type: application/json' -d '{log_in}'"
    expected = [
        ("http", "/readyz", "", 200),
        ("https", "/healthz", "", 200),
        ("http", "/metrics", "", 401),
        ("http", "/metrics", "-H 'Host: localhost'", 401),
        ("https", "/metrics", "", 401),
        ("http", "/metrics", admin, 401),
        ("https", "/metrics", alice, 403),
        ("https", "/metrics", admin, 200),
        ("https", "/registry/subjects", "", 401),
        ("http", "/api", console, 403),
        ("https", "/api", console, 200),
    ]
    curl = f"curl -s -o /dev/null -w 'status %{{http_code}}\\n' --cacert {broker.authority.pem}"
    place = f"{HOST}:{broker.http_port}"
    printed = Reader(tmp_path).run(
        "ip address add 192.0.2.7/32 dev lo",
        f"begin 'klamm serve {broker.properties}'",
        *(
            f"{curl} --interface 192.0.2.7 {flags} {scheme}://{place}{path}"
            for scheme, path, flags, _ in expected
        ),
        f"{curl} http://{place}/metrics",
        f"{curl} -H 'X-Forwarded-For: 192.0.2.7' http://{place}/metrics",
    )
    statuses = [int(line[7:]) for line in printed.splitlines() if line.startswith("status ")]
    assert statuses == [status for *_, status in expected] + [200, 401]
