"""The name under which each kind of login meets the ACLs."""

import pytest
from harness import calls, codes, sasl
from harness.acl_calls import AUTHORIZER, Acl, Operation, Resource, replace_acls
from harness.login import Login
from harness.wire import Connection

from security import listeners
from security.certificates import Authority
from security.guarded import ALICE, as_user
from security.listeners import ManyListeners
from security.tokens import Provider

RULES = [
    "RULE:^CN=(.*?),OU=services$/$1/",
    "RULE:^CN=(.*?),OU=(.*?),O=lower$/$1@$2/L",
    "RULE:^CN=(.*?),O=upper$/$1/U",
    "DEFAULT",
]


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("authority"))


@pytest.fixture(scope="module")
def provider(tmp_path_factory):
    return Provider(tmp_path_factory.mktemp("provider"))


@pytest.fixture(scope="module")
def broker(kind, running, tmp_path_factory, authority, provider):
    settings = AUTHORIZER | {"super.users": "User:ANONYMOUS"}
    made = ManyListeners(kind, tmp_path_factory.mktemp("principals"), settings)
    tls = listeners.pem_keystore(authority.client("CN=broker"))
    tls |= listeners.pem_truststore(authority.pem) | {"ssl.client.auth": "required"}
    every = listeners.every_mechanism(provider.file.as_uri())
    made.listen("WHOLE", "SSL", tls)
    made.listen("MAPPED", "SSL", tls | {"ssl.principal.mapping.rules": ",".join(RULES)})
    made.listen("SASL", "SASL_SSL", tls | every)
    made.listen("EMAIL", "SASL_PLAINTEXT", every | {"sasl.oauthbearer.sub.claim.name": "email"})
    with running(made):
        yield made


def assert_known_as(broker, listener, login, name):
    with Connection(broker.port) as admin, Connection(broker.ports[listener], key=login) as caller:
        for granted, code in [
            (f"{name}.", codes.TOPIC_AUTHORIZATION_FAILED),
            (name, codes.UNKNOWN_TOPIC_OR_PARTITION),
        ]:
            replace_acls(admin, Acl(f"User:{granted}", Operation.DESCRIBE, Resource.TOPIC, "any"))
            assert calls.describe_topic(caller, "any")["error_code"] == code


@pytest.mark.parametrize(
    ("listener", "subject", "name"),
    [
        ("WHOLE", "CN=alice", None),
        ("WHOLE", "CN=alice,OU=services,O=Example Ltd,L=Town,ST=State,C=DE", None),
        ("WHOLE", r"CN=Smith\, Alice,DC=example,DC=org", None),
        ("WHOLE", "CN=Zoë,UID=zoe", None),
        ("MAPPED", "CN=Billing,OU=services", "Billing"),
        ("MAPPED", "CN=Alice,OU=Sales,O=lower", "alice@sales"),
        ("MAPPED", "CN=Alice,O=upper", "ALICE"),
        ("MAPPED", "CN=Billing,OU=services,O=other", None),
    ],
)
def test_a_certificate(broker, authority, listener, subject, name):
    login = Login(authority=authority.pem, identity=authority.client(subject))
    assert_known_as(broker, listener, login, name or subject)


@pytest.mark.parametrize("mechanism", listeners.MECHANISMS)
def test_a_sasl_login_counts_and_its_certificate_does_not(broker, authority, provider, mechanism):
    name, secret = ALICE, as_user(ALICE).secret
    if mechanism in sasl.HASHES:
        name = "with=signs,in it"
        with Connection(broker.port) as admin:
            sasl.add_user(admin, name, mechanism, secret)
    if mechanism == sasl.OAUTHBEARER:
        name, secret = "the subject", provider.token(sub="the subject")
    login = Login(mechanism, name, secret, authority.pem, authority.client("CN=another"))
    assert_known_as(broker, "SASL", login, name)


def test_another_claim(broker, provider):
    login = Login(sasl.OAUTHBEARER, secret=provider.token(email="alice@example.org"))
    assert_known_as(broker, "EMAIL", login, "alice@example.org")
