"""Short ways to write the requests that manage ACLs."""

from collections.abc import Iterable
from enum import IntEnum
from typing import Any, NamedTuple

from harness.calls import Caller, wait_until
from harness.schema import Message

Resource = IntEnum("Resource", "ANY TOPIC GROUP CLUSTER TRANSACTIONAL_ID DELEGATION_TOKEN USER")
Operation = IntEnum(
    "Operation",
    "ANY ALL READ WRITE CREATE DELETE ALTER DESCRIBE CLUSTER_ACTION DESCRIBE_CONFIGS ALTER_CONFIGS "
    "IDEMPOTENT_WRITE CREATE_TOKENS DESCRIBE_TOKENS TWO_PHASE_COMMIT",
)
ANY, MATCH, LITERAL, PREFIXED = 1, 2, 3, 4
DENY, ALLOW = 2, 3
CLUSTER_NAME = "kafka-cluster"
AUTHORIZER = {"authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer"}


class Acl(NamedTuple):
    principal: str
    operation: int
    resource_type: int
    resource_name: str
    resource_pattern_type: int = LITERAL
    permission_type: int = ALLOW
    host: str = "*"

    def denied(self) -> "Acl":
        return self._replace(permission_type=DENY)


def acl_filter(**fields: Any) -> Message:
    """Matches every ACL, unless `fields` narrow it."""
    kinds = "resource_type_filter", "pattern_type_filter", "operation", "permission_type"
    names = "resource_name_filter", "principal_filter", "host_filter"
    return dict.fromkeys(kinds, ANY) | dict.fromkeys(names) | fields


def creations(acls: Iterable[Acl]) -> Message:
    return {"creations": [each._asdict() for each in acls]}


def listed_acls(caller: Caller) -> set[Acl]:
    reply = caller.call("DescribeAcls", 3, **acl_filter())
    assert reply["error_code"] == 0, reply
    return {
        Acl(
            resource_type=resource["resource_type"],
            resource_name=resource["resource_name"],
            resource_pattern_type=resource["pattern_type"],
            **each,
        )
        for resource in reply["resources"]
        for each in resource["acls"]
    }


def replace_acls(caller: Caller, *acls: Acl) -> None:
    """Makes these the only ACLs, and waits until this broker applies them."""
    (deleted,) = caller.call("DeleteAcls", 3, filters=[acl_filter()])["filter_results"]
    created = caller.call("CreateAcls", 3, **creations(acls))["results"] if acls else []
    assert not any(each["error_code"] for each in [deleted, *created]), (deleted, created)
    wait_until(lambda: listed_acls(caller) == set(acls), "the ACLs")
