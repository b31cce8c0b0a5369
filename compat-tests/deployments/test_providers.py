"""Config providers, under aliases of the user's choice."""

import pytest
from harness.admin_calls import BROKER, configs
from harness.login import Login
from harness.wire import Connection
from security.certificates import STORE_PASSWORD, Authority
from security.guarded import is_let_in
from security.listeners import ManyListeners

PACKAGE = "org.apache.kafka.common.config.provider"


@pytest.fixture
def secrets(tmp_path):
    folder = tmp_path / "secrets"
    folder.mkdir()
    (folder / "values").write_text("zone=east\n")
    (folder / "count").write_text("7\n")
    return folder


@pytest.fixture
def broker(kind, tmp_path, secrets):
    settings = {
        "config.providers": "vars,lookup,mounted",
        "config.providers.vars.class": f"{PACKAGE}.EnvVarConfigProvider",
        "config.providers.vars.param.allowlist.pattern": "MY_.*",
        "config.providers.lookup.class": f"{PACKAGE}.FileConfigProvider",
        "config.providers.lookup.param.allowed.paths": secrets,
        "config.providers.mounted.class": f"{PACKAGE}.DirectoryConfigProvider",
        "config.providers.mounted.param.allowed.paths": secrets,
    }
    made = ManyListeners(kind, tmp_path / "broker", settings)
    yield made
    made.kill()


def test_each_provider_fills_in_values(broker, secrets, tmp_path):
    authority = Authority(tmp_path)
    keystore = {
        "ssl.keystore.type": "PKCS12",
        "ssl.keystore.location": authority.issue("CN=broker").pkcs12(tmp_path / "own.p12"),
        "ssl.keystore.password": "${vars:MY_PASSWORD}",
    }
    broker.listen("TLS", "SSL", keystore)
    broker.settings["broker.rack"] = f"${{lookup:{secrets}/values:zone}}-${{vars:MY_ROW}}"
    broker.settings["num.partitions"] = f"${{mounted:{secrets}:count}}"
    broker.start({"MY_PASSWORD": STORE_PASSWORD, "MY_ROW": "3"})
    assert is_let_in(broker.ports["TLS"], Login(authority=authority.pem))
    with Connection(broker.port) as connection:
        described = configs(connection, BROKER, "1")
    assert (described["broker.rack"], described["num.partitions"]) == ("east-3", "7")


@pytest.mark.parametrize("placeholder", ["vars:NOT_MY_COUNT", "lookup:{}/link:count"])
def test_an_allow_list_keeps_a_value_out(broker, secrets, tmp_path, placeholder):
    (tmp_path / "outside").write_text("count=7\n")
    (secrets / "link").symlink_to(tmp_path / "outside")
    broker.settings["num.partitions"] = "${" + placeholder.format(secrets) + "}"
    assert "num.partitions" in broker.refusal({"NOT_MY_COUNT": "7"})
