"""AlterClientQuotas and DescribeClientQuotas."""

import math

import pytest
from harness.quota_calls import (
    CLIENT,
    CONNECTIONS,
    DEFAULT,
    EXACT,
    FETCH,
    IP,
    MUTATIONS,
    PRODUCE,
    REQUEST_TIME,
    SPECIFIED,
    USER,
    component,
    quota_change,
    remove_quotas,
    wait_for_quotas,
)

from differential.versions import every_version

# So high that it throttles no scenario.
AMPLE = 10**9
ENTITIES = [
    {USER: "u"},
    {USER: "CN=v, O=with/signs%"},
    {USER: None},
    {USER: "<default>"},
    {CLIENT: "c"},
    {CLIENT: None},
    *({USER: user, CLIENT: client} for user in ("u", None) for client in ("c", None)),
]
ADDRESSES = [{IP: "127.0.0.2"}, {IP: None}]


@pytest.fixture(autouse=True)
def no_quotas(pair):
    yield
    pair.on_each(remove_quotas)


def alter(pair, *entries, version=1, **fields):
    pair.call("AlterClientQuotas", version, entries=list(entries), **fields)


def describe_all(pair):
    pair.on_each(wait_for_quotas)
    pair.call("DescribeClientQuotas", 1, components=[])
    pair.call("DescribeClientQuotas", 1, components=[component(IP, SPECIFIED)])


@every_version("DescribeClientQuotas")
def test_describe(pair, version):
    pair.call("DescribeClientQuotas", version, components=[])
    alter(pair, *(quota_change(each, {PRODUCE: AMPLE + n}) for n, each in enumerate(ENTITIES)))
    alter(pair, *(quota_change(each, {CONNECTIONS: AMPLE}) for each in ADDRESSES))
    pair.on_each(wait_for_quotas)
    users, clients, addresses = (
        [component(type, EXACT, name), component(type, DEFAULT), component(type, SPECIFIED)]
        for type, name in [(USER, "u"), (CLIENT, "c"), (IP, "127.0.0.2")]
    )
    for components in [
        [],
        *([each] for each in users + clients + addresses),
        *([user, client] for user in users for client in clients),
        [component(USER, EXACT, "unknown")],
        [component(USER, EXACT, "")],
        [component(USER, EXACT)],
        [component(USER, DEFAULT, "u")],
        [component(USER, SPECIFIED, "u")],
        [component(USER, 3)],
        [component("", SPECIFIED)],
        [component("planet", SPECIFIED)],
        users[:2],
        [users[0], addresses[0]],
    ]:
        for strict in False, True:
            pair.call("DescribeClientQuotas", version, components=components, strict=strict)


@every_version("AlterClientQuotas")
def test_alter(pair, version):
    values = {PRODUCE: AMPLE, FETCH: AMPLE + 1, REQUEST_TIME: 5000.5, MUTATIONS: 1000.25}
    alter(pair, version=version)
    alter(pair, quota_change({USER: "u"}, values), version=version, validate_only=True)
    describe_all(pair)
    alter(pair, *(quota_change(each, values) for each in ENTITIES), version=version)
    describe_all(pair)
    alter(pair, quota_change({USER: "u"}, {PRODUCE: None, FETCH: AMPLE + 2}), version=version)
    alter(pair, quota_change({CLIENT: "c"}, dict.fromkeys(values)), version=version)
    alter(pair, quota_change({USER: "unknown"}, {PRODUCE: None}), version=version)
    alter(pair, quota_change({USER: "unknown"}, {}), version=version)
    describe_all(pair)


def test_bad_changes(pair):
    good = quota_change({USER: "u"}, {PRODUCE: AMPLE})
    for entity in {}, {"planet": "x"}, {"": "x"}, {USER: ""}, {CLIENT: ""}, {USER: "u", IP: None}:
        alter(pair, quota_change(entity, {PRODUCE: AMPLE}))
    for key in PRODUCE, REQUEST_TIME, MUTATIONS:
        for value in 0, -1, 1.5, 1e19, math.inf:
            alter(pair, quota_change({USER: "u"}, {key: value}), validate_only=True)
    for values in {"speed": 1}, {"speed": None}, {CONNECTIONS: 1}, {FETCH: AMPLE, "speed": 1}:
        alter(pair, quota_change({USER: "u"}, values))
    for values in {PRODUCE: AMPLE}, {CONNECTIONS: 0}, {CONNECTIONS: 1.5}, {CONNECTIONS: 2**31}:
        alter(pair, quota_change(ADDRESSES[0], values))
    alter(pair, quota_change({IP: ""}, {CONNECTIONS: AMPLE}))
    describe_all(pair)
    alter(pair, good | {"ops": good["ops"] * 2})
    alter(pair, good | {"entity": good["entity"] * 2}, validate_only=True)
    alter(pair, good, good, validate_only=True)
    alter(pair, quota_change({USER: "v"}, {PRODUCE: -1}), good)
    describe_all(pair)
