"""Which JWTs are accepted. The listener SASL has the keys from a file, and SASL_TLS from a URL."""

import time

import pytest
from harness import codes
from harness.calls import wait_until
from harness.login import RefusedError
from harness.sasl import OAUTHBEARER

from security.certificates import ec_key, rsa_key
from security.guarded import is_let_in
from security.tokens import AUDIENCE, EC, RSA

each_source = pytest.mark.parametrize("listener", ["SASL", "SASL_TLS"], ids=["file", "url"])


def with_claims_of(token, other):
    header, _, signature = token.split(".")
    return ".".join([header, other.split(".")[1], signature])


GOOD = {
    "RS256": lambda token: token(RSA),
    "ES256": lambda token: token(EC),
    "several audiences": lambda token: token(aud=["another", AUDIENCE]),
}
BAD = {
    "expired": lambda token: token(exp=int(time.time()) - 600),
    "without expiry": lambda token: token(exp=None),
    "not yet valid": lambda token: token(nbf=int(time.time()) + 600),
    "wrongly signed RS256": lambda token: token(RSA, rsa_key()),
    "wrongly signed ES256": lambda token: token(EC, ec_key()),
    "unknown key": lambda token: token("unknown", ec_key()),
    "changed after signing": lambda token: with_claims_of(token(), token(sub="admin")),
    "alg none": lambda token: token(alg="none"),
    "alg HS256": lambda token: token(alg="HS256"),
    "wrong issuer": lambda token: token(iss="another"),
    "without issuer": lambda token: token(iss=None),
    "wrong audience": lambda token: token(aud="another"),
    "without audience": lambda token: token(aud=None),
    "without subject": lambda token: token(sub=None),
    "no JWT": lambda token: "opaque",
}


@each_source
@pytest.mark.parametrize("case", GOOD)
def test_accepted(site, listener, case):
    site.enter(listener, OAUTHBEARER, secret=GOOD[case](site.provider.token))


@each_source
@pytest.mark.parametrize("case", BAD)
def test_refused(site, listener, case):
    with pytest.raises(RefusedError) as refused:
        site.enter(listener, OAUTHBEARER, secret=BAD[case](site.provider.token))
    assert refused.value.code == codes.SASL_AUTHENTICATION_FAILED
    assert "invalid_token" in refused.value.reason


@each_source
@pytest.mark.klamm_only
def test_a_new_key_needs_no_restart(site, listener):
    site.provider.publish(f"new-for-{listener}", ec_key())
    login = site.login(listener, OAUTHBEARER, secret=site.provider.token(f"new-for-{listener}"))
    wait_until(lambda: is_let_in(site.ports[listener], login), "the new key", 60, pause=0.1)
