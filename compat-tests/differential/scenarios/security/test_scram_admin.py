"""AlterUserScramCredentials and DescribeUserScramCredentials."""

from harness.sasl import SCRAM_256, SCRAM_512, credential, removal, scram_users

from differential.versions import every_version


def alter(pair, upsertions=(), deletions=(), version=0):
    request = {"upsertions": list(upsertions), "deletions": list(deletions)}
    return pair.call("AlterUserScramCredentials", version, **request)


def describe(pair, *users, version=0):
    pair.call("DescribeUserScramCredentials", version, users=[{"name": each} for each in users])


def wait_for(pair, user, credentials):
    pair.wait_until(lambda admin: scram_users(admin).get(user) == credentials, f"user {user}")


@every_version("DescribeUserScramCredentials")
def test_describe(pair, version):
    one, two, unknown = map(pair.name, ["one", "two", "unknown"])
    describe(pair, one, version=version)
    alter(pair, [credential(one, SCRAM_256, "a"), credential(two, SCRAM_512, "b", 8192)])
    alter(pair, [credential(one, SCRAM_512, "c", 16384)])
    wait_for(pair, one, {1: 4096, 2: 16384})
    pair.call("DescribeUserScramCredentials", version, users=None)
    for users in [], [one], [two, unknown, one], [one, one, two], [unknown, unknown], [""]:
        describe(pair, *users, version=version)


@every_version("AlterUserScramCredentials")
def test_alter(pair, version):
    user = pair.name("user, with=signs")
    alter(pair, version=version)
    alter(pair, deletions=[removal(user, SCRAM_256)], version=version)
    alter(pair, [credential(user, SCRAM_256, "first")], version=version)
    alter(pair, [credential(user, SCRAM_256, "second", 5000)], version=version)
    alter(pair, deletions=[removal(user, SCRAM_512)], version=version)
    wait_for(pair, user, {1: 5000})
    describe(pair, user)
    alter(pair, deletions=[removal(user, SCRAM_256)], version=version)
    wait_for(pair, user, None)
    describe(pair, user)


def test_bad_changes(pair):
    user, other, last = map(pair.name, ["user", "other", "last"])
    good, gone = credential(user, SCRAM_256, "password"), removal(user, SCRAM_256)
    for fields in [
        {"name": ""},
        *({"mechanism": each} for each in (0, 3, -1)),
        *({"iterations": each} for each in (-1, 0, 4095, 16385)),
    ]:
        alter(pair, [good | fields])
    for fields in {"name": ""}, {"mechanism": 0}, {"mechanism": 3}:
        alter(pair, deletions=[gone | fields])
    alter(pair, [good, good])
    alter(pair, [good], [gone])
    alter(pair, [good | {"iterations": 1}, good])
    alter(pair, [good, good | {"iterations": 1}])
    alter(pair, [good, credential(user, SCRAM_512, "password")])
    alter(pair, [good | {"iterations": 1}, credential(other, SCRAM_256, "password")])
    alter(pair, [credential(other, SCRAM_512, "password")], [removal(other, SCRAM_256)])
    alter(pair, deletions=[removal(other, SCRAM_256)] * 2)
    alter(pair, [credential(last, SCRAM_256, "password")])
    wait_for(pair, last, {1: 4096})
    describe(pair, user, other)
