"""No password, token or key reaches the log, a metric or DescribeConfigs."""

from base64 import b64encode

import pytest
from clients.admin import unique
from harness import admin_calls, sasl
from harness.login import Login
from harness.ports import HOST
from harness.probes import get
from harness.wire import Connection

from security import listeners
from security.certificates import STORE_PASSWORD, Authority, ec_key
from security.guarded import ALICE, PASSWORDS, is_let_in
from security.listeners import ManyListeners
from security.tokens import EC, Provider

# Kafka logs a token that it has refused.
pytestmark = pytest.mark.klamm_only


def test_secrets_stay_inside(kind, running, tmp_path):
    provider, authority = Provider(tmp_path / "provider"), Authority(tmp_path / "authority")
    own = authority.issue("CN=broker")
    initial, stored, wrong, attempted = (unique("secret") for _ in range(4))
    tokens = provider.token(), provider.token(EC, ec_key())
    broker = ManyListeners(kind, tmp_path, {"sasl.scram.initial.users": f"first:{initial}"})
    broker.settings |= {
        "ssl.keystore.type": "PKCS12",
        "ssl.keystore.location": own.pkcs12(tmp_path / "own.p12"),
        "ssl.keystore.password": STORE_PASSWORD,
        "ssl.key.password": STORE_PASSWORD,
    }
    broker.listen("SASL", "SASL_SSL", listeners.every_mechanism(provider.file.as_uri()))
    broker.settings["listener.name.unused.ssl.keystore.key"] = own.key_pem().replace("\n", " ")
    broker.settings["listener.security.protocol.map"] += ",UNUSED:SSL"

    broker.flags = ["--log-level", "debug"]
    with running(broker), Connection(broker.port) as admin:
        credential = sasl.add_user(admin, ALICE, sasl.SCRAM_256, stored)
        for mechanism, good, bad in [
            (sasl.PLAIN, PASSWORDS[ALICE], wrong),
            (sasl.SCRAM_256, stored, wrong),
            (sasl.OAUTHBEARER, *tokens),
        ]:
            logins = [Login(mechanism, ALICE, each, authority.pem) for each in (bad, good)]
            assert [is_let_in(broker.ports["SASL"], each) for each in logins] == [False, True]
        change = admin_calls.SET, "listener.name.unused.ssl.keystore.password", attempted
        resources = [admin_calls.config_changes(admin_calls.BROKER, "1", change)]
        admin.call("IncrementalAlterConfigs", 1, resources=resources)

        resources = [{"resource_type": 4, "resource_name": "1", "configuration_keys": None}]
        described = admin.call("DescribeConfigs", 4, resources=resources, include_synonyms=True)
        configs = {each["name"]: each for each in described["results"][0]["configs"]}
        password = configs["ssl.keystore.password"]
        assert (password["value"], password["is_sensitive"]) == (None, True)
        shown = {"DescribeConfigs": repr(described), "the log": broker.log.read_text()}
        shown["the metrics"] = get(f"{HOST}:{broker.http_port}", "/metrics")

    salted = credential["salted_password"]
    secrets = [initial, stored, wrong, attempted, STORE_PASSWORD, *PASSWORDS.values()]
    secrets += [each.split(".")[2] for each in tokens] + own.key_pem().splitlines()[2:3]
    secrets += [salted.hex(), b64encode(salted).decode(), repr(list(salted))[1:-1]]
    assert [(where, s) for where, text in shown.items() for s in secrets if s in text] == []
