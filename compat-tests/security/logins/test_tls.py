"""TLS versions, the forms of keys, client certificates, and renewal."""

import re
import ssl
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest
from harness import admin_calls, calls
from harness.records import batch_of
from harness.sasl import PLAIN
from harness.wire import ClosedError, Connection
from monitoring.metrics import Scrape

from security.certificates import replace_file

V1_2, V1_3 = ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3
each_version = pytest.mark.parametrize("version", [V1_2, V1_3], ids=["1.2", "1.3"])


def refused_with_an_alert():
    return pytest.raises(ssl.SSLError, match="ALERT")


def hear_the_verdict(site, listener, mechanism=None, **changes):
    """With TLS 1.3 it comes after the handshake. Writing first could lose it to a reset."""
    with site.connect(listener, mechanism, **changes) as connection:
        connection.receive_frame()


@each_version
@pytest.mark.parametrize("listener", ["TLS", "MUTUAL", "PKCS12", "INLINE"])
def test_each_form_of_key_serves_both_versions(site, listener, version):
    site.enter(listener, tls_version=version)


def test_enabled_protocols(site):
    site.enter("NEWEST", tls_version=V1_3)
    with refused_with_an_alert():
        site.enter("NEWEST", tls_version=V1_2)


@each_version
@pytest.mark.parametrize("listener", ["MUTUAL", "PKCS12", "INLINE", "BOTH"])
@pytest.mark.parametrize("fault", ["missing", "untrusted", "expired"])
def test_a_bad_certificate_is_refused(site, listener, version, fault):
    identity = {
        "missing": None,
        "untrusted": site.other_authority.client("CN=alice"),
        "expired": site.authority.client("CN=alice", days=-1),
    }[fault]
    with refused_with_an_alert():
        hear_the_verdict(site, listener, identity=identity, tls_version=version)


def test_a_client_certificate_from_an_intermediate_authority(site, tmp_path):
    chained = site.authority.issue("CN=alice", intermediate=True)
    site.enter("MUTUAL", identity=chained.pem(tmp_path / "alice.pem"))


def test_a_requested_certificate_may_be_missing_but_not_wrong(site):
    site.enter("OPTIONAL")
    site.enter("OPTIONAL", identity=site.authority.client("CN=alice"))
    with refused_with_an_alert():
        hear_the_verdict(site, "OPTIONAL", identity=site.other_authority.client("CN=alice"))


def test_a_certificate_does_not_replace_a_sasl_login(site):
    site.enter("BOTH", PLAIN)
    with pytest.raises(ClosedError):
        site.enter("BOTH")


def test_a_tls_listener_answers_nothing_in_the_clear(site):
    with Connection(site.ports["TLS"]) as connection:
        connection.send("ApiVersions", 0)
        heard = b""
        with suppress(ConnectionError):
            while more := connection.socket.recv(4096):
                heard += more
    assert heard[:1] in (b"", b"\x15"), "only an alert may come back"
    site.enter("TLS")


def test_large_and_pipelined_requests(site):
    """They span many TLS records, and several share one."""
    with site.connect("SASL_TLS", PLAIN) as connection:
        topic = calls.create_served_topic(connection, "over-tls")
        values = [b"%*d" % (size, size) for size in [900_000, 1, 16_384, 2, 3, 700_000] * 2]
        requests = [calls.produce_request(topic, batch_of(each)) for each in values]
        connection.send_bytes(b"".join(connection.frame("Produce", 12, **r) for r in requests))
        for offset in range(len(values)):
            (stored,) = connection.receive()["responses"][0]["partition_responses"]
            assert stored["base_offset"] == offset
        assert calls.stored_values(connection, topic) == values


def presented(site):
    with site.connect("RENEWED") as connection:
        return connection.socket.getpeercert(binary_form=True)


@pytest.mark.parametrize("is_told", [pytest.param(False, marks=pytest.mark.klamm_only), True])
def test_a_renewed_certificate_needs_no_restart(site, is_told):
    with site.connect("RENEWED") as earlier:
        renewed = site.authority.issue("CN=broker")
        assert presented(site) != renewed.der()
        renewed.pem(site.renewed_file)
        if is_told:
            setting = "listener.name.renewed.ssl.keystore.location", str(site.renewed_file)
            with site.admin() as admin:
                admin_calls.set_config(admin, admin_calls.BROKER, "1", *setting)
        calls.wait_until(lambda: presented(site) == renewed.der(), "the renewal", pause=0.05)
        assert earlier.call("Metadata", 12, topics=[])["brokers"]


@pytest.mark.klamm_only
def test_a_broken_renewal_keeps_the_old_certificate(site):
    mismatched = site.authority.issue("CN=one").key_pem() + site.server.chain_pem()
    expect_refused_renewal(site, mismatched, "key")


@pytest.mark.klamm_only
def test_an_expired_renewal_keeps_the_old_certificate(site):
    expired = site.authority.issue("CN=broker", days=-1)
    expect_refused_renewal(site, expired.key_pem() + expired.chain_pem(), "expired at")


def expect_refused_renewal(site, pem, reason):
    old, logged = presented(site), site.broker.log.stat().st_size
    replace_file(site.renewed_file, pem.encode())

    def outcome_line():
        said = site.broker.log.read_bytes()[logged:].decode()
        return re.search(r".*certificates (stay|are) in use.*RENEWED.*", said)

    calls.wait_until(outcome_line, "a line that names the listener", pause=0.05)
    assert "WARN" in outcome_line()[0] and reason in outcome_line()[0]
    assert presented(site) == old


@pytest.mark.klamm_only
def test_a_renewal_that_is_not_valid_yet_waits_for_its_time(site):
    """`presented` fails on a certificate that is shown early."""
    early = site.authority.issue_ahead("CN=broker", datetime.now(UTC) + timedelta(seconds=4))
    early.pem(site.renewed_file)
    calls.wait_until(lambda: presented(site) == early.der(), "the renewal", pause=0.05)


@pytest.mark.klamm_only
def test_the_end_of_a_certificate_is_announced(site):
    def exported():
        name = "klamm_certificate_expiry_timestamp_seconds"
        return Scrape([site.broker]).total(name, listener="RENEWED")

    def warnings():
        return re.findall(r"WARN.*expires soon.*RENEWED", site.broker.log.read_text())

    def renew(days):
        renewed = site.authority.issue("CN=broker", days=days)
        renewed.pem(site.renewed_file)
        end = renewed.chain[0].not_valid_after_utc.timestamp()
        calls.wait_until(lambda: exported() == end, "the new certificate's end", pause=0.05)

    renew(days=90)
    earlier = len(warnings())
    renew(days=1)
    calls.wait_until(lambda: len(warnings()) == earlier + 1, "a warning", pause=0.05)
