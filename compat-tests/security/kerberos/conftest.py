"""A KDC, and a broker with listeners for GSSAPI."""

import pytest
from harness.ports import HOST

from security import audit
from security.certificates import Authority
from security.kerberos.kdc import AES_128, AWAY, SERVER_HOST, SERVICE, Kdc
from security.listeners import ManyListeners, pem_keystore

RULES = [
    rf"RULE:[1:$1@$0](.*@\\Q{AWAY}\\E$)s/@.*///L",
    "RULE:[2:$1-$2](app-.*)s/-/_/g",
    "RULE:[1:$1@$0](whole@.*)",
    "DEFAULT",
]


@pytest.fixture(scope="package")
def kdc(tmp_path_factory):
    with Kdc(tmp_path_factory.mktemp("kdc")) as made, pytest.MonkeyPatch.context() as patch:
        patch.setenv("KRB5_CONFIG", str(made.conf))
        patch.setenv("JAVA_TOOL_OPTIONS", f"-Djava.security.krb5.conf={made.conf}")
        for principal in SERVICE, "alice", f"Bob@{AWAY}":
            made.add(principal)
        made.add(f"small/{SERVER_HOST}", AES_128)
        yield made


@pytest.fixture(scope="package")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("authority"))


@pytest.fixture(scope="package")
def server(kind, running, kdc, authority, tmp_path_factory):
    settings = {
        "sasl.kerberos.service.name": "kafka",
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS;User:alice;User:bob;User:app_web_1",
    }
    broker = ManyListeners(kind, tmp_path_factory.mktemp("server"), settings)
    if kind == "klamm":
        broker.flags = audit.FLAGS
    own = {"gssapi.sasl.jaas.config": kdc.jaas(SERVICE)}
    rules = {"sasl.kerberos.principal.to.local.rules": ",".join(RULES)}
    broker.listen("KERBEROS", "SASL_PLAINTEXT", own | rules)
    broker.listen("TLS", "SASL_SSL", own | pem_keystore(authority.client(f"CN={SERVER_HOST}")))
    broker.listen("SESSIONS", "SASL_PLAINTEXT", own | {"gssapi.connections.max.reauth.ms": 60_000})
    small = {"gssapi.sasl.jaas.config": kdc.jaas(f"small/{SERVER_HOST}")}
    broker.listen("SMALL", "SASL_PLAINTEXT", small)
    plain, secured = broker.settings["advertised.listeners"].split(",", 1)
    broker.settings["advertised.listeners"] = f"{plain},{secured.replace(HOST, SERVER_HOST)}"
    with running(broker):
        yield broker
