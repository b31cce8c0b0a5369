"""Real clients log in with each mechanism that they have, and are told why when they may not."""

import itertools
import re

import pytest
from clients.admin import Admin, unique
from clients.catalog import CONFLUENT, FRANZ_GO, JAVA, KCAT, ClientError
from clients.visitor import Visitor
from harness.login import RefusedError
from harness.sasl import OAUTHBEARER, PLAIN, SCRAM_256, SCRAM_512

from security.certificates import rsa_key
from security.listeners import MECHANISMS
from security.logins.site import SESSION_MS

CLIENTS = KCAT, JAVA, CONFLUENT, FRANZ_GO
# kcat cannot be given a token.
WITH_TOKENS = JAVA, CONFLUENT, FRANZ_GO
WAYS = [(listener, each) for listener in ("SASL", "SASL_TLS") for each in MECHANISMS]
WAYS += [("TLS", None), ("MUTUAL", None)]


@pytest.fixture(scope="module")
def visitors():
    started = {client: Visitor(client) for client in CLIENTS}
    yield started
    for each in started.values():
        each.close()


@pytest.fixture(scope="module")
def admin(site):
    return Admin(site.broker)


@pytest.fixture
def refusal(site, visitors, admin):
    """Returns what the client says, having stored nothing."""

    def refuse(client, listener, login, *settings):
        topic = admin.create_topic()
        with pytest.raises(ClientError) as refused:
            visitors[client].visit(site.ports[listener], login, topic, "refused", *settings)
        assert admin.end_offset(topic, 0) == 0
        return str(refused.value)

    return refuse


def brokers_reason(site, listener, login):
    with pytest.raises(RefusedError) as refused:
        site.enter(listener, login.mechanism, secret=login.secret)
    assert refused.value.reason
    return refused.value.reason


def every_way():
    for client, (listener, mechanism) in itertools.product(CLIENTS, WAYS):
        if client is KCAT and mechanism in (SCRAM_256, SCRAM_512):
            # Before 2.6.1 librdkafka sends its nonce twice, which Kafka 4 no longer forgives.
            yield pytest.param(client, listener, mechanism, marks=pytest.mark.klamm_only)
        elif client in WITH_TOKENS or mechanism != OAUTHBEARER:
            yield client, listener, mechanism


@pytest.mark.parametrize(("client", "listener", "mechanism"), list(every_way()), ids=str)
def test_produce_and_consume(site, visitors, admin, client, listener, mechanism):
    value, login = unique("value"), site.login(listener, mechanism)
    assert visitors[client].visit(site.ports[listener], login, admin.create_topic(), value) == value


@pytest.mark.parametrize("mechanism", [PLAIN, SCRAM_256, SCRAM_512])
@pytest.mark.parametrize("client", CLIENTS, ids=str)
def test_a_wrong_password(site, refusal, client, mechanism):
    login = site.login("SASL_TLS", mechanism, secret="wrong")
    assert brokers_reason(site, "SASL_TLS", login) in refusal(client, "SASL_TLS", login)


@pytest.mark.parametrize("fault", ["expired", "wrongly signed"])
@pytest.mark.parametrize("client", WITH_TOKENS, ids=str)
def test_a_bad_token(site, refusal, client, fault):
    changes = {"exp": 1_000_000_000} if fault == "expired" else {"key": rsa_key()}
    login = site.login("SASL_TLS", OAUTHBEARER, secret=site.provider.token(**changes))
    assert "invalid_token" in refusal(client, "SASL_TLS", login)


def test_the_unsigned_token_that_kcat_can_make(site, refusal):
    unsigned = (
        "enable.sasl.oauthbearer.unsecure.jwt=true",
        "sasl.oauthbearer.config=principal=alice",
    )
    assert "invalid_token" in refusal(KCAT, "SASL", site.login("SASL", OAUTHBEARER), *unsigned)


@pytest.mark.parametrize("client", CLIENTS, ids=str)
def test_an_untrusted_certificate(site, refusal, client):
    login = site.login("MUTUAL", identity=site.other_authority.client("CN=alice"))
    said = refusal(client, "MUTUAL", login)
    assert re.search("alert|remote error: tls", said), said


def test_java_logs_in_again_when_its_session_ends(site, visitors, admin):
    """The record waits for longer than a session lasts, and is sent only once."""
    value, login, topic = unique("value"), site.login("SESSIONS", PLAIN), admin.create_topic()
    once = f"linger.ms={SESSION_MS + 200}", "retries=0", "enable.idempotence=false"
    assert visitors[JAVA].visit(site.ports["SESSIONS"], login, topic, value, *once) == value
