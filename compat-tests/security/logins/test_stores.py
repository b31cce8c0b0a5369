"""Keystores and truststores as keytool makes them, and lists with old protocols and ciphers."""

import socket
import ssl

import pytest
from cli.command import Klamm
from harness.broker import write_properties
from harness.login import Login
from harness.ports import HOST

from security.certificates import STORE_PASSWORD, Authority
from security.guarded import is_let_in, passes_tls
from security.keytool import generate, keytool
from security.listeners import ManyListeners, pem_keystore

KEY_PASSWORD = "password-of-the-key"
MODERN_SUITE = "TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256"
OLD_SUITE = "TLS_RSA_WITH_AES_128_CBC_SHA"
# The key, the store's real format, and the type that the settings give.
KEYS = {
    "RSA_JKS": ("RSA -keysize 2048", "JKS", None),
    "EC_JKS": ("EC -groupname secp384r1", "JKS", "PKCS12"),
    "EC_PKCS12": ("EC -groupname secp256r1", "PKCS12", "JKS"),
}


def store(name, file, kind=None, password=STORE_PASSWORD):
    given = {"location": file, "type": kind, "password": password}
    return {f"ssl.{name}.{part}": value for part, value in given.items() if value}


class Stores:
    def __init__(self, kind, home):
        self.home, self.authority = home, Authority(home / "authority")
        self.broker = broker = ManyListeners(kind, home)
        self.files = {}
        for name, (key, real_format, said_format) in KEYS.items():
            password = KEY_PASSWORD if name == "RSA_JKS" else STORE_PASSWORD
            self.files[name] = file = generate(home / name, key, real_format, password)
            settings = store("keystore", file, said_format) | {"ssl.key.password": password}
            broker.listen(name, "SSL", settings)

        self.trust = keytool(home / "trust.jks", f"-importcert -file {self.authority.pem}")
        own = pem_keystore(self.authority.client("CN=broker"))
        mutual = own | {"ssl.client.auth": "required"}
        broker.listen("TRUST", "SSL", mutual | store("truststore", self.trust))
        broker.listen("UNLOCKED", "SSL", mutual | store("truststore", self.trust, password=None))
        both = self.files["EC_JKS"]
        both = store("keystore", both) | store("truststore", both)
        broker.listen("ONE_FILE", "SSL", both | {"ssl.client.auth": "required"})
        self.one_file = both
        old_protocols = {"ssl.enabled.protocols": "TLSv1.2,TLSv1.1,TLSv1", "ssl.protocol": "TLS"}
        broker.listen("PROTOCOLS", "SSL", own | old_protocols)
        broker.listen("SUITES", "SSL", own | {"ssl.cipher.suites": f"{OLD_SUITE},{MODERN_SUITE}"})

    def handshake(self, listener, **limits):
        context = ssl.create_default_context(cafile=self.authority.pem)
        context.set_ciphers("ALL:@SECLEVEL=0")
        for name, value in limits.items():
            setattr(context, name, value)
        plain = socket.create_connection((HOST, self.broker.ports[listener]))
        with context.wrap_socket(plain, server_hostname=HOST) as secured:
            return secured.version(), secured.cipher()[0]

    def klamm(self, listener, settings):
        config = write_properties(self.home / "client", settings | {"security.protocol": "SSL"})
        return Klamm(f"{HOST}:{self.broker.ports[listener]}", "--command-config", config)


@pytest.fixture(scope="module")
def stores(kind, running, tmp_path_factory):
    made = Stores(kind, tmp_path_factory.mktemp("stores"))
    with running(made.broker):
        yield made


@pytest.mark.parametrize("listener", KEYS)
def test_a_key_from_keytool_serves_tls(stores, listener, tmp_path):
    pem = tmp_path / "own.pem"
    keytool(stores.files[listener], f"-exportcert -rfc -alias own -file {pem}")
    assert is_let_in(stores.broker.ports[listener], Login(authority=pem))


@pytest.mark.parametrize("listener", ["TRUST", "UNLOCKED"])
def test_a_jks_truststore_admits_what_its_authority_signed(stores, listener, authority):
    def gets_in(signer):
        login = Login(authority=stores.authority.pem, identity=signer.client("CN=alice"))
        return passes_tls(stores.broker.ports[listener], login)

    assert gets_in(stores.authority) and not gets_in(authority)


def test_the_command_takes_one_jks_file_as_both_stores(stores):
    assert stores.klamm("ONE_FILE", stores.one_file).json("topic", "list") == []


@pytest.mark.klamm_only
def test_the_command_says_why_tls_fails(stores):
    trust = store("truststore", stores.trust)
    assert "no CA in the truststore" in stores.klamm("EC_JKS", trust).fails("topic", "list")
    assert "requires a certificate" in stores.klamm("TRUST", trust).fails("topic", "list")


@pytest.mark.filterwarnings("ignore:ssl.TLSVersion.TLSv1_1 is deprecated")
def test_old_protocols_in_the_list_are_never_spoken(stores):
    assert stores.handshake("PROTOCOLS")[0] == "TLSv1.2"
    old = ssl.TLSVersion.TLSv1_1
    with pytest.raises(ssl.SSLError, match="ALERT"):
        stores.handshake("PROTOCOLS", minimum_version=old, maximum_version=old)


def test_suites_of_one_version_leave_the_other_version_out(stores):
    assert stores.handshake("SUITES") == ("TLSv1.2", "ECDHE-ECDSA-AES128-GCM-SHA256")


@pytest.mark.klamm_only
def test_the_log_names_what_is_never_spoken(stores):
    lines = [line for line in stores.broker.log.read_text().splitlines() if "never speaks" in line]
    assert len(lines) == 2
    assert "TLSv1.1,TLSv1" in lines[0] and OLD_SUITE in lines[1] and MODERN_SUITE not in lines[1]


@pytest.mark.klamm_only
@pytest.mark.parametrize(
    ("name", "value", "reason"),
    [
        ("ssl.keystore.password", "wrong", "ssl.keystore.password does not open it"),
        ("ssl.key.password", "wrong", "check ssl.key.password"),
        ("ssl.truststore.password", "wrong", "ssl.truststore.password does not open it"),
        ("ssl.keystore.location", "{home}/trust.jks", "it may be a truststore"),
        ("ssl.keystore.location", "{home}/half.jks", "cut short"),
        ("ssl.enabled.protocols", "TLSv1.1,TLSv1", "add TLSv1.2 or TLSv1.3"),
        ("ssl.cipher.suites", OLD_SUITE, MODERN_SUITE),
    ],
)
def test_a_mistake_gets_one_line(stores, broker, name, value, reason):
    (stores.home / "half.jks").write_bytes(stores.files["EC_JKS"].read_bytes()[:300])
    broker.listen("TLS", "SSL", stores.one_file | {name: value.format(home=stores.home)})
    assert reason in broker.refusal().splitlines()[-1]


@pytest.mark.klamm_only
@pytest.mark.parametrize(
    ("key", "real_format", "reason"),
    [
        ("DSA -keysize 2048", "JKS", "is a DSA key"),
        ("RSA -keysize 1024", "JKS", "an RSA key of 1024 bits"),
        ("EC -groupname secp521r1", "PKCS12", "an EC key on another curve"),
        ("EC", "JCEKS", "keytool -importkeystore"),
    ],
)
def test_a_key_that_cannot_be_used_is_named(broker, tmp_path, key, real_format, reason):
    broker.listen("TLS", "SSL", store("keystore", generate(tmp_path / "own", key, real_format)))
    assert reason in broker.refusal().splitlines()[-1]
