"""Java, kcat and the klamm command log in with Kerberos."""

import pytest
from cli.command import Klamm
from clients.admin import Admin, unique
from clients.catalog import JAVA
from clients.drivers import kcat
from clients.visitor import Visitor
from harness import calls
from harness.broker import write_properties
from harness.login import Login
from harness.wire import Connection

from security.kerberos.kdc import AWAY, MODULE, SERVER_HOST
from security.listeners import pem_truststore


@pytest.fixture(scope="module")
def admin(server):
    with Connection(server.port) as connection:
        calls.wait_for_coordinators(connection)
    return Admin(server)


@pytest.fixture(scope="module")
def java(kdc):
    visitor = Visitor(JAVA)
    yield visitor
    visitor.close()


@pytest.fixture
def properties(kdc, authority):
    """For Java's clients. GSSAPI is their default mechanism."""

    def make(listener, principal="alice"):
        return {
            "security.protocol": "SASL_SSL" if listener == "TLS" else "SASL_PLAINTEXT",
            "sasl.kerberos.service.name": "small" if listener == "SMALL" else "kafka",
            "sasl.jaas.config": kdc.jaas(principal),
        } | (pem_truststore(authority.pem) if listener == "TLS" else {})

    return make


@pytest.fixture
def klamm(server, tmp_path):
    def make(listener, settings):
        config = write_properties(tmp_path / "client", settings)
        return Klamm(f"{SERVER_HOST}:{server.ports[listener]}", "--command-config", config)

    return make


@pytest.mark.parametrize("listener", ["KERBEROS", "TLS", "SMALL"])
def test_java(server, admin, java, properties, listener):
    port, value = server.ports[listener], unique("value")
    settings = properties(listener) | {"bootstrap.servers": f"{SERVER_HOST}:{port}"}
    settings = [f"{name}={each}" for name, each in settings.items()]
    assert java.visit(port, Login(), admin.create_topic(), value, *settings) == value


@pytest.mark.parametrize("principal", ["alice", f"Bob@{AWAY}"])
def test_kcat(server, admin, kdc, monkeypatch, principal):
    monkeypatch.setenv("KRB5CCNAME", str(kdc.kinit(principal)))
    settings = {
        "security.protocol": "SASL_PLAINTEXT",
        "broker.address.family": "v4",
        # Keeps librdkafka from running kinit.
        "sasl.kerberos.min.time.before.relogin": "0",
    }
    address, value = f"{SERVER_HOST}:{server.ports['KERBEROS']}", unique("value")
    assert kcat.visit(address, admin.create_topic(), value, settings) == value


@pytest.mark.parametrize(
    ("listener", "principal"), [("KERBEROS", f"Bob@{AWAY}"), ("TLS", "alice"), ("SMALL", "alice")]
)
def test_the_command_with_a_keytab(admin, klamm, properties, listener, principal):
    topic = admin.create_topic()
    assert topic in klamm(listener, properties(listener, principal)).run("topic", "list")


def test_the_command_after_kinit(admin, klamm, kdc, monkeypatch, tmp_path):
    jaas = f'{MODULE} useTicketCache=true serviceName="kafka";'
    command = klamm("KERBEROS", {"security.protocol": "SASL_PLAINTEXT", "sasl.jaas.config": jaas})
    monkeypatch.setenv("KRB5CCNAME", f"FILE:{tmp_path}/none")
    assert "run kinit" in command.fails("topic", "list")

    monkeypatch.setenv("KRB5CCNAME", f"FILE:{kdc.kinit('alice')}")
    monkeypatch.setenv("KRB5_CONFIG", f"{tmp_path}/none")
    monkeypatch.setenv("KAFKA_OPTS", f"-Xss1m -Djava.security.krb5.conf={kdc.conf}")
    topic = admin.create_topic()
    assert topic in command.run("topic", "list")


def test_the_command_says_why_it_has_no_ticket(klamm, kdc, properties, monkeypatch, tmp_path):
    def error(principal="alice", **changes):
        said = klamm("KERBEROS", properties("KERBEROS", principal) | changes).fails("status")
        assert said.count("\n") == 1, said
        return said

    service = "sasl.kerberos.service.name"
    assert f"needs {service}" in error(**{service: ""})
    assert "does not know that service" in error(**{service: "other"})
    assert "invalid credentials with SASL mechanism GSSAPI" in error(**{service: "small"})
    kdc.add("carol")
    kdc.admin("cpw -randkey carol")
    assert "export the keytab again" in error("carol")
    kdc.admin("delprinc -force carol")
    assert "does not know the principal" in error("carol")

    conf = tmp_path / "krb5.conf"
    monkeypatch.delenv("JAVA_TOOL_OPTIONS")
    monkeypatch.setenv("KRB5_CONFIG", str(conf))
    lines = kdc.conf.read_text().splitlines(keepends=True)
    _silent, real = [line for line in lines if line.strip().startswith("kdc =")][:2]
    conf.write_text("".join(line for line in lines if line != real))
    assert "cannot reach the KDC" in error()
    conf.write_text("".join(line for line in lines if not line.strip().startswith("kdc =")))
    assert "names no kdc for HOME.TEST" in error()
