"""A seeded random walk over ACLs, quotas and users, and over what they let a client do."""

from harness import acl_calls, quota_calls, sasl
from harness.acl_calls import ALLOW, ANY, DENY, LITERAL, MATCH, PREFIXED, Acl, Operation, Resource
from harness.calls import LATEST, list_offset, produce
from harness.quota_calls import CLIENT, DEFAULT, EXACT, FETCH, PRODUCE, SPECIFIED, USER
from harness.records import batch_of
from security.guarded import ALICE, BOB, PASSWORDS, STRANGER

from differential.walk import Walk

OPERATIONS = [Operation[each] for each in ("ALL", "READ", "WRITE", "DESCRIBE", "ALTER_CONFIGS")]
PRINCIPALS = f"User:{ALICE}", f"User:{BOB}", "User:*"
HOSTS = "*", "*", "127.0.0.1", "127.0.0.2"
MECHANISMS = sasl.SCRAM_256, sasl.SCRAM_512
# So high that it throttles nobody.
AMPLE = 10**9


class SecurityWalk(Walk):
    APIS = """CreateAcls DeleteAcls DescribeAcls AlterClientQuotas DescribeClientQuotas
        AlterUserScramCredentials DescribeUserScramCredentials SaslHandshake SaslAuthenticate"""
    STEPS = 120

    def __init__(self, pair, seed):
        super().__init__(pair, seed)
        self.topics = [pair.topic(each) for each in ("orders", "orders-eu", "other")]
        self.clients = [pair.connect(each) for each in (ALICE, BOB)]
        self.users = [pair.name(each) for each in "uvw"]

    def step(self):
        changes = {self.grant: 4, self.revoke: 2, self.limit: 2, self.change_users: 2}
        others = {self.act: 6, self.list_acls: 2, self.list_quotas: 2, self.list_users: 1}
        action = self.weighted(changes | others | {self.log_in: 1})
        action()
        if action in changes:
            self.pair.on_each(quota_calls.wait_for_quotas)

    def grant(self):
        acls = [
            Acl(
                self.one_of(*PRINCIPALS),
                self.one_of(*OPERATIONS),
                self.one_of(Resource.TOPIC, Resource.TOPIC, Resource.GROUP),
                self.any_name(),
                self.one_of(LITERAL, PREFIXED),
                self.one_of(ALLOW, ALLOW, ALLOW, DENY),
                self.one_of(*HOSTS),
            )
            for _ in range(self.random.randint(1, 3))
        ]
        self.call("CreateAcls", **acl_calls.creations(acls))

    def revoke(self):
        self.call("DeleteAcls", filters=[self.any_filter() for _ in range(self.one_of(1, 2))])

    def list_acls(self):
        self.call("DescribeAcls", **self.any_filter())

    def act(self):
        client, topic = self.one_of(*self.clients), self.one_of(*self.topics)
        client.call(
            "Metadata", 12, topics=[{"name": topic.name}], include_topic_authorized_operations=True
        )
        produce(client, topic, batch_of(b"value"))
        list_offset(client, topic, LATEST)

    def limit(self):
        entity = {each: self.one_of("x", "y", None) for each in self.some_of([USER, CLIENT])}
        values = {
            each: self.one_of(AMPLE, AMPLE + 1, AMPLE + 2, None, -1)
            for each in self.some_of([PRODUCE, FETCH])
        }
        entries = [quota_calls.quota_change(entity, values)]
        self.call("AlterClientQuotas", entries=entries, validate_only=self.chance(0.1))

    def list_quotas(self):
        matches = (EXACT, "x"), (DEFAULT, None), (SPECIFIED, None)
        types = self.some_of([USER, CLIENT], 0)
        components = [quota_calls.component(each, *self.one_of(*matches)) for each in types]
        self.call("DescribeClientQuotas", components=components, strict=self.chance())

    def change_users(self):
        upsertions = [
            sasl.credential(each, self.one_of(*MECHANISMS), "password", self.one_of(1, 4096, 4097))
            for each in self.some_of(self.users, 0, 2)
        ]
        deletions = [
            sasl.removal(each, self.one_of(*MECHANISMS)) for each in self.some_of(self.users, 0, 1)
        ]
        self.call("AlterUserScramCredentials", upsertions=upsertions, deletions=deletions)

    def list_users(self):
        users = [{"name": each} for each in self.some_of(self.users)]
        self.call("DescribeUserScramCredentials", users=users)

    def log_in(self):
        stranger, version = self.pair.connect(STRANGER), self.version("SaslHandshake")
        stranger.call("SaslHandshake", version, mechanism=self.rarely("GSSAPI", sasl.PLAIN))
        # After version 0 the tokens travel outside the protocol.
        if version:
            token = sasl.plain_token(ALICE, PASSWORDS[self.one_of(ALICE, BOB)])
            stranger.call("SaslAuthenticate", self.version("SaslAuthenticate"), auth_bytes=token)
            stranger.call("Metadata", 12, topics=[{"name": self.topics[0].name}])

    def any_name(self):
        return self.one_of("*", self.pair.name("o"), *(each.name for each in self.topics))

    def any_filter(self):
        narrowed = {
            "resource_type_filter": Resource.TOPIC,
            "resource_name_filter": self.any_name(),
            "pattern_type_filter": self.one_of(ANY, MATCH, LITERAL, PREFIXED),
            "principal_filter": self.one_of(*PRINCIPALS),
            "host_filter": self.one_of(*HOSTS),
            "operation": self.one_of(*OPERATIONS),
            "permission_type": self.one_of(ALLOW, DENY),
        }
        return acl_calls.acl_filter(**dict(self.some_of(narrowed.items(), 2, 4)))


def test_security_walk(pair, seed):
    try:
        SecurityWalk(pair, seed).run()
    finally:
        pair.on_each(quota_calls.remove_quotas)
