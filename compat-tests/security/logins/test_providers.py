"""What a broker must be told of an OAuth provider, and how it gets the provider's keys."""

import pytest
from harness.calls import wait_until
from harness.login import Login
from harness.sasl import OAUTHBEARER

from security import listeners
from security.certificates import replace_file
from security.guarded import is_let_in
from security.tokens import Provider

CLAIMS = {"issuer": "iss", "audience": "aud"}


@pytest.fixture
def provider(tmp_path):
    return Provider(tmp_path / "provider")


def accepts(broker, listener, token):
    return is_let_in(broker.ports[listener], Login(OAUTHBEARER, secret=token))


@pytest.mark.parametrize("missing", CLAIMS)
def test_the_issuer_and_the_audience_must_be_named(broker, provider, missing):
    settings = listeners.tokens(provider.file.as_uri())
    del settings[f"sasl.oauthbearer.expected.{missing}"]
    broker.listen("TOKENS", "SASL_PLAINTEXT", settings)
    assert f"sasl.oauthbearer.allow.unverified.{missing}" in broker.refusal()


def test_a_claim_goes_unchecked_only_if_it_is_waived_and_not_named(broker, provider):
    waivers = {f"sasl.oauthbearer.allow.unverified.{each}": "true" for each in CLAIMS}
    for unnamed in [*CLAIMS, "neither"]:
        settings = listeners.tokens(provider.file.as_uri()) | waivers
        settings.pop(f"sasl.oauthbearer.expected.{unnamed}", None)
        broker.listen(unnamed.upper(), "SASL_PLAINTEXT", settings)
    broker.start()
    for listener in broker.ports:
        assert accepts(broker, listener, provider.token())
        for name, claim in CLAIMS.items():
            for value in ["another", None]:
                token = provider.token(**{claim: value})
                assert accepts(broker, listener, token) == (listener == name.upper())


@pytest.mark.klamm_only
def test_an_empty_list_of_keys_does_not_replace_good_ones(broker, provider):
    broker.listen("TOKENS", "SASL_PLAINTEXT", listeners.tokens(provider.file.as_uri()))
    broker.start()
    replace_file(provider.file, b'{"keys": []}')

    def has_warned():
        assert accepts(broker, "TOKENS", provider.token())
        return "the old keys for OAUTHBEARER stay in use" in broker.log.read_text()

    wait_until(has_warned, "a warning", pause=0.1)
    assert accepts(broker, "TOKENS", provider.token())


def test_redirects_are_followed(broker, provider):
    with provider.serving() as url:
        twice = f"{url}?to={url}?to=/{provider.file.name}"
        broker.listen("TOKENS", "SASL_PLAINTEXT", listeners.tokens(twice))
        assert accepts(broker.start(), "TOKENS", provider.token())


@pytest.mark.klamm_only
@pytest.mark.parametrize("fault", ["more than 5 times", "not https:"])
def test_a_redirect_may_not_loop_or_leave_tls(broker, provider, authority, fault):
    with provider.serving() as plain, provider.serving(authority.client("CN=idp")) as secure:
        url = f"{secure}?to={plain}" if fault == "not https:" else f"{secure}?loop"
        trust = {"ssl.truststore.location": str(authority.pem)}
        broker.listen("TOKENS", "SASL_PLAINTEXT", listeners.tokens(url, **trust))
        assert fault in broker.refusal()
