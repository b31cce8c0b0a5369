"""The differences from Apache Kafka that klamm means to have in ACLs, quotas and tokens.

Each row has the fields of a `deliberate.Deliberate`.
"""

from harness.codes import TOPIC_AUTHORIZATION_FAILED
from security.scene import error_codes

from differential.compare import MISSING

UNKNOWN_SERVER_ERROR, INVALID_REQUEST, INVALID_PRINCIPAL_TYPE = -1, 42, 67


def names_a_type_twice(step):
    entities = [entry["entity"] for entry in step.request["entries"]]
    return any(len({part["entity_type"] for part in each}) < len(each) for each in entities)


SECURITY_DIFFERENCES = [
    (
        "A topic that the caller may not read gets no id in the reply. Kafka tells it.",
        "AlterShareGroupOffsets",
        r"responses\[.*\]\.topic_id",
        lambda step, found: error_codes(found.within[1]) == {TOPIC_AUTHORIZATION_FAILED},
    ),
    (
        "A token's owner must be a User. Kafka accepts any type.",
        "CreateDelegationToken",
        r"\w+",
        lambda step, found: (
            step.request["owner_principal_type"] != "User"
            and [each["error_code"] for each in found.within] == [0, INVALID_PRINCIPAL_TYPE]
        ),
    ),
    (
        "An ACL with ANY or MATCH in it is an invalid request. Kafka gives an unknown error.",
        "CreateAcls",
        r"results\[\d+\]\.error_code",
        lambda step, found: (
            (found.expected, found.actual) == (UNKNOWN_SERVER_ERROR, INVALID_REQUEST)
        ),
    ),
    (
        "The code 0 in an ACL or a filter is refused like any other unknown code. Kafka hangs up.",
        "CreateAcls|DeleteAcls",
        "",
        lambda step, found: (
            found.expected == {"outcome": "connection closed"}
            and error_codes(found.actual) == {INVALID_REQUEST}
        ),
    ),
    (
        "An entity that names a type twice is refused. Kafka takes the last name.",
        "AlterClientQuotas",
        r"entries\[\d+\]\.(error_code|entity\[1\])",
        lambda step, found: (
            names_a_type_twice(step)
            and (found.expected == MISSING or found.actual == INVALID_REQUEST)
        ),
    ),
]
