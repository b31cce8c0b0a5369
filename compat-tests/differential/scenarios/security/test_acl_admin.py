"""CreateAcls, DescribeAcls and DeleteAcls."""

from harness.acl_calls import (
    ALLOW,
    ANY,
    CLUSTER_NAME,
    DENY,
    LITERAL,
    MATCH,
    PREFIXED,
    Acl,
    Operation,
    Resource,
    acl_filter,
    creations,
    listed_acls,
    replace_acls,
)

from differential.versions import every_version

READER = Acl("User:a", Operation.READ, Resource.TOPIC, "orders")
STOCK = [
    READER,
    READER.denied(),
    READER._replace(principal="User:*"),
    READER._replace(host="127.0.0.2"),
    READER._replace(operation=Operation.ALL),
    READER._replace(resource_name="*"),
    READER._replace(resource_name="other"),
    READER._replace(resource_pattern_type=PREFIXED),
    READER._replace(resource_pattern_type=PREFIXED, resource_name="ord"),
    READER._replace(resource_pattern_type=PREFIXED, resource_name="orders-eu"),
    READER._replace(resource_type=Resource.GROUP),
    Acl("User:b", Operation.WRITE, Resource.TRANSACTIONAL_ID, "orders"),
    Acl("User:b", Operation.ALTER, Resource.CLUSTER, CLUSTER_NAME),
]
ODD = [
    {"resource_type": Resource.CLUSTER},
    {"resource_type": Resource.CLUSTER, "resource_name": "*"},
    {"resource_type": Resource.DELEGATION_TOKEN},
    {"resource_type": Resource.USER, "operation": Operation.CREATE_TOKENS},
    {"resource_name": ""},
    {"resource_name": "*", "resource_pattern_type": PREFIXED},
    {"resource_name": "no topic has this name!"},
    {"operation": Operation.IDEMPOTENT_WRITE},
    {"operation": Operation.TWO_PHASE_COMMIT},
    *({"principal": each} for each in ["a", "", "User:", ":a", "Group:a", "User:a:b", "*"]),
    *({"host": each} for each in ["", "localhost", "::1"]),
    *({"host": each} for each in ["10.0.0.0/8", "10.1.2.3/8", "2001:db8::/32", "10.0.0.0/33"]),
    *({"host": each} for each in ["a/b", "::ffff:10.0.0.0/104"]),
]
NO_BINDINGS = [
    {"resource_type": Resource.ANY},
    {"resource_pattern_type": ANY},
    {"resource_pattern_type": MATCH},
    {"operation": Operation.ANY},
    {"permission_type": ANY},
]
FILTERS = [
    {"resource_type_filter": Resource.GROUP},
    {"resource_name_filter": "orders"},
    {"resource_name_filter": "*"},
    {"resource_name_filter": ""},
    {"pattern_type_filter": PREFIXED},
    {"pattern_type_filter": MATCH},
    *(
        {"resource_name_filter": name, "pattern_type_filter": type}
        for name in ("orders", "unknown")
        for type in (LITERAL, PREFIXED, MATCH)
    ),
    *({"principal_filter": each} for each in ["User:a", "User:*", "User:c", "a", ""]),
    *({"host_filter": each} for each in ["*", "127.0.0.2", "127.0.0.3"]),
    *({"operation": each} for each in [Operation.ALL, Operation.READ, Operation.DESCRIBE]),
    *({"permission_type": each} for each in [ALLOW, DENY]),
    {},
]
UNKNOWN_CODES = 0, 99


def create(pair, version, *acls):
    results = pair.call("CreateAcls", version, **creations(acls)).get("results", [])
    made = {acl for acl, each in zip(acls, results, strict=False) if not each["error_code"]}
    pair.wait_until(lambda admin: made <= listed_acls(admin) or pair.failures, "the new ACLs")


@every_version("CreateAcls")
def test_create(pair, version):
    create(pair, version, *STOCK)
    create(pair, version, READER, READER)
    create(pair, version)
    for fields in ODD:
        create(pair, version, READER._replace(**fields))
    create(pair, version, READER._replace(principal="b"), READER._replace(principal="User:c"))
    pair.call("DescribeAcls", 3, **acl_filter())


def test_create_what_is_no_binding(pair):
    enums = "resource_type", "resource_pattern_type", "operation", "permission_type"
    for fields in NO_BINDINGS + [{name: code} for name in enums for code in UNKNOWN_CODES]:
        create(pair, 3, READER._replace(**fields), READER)
    pair.call("DescribeAcls", 3, **acl_filter())


@every_version("DescribeAcls")
def test_describe(pair, version):
    pair.call("DescribeAcls", version, **acl_filter())
    create(pair, 3, *STOCK)
    for fields in FILTERS:
        pair.call("DescribeAcls", version, **acl_filter(**fields))


@every_version("DeleteAcls")
def test_delete(pair, version):
    pair.call("DeleteAcls", version, filters=[])
    overlapping = [{"principal_filter": "User:a"}, {"resource_name_filter": "orders"}]
    # Each filter at the newest version, and a few at the others.
    for filters in [overlapping, *([each] for each in FILTERS[:: 1 if version == 3 else 8])]:
        pair.on_each(lambda admin: replace_acls(admin, *STOCK))
        pair.call("DeleteAcls", version, filters=[acl_filter(**each) for each in filters])


def test_filters_with_unknown_codes(pair):
    for name in "resource_type_filter", "pattern_type_filter", "operation", "permission_type":
        for code in UNKNOWN_CODES:
            pair.call("DescribeAcls", 3, **acl_filter(**{name: code}))
            pair.call("DeleteAcls", 3, filters=[acl_filter(**{name: code}), acl_filter()])
