"""The four APIs of delegation tokens. Each scenario has renewers of its own, to list tokens by."""

import time

import pytest
from harness.acl_calls import Acl, Operation, Resource, replace_acls
from harness.records import HOUR
from harness.token_calls import AT_ONCE, create_token, principal, token_request
from security.guarded import ADMIN, ALICE, BOB

from differential.versions import every_version
from differential.walk import Walk

LONGEST = 2**63 - 1


class Tokens:
    def __init__(self, pair):
        self.pair = pair
        self._has_changed = False
        self.mark = pair.name("renewer")
        self.users = {each: pair.connect(each) for each in (ADMIN, ALICE, BOB)}

    def create(self, user, owner=None, renewers=(), lifetime_ms=-1, version=3):
        request = token_request(owner, [*renewers, self.mark], lifetime_ms)
        return self._change(user, "Create", version, request)

    def renew(self, user, token, period_ms, version=2):
        return self._change(
            user, "Renew", version, {"hmac": token["hmac"], "renew_period_ms": period_ms}
        )

    def expire(self, user, token, period_ms, version=2):
        request = {"hmac": token["hmac"], "expiry_time_period_ms": period_ms}
        return self._change(user, "Expire", version, request)

    def describe(self, user=ADMIN, version=3):
        self.settle()
        return self.users[user].call(
            "DescribeDelegationToken", version, owners=[principal(self.mark)]
        )

    def grant(self, *acls):
        self.pair.on_each(lambda admin: replace_acls(admin, *acls))

    def settle(self):
        """Kafka applies changes late, but in order."""
        if self._has_changed:
            marker = token_request(self.pair.name("marker"))
            self.pair.on_each(lambda admin: create_token(admin, marker))
            self._has_changed = False

    def _change(self, user, verb, version, request):
        if verb != "Create":
            self.settle()
        reply = self.users[user].call(f"{verb}DelegationToken", version, **request)
        self._has_changed |= reply["error_code"] == 0
        return reply


@pytest.fixture
def tokens(pair):
    return Tokens(pair)


@every_version("CreateDelegationToken")
def test_create(pair, tokens, version):
    for lifetime_ms in -1, 0, HOUR, 48 * HOUR, LONGEST:
        tokens.create(ALICE, None, [BOB, BOB, ""], lifetime_ms, version)
    for owner in "", ALICE, BOB:
        tokens.create(ALICE, owner, version=version)
    request = token_request() | {"renewers": [principal(BOB, "Group")]}
    pair.call("CreateDelegationToken", version, **request)
    tokens.describe()


def test_create_for_another_user(pair, tokens):
    right = Acl(f"User:{ALICE}", Operation.CREATE_TOKENS, Resource.USER, f"User:{BOB}")
    for acl in right._replace(resource_name=BOB), right._replace(operation=Operation.ALL), right:
        tokens.grant(acl)
        made = tokens.create(ALICE, BOB)
        tokens.create(ALICE, ADMIN)
    for user in ALICE, BOB:
        tokens.describe(user)
        tokens.renew(user, made, HOUR)
    request = token_request(pair.name("team")) | {"owner_principal_type": "Group"}
    pair.call("CreateDelegationToken", 3, **request)


@every_version("RenewDelegationToken")
def test_renew(pair, tokens, version):
    token, short = (tokens.create(ALICE, None, [BOB], each) for each in (-1, 2 * HOUR))
    for period_ms in HOUR, -1, 0, LONGEST:
        for each in token, short:
            tokens.renew(ALICE, each, period_ms, version)
        tokens.describe()
    for user in BOB, ADMIN:
        tokens.renew(user, token, HOUR, version)
    for hmac in b"", bytes(64):
        tokens.renew(ALICE, {"hmac": hmac}, HOUR, version)


@every_version("ExpireDelegationToken")
def test_expire(pair, tokens, version):
    token = tokens.create(ALICE, None, [BOB])
    for period_ms in HOUR, 48 * HOUR, LONGEST:
        for user in ALICE, BOB, ADMIN:
            tokens.expire(user, token, period_ms, version)
        tokens.describe()
    for user in ADMIN, BOB, ALICE:
        tokens.expire(user, token, AT_ONCE, version)
        tokens.describe()


def test_an_expired_token_can_only_be_deleted(pair, tokens):
    token = tokens.create(ALICE)
    tokens.expire(ALICE, token, 0)
    time.sleep(0.005)
    for user in BOB, ALICE:
        tokens.describe(user)
        tokens.renew(user, token, HOUR)
        tokens.expire(user, token, HOUR)
        tokens.expire(user, token, AT_ONCE)
    tokens.describe()


@every_version("DescribeDelegationToken")
def test_describe(pair, tokens, version):
    owner, renewer = pair.name("owner"), pair.name("other")
    tokens.create(ADMIN, owner)
    tokens.create(ADMIN, owner, [ALICE, renewer])
    tokens.create(BOB)
    for user in tokens.users:
        tokens.describe(user, version)
    named = [principal(owner), principal(renewer), principal(owner, "Group"), principal("nobody")]
    for owners in [[], named, *([each] for each in named)]:
        pair.call("DescribeDelegationToken", version, owners=owners)
    for operation, type, name in [
        (Operation.DESCRIBE_TOKENS, Resource.USER, f"User:{owner}"),
        (Operation.CREATE_TOKENS, Resource.USER, f"User:{owner}"),
        (Operation.DESCRIBE, Resource.USER, "*"),
        (Operation.DESCRIBE, Resource.DELEGATION_TOKEN, "*"),
    ]:
        tokens.grant(Acl(f"User:{ALICE}", operation, type, name))
        tokens.describe(ALICE, version)


class TokenWalk(Walk):
    APIS = (
        "CreateDelegationToken RenewDelegationToken ExpireDelegationToken DescribeDelegationToken"
    )
    STEPS = 20

    def __init__(self, pair, seed):
        super().__init__(pair, seed)
        self.tokens = Tokens(pair)
        self.made = [{"hmac": b"unknown"}]

    def step(self):
        tokens, user, token = self.tokens, self.any_user(), self.one_of(*self.made[-3:])
        period_ms = self.one_of(-1, HOUR, 30 * HOUR, 1000 * HOUR)
        api = self.one_of(*self.APIS.split())
        version = self.version(api)
        if api.startswith("Create"):
            owner = self.one_of(None, self.any_user())
            made = tokens.create(user, owner, self.some_of(tokens.users, 0), period_ms, version)
            if made["error_code"] == 0:
                self.made.append(made)
        elif api.startswith("Describe"):
            tokens.describe(user, version)
        else:
            change = tokens.renew if api.startswith("Renew") else tokens.expire
            change(user, token, period_ms, version)

    def any_user(self):
        return self.one_of(*self.tokens.users)


def test_token_walk(pair, seed):
    TokenWalk(pair, seed).run()
